"""Sites that train together must do what each does alone, in few exchanges."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from lightning.pytorch.plugins import MixedPrecision
from torch.testing import assert_close

from fedgraph import Client
from fedgraph.core.site import Site
from fedgraph.losses import NodeLoss, stacked
from fedgraph.space import Projection
from fedgraph.steps.anchors.settling import movement
from tests.helpers import as_table, build, planted_sites, toy_sites, train


class OwnLoss(NodeLoss):
    pass


class OwnClient(Client):
    pass


def uneven_sites():
    """Two of one shape, one with weights, one that a batch covers and one that it does not."""
    whole = planted_sites(5, 420, 3, noise=1.5)
    sizes = (90, 100, 110, 20, 420)
    sites = [s.subgraph(s.name, np.arange(size)) for s, size in zip(whole, sizes, strict=True)]
    weighted = sites[2].adjacency.copy()
    weighted.data += np.add(*weighted.nonzero()) % 3
    return [*sites[:2], replace(sites[2], adjacency=weighted), *sites[3:]]


@pytest.fixture
def stacks(monkeypatch):
    """The size of every stack that is trained."""
    sizes, fit_stack = [], stacked._fit_stack
    monkeypatch.setattr(stacked, "_fit_stack", lambda own: sizes.append(len(own)) or fit_stack(own))
    return sizes


@pytest.mark.parametrize(
    ("config", "precision", "tolerance"),
    [
        ("default", "32-true", 1e-5),
        ("default-0.1", "32-true", 1e-5),
        ("default", "bf16-mixed", 5e-3),
        ("default", "16-mixed", 1e-3),
    ],
)
def test_stacked_steps_equal_the_loop_over_sites(config, precision, tolerance, stacks):
    flags = {} if precision == "32-true" else {"plugins": MixedPrecision(precision, "cpu")}

    def trained(batched):
        federation = build(config, batched=batched, batch_size=50, num_clusters=3)
        return train(federation, uneven_sites(), accelerator="cpu", **flags).server.state

    looped = trained(False)
    assert not stacks
    together = trained(True)
    assert sum(stacks) == 10 and max(stacks) == 3
    weight = looped.weights["encoder.weight"]
    assert (weight - torch.eye(len(weight))).abs().max() > 5 * tolerance
    assert_close(together.weights, looped.weights, atol=tolerance, rtol=0)
    assert together.history[-1] == pytest.approx(looped.history[-1], abs=tolerance)


@pytest.mark.parametrize("batch_size", [50, None])
def test_who_shares_a_sites_process_changes_its_answer_only_by_rounding(batch_size):
    federation = train(build(batch_size=batch_size, num_clusters=3), uneven_sites(), rounds=1)
    asked = {
        site: replace(federation.model_for(site), train=True, requests={"WeightSums": {}})
        for site in federation.sites
    }
    together = [update.values for update in Site.answer_together(asked)]
    assert_close(
        [site.answer(own).values for site, own in asked.items()], together, atol=1e-4, rtol=1e-5
    )


@pytest.mark.parametrize(
    "model",
    [
        {"losses+": [OwnLoss()]},
        {"client": OwnClient},
        {"optimizer": {"init_args": {"momentum": 0.5}}},
    ],
)
def test_other_components_take_the_loop(model, stacks):
    federation = train(build(num_clusters=3, **model), toy_sites(), rounds=1)
    assert not stacks and federation.state.history[-1]["loss/NodeLoss"] < 0


def test_a_float16_gradient_that_overflows_is_taken_again_at_that_site_alone():
    weights = torch.ones(2, 1, 1, requires_grad=True)
    slopes = torch.tensor([1e-6, 1000.0]).view(2, 1, 1)
    terms = weights.half().float() * slopes
    found = stacked._gradient(terms, weights, torch.ones(2, 1, 1), scaled=True)
    assert_close(found, slopes, atol=0, rtol=1e-3)


def test_movement_is_the_mean_over_nodes_relative_to_the_means_length():
    before, after = torch.tensor([[1.0, 0], [0, 2]]), torch.tensor([[1.0, 0.5], [0, 2]])
    assert movement(before, after, torch.tensor([3, 1])) == pytest.approx(1.5 / 5)


def test_a_run_stops_once_settled_whatever_the_labels_unless_told_to_go_on():
    def rounds(sites, most, **model):
        return train(build(num_clusters=3, **model), sites, most).state.round

    settled = rounds(toy_sites(), 100)
    assert 3 <= settled == rounds([site.without_labels() for site in toy_sites()], 100) < 30
    assert rounds(toy_sites(), settled + 2, stop_when_settled=False) == settled + 2


def test_the_longest_default_run_takes_at_most_45_exchanges_and_those_of_alignment(monkeypatch):
    # Numeric columns need the most set-up, and many of them the subspace iteration too.
    monkeypatch.setattr("fedgraph.steps.anchors.lloyd.TOLERANCE", -1)
    sites = [as_table(site) for site in planted_sites(2, 100, 3, features=140, noise=0.5)]
    federation = build(stop_when_settled=False)
    state = train(federation, sites, federation.config["trainer"]["max_epochs"]).state
    assert len(state.space.find(Projection).basis) > 128 and state.round > 10
    # Each of the two steps that drop unused anchors then asks once more.
    assert state.exchanges + 2 <= 45 + 4  # Sites that agree are aligned in four.
