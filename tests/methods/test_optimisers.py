"""Each optimiser's defining rule, followed by hand on a linear model with a quadratic loss."""

import pytest
import torch
from torch.testing import assert_close

from fedgraph.losses import Loss
from fedgraph.methods.feddc import FedDCAggregation, FedDCLoss
from fedgraph.methods.fedprox import ProximalLoss
from fedgraph.methods.moon import ModelContrastLoss
from fedgraph.methods.networks import MLPEncoder
from fedgraph.methods.scaffold import ScaffoldControls, ScaffoldLoss
from fedgraph.nn import Encoder
from fedgraph.run.federation import Federation
from fedgraph.server import AnchorStart, FedAvg
from tests.helpers import build, cosine, fit, full_batch, small_graph, toy_sites, train

SITES, LR, STEPS, ROUNDS = toy_sites(), 0.01, 3, 3
XS = [torch.tensor(site.matrix) for site in SITES]


class Product(Encoder):
    width = 1

    def build(self, in_channels):
        self.theta = torch.nn.Parameter(torch.zeros(in_channels))

    def forward(self, graph, nodes=None):
        return (graph.x @ self.theta).unsqueeze(1)


class Quadratic(Loss):
    def forward(self, batch):
        return (batch.h - 1).square().mean() / 2


def trained(loss, *server):
    parts = (Product(), [Quadratic(), loss], [AnchorStart(1), *server])
    federation = Federation(*parts, lambda p: torch.optim.SGD(p, LR), STEPS, batch_size=None)
    return train(federation, SITES, ROUNDS).state.weights["encoder.theta"]


def descend(x, theta, correction):
    for _ in range(STEPS):
        theta = theta - LR * (x.T @ (x @ theta - 1) / len(x) + correction(theta))
    return theta


def test_fedprox_pulls_towards_the_received_weights():
    shared = torch.zeros(8)
    for _ in range(ROUNDS):
        shared = sum(descend(x, shared, lambda t, g=shared: 5 * (t - g)) for x in XS) / 3
    assert_close(trained(ProximalLoss(weight=5), FedAvg()), shared)


def test_scaffold_adds_the_difference_of_controls_to_each_gradient():
    shared, controls = torch.zeros(8), torch.zeros(3, 8)
    for _ in range(ROUNDS):
        c = controls.mean(0)
        ends = [
            descend(x, shared, lambda _, d=c - control: d)
            for x, control in zip(XS, controls, strict=True)
        ]
        controls = controls - c + (shared - torch.stack(ends)) / (STEPS * LR)
        shared = sum(ends) / 3
    assert_close(trained(ScaffoldLoss(), FedAvg(), ScaffoldControls()), shared)


def test_feddc_averages_weights_plus_drift():
    shared, drifts, steps = torch.zeros(8), torch.zeros(3, 8), torch.zeros(3, 8)
    for _ in range(ROUNDS):
        offsets = 2 * (drifts - shared) + (steps - steps.mean(0)) / (STEPS * LR)
        ends = [
            descend(x, shared, lambda t, d=d: 2 * t + d) for x, d in zip(XS, offsets, strict=True)
        ]
        steps = torch.stack(ends) - shared
        drifts = drifts + steps
        shared = (torch.stack(ends) + drifts).mean(0)
    assert_close(trained(FedDCLoss(alpha=2), FedDCAggregation()), shared)


def test_moon_contrasts_the_received_model_with_the_previous_one():
    graph, loss, models = small_graph(), ModelContrastLoss(temperature=0.5), []
    for _ in range(3):
        models.append(MLPEncoder([4]))
        models[-1].build(5)
    previous, received, current = models
    assert loss(full_batch(graph, previous)) == 0
    loss.on_round_end(full_batch(graph, previous))
    batch = full_batch(graph, received)
    loss.on_round_start(batch)
    batch.encoder, expected = current, 0
    for h, towards, away in zip(current(graph), received(graph), previous(graph), strict=True):
        near, far = (cosine(h, towards) / 0.5).exp(), (cosine(h, away) / 0.5).exp()
        expected -= (near / (near + far)).log() / 12
    assert_close(loss(batch), expected)


def test_fedper_never_uploads_the_last_layer():
    federation = train(build("fedper", num_clusters=3, log_uploads=True), SITES, output=".")
    first, second = (site.client.encoder.layers for site in federation.sites[:2])
    assert torch.equal(first[0].weight, second[0].weight)
    assert not torch.equal(first[1].weight, second[1].weight)
    uploads = federation.sites[0].upload_log.read_text()
    assert "encoder.layers.0.weight" in uploads and "encoder.layers.1" not in uploads


@pytest.mark.parametrize(
    ("loss", "callbacks"),
    [
        ("fedprox.ProximalLoss", []),
        ("moon.ModelContrastLoss", []),
        ("scaffold.ScaffoldLoss", ["scaffold.ScaffoldControls"]),
    ],
)
def test_an_optimiser_combines_with_the_default_losses(loss, callbacks):
    model = {
        "losses+": [{"class_path": f"fedgraph.methods.{loss}"}],
        "server+": [{"class_path": f"fedgraph.methods.{name}"} for name in callbacks],
    }
    summary = fit(SITES, 3, max_clusters=6, **model).summary
    assert summary.scores["pooled/nmi"] == pytest.approx(1)
    assert summary.history[-1][f"loss/{loss.split('.')[1]}"] != 0
