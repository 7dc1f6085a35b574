import math

import pytest
import torch
from sklearn.cluster import KMeans
from torch.testing import assert_close

from fedgraph.nn.kmeans import (
    CHUNK_CELLS,
    confidence,
    group_sums,
    kmeans,
    move_to_means,
    nearest,
    nearest_in_sets,
    nearest_share,
)
from fedgraph.nn.sparse import sums_in_sets
from tests.helpers import randn


@pytest.mark.parametrize("seed", range(3))
def test_assignment_and_centroids_match_equations_4_to_6(seed):
    h, anchors = randn(30, 4, seed=seed), randn(5, 4, seed=9)
    anchors[4] = 100  # No node chooses it.
    expected = [min(range(5), key=lambda j: (row - anchors[j]).norm()) for row in h]
    clusters, _ = nearest(h, anchors)
    assert clusters.tolist() == expected
    centroids = move_to_means(anchors, group_sums(h, clusters, 5), clusters.bincount(minlength=5))
    for j in range(5):
        members = [row for row, own in zip(h, expected, strict=True) if own == j]
        assert_close(centroids[j], sum(members) / len(members) if members else anchors[j])


@pytest.mark.parametrize("share", [0.1, 0.5, 1.0])
def test_the_nearest_share_of_each_group(share):
    groups, distances = nearest(randn(41, 3), randn(4, 3, seed=1))
    expected = set()
    for group in range(4):
        members = sorted((groups == group).nonzero().flatten().tolist(), key=distances.__getitem__)
        expected.update(members[: math.ceil(share * len(members))])
    assert set(nearest_share(groups, distances, share).nonzero().flatten().tolist()) == expected


def test_weighted_kmeans_finds_the_centres_that_scikit_learn_does():
    points = 5 * randn(6, 3, seed=3).repeat(20, 1) + 0.2 * randn(120, 3)
    weights = randn(120, seed=1).abs() + 0.1
    found = kmeans(points, 6, torch.Generator().manual_seed(0), weights, restarts=4)
    reference = KMeans(6, n_init=5, random_state=0).fit(points, sample_weight=weights)
    assert torch.cdist(torch.tensor(reference.cluster_centers_).float(), found).amin(1).max() < 1e-2


def test_confidence_falls_from_the_anchor_to_the_border():
    points, anchors = torch.tensor([[0.0], [1.0], [2.0]]), torch.tensor([[0.0], [4.0], [9.0]])
    assert confidence(points, anchors).tolist() == pytest.approx([1, 2 / 3, 0])


def test_the_nearest_anchor_of_every_set_and_the_sums_match_one_set_at_a_time(monkeypatch):
    monkeypatch.setitem(CHUNK_CELLS, "cpu", 128)
    points, anchors, sizes = randn(50, 4), randn(9, 4, seed=1), [1, 3, 5]
    groups = nearest_in_sets(points, anchors, sizes)
    each = [torch.cdist(points, own).argmin(1) for own in anchors.split(sizes)]
    assert torch.equal(groups, torch.stack(each, dim=1) + torch.tensor([0, 1, 4]))
    sums = [group_sums(points, own, size) for own, size in zip(each, sizes, strict=True)]
    assert_close(sums_in_sets(points, groups, 9), torch.cat(sums))
