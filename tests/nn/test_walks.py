import numpy as np
import pytest
import torch

from fedgraph.data.graph import Graph, to_tensor, undirected
from fedgraph.nn.walks import random_walks, sample_outside
from tests.helpers import small_graph

GENERATOR = torch.Generator().manual_seed(0)


@pytest.mark.parametrize("weighted", [False, True])
def test_steps_follow_edges_and_an_isolated_node_stays(weighted):
    graph = small_graph(weighted=weighted)
    dense = graph.adjacency.to_dense()
    walks = random_walks(graph, torch.arange(12), 20, 3, GENERATOR).view(12, 20, 3).tolist()
    for start, own in enumerate(walks):
        for walk in own:
            for here, there in zip([start, *walk], walk, strict=False):
                assert dense[here, there] > 0 if dense[here].any() else here == there
    assert walks[11] == [[11] * 3] * 20


def test_steps_are_in_proportion_to_weight():
    star = undirected(np.array([0, 0]), np.array([1, 2]), 3, np.array([1.0, 3.0]))
    graph = Graph(torch.zeros(3, 1), to_tensor(star))
    steps = random_walks(graph, torch.tensor([0]), 4000, 1, GENERATOR)
    assert (steps == 2).float().mean() == pytest.approx(0.75, abs=0.03)


def test_negatives_are_uniform_over_the_nodes_not_visited():
    draws = sample_outside(torch.tensor([[4, 1, 4, 0]]).expand(3000, -1), 6, GENERATOR)
    shares = draws.flatten().bincount() / draws.numel()
    assert shares.tolist() == pytest.approx([0, 0, 1 / 3, 1 / 3, 0, 1 / 3], abs=0.02)
    assert not shares[[0, 1, 4]].any()


def test_sampling_ends_when_the_walks_cover_a_two_node_site():
    assert sample_outside(torch.tensor([[1, 0, 1, 0]]), 2, GENERATOR).tolist() == [[-1] * 4]
