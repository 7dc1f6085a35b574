import math

import pytest
import torch
from torch.testing import assert_close

from fedgraph.errors import FedGraphError
from fedgraph.methods.fedaux import (
    AuxEncoder,
    full_kernel_mean,
    mixing_weights,
    projection_scores,
    windowed_kernel_mean,
)
from tests.helpers import build, cosine, randn, small_graph, toy_sites, train


def kernel_mean(h, scores, i, others, sigma):
    kernel = [math.exp(-((scores[i] - scores[j]) ** 2) / sigma**2) for j in others]
    return sum(k * h[j] for k, j in zip(kernel, others, strict=True)) / sum(kernel)


@pytest.mark.parametrize("seed", range(3))
def test_both_kernels_match_a_loop(seed):
    h, projection = randn(9, 4, seed=seed), randn(4, seed=9)
    scores = projection_scores(h, projection)
    longest = max(row.norm() for row in h)
    assert_close(scores, torch.stack([row @ projection / longest for row in h]))
    order = sorted(range(9), key=lambda i: scores[i])
    full, windowed = full_kernel_mean(h, scores, 0.7), windowed_kernel_mean(h, scores, 0.7, 4)
    for rank, i in enumerate(order):
        assert_close(full[i], kernel_mean(h, scores, i, order, 0.7))
        assert_close(
            windowed[i], kernel_mean(h, scores, i, order[max(rank - 2, 0) : rank + 3], 0.7)
        )


def test_the_kernels_limits():
    h, scores = randn(6, 3), randn(6, seed=1)
    assert_close(full_kernel_mean(h, scores, 1e-4), h)
    assert_close(full_kernel_mean(h, scores, 1e4), h.mean(0).expand(6, 3))
    assert_close(windowed_kernel_mean(h, scores, 1.0, 12), full_kernel_mean(h, scores, 1.0))


@pytest.mark.parametrize("window", [None, 4])
def test_the_projection_vector_learns_through_the_kernel_only(window):
    encoder = AuxEncoder([6, 3], unit_length=False, window=window)
    encoder.build(5)
    h, z = encoder(small_graph()).split(3, dim=1)
    through = [
        torch.autograd.grad(part.square().sum(), encoder.projection, retain_graph=True)[0].norm()
        for part in (h, z)
    ]
    assert through[0] == 0 < through[1]


def test_each_site_gets_its_own_mix_and_a_new_site_the_mean():
    federation = train(build("fedaux", num_clusters=3, local_steps=10), toy_sites(), rounds=0)
    federation.server.run_round()
    of_sites = [site.client.weights() for site in federation.sites]
    vectors, name = (
        [weights["encoder.projection"] for weights in of_sites],
        "encoder.layers.0.weight",
    )
    for site, vector in zip(federation.sites, vectors, strict=True):
        shares = [math.exp(10 * cosine(vector, other)) for other in vectors]
        mix = sum(share * weights[name] for share, weights in zip(shares, of_sites, strict=True))
        assert_close(federation.server.broadcast(site.name).weights[name], mix / sum(shares))
    mean = federation.server.broadcast("new").weights[name]
    assert_close(mean, sum(weights[name] for weights in of_sites) / 3)
    assert not torch.allclose(mean, federation.server.broadcast("site0").weights[name])
    assert_close(mixing_weights(torch.stack(vectors), 0), torch.full((3, 3), 1 / 3))


def test_what_it_cannot_do_is_refused():
    with pytest.raises(FedGraphError, match="SiteWeights"):
        build("fedaux", secure_aggregation=True)
    plain = {"class_path": "fedgraph.methods.networks.GCNEncoder"}
    with pytest.raises(FedGraphError, match="needs one AuxEncoder"):
        train(build("fedaux", num_clusters=3, encoder=plain), toy_sites(), rounds=1)
