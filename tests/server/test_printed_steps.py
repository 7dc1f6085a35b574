"""Equations 2, 3 and 10 to 14."""

import pytest
import torch
from torch.testing import assert_close

from fedgraph.core.client import Client
from fedgraph.core.messages import Broadcast
from fedgraph.core.state import Settings
from fedgraph.losses import Loss
from fedgraph.nn import FilterEncoder
from fedgraph.nn.kmeans import group_sums, nearest
from fedgraph.server import AnchorEvolution, Server
from fedgraph.steps.anchors.evolution import covering_sums
from fedgraph.steps.anchors.merging import merge_close
from tests.helpers import (
    build,
    fit,
    full_batch,
    planted_sites,
    randn,
    small_graph,
    toy_sites,
    train,
    warned,
)

NARROW = {"class_path": "fedgraph.nn.FilterEncoder", "init_args": {"width": 8}}


def printed(num_anchors=9, merge_threshold=1e-4):
    steps = {
        "AnchorStart": {"num_anchors": num_anchors},
        "FedAvg": {},
        "AnchorEvolution": {},
        "AnchorMerging": {"merge_threshold": merge_threshold},
    }
    server = [{"class_path": f"fedgraph.server.{k}", "init_args": v} for k, v in steps.items()]
    return {"config": "paper/cora", "encoder": NARROW, "server": server, "local_steps": 2}


def test_equations_2_and_3_give_the_mean_of_each_communitys_local_centroids():
    sites = planted_sites(3, 60, 3, noise=0.05, degree=20)
    federation = train(build(**printed(num_anchors=3)), sites, rounds=0)
    for community in range(3):
        own = zip(sites, federation.sites, strict=True)
        centroids = [site.received.h[data.labels == community].mean(0) for data, site in own]
        assert (federation.anchors - sum(centroids) / 3).norm(dim=1).min() < 1e-5


class Power(Loss):
    def __init__(self, weight, power):
        super().__init__(weight)
        self.power = power

    def forward(self, batch):
        return batch.h.pow(self.power).sum()


def test_equation_10_a_step_descends_the_weighted_sum():
    graph, losses = small_graph(), [Power(0.5, 1), Power(2.0, 2), Power(0.1, 3)]
    client = Client(FilterEncoder(3), losses, lambda p: torch.optim.SGD(p, lr=0.1), 5, 0, 1, None)
    weight, h = client.encoder.linear.weight, client(graph)
    (gradient,) = torch.autograd.grad((0.5 * h + 2 * h**2 + 0.1 * h**3).sum(), weight)
    expected = weight.detach() - 0.1 * gradient
    batch = full_batch(graph, client.encoder)
    client.fit_round(graph, batch.received, Broadcast(), batch.generator)
    assert_close(weight.detach(), expected)


def test_equation_11_averages_the_sampled_sites_by_size():
    sites = [site.subgraph(site.name, range(20 + 15 * k)) for k, site in enumerate(toy_sites())]
    federation = build(**printed(), participation=0.6)
    trained = {}
    make_site = federation.make_site

    def watched(*args):
        site = make_site(*args)
        answer = site.answer

        def record(broadcast):
            update = answer(broadcast)
            if broadcast.train:
                trained[site.data.num_nodes] = site.client.weights()
            return update

        site.answer = record
        return site

    federation.make_site = watched
    train(federation, sites, rounds=1)
    assert len(trained) == 2
    for name, value in federation.state.weights.items():
        assert_close(value, sum(size * own[name] for size, own in trained.items()) / sum(trained))


@pytest.mark.parametrize("seed", range(5))
def test_equations_12_and_13(seed):
    anchors, eta = randn(8, 2, seed=seed) / 3, 0.3
    numerators, denominators = torch.zeros(8, 2), torch.zeros(8)
    totals = {"sums": 0, "counts": 0}
    for site in range(3):
        h = randn(15, 2, seed=100 + site)
        clusters = nearest(h, anchors)[0]
        for p in clusters.unique():
            centroid, size = h[clusters == p].mean(0), (clusters == p).sum()
            for j in range(8):
                if (anchors[j] - anchors[p]).norm() <= (centroid - anchors[p]).norm():
                    numerators[j] += size * centroid
                    denominators[j] += size
        own = covering_sums(anchors, group_sums(h, clusters, 8), clusters.bincount(minlength=8))
        totals = {"sums": totals["sums"] + own[0], "counts": totals["counts"] + own[1]}
    assert denominators.sum() > 45  # Some centroid covers more than its own anchor.

    server = Server([], Settings(), [])
    server.state.anchors = anchors
    AnchorEvolution(eta).on_round_end(server, {"CoveringSums": totals})
    for j, anchor in enumerate(anchors):
        target = numerators[j] / denominators[j] if denominators[j] else anchor
        assert_close(server.anchors[j], (1 - eta) * anchor + eta * target)


def test_equation_14_merges_the_closest_pair_first_until_none_is_close():
    anchors = torch.tensor([[0.0], [5.0], [0.5], [0.7], [9.0], [9.9], [20.0], [21.0]])
    assert merge_close(anchors, 1.0).flatten().tolist() == pytest.approx([0.3, 5, 9.45, 20, 21])


@pytest.mark.parametrize(
    ("threshold", "words"), [(1e3, "merged into one"), (0, "No anchors merged")]
)
def test_collapse_and_no_merge_are_warnings_that_name_the_setting(threshold, words):
    outcome = fit(toy_sites(), **printed(merge_threshold=threshold))
    assert warned(outcome, words) and warned(outcome, "merge_threshold")
