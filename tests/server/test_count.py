"""The score that chooses the count, the sums that it is made of, and the levels."""

import networkx as nx
import numpy as np
import pytest
import torch

from fedgraph.nn.cloud import single_cloud
from fedgraph.steps.count.score import Candidate, choose_count
from fedgraph.steps.count.sums import (
    CandidateSums,
    EdgeAgreement,
    confidences,
    explained_shares,
    modularities,
)
from fedgraph.steps.levels.hierarchy import level_counts, nest
from tests.helpers import build, planted_sites, randn, train


def test_the_score_is_the_documented_formula():
    candidates = [Candidate(2, 0.5, 0.4, 0.3), Candidate(3, 0.6, 0.1, 0.4, 0.2, explained=0.7)]
    expected = [
        0.5 * 0.3 / 2**0.25 * 3.5 / 2,
        0.6 * (0.4 / 3**0.25) ** 0.2 * (0.7 / 3**0.5) ** 0.8,
    ]
    assert choose_count(candidates, 1, 9).scores == pytest.approx(expected)


def test_a_small_community_counts_although_it_moves_no_mean():
    weakest = {2: 0.6, 3: 0.6, 4: 0.6, 5: 0.1, 6: 0.1}
    candidates = [Candidate(count, 0.6, value, 0.4) for count, value in weakest.items()]
    assert choose_count(candidates, 1, 9).chosen == 4
    bounded = choose_count(candidates, 1, 3)
    assert (bounded.best, bounded.chosen) == (4, 2)


def test_without_edges_clusters_must_be_clearer_than_those_of_one_cloud():
    def chosen(confidence, fewest=1):
        candidates = [
            Candidate(1, 0, 0),
            *(Candidate(k, confidence, 0.3, cloud_confidence=0.4, margin=0.03) for k in (2, 3)),
        ]
        return choose_count(candidates, fewest, 9).chosen

    assert (chosen(0.42), chosen(0.42, fewest=3), chosen(0.8)) == (1, 3, 2)


def test_modularity_and_confidence_match_networkx_and_a_loop():
    federation = train(build(num_clusters=3), planted_sites(1, 90, 3, noise=1.0), rounds=0)
    site, anchors = federation.sites[0], federation.anchors
    request = {"anchors": torch.cat([anchors[:2], anchors]), "counts": torch.tensor([2, 3])}
    found = zip(
        modularities(EdgeAgreement().compute(site, request), [2, 3]),
        confidences(CandidateSums().compute(site, request), [2, 3]),
        strict=True,
    )
    graph = nx.from_numpy_array(site.graph.adjacency.to_dense().numpy())
    z = site.encoder.unfiltered(site.graph).detach()
    for count, (modularity, (mean, weakest)) in enumerate(found, 2):
        by_z = np.array([int(torch.cosine_similarity(row, anchors[:count]).argmax()) for row in z])
        parts = [np.flatnonzero(by_z == cluster) for cluster in range(count)]
        assert modularity == pytest.approx(nx.community.modularity(graph, parts), abs=1e-5)
        distances, order = torch.cdist(site.received.h, anchors[:count]).sort()
        each = 1 - distances[:, 0] / distances[:, 1]
        lowest = min(each[order[:, 0] == cluster].mean() for cluster in range(count))
        assert (mean, weakest) == pytest.approx((float(each.mean()), float(lowest)), abs=1e-4)


def test_the_explained_share_is_what_the_clusters_take_off_the_variance():
    h, groups = randn(60, 4).double(), torch.arange(60) % 3
    h[groups == 1] += 2
    parts = [h, *(h[groups == cluster] for cluster in range(3)), h[:0]]
    totals = {
        "sums": torch.stack([part.sum(0) for part in parts]),
        "counts": torch.tensor([len(part) for part in parts]).double(),
    }
    whole, *within = (float((part - part.mean(0)).square().sum()) for part in parts)
    assert explained_shares(totals, [1, 4], whole / 60) == pytest.approx(
        [0, 1 - sum(within) / whole]
    )


def test_the_reference_cloud_has_the_shape_of_the_data():
    h = torch.nn.functional.normalize(randn(2000, 4) * torch.tensor([3, 1, 0.5, 0]) + 1).double()
    cloud = single_cloud(h.mean(0), h.T @ h / 2000, 2000, torch.Generator().manual_seed(0))
    expected = torch.linalg.eigvalsh(h.T.cov()).float()
    torch.testing.assert_close(cloud.var(0), expected, atol=0.02, rtol=0.1)


def test_the_levels_are_the_best_counts_on_either_side():
    scores = dict(enumerate([0, 4, 3, 5, 6, 10, 7, 8, 5, 4, 3, 6, 2, 1], 1))
    assert level_counts(scores, 6) == ([4, 2], [8, 12])
    assert level_counts(dict(enumerate([0, 1, 5, 5.1, 5.2, 9], 1)), 6) == ([4, 3, 2], [])
    assert level_counts({1: 0, 2: 1.0, 3: 0.2, 4: 0.1}, 2) == ([], [])


@pytest.mark.parametrize("seed", range(3))
def test_levels_nest_around_the_clusters_whatever_the_leaves(seed):
    parents = torch.arange(20) % 5
    levels = nest(randn(20, 3, seed=seed), parents, torch.ones(20), [2, 5, 9, 20])
    assert [len(groups.unique()) for groups in levels] == [2, 5, 9, 20]
    assert levels[1].tolist() == parents.tolist()
    assert len(torch.stack(levels[:3], dim=1).unique(dim=0)) == 9
