from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from fedgraph.nn import FilterEncoder
from fedgraph.nn.filter import low_pass
from tests.helpers import randn, small_graph


def equation_1(graph, z, alpha, depth):
    looped = graph.adjacency.to_dense() + torch.eye(graph.num_nodes)
    degree = looped.sum(1)
    step = alpha / (alpha + 1) * looped / (degree[:, None] * degree[None, :]).sqrt()
    return sum(step.matrix_power(hops) @ z for hops in range(depth + 1)) / (alpha + 1)


@pytest.mark.parametrize(("alpha", "depth"), [(0.1, 0), (1, 2), (10, 4)])
@pytest.mark.parametrize("weighted", [False, True])
def test_value_and_gradient_match_equation_1(alpha, depth, weighted):
    graph, z = small_graph(weighted=weighted), randn(12, 3).requires_grad_()
    found, expected = low_pass(graph, z, alpha, depth), equation_1(graph, z, alpha, depth)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(h.sin().sum(), z) for h in (found, expected)))


@pytest.mark.parametrize("sparse", [False, True])
def test_encoder_filters_a_linear_map(sparse):
    graph, encoder = small_graph(), FilterEncoder(width=4)
    encoder.build(5)
    z = graph.x @ encoder.linear.weight + encoder.linear.bias
    graph = replace(graph, x=graph.x.to_sparse_csr()) if sparse else graph
    assert_close(encoder.unfiltered(graph), z)
    assert_close(encoder(graph, torch.tensor([3, 1])), equation_1(graph, z, 10, 4)[[3, 1]])
