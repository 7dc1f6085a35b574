"""FED-PUB, FedGTA and FedIIH against their equations, written out as loops."""

import math
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import cross_entropy, leaky_relu
from torch.testing import assert_close

from fedgraph.errors import FedGraphError
from fedgraph.methods.classifier import LabelledGraph
from fedgraph.methods.fedgta import LabelMoments, neighbour_shares
from fedgraph.methods.fediih import FactorAveraging, FactorClassifier, VariationalLoss
from fedgraph.methods.fediih.routing import route
from fedgraph.methods.fediih.variational import CENTRE, adjacency_loss, prior_terms
from fedgraph.methods.fedpub import MaskedGCN, MaskedLoss, random_graph
from fedgraph.methods.pseudo_labels import training_targets
from fedgraph.server import Uploads
from tests.helpers import build, cosine, full_batch, randn, small_graph, toy_sites, train

TARGETS = torch.tensor([0, 1, 2, -1] * 3)


def labelled_graph():
    graph = small_graph(weighted=True)
    return LabelledGraph(graph.x, graph.adjacency, targets=TARGETS)


def built(model):
    torch.manual_seed(0)
    model.build(5)
    model.build_for_count(3)
    return model.eval()


def one_hop(graph):
    looped = graph.adjacency.to_dense() + torch.eye(graph.num_nodes)
    return looped / looped.sum(1).outer(looped.sum(1)).sqrt()


def after_one_round(config):
    """The sites as they trained, and the models that the server then made for them."""
    federation = train(build(config, num_clusters=3), toy_sites(), rounds=0)
    federation.server.run_round()
    mixes = federation.server.state.site_weights
    return federation.sites, [mixes[site.name] for site in federation.sites]


def gaussian_kl(mean, variance, other_mean, other_variance):
    gap = (mean - other_mean) ** 2
    return (((variance + gap) / other_variance - 1 - (variance / other_variance).log()) / 2).sum()


@pytest.mark.parametrize("round", [1, 2])
@torch.no_grad()
def test_fedpubs_loss_masks_each_weight_and_adds_both_penalties(round):
    graph, model = labelled_graph(), built(MaskedGCN([4, 4], dropout=0.0, gain=1.0)).train()
    shared = {
        name: parameter for name, parameter in model.named_parameters() if "masks" not in name
    }
    batch, loss = replace(full_batch(graph, model, round=round), parameters=shared), MaskedLoss()
    loss.on_round_start(batch)
    for parameter in model.parameters():
        parameter += 0.5 * randn(*parameter.shape)
    drift = sum((0.5 * randn(*parameter.shape)).square().sum() for parameter in shared.values())
    first, second, head = (w * m for w, m in zip(shared.values(), model.masks, strict=True))
    logits = one_hop(graph) @ (one_hop(graph) @ graph.x @ first).relu() @ second @ head.T
    penalties = sum(mask.abs().sum() for mask in model.masks) + (round - 1) * drift
    assert_close(loss(batch), cross_entropy(logits, TARGETS, ignore_index=-1) + 1e-3 * penalties)

    model.masks[0].fill_(9e-4)
    assert model.logits(graph).any() and not model.eval().logits(graph).any()


def test_fedpubs_random_graph_has_five_unconnected_blocks():
    graph = random_graph(6, 0)
    links = graph.adjacency.to_dense().view(5, 100, 5, 100).sum((1, 3)) / (100 * 99)
    assert_close(links, 0.1 * torch.eye(5), atol=0, rtol=0.15)
    assert graph.x.std() == pytest.approx(1, abs=0.05)


@torch.no_grad()
def test_fedpub_mixes_by_outputs_on_the_random_graph_and_keeps_masks_at_the_sites():
    sites, mixes = after_one_round("fedpub")
    outputs = [site.encoder.hidden(random_graph(9, 0)).mean(0) for site in sites]
    heads = [site.encoder.head.weight for site in sites]
    for output, mix in zip(outputs, mixes, strict=True):
        shares = [math.exp(3 * cosine(output, other)) for other in outputs]
        expected = sum(s * head for s, head in zip(shares, heads, strict=True)) / sum(shares)
        assert_close(mix["encoder.head.weight"], expected, atol=1e-7, rtol=1e-5)
        assert not any("masks" in name for name in mix)
    assert not torch.equal(sites[0].encoder.masks[0], sites[1].encoder.masks[0])


@torch.no_grad()
def test_fedgta_uploads_its_moments_and_confidence_and_mixes_by_them():
    sites, mixes = after_one_round("fedgta")
    uploads = [LabelMoments().compute(site, {}) for site in sites]
    graph, targets = sites[0].graph, training_targets(sites[0].graph)
    y = start = sites[0].encoder(graph) * (targets >= 0)[:, None]
    for _ in range(5):
        y = (0.5 * one_hop(graph) @ y + 0.5 * start).clamp(0, 1)
    r, confidence = y.softmax(1), 0
    for node, target in enumerate(targets):
        if target >= 0:
            r[node] = torch.eye(3)[target]
        q = (y[node] / 20).softmax(0)
        confidence += graph.degree[node] * (3 / math.e + (target < 0) * (q * q.log()).sum())
    moments = [
        ((r[:, c] - central * r[:, c].mean()) ** order).mean()
        for central in (0, 1)
        for order in range(1, 11)
        for c in range(3)
    ]
    assert_close(uploads[0], {"moments": torch.stack(moments), "confidence": confidence})

    assert all(cosine(uploads[0]["moments"], upload["moments"]) > 0.5 for upload in uploads)
    shares = [upload["confidence"] for upload in uploads]
    total = sum(s * site.encoder.head.weight for s, site in zip(shares, sites, strict=True))
    assert_close(mixes[0]["encoder.head.weight"], total / sum(shares))


def test_fedgta_leaves_out_the_sites_that_are_not_alike():
    moments = torch.tensor([[1.0, 0], [1, 1], [0, 1]])
    shares = neighbour_shares(moments, torch.tensor([2.0, 3, 5]), 0.5)
    assert shares.tolist() == [[2, 3, 0], [2, 3, 5], [0, 3, 5]]


def routed_by_loop(graph, x, iterations):
    x = x / x.norm(dim=2, keepdim=True)
    u = x
    for _ in range(iterations):
        sums = list(x.unbind(1))
        for i, j, weight in zip(*graph.edges(), strict=True):
            p = (x[:, j] * u[:, i]).sum(1).softmax(0)
            sums[i] = sums[i] + weight * p[:, None] * x[:, j]
        u = torch.stack([total / total.norm(dim=1, keepdim=True) for total in sums], 1)
    return u


def test_fediihs_routing_and_its_gradient_match_a_loop():
    graph, x = small_graph(weighted=True), randn(3, 12, 4).requires_grad_()
    results = [routing(graph, x, 3) for routing in (route, routed_by_loop)]
    assert_close(*results)
    assert_close(*(torch.autograd.grad(result, x, randn(3, 12, 4, seed=1)) for result in results))

    model = built(FactorClassifier(factors=2, factor_width=3, layers=1))
    factors = torch.stack((graph.x @ model.input.weight).split(3, 1))
    expected = torch.cat(list(leaky_relu(routed_by_loop(graph, factors, 6))), 1)
    assert_close(model.hidden(graph), expected)


def test_fediihs_bound_has_its_three_prior_terms_and_rewards_the_true_edges():
    mean, log_variance, (site_mean, centre) = randn(5, 4), randn(5, 4, seed=1), randn(2, 4, seed=2)
    quarter = torch.tensor(0.25)
    nodes = [
        gaussian_kl(m, v.exp(), site_mean, quarter) for m, v in zip(mean, log_variance, strict=True)
    ]
    expected = (
        sum(nodes) / 5
        + gaussian_kl(site_mean, quarter, centre, quarter)
        + site_mean @ site_mean / 2
    )
    assert_close(prior_terms(mean, log_variance, site_mean, centre), expected)

    graph = random_graph(6, 0)
    blocks = 5 * (torch.eye(5).repeat_interleave(100, 0) - 0.2)  # Products are 20 within, else -5.
    loss = adjacency_loss(graph, blocks, torch.Generator().manual_seed(0))
    assert loss == pytest.approx(20 / 5, abs=1)  # Only the random pairs within a block cost.


@pytest.mark.parametrize("trains_encoder", [False, True])
def test_fediihs_bound_reaches_the_encoder_only_if_asked(trains_encoder):
    graph, model = labelled_graph(), built(FactorClassifier(2, 3, 1))
    loss = VariationalLoss(trains_encoder=trains_encoder)
    loss.build(model, 5)
    loss(full_batch(graph, model, shared={CENTRE: torch.ones(2, 3)})).backward()
    plain = cross_entropy(model.logits(graph), TARGETS, ignore_index=-1)
    (gradient,) = torch.autograd.grad(plain, model.input.weight)
    assert torch.allclose(model.input.weight.grad, gradient) != trains_encoder
    assert loss.prior.grad.all()


def test_fediih_mixes_each_factor_by_the_overlap_of_the_sites_gaussians():
    server, names = build("fediih").server, ["a", "b", "c"]
    means, log_variances, weights = (
        0.3 * randn(3, 2, 4),
        0.3 * randn(3, 2, 4, seed=1),
        randn(3, 5, 8),
    )
    extras = {"mean": means, "log_variance": log_variances}
    FactorAveraging().aggregate(server, Uploads(names, torch.ones(3), {"w": weights}, extras))
    assert_close(server.state.shared[CENTRE], means.sum(0) / 3.25)
    for factor, columns in enumerate((slice(0, 4), slice(4, 8))):
        sites = list(zip(means[:, factor], log_variances[:, factor].exp(), strict=True))
        for name, site in zip(names, sites, strict=True):
            shares = []
            for other in sites:
                middle = (site[0] + other[0]) / 2, (site[1] + other[1]) / 2
                js = (gaussian_kl(*site, *middle) + gaussian_kl(*other, *middle)) / 2
                shares.append(math.exp(10 * (1 - js / math.log(2))))
            expected = sum(s * w[:, columns] for s, w in zip(shares, weights, strict=True))
            assert_close(server.state.site_weights[name]["w"][:, columns], expected / sum(shares))


@pytest.mark.parametrize("config", ["fedpub", "fediih", "fedsage"])
def test_another_encoder_is_refused_by_name(config):
    encoder = {"class_path": "fedgraph.methods.supervised.GCNClassifier"}
    with pytest.raises(FedGraphError, match=r"needs \w+ as model.encoder"):
        train(build(config, encoder=encoder, num_clusters=3), toy_sites())
