import math

import numpy as np
import ot
import pytest
import torch
from torch.testing import assert_close

from fedgraph.methods.fedpam import AnchorAlignmentLoss, SelfSupervisedLoss
from fedgraph.methods.fedpam.alignment import alignment_loss, transport_plan
from fedgraph.methods.fedpam.low_rank import recover, shrink_tensor
from fedgraph.methods.fedpam.self_supervised import info_nce, prediction_loss
from fedgraph.methods.networks import GCNEncoder
from fedgraph.methods.views import RandomView
from fedgraph.run import config as configs
from tests.helpers import cosine, fit, full_batch, randn, small_graph, toy_sites, warned


@pytest.mark.filterwarnings("ignore:Solver failed")
def test_the_plan_is_pots_dense_fused_gromov_wasserstein_plan():
    graph, scores = small_graph(), 2 * randn(12, 4)
    members = scores.double().softmax(1)
    expected = ot.gromov.entropic_fused_gromov_wasserstein(
        -scores.double(),
        graph.adjacency.to_dense().double(),
        members.T @ members,
        epsilon=1.0,
        alpha=0.5,
        max_iter=5,
    )
    plan = transport_plan(scores, graph.adjacency)
    assert_close(plan, expected.float(), atol=1e-5, rtol=1e-3)
    assert not torch.allclose(plan, transport_plan(scores, graph.without_edges().adjacency), 0.01)
    rows = zip(plan, members.float(), strict=True)
    loss = -sum((row / row.sum()) @ member.log() for row, member in rows) / 12
    assert_close(alignment_loss(scores, graph.adjacency), loss)


def test_huge_scores_leave_the_loss_finite():
    assert alignment_loss(3000 * randn(12, 20), small_graph().adjacency).isfinite()


def test_the_objectives_match_loops():
    views, targets = randn(2, 5, 3), randn(2, 5, 3, seed=1)
    contrast = prediction = 0
    for view in (0, 1):
        for i, row in enumerate(views[view]):
            terms = [math.exp(cosine(row, other) / 0.5) for other in views[1 - view]]
            contrast -= math.log(terms[i] / sum(terms)) / 10
            prediction -= cosine(row, targets[1 - view, i]) / 10
    assert_close(info_nce(views, 0.5), torch.tensor(contrast))
    assert_close(prediction_loss(views, targets), prediction)


def built(loss):
    encoder = GCNEncoder([6, 4], unit_length=False)
    encoder.build(5)
    loss.build(encoder, 5)
    return loss, encoder, full_batch(small_graph(), encoder)


@pytest.mark.parametrize("objective", ["simclr", "simsiam", "byol"])
def test_each_objective_trains_every_parameter(objective):
    loss, encoder, batch = built(AnchorAlignmentLoss(objective=objective, num_anchors=8))
    loss(batch).backward()
    assert all(p.grad.norm() > 0 for p in (*loss.parameters(), *encoder.parameters()))


def test_byols_target_is_a_moving_average():
    loss, encoder, batch = built(SelfSupervisedLoss(objective="byol"))
    loss(batch)
    before = encoder.layers[0].weight.detach().clone()
    encoder.layers[0].weight.data += 1
    loss(batch)
    assert_close(loss.memory["layers.0.weight"], before + 0.01)


def test_a_view_keeps_the_stated_shares_and_stays_undirected():
    graph = small_graph(200, 20, 2000, weighted=True)
    view = RandomView(0.3, 0.2)(graph, torch.Generator().manual_seed(0))
    before, after = graph.adjacency.to_dense(), view.adjacency.to_dense()
    assert torch.equal(after, after.T) and torch.equal(after[after > 0], before[after > 0])
    assert after.count_nonzero() / before.count_nonzero() == pytest.approx(0.7, abs=0.03)
    assert (view.x == graph.x).float().mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("sites", [1, 4, 5])
def test_shrinking_matches_the_full_transform(sites):
    stack = randn(sites, 6, 4) + randn(6, 4, seed=1)
    slices = np.fft.fft(stack.numpy(), axis=0)
    for k, part in enumerate(slices):
        left, values, right = np.linalg.svd(part, full_matrices=False)
        slices[k] = left @ np.diag(np.maximum(values - 5, 0)) @ right
    expected = torch.from_numpy(np.fft.ifft(slices, axis=0).real).float()
    assert_close(shrink_tensor(stack, 5), expected)


def test_a_noisy_site_is_discounted():
    true = 0.3 * torch.rand(128, 128, generator=torch.Generator().manual_seed(0)) - 0.15
    stack = true + 0.005 * randn(10, 128, 128, seed=1)
    stack[3] += 0.05 * randn(128, 128, seed=2)
    layer, trust = recover(stack, 1.0)
    errors = [float((found - true).norm() / true.norm()) for found in (layer, stack.mean(0))]
    assert trust[3] <= 0.01 and errors[0] < 0.025 and errors[1] > 0.055


@pytest.mark.parametrize("sparsity", [1.0, 0.001])
def test_it_replaces_fedavg_under_the_default_method_and_warns_if_it_degenerates(sparsity):
    config = configs.read_config("default")
    steps = config["model"]["server"]
    steps[steps.index({"class_path": "fedgraph.server.FedAvg"})] = {
        "class_path": "fedgraph.methods.fedpam.LowRankAggregation",
        "init_args": {"sparsity": sparsity},
    }
    outcome = fit(toy_sites(), 2, config, num_clusters=3)
    assert outcome.summary.scores["pooled/nmi"] > 0.95
    assert warned(outcome, "took the mean instead") == (sparsity < 1)
