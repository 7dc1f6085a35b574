import math
from itertools import product

import numpy as np
import pytest
import torch
from scipy.spatial.distance import mahalanobis as scipy_mahalanobis
from torch.nn.functional import normalize
from torch.testing import assert_close

from fedgraph.methods.hyperion.prototypes import class_logits, mahalanobis, structure_loss, trusted
from fedgraph.methods.hyperion.purification import barycentre, class_spread, reliable_sites
from tests.helpers import randn


def unit(*shape, seed=0):
    return normalize(randn(*shape, seed=seed), dim=-1)


def test_the_class_posterior_matches_a_loop():
    z, prototypes = unit(5, 4), unit(3, 2, 4, seed=1)
    mass = torch.tensor(
        [[sum(math.exp(row @ p / 0.3) for p in of_class) for of_class in prototypes] for row in z]
    )
    assert_close(class_logits(z, prototypes, 0.3).softmax(1), mass / mass.sum(1, keepdim=True))


def test_the_structure_loss_matches_a_loop():
    prototypes, places, total = unit(2, 3, 4), list(product(range(2), range(3))), 0
    for place in places:
        terms = {o: math.exp(prototypes[place] @ prototypes[o] / 0.3) for o in places if o != place}
        total -= math.log(
            sum(t for o, t in terms.items() if o[0] == place[0]) / sum(terms.values())
        )
    assert_close(structure_loss(prototypes, 0.3), torch.tensor(total / 6))
    assert structure_loss(prototypes[:, :1], 0.3) == 0


def test_the_distance_is_scipys_under_the_shrunk_covariance():
    prototypes, z, classes = unit(4, 2, 3, 5), unit(6, 5, seed=1), torch.tensor([0, 1] * 3)
    distances = mahalanobis(z, classes, *class_spread(prototypes))
    for row, label, distance in zip(z.numpy(), classes, distances, strict=True):
        samples = prototypes[:, label].flatten(0, 1).numpy()
        covariance = np.cov(samples.T, bias=True)
        shrunk = 0.9 * covariance + (0.1 * covariance.trace() / 5 + 1e-6) * np.eye(5)
        expected = scipy_mahalanobis(row, samples.mean(0), np.linalg.inv(shrunk)) ** 2
        assert distance == pytest.approx(expected, rel=1e-4)


def test_a_node_is_trusted_if_it_is_stable_and_not_far_or_is_its_classs_nearest():
    targets = torch.tensor([0, 0, 0, 0, 1, 1])
    votes = torch.tensor([[0, 0, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0]])
    distances = torch.tensor([1.0, 2, 2, 9, 4, 3])
    assert trusted(targets, votes, distances, 0).nonzero().flatten().tolist() == [0, 1, 3, 5]
    assert trusted(targets, votes, distances, 0.2).nonzero().flatten().tolist() == [0, 1, 5]


def test_sites_that_stand_apart_are_unreliable_and_others_seldom():
    all_kept = []
    for seed in range(10):
        prototypes = unit(4, 3, 16, seed=99) + 0.02 * randn(10, 4, 3, 16, seed=seed)
        all_kept.append(bool(reliable_sites(prototypes).all()))
        prototypes[[2, 7]] = prototypes[[2, 7]].roll(1, dims=1)
        assert (~reliable_sites(prototypes)).nonzero().flatten().tolist() == [2, 7]
    assert sum(all_kept) >= 7 and reliable_sites(prototypes[:1]).all()


def test_the_barycentre_matches_atoms_whatever_their_order():
    atoms, shares = unit(2, 3, 32), torch.tensor([3.0, 1.0, 0.0])
    sites = normalize(atoms + 0.05 * randn(3, 2, 3, 32, seed=1), dim=3)
    shuffled = torch.stack([site.roll(k, dims=1) for k, site in enumerate(sites)])
    expected = normalize(3 * sites[0] + sites[1], dim=2)
    assert_close(barycentre(atoms, shuffled, shares), expected, atol=1e-3, rtol=0)
