import numpy as np
import pytest
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from fedgraph.nn.ward import ward
from tests.helpers import randn


@pytest.mark.parametrize("seed", range(3))
def test_a_weight_acts_like_as_many_copies_of_the_point_in_scipy(seed):
    points, weights = randn(30, 4, seed=seed), np.random.default_rng(seed).integers(1, 5, 30)
    expected = linkage(np.repeat(points.numpy(), weights, axis=0), "ward")
    merges = ward(points, torch.from_numpy(weights))
    np.testing.assert_allclose(merges.costs, expected[-29:, 2] ** 2 / 2, rtol=1e-5)
    for count in (1, 2, 7, 30):
        groups = np.repeat(merges.cut(count).numpy(), weights)
        assert adjusted_rand_score(fcluster(expected, count, "maxclust"), groups) == 1


def test_points_of_different_parents_stay_apart_and_equal_points_merge():
    points, parents = (
        torch.tensor([[0.0], [0.0], [0.0], [0.0], [9.0]]),
        torch.tensor([0, 0, 0, 1, 1]),
    )
    merges = ward(points, torch.ones(5), parents)
    assert merges.cut(1).tolist() == merges.cut(2).tolist() == parents.tolist()
    assert merges.cut(3).tolist() == [0, 0, 0, 1, 2]
