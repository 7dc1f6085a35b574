"""Edges between sites: the filter, the scores and the links cover the whole graph."""

import subprocess
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch

from fedgraph.data.matrices import undirected
from fedgraph.data.planted import planted_graph
from fedgraph.data.write import write_site
from fedgraph.run.collect import collect
from fedgraph.run.migrations import with_plain_edges
from fedgraph.steps.between.anchors import StandIns
from fedgraph.steps.filter.projection import Projection
from tests.helpers import (
    FEDGRAPH,
    QUICK,
    assert_same_assignments,
    bare_graph,
    build,
    command,
    dealt,
    rows_of,
    summary_of,
    train,
)


@pytest.fixture(scope="module")
def noisy():
    return planted_graph(300, 3, 8, 8, 0.9, 1.5, seed=1)


@pytest.fixture(scope="module")
def fitted(noisy):
    federation = train(build(), dealt(noisy))
    return federation, collect(federation)


def test_each_hop_puts_a_remote_node_s_nearest_anchor_in_its_place(noisy, fitted):
    federation = fitted[0]
    stage, graphs = federation.state.space.find(Projection), federation.sites
    x = torch.cat([site.scaled.x @ stage.stand_ins["basis"] for site in graphs])
    adjacency = torch.tensor(noisy.adjacency.toarray())
    together = torch.arange(300).unsqueeze(1) // 100 == torch.arange(300) // 100
    scale = (adjacency.sum(1, keepdim=True) + 1).rsqrt()
    rows, hops = x * scale, StandIns.each_of(stage.stand_ins)
    for hop in hops:
        centre, ratio = hop.centre, hop.stretch
        stretch = 1 + (ratio - 1) * (1 - adjacency.sum(1, keepdim=True).clamp(min=1).rsqrt())
        anchors = hop.means[
            torch.cdist(rows @ hop.directions, hop.means @ hop.directions).argmin(1)
        ]
        across = adjacency * ~together
        remote = stretch * (across @ (anchors - centre)) + across.sum(1, keepdim=True) * centre
        around = (adjacency * together) @ rows + remote + rows
        rows = x * scale + 10 / 11 * scale**2 * around
    expected = rows / rows.norm(dim=1, keepdim=True) @ stage.stand_ins["axes"] - stage.means[1]
    found = np.concatenate([site.graph.smoothed.numpy() for site in graphs])
    assert len(hops) == 4 and min(hop.sizes.min() for hop in hops) >= 5
    assert (np.abs(found - expected.numpy()).max(1) < 1e-4).mean() > 0.95  # Rounding breaks ties.


def test_scores_and_links_count_each_edge_of_the_whole_graph_once(noisy, fitted):
    summary = fitted[1].summary
    clusters = np.concatenate([nodes.clusters.numpy() for nodes in fitted[1].assignments])
    members = np.eye(summary.num_clusters)[clusters]
    assert summary.links == pytest.approx(members.T @ noisy.adjacency @ members)
    groups = [np.flatnonzero(column) for column in members.T]
    expected = nx.community.modularity(nx.from_scipy_sparse_array(noisy.adjacency), groups)
    assert summary.scores["modularity"] == pytest.approx(expected)
    assert fitted[0].state.memory["summary"]["scores"]["modularity"] == pytest.approx(expected)
    within = sum(site.data.num_edges for site in fitted[0].sites)
    assert summary.between_sites["used"] == noisy.num_edges - within


def test_they_win_back_what_a_split_loses(noisy, fitted):
    dropped = collect(train(build(), [replace(site, remote=None) for site in dealt(noisy)]))
    scores = [result.summary.scores["pooled/nmi"] for result in (fitted[1], dropped)]
    assert scores[0] > scores[1] + 0.15


def test_anchors_tell_how_much_less_they_vary_than_their_rows():
    rows = torch.tensor([[0.0], [2.0], [4.0], [6.0]])
    sums = torch.cat([rows, rows.square()], 1).view(2, 2, 2).sum(1)
    anchors = StandIns.from_totals({"sums": sums, "sizes": torch.tensor([2.0, 2.0])})
    assert anchors.means.tolist() == [[1], [5]]
    assert anchors.centre.tolist() == [3]
    assert float(anchors.stretch) == pytest.approx(float(rows.std(correction=0)) / 2)


def test_no_anchor_under_the_minimum_size_is_named():
    means, sizes = torch.tensor([[0.0], [1.0], [5.0]]), torch.tensor([4, 5, 9])
    anchors = StandIns(means, means[:, 0], sizes, torch.eye(1), *torch.zeros(3))
    assert [anchors.nearest(means, least).tolist() for least in (5, 6, 10)] == [
        [1, 1, 2],
        [2, 2, 2],
        [-1, -1, -1],
    ]


def test_sites_whose_edges_all_lead_to_other_sites(noisy):
    adjacency = noisy.adjacency.tolil()
    adjacency[:150, :150] = adjacency[150:, 150:] = 0
    summary = collect(
        train(build(), dealt(replace(noisy, adjacency=sp.csr_array(adjacency)), 2))
    ).summary
    assert summary.filter["links"] == "alike" and not summary.filter["made_edges"]
    assert not any("no edges" in line for line in summary.notes + summary.warnings)


def test_predict_and_a_refresh_use_them_too(noisy):
    for site in dealt(noisy):
        write_site(Path("sites", site.name), site)
    run = command("fit", "--data.source", "sites", *QUICK)
    given, fitted = run / "checkpoints/last.ckpt", rows_of(run / "assignments.csv")
    predicted = command("predict", "--ckpt_path", given, "--data.source", "sites")
    assert summary_of(predicted)["between_sites"] == summary_of(run)["between_sites"]
    assert_same_assignments(rows_of(predicted / "assignments.csv"), fitted)
    refreshed = command("fit", "--warm_start", given, "--seed_everything", 1)
    pairs = zip(rows_of(refreshed / "assignments.csv"), fitted, strict=True)
    assert np.mean([now["cluster"] == before["cluster"] for now, before in pairs]) > 0.95


def test_a_stored_config_goes_on_dropping_them():
    recorded = dict.fromkeys(["root", "header", "perturb", "weight_column"])
    assert with_plain_edges({"data": recorded})["data"]["between_sites"] == "drop"
    assert "between_sites" not in with_plain_edges({"data": {"source": "Cora"}})["data"]


@pytest.mark.processes
@pytest.mark.parametrize("features", [True, False])
def test_ddp_gives_the_result_of_one_process(noisy, features):
    for site in dealt(noisy if features else bare_graph()):
        write_site(Path("sites", site.name), site)
    flags = ["fit", "--data.source", "sites", *map(str, QUICK), "--trainer.accelerator", "cpu"]
    subprocess.run([*FEDGRAPH, *flags, "--trainer.devices=2", "--trainer.strategy=ddp"], check=True)
    runs = Path("lightning_logs/version_0"), command(*flags)
    assert_same_assignments(*(rows_of(run / "assignments.csv") for run in runs))
    assert summary_of(runs[0])["links"] == summary_of(runs[1])["links"]


def test_links_that_join_unlike_nodes_across_sites_are_set_against_them():
    graph = planted_graph(300, 2, 4, noise=1.5, seed=2)
    ends = 2 * np.random.default_rng(0).integers(150, size=(2, 1500))
    graph = replace(graph, adjacency=undirected(ends[0], ends[1] + 1, 300))
    kept, dropped = (
        collect(train(build(), sites)).summary
        for sites in (dealt(graph, 6), [replace(site, remote=None) for site in dealt(graph, 6)])
    )
    assert kept.filter["links"] == "unlike"
    assert kept.scores["pooled/nmi"] > dropped.scores["pooled/nmi"] + 0.1
