import pytest
import torch
from torch.testing import assert_close

from fedgraph.nn.filter import low_pass
from fedgraph.nn.sparse import link_table, matmul, transposed_matmul
from tests.helpers import randn, small_graph


@pytest.mark.parametrize("width", [3, 70])
def test_sparse_products_match_dense_ones(width):
    matrix, right, left = randn(9, 6).relu(), randn(6, width, seed=1), randn(9, width, seed=2)
    assert_close(matmul(matrix.to_sparse_csr(), right), matrix @ right)
    assert_close(transposed_matmul(matrix.to_sparse_csr(), left), matrix.T @ left)


def test_the_table_of_links_is_the_same_in_chunks(monkeypatch):
    monkeypatch.setattr("fedgraph.nn.sparse.CHUNK_EDGES", 1)
    adjacency, groups = small_graph(weighted=True).adjacency, torch.arange(12) % 3
    members = torch.eye(4, dtype=torch.float64)[groups]
    assert_close(
        link_table(groups, adjacency, 4), members.T @ adjacency.to_dense().double() @ members
    )


def test_the_filter_is_the_same_in_blocks_of_columns(monkeypatch):
    graph = small_graph(num_features=70, weighted=True)
    whole = low_pass(graph, graph.x, 10, 4)
    monkeypatch.setattr("fedgraph.nn.filter.LARGE", 0)
    assert_close(low_pass(graph, graph.x, 10, 4), whole)
