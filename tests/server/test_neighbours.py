"""A site with rows and no edges links each node to its nearest."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from fedgraph.data.graph import Graph, to_matrix, to_tensor
from fedgraph.space import FeatureSpace
from fedgraph.steps.neighbours import search
from fedgraph.steps.neighbours.step import NeighbourEdges
from tests.helpers import fit, small_graph
from tests.server.test_alignment import MEANS, drawn

STAGE = NeighbourEdges(4, FeatureSpace().to_plain())


def without_edges(x):
    return Graph(to_tensor(x), to_tensor(sp.csr_array((len(x), len(x)))))


def test_the_edges_are_those_of_a_plain_search():
    x = np.random.default_rng(0).standard_normal((60, 3))
    nearest, expected = [set(lengths.argsort()[:5]) for lengths in cdist(x, x)], np.zeros((60, 60))
    for node in range(60):
        for other in nearest[node] - {node}:
            expected[node, other] = expected[other, node] = len(nearest[node] & nearest[other]) ** 2
    found = to_matrix(STAGE.apply(without_edges(x)).adjacency).toarray()
    assert found == pytest.approx(expected / expected[expected > 0].mean(), rel=1e-5)


def test_a_site_with_edges_or_with_a_handful_of_rows_is_left_alone():
    for graph in (small_graph(60), without_edges(np.eye(5))):
        assert STAGE.apply(graph) is graph


def test_the_search_of_a_large_table_finds_most_true_neighbours(monkeypatch):
    x = np.random.default_rng(0).standard_normal((4000, 6)).astype("f4")
    exact = search.nearest_rows(x[:200], x, 10)
    monkeypatch.setattr(search, "EXACT_ROWS", 0)
    found = search.nearest_rows(x[:200], x, 10)
    assert np.mean([len({*a} & {*b}) for a, b in zip(exact, found, strict=True)]) > 9


@pytest.mark.parametrize("blobs", [1, 3])
def test_blobs_in_a_table_give_their_count_and_the_run_says_where_the_edges_came_from(blobs):
    sites = [drawn(f"s{k}", range(blobs), k, MEANS[:, :4], 300 // blobs) for k in range(3)]
    summary = fit(sites, rounds=3).summary
    assert summary.num_clusters == blobs and summary.scores["pooled/acc"] > 0.99
    assert any("linked to its nearest neighbours" in note for note in summary.notes)
