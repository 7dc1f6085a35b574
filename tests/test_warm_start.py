"""A fit that keeps an earlier run's cluster ids."""

import copy
import json
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

from fedgraph import FederatedClustering
from fedgraph.errors import FedGraphError
from fedgraph.nn import MixingEncoder
from fedgraph.results.refresh.statistics import border_pulls
from tests.helpers import QUICK, command, randn, refusal, rows_of, shared, summary_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SIZE = 40


def site(groups, seed, words=False):
    """`groups` maps a group of nodes to the community whose features and edges it has."""
    graph, rng = nx.Graph(), np.random.default_rng(seed)
    for group, community in groups.items():
        own = np.random.default_rng([seed, group])
        for index in range(SIZE):
            features = {f"x{k}": 3.0 * (k == community) + own.normal(0, 0.4) for k in range(8)}
            if words:
                vocabulary = [f"topic{community}{letter}word" for letter in "abcdefghijkl"]
                features = {"text": " ".join(own.choice(vocabulary, 6, replace=False))}
            graph.add_node(f"{seed}-{group}-{index}", **features)
    nodes, kinds = list(graph), np.repeat(list(groups.values()), SIZE)
    for position, node in enumerate(nodes):
        others = [*rng.choice(np.flatnonzero(kinds == kinds[position]), 4)]
        others += [rng.integers(len(nodes))] * (rng.random() < 0.3)
        graph.add_edges_from((node, nodes[other]) for other in others if other != position)
    return graph


def sites(*communities, count=2, words=False, groups=None):
    groups = groups or dict(zip(communities, communities, strict=True))
    return {f"site{seed}": site(groups, seed, words) for seed in range(count)}


def estimator(**options):
    config = {"model": {"max_clusters": 8}}
    return FederatedClustering(rounds=2, config=config, warm_start=True, **options)


def id_of(model):
    """Each group's cluster id. Nearly all of its nodes must have it."""
    groups = model.details_.groupby(model.details_.node.str.split("-").str[1].astype(int))
    assert groups.cluster.agg(lambda own: own.value_counts().max() / len(own)).min() > 0.9
    return groups.cluster.agg(lambda own: own.mode()[0]).to_dict()


def changes(model):
    return {own["id"]: own["change"] for own in model.summary_["changes"]}


@pytest.fixture(scope="module")
def first():
    return estimator().fit(sites(0, 1, 2, 3))


def refit(model, graphs, **options):
    return copy.deepcopy(model).set_params(random_state=5, **options).fit(graphs)


def test_a_new_site_and_another_seed_keep_every_id(first):
    later = refit(first, sites(3, 2, 1, 0, count=3))
    assert id_of(later) == id_of(first) and set(changes(later).values()) == {"grew"}
    assert first.summary_["changes"] is None


def test_an_id_that_ends_is_never_reused(first):
    ids = id_of(first)
    last = max(ids, key=ids.get)
    others = [group for group in ids if group != last]
    fewer = refit(first, sites(*others))
    assert changes(fewer) == {ids[group]: "same" for group in others} | {3: "ended"}

    more = refit(fewer, sites(*others, 6))
    assert id_of(more) == {group: ids[group] for group in others} | {6: 4}
    assert changes(more)[4] == "appeared" and 3 not in changes(more)
    graphs = sites(*others, 6)
    assert set(more.predict(graphs)["site0"]) == {0, 1, 2, 4}
    levels = more.predict_levels(graphs)["site0"][:, more.summary_["level"] - 1]
    assert levels.tolist() == more.labels_["site0"].tolist()


def test_a_community_that_takes_anothers_place_does_not_take_its_id(first):
    ids, later = id_of(first), refit(first, sites(0, 1, 2, 7))
    assert id_of(later) == {0: ids[0], 1: ids[1], 2: ids[2], 7: 4}
    assert (changes(later)[ids[3]], changes(later)[4]) == ("ended", "appeared")


def test_a_community_of_unseen_words_gets_a_new_id():
    before = estimator().fit(sites(0, 1, 2, words=True))
    later = refit(before, sites(0, 1, 2, 3, words=True))
    assert id_of(later) == id_of(before) | {3: 3} and changes(later)[3] == "appeared"
    assert later.clusters_.name[3].startswith("topic3")


def test_a_merge_and_then_a_split_are_told_as_such(first):
    ids, merged = id_of(first), refit(first, sites(groups={0: 0, 1: 1, 2: 2, 3: 2}))
    assert id_of(merged) == ids | {3: ids[2]}
    assert changes(merged)[ids[3]] == changes(merged)[ids[2]] == "merged"

    split = refit(merged, sites(0, 1, 2, 3))
    assert id_of(split) == ids | {3: 4}
    assert changes(split)[4] == changes(split)[ids[2]] == "split"
    sentences = [own["sentence"] for own in split.summary_["changes"]]
    assert f"Cluster 4 split from {ids[2]}, with 80 nodes." in sentences


def test_an_encoder_given_as_an_object_starts_warm_too():
    config = {"base": "default", "model": {"encoder": MixingEncoder(6), "max_clusters": 4}}
    before = estimator().set_params(config=config).fit(sites(0, 1))
    assert id_of(refit(before, sites(1, 0))) == id_of(before)


def test_a_given_count_holds(first):
    later = refit(first, sites(0, 1, 2, 3), n_clusters=3)
    assert later.n_clusters_ == 3 and set(id_of(later).values()) < {0, 1, 2, 3}


def test_data_without_the_earlier_columns_is_refused(first):
    with pytest.raises(FedGraphError, match=r"no column .x0.*warm start"):
        refit(first, sites(0, 1, words=True))
    with pytest.raises(FedGraphError, match="set_params"):
        refit(first, sites(0, 1), warm_start="last.ckpt")


def test_the_pull_on_a_leaf_is_the_gradient_of_the_log_probability():
    h, clusters = randn(30, 4), torch.arange(30) % 3
    leaves, parents = randn(5, 4, seed=1).requires_grad_(), torch.tensor([0, 0, 1, 2, 2])
    total = 0
    for row, cluster in zip(h, clusters, strict=True):
        odds = (-(row - leaves).square().sum(1) / 2.0).exp()
        total += (odds[parents == cluster].sum() / odds.sum()).log()
    total.backward()
    pulls, masses = border_pulls(h, clusters, leaves.detach(), parents, 2.0)
    torch.testing.assert_close(pulls, leaves.grad, atol=1e-4, rtol=1e-4)
    assert masses.sum() == pytest.approx(30)


def test_the_command_needs_only_the_checkpoint_and_resumes_without_it(toy_folder):
    run = command("fit", "--data.source", toy_folder, *QUICK)
    shutil.copy(run / "checkpoints/last.ckpt", "earlier.ckpt")
    warm = command("fit", "--warm_start", "earlier.ckpt", "--seed_everything", 4)
    clusters = [[row["cluster"] for row in rows_of(r / "assignments.csv")] for r in (run, warm)]
    assert clusters[0] == clusters[1] and summary_of(warm)["rounds"] == 2
    assert [own["change"] for own in summary_of(warm)["changes"]] == ["same"] * 3

    both = ("--warm_start", "earlier.ckpt", "--ckpt_path", "earlier.ckpt")
    assert "Give one of them" in refusal("fit", *both)
    assert "encoder" in refusal("fit", *both[:2], "--model.encoder.width", 4)
    Path("earlier.ckpt").unlink()
    own = ("-c", warm / "config.yaml", "--ckpt_path", warm / "checkpoints/last.ckpt")
    resumed = command("fit", *own, "--trainer.max_epochs", 3)
    assert summary_of(resumed)["changes"] == summary_of(warm)["changes"]


@pytest.mark.processes
def test_the_papers_keep_their_ids_when_a_year_is_added():
    source = shared("exports/vis_papers")
    nodes, edges = (pd.read_csv(source / f"{name}.csv", dtype=str) for name in ("nodes", "edges"))
    Path("before").mkdir()
    nodes = nodes[nodes.year < "2015"]
    nodes.to_csv("before/nodes.csv", index=False)
    edges[edges.isin(set(nodes.id)).all(axis=1)].to_csv("before/edges.csv", index=False)

    config = {"data": {"site_column": "conference"}, "model": {"min_clusters": 6}}
    model = FederatedClustering(config=config).fit("before")
    names, before = json.dumps(model.clusters_.name.tolist()), model.details_
    for field in ("volume rendering", "flow visualization", "visual analytics"):
        assert field in names
    both = before.merge(model.set_params(warm_start=True).fit(source).details_, on="node")
    assert len(both) == len(nodes) and (both.cluster_x == both.cluster_y).mean() >= 0.9
