"""Equations 7 to 9, each against a plain loop."""

import pytest
import torch
from torch.testing import assert_close

from fedgraph.losses import PaperCommunityLoss
from fedgraph.losses.paper_node import paper_node_loss
from fedgraph.losses.paper_topology import paper_topology_loss
from fedgraph.nn import FilterEncoder
from tests.helpers import cosine, full_batch, randn, small_graph

pytestmark = pytest.mark.parametrize("tau", [0.5, 1.0])


def psi(u, v, tau):
    return (cosine(u, v) / tau).exp()


def assert_same_loss(found, expected, inputs):
    assert_close(found, expected)
    gradients = [torch.autograd.grad(x, inputs, retain_graph=True) for x in (found, expected)]
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("num_anchors", [1, 3])
def test_equation_7(tau, num_anchors):
    encoder, anchors = FilterEncoder(width=4), randn(num_anchors, 4) / 10
    encoder.build(5)
    batch = full_batch(small_graph(), encoder, anchors)
    expected = 0
    for j, anchor in enumerate(anchors):
        members = [h for h in batch.h if (h - anchors).norm(dim=1).argmin() == j]
        members.sort(key=lambda h: (h - anchor).norm())
        others = sum(psi(anchor, other, tau) for k, other in enumerate(anchors) if k != j)
        for h in members[: (len(members) + 1) // 2]:
            expected -= (psi(h, anchor, tau) / (psi(h, anchor, tau) + others)).log()
    assert_same_loss(PaperCommunityLoss(temperature=tau)(batch), expected, encoder.linear.weight)


@pytest.mark.parametrize("block_size", [1, 4, 100])
def test_equation_8_in_blocks(tau, block_size):
    z, h = (randn(9, 4, seed=seed).requires_grad_() for seed in (0, 1))
    terms = [psi(z[i], h[i], tau) / sum(psi(z[i], other, tau) for other in h) for i in range(9)]
    expected = -sum(term.log() for term in terms)
    assert_same_loss(3 * paper_node_loss(z, h, tau, block_size), 3 * expected, (z, h))


def test_equation_9(tau):
    h, nodes = randn(9, 3).requires_grad_(), torch.tensor([0, 2, 2, 5, 8])
    positives, negatives = torch.randint(9, (2, 5, 4), generator=torch.Generator().manual_seed(0))
    expected = 0
    for node, *groups in zip(nodes, positives, negatives, strict=True):
        near, far = (sum(psi(h[node], h[other], tau) for other in group) for group in groups)
        expected -= (near / (near + far)).log()
    assert_same_loss(paper_topology_loss(h, nodes, positives, negatives, tau), expected, h)
