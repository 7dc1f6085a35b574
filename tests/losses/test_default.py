"""The default losses, against loops over every node of the federation."""

import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from fedgraph.losses.community import community_loss
from fedgraph.losses.negatives import log_mean_similarity
from fedgraph.losses.node import node_loss
from fedgraph.losses.topology import topology_loss
from tests.helpers import cosine, randn

EVERYONE = normalize(randn(50, 16, seed=7) + 0.3)
MOMENTS = EVERYONE.mean(0), EVERYONE.T @ EVERYONE / 50
Z, H = normalize(randn(6, 16)), normalize(randn(6, 16, seed=1))
TAU = 0.7


def d(u):
    return sum(1 + t + t**2 / 2 for t in (u @ other / TAU for other in EVERYONE)) / 50


def test_moments_approximate_the_mean_over_all_negatives():
    exact = (H @ EVERYONE.T).exp().mean(1)
    assert_close(log_mean_similarity(H, *MOMENTS, 1.0).exp(), exact, rtol=0.015, atol=0)


def test_node_loss():
    terms = [-2 * z @ h / TAU + d(z).log() + d(h).log() for z, h in zip(Z, H, strict=True)]
    assert_close(node_loss(Z, H, *MOMENTS, TAU), sum(terms) / 6)


def test_topology_loss():
    positives, expected = normalize(randn(6, 4, 16, seed=2), dim=2), 0
    for h, own in zip(H, positives, strict=True):
        near = sum((h @ other / TAU).exp() for other in own)
        expected -= (near / (near + 4 * d(h))).log() / 6
    assert_close(topology_loss(H, positives, *MOMENTS, TAU), expected)


def test_community_loss_counts_confident_nodes_only():
    anchors, clusters = randn(3, 16, seed=3), torch.tensor([0, 1, 2, 0, 1, 2])
    confident, expected = torch.tensor([True, False, True, True, False, False]), 0
    for h, own in zip(H[confident], clusters[confident], strict=True):
        scores = [(cosine(h, anchor) / TAU).exp() for anchor in anchors]
        expected -= (scores[own] / sum(scores)).log() / 6
    assert float(community_loss(H, anchors, clusters, confident, TAU)) == pytest.approx(expected)
