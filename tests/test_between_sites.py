"""Edges between sites: the filter, the scores and the links cover the whole graph."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch

from fedgraph.data.planted import planted_graph
from fedgraph.data.remote import Cut
from fedgraph.run.collect import collect
from fedgraph.steps.between.anchors import StandIns
from fedgraph.steps.filter.projection import Projection
from tests.helpers import build, train


def dealt(graph, count=3):
    """The graph's nodes in blocks, one for each site, with the edges between those."""
    blocks = np.array_split(np.arange(graph.num_nodes), count)
    parts = {f"site{k}": nodes for k, nodes in enumerate(blocks)}
    cut = Cut(graph.adjacency, graph.ids, graph.events, parts)
    return [replace(graph.subgraph(k, parts[k]), remote=cut.edges_of(k)) for k in parts]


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
    x = torch.tensor(np.concatenate([(site.scaled.x @ stage.basis).numpy() for site in graphs]))
    adjacency = torch.tensor(noisy.adjacency.toarray())
    together = torch.arange(300).unsqueeze(1) // 100 == torch.arange(300) // 100
    scale = (adjacency.sum(1, keepdim=True) + 1).rsqrt()
    rows, hops = x * scale, StandIns.each_of(stage.stand_ins)
    for hop in hops:
        anchors = hop.means[
            torch.cdist(rows @ hop.directions, hop.means @ hop.directions).argmin(1)
        ]
        around = (adjacency * together) @ rows + (adjacency * ~together) @ anchors + rows
        rows = x * scale + 10 / 11 * scale**2 * around
    expected = rows / rows.norm(dim=1, keepdim=True) - stage.means[1]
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
