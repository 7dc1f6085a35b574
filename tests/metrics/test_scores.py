import itertools

import networkx as nx
import numpy as np
import pytest
import torch
from sklearn import metrics

from fedgraph.metrics import GraphScores, LabelScores
from tests.helpers import small_graph


def score(*sites):
    """Each site is (truth, prediction)."""
    sizes = (1 + int(max(max(site[part]) for site in sites)) for part in (0, 1))
    metric = LabelScores(*sizes)
    for truth, preds in sites:
        metric.update(torch.as_tensor(preds), torch.as_tensor(truth))
    return {name: float(value) for name, value in metric.compute().items()}


def test_one_cluster_scores_the_floor_and_leaves_inputs_alone():
    truth, preds = torch.tensor([0, 1, 2, 3]), torch.tensor([0, 0, 0, 0])
    scores = score((truth, preds))
    assert [scores[f"pooled/{name}"] for name in ("acc", "nmi", "ari")] == [0.25, 0, 0]
    assert truth.tolist() == [0, 1, 2, 3] and preds.tolist() == [0, 0, 0, 0]


def test_more_clusters_than_classes_under_every_renaming():
    truth, preds = [0, 0, 0, 0, 1, 1, 1, 1], np.array([2, 2, 2, 0, 3, 3, 3, 1])
    nmi = metrics.normalized_mutual_info_score(truth, preds)
    for renaming in itertools.permutations(range(4)):
        scores = score((truth, np.array(renaming)[preds]))
        found = [scores[f"pooled/{name}"] for name in ("acc", "ari", "f1", "nmi")]
        assert found == pytest.approx([0.75, 0.5333, 0.8571, nmi], abs=1e-4)


def test_only_pooled_scores_notice_ids_that_differ_between_sites():
    scores = score(([0, 0, 1, 1], [0, 0, 1, 1]), ([0, 0, 1, 1], [1, 1, 0, 0]))
    assert (scores["per_client/acc"], scores["pooled/acc"]) == (1.0, 0.5)


def test_ari_does_not_overflow():
    truth = np.arange(100_000) // 50_000
    preds = np.where(np.arange(100_000) % 10 == 0, 1 - truth, truth)
    assert score((truth, preds))["pooled/ari"] == pytest.approx(0.64, abs=1e-4)


def test_two_constant_labelings_agree():
    assert score(([0, 0, 0], [1, 1, 1]))["pooled/nmi"] == 1.0


@pytest.mark.parametrize("seed", range(10))
def test_scores_match_scikit_learn_and_a_search_over_matchings(seed):
    rng = np.random.default_rng(seed)
    truth, preds = rng.integers(-1, 3, 60), rng.integers(0, 4, 60)
    scores = score((truth[:25], preds[:25]), (truth[25:], preds[25:]))
    truth, preds = truth[truth >= 0], preds[truth >= 0]
    renamed = [np.array(order)[preds] for order in itertools.permutations(range(4))]
    acc, f1 = max(
        (np.mean(own == truth), metrics.f1_score(truth, own, labels=[0, 1, 2], average="macro"))
        for own in renamed
    )
    assert (scores["pooled/acc"], scores["pooled/f1"]) == pytest.approx((acc, f1))
    assert scores["pooled/nmi"] == pytest.approx(metrics.normalized_mutual_info_score(truth, preds))
    assert scores["pooled/ari"] == pytest.approx(metrics.adjusted_rand_score(truth, preds))


def test_graph_scores_of_two_sites_match_networkx_on_their_union():
    graphs = [small_graph(weighted=True, seed=seed) for seed in (0, 1)]
    metric = GraphScores(num_clusters=4)
    for graph in graphs:
        metric.update(torch.arange(12) % 3, graph.adjacency)
    union = nx.disjoint_union_all(nx.Graph(g.adjacency.to_dense().numpy()) for g in graphs)
    groups = [range(start, 24, 3) for start in range(3)]
    conductance = np.mean([nx.conductance(union, set(group), weight="weight") for group in groups])
    assert float(metric.compute()["conductance"]) == pytest.approx(conductance)
    modularity = nx.community.modularity(union, groups)
    assert float(metric.compute()["modularity"]) == pytest.approx(modularity, abs=1e-6)
