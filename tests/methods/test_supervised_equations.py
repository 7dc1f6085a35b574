"""The defining equations of FGSSL, FGGP, FedTAD, FedSPA and S2FGL, against plain loops."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.testing import assert_close

from fedgraph.core.state import ServerState
from fedgraph.methods import fedspa, fedtad, fggp, fgssl, s2fgl
from fedgraph.methods.acm import ACMLayer
from fedgraph.methods.pseudo_labels import CHANNEL
from fedgraph.methods.supervised import cosine_links
from fedgraph.server import Uploads
from tests.helpers import cosine, randn, small_graph

TARGETS = torch.tensor([0, 1, -1, 0, 2, 1, 0, -1, 1, 0, -1, 2])
GRAPH = replace(small_graph(num_edges=30, weighted=True), channels={CHANNEL: TARGETS})
A = GRAPH.adjacency.to_dense()
NODES = range(GRAPH.num_nodes)


def kl(p, q):
    return (p * (p / q).log()).sum()


def cosine_shares(row, others, temperature=1.0):
    return torch.stack([cosine(row, other) / temperature for other in others]).softmax(0)


def generator():
    return torch.Generator().manual_seed(0)


def test_cosine_links_join_each_point_to_its_closest_others():
    points, expected = randn(9, 4), torch.zeros(9, 9, dtype=torch.bool)
    for i in range(9):
        for j in sorted(set(range(9)) - {i}, key=lambda j: -cosine(points[i], points[j]))[:3]:
            expected[i, j] = expected[j, i] = True
    assert torch.equal(cosine_links(points, 3), expected)


def test_fgssls_contrast():
    h, g, classes = randn(6, 4), randn(6, 4, seed=1), torch.tensor([0, 0, 1, 2, 1, 0])
    terms = [-cosine_shares(h[i], g, 0.1)[classes == classes[i]].log().mean() for i in range(6)]
    assert_close(fgssl.semantic_contrast(h, g, classes, 0.1), sum(terms) / 6)


def test_fgssls_divergence_over_neighbours():
    h, g = randn(12, 3), randn(12, 3, seed=1)
    terms = [kl(*((rows[A[i] > 0] @ rows[i] / 5).softmax(0) for rows in (g, h))) for i in NODES]
    shares = (fgssl.neighbour_log_shares(GRAPH, rows, 5) for rows in (h, g))
    assert_close(fgssl.structure_divergence(*shares, 12), sum(terms) / 12)


def test_fggps_prototypes_weigh_predictions_by_confidence():
    hidden, logits = randn(12, 4), randn(12, 4, seed=1) - torch.tensor([0, 0, 0, 50])
    sums, weights = torch.zeros(4, 4), torch.zeros(4, 1)
    for row, chances, target in zip(hidden, logits.softmax(1), TARGETS, strict=True):
        weight, place = chances.max(0) if target < 0 else (1, target)
        sums[place] += weight * row
        weights[place] += weight
    assert_close(fggp.class_prototypes(hidden, logits, TARGETS), (sums / weights).nan_to_num())


def test_fggps_contrast_skips_a_class_that_a_view_lacks():
    first, second = randn(4, 3), randn(4, 3, seed=1) * torch.tensor([[1], [1], [1], [0]])
    terms = [-cosine_shares(second[c], first[:3], 0.5)[c].log() for c in range(3)]
    assert_close(fggp.prototype_contrast(second, first, 0.5), sum(terms) / 3)


def test_fggps_edge_loss_balances_links_and_other_pairs():
    logits, linked = randn(12, 12), A > 0
    halves = [
        binary_cross_entropy_with_logits(logits[part], linked[part].float())
        for part in (linked, ~linked)
    ]
    assert_close(fggp.balanced_edge_loss(logits, linked), sum(halves) / 2)


def test_fggps_second_view_draws_edges_by_the_softmax_of_their_logits():
    likely = torch.arange(400) < 200
    logits = (math.log(3) * likely).expand(400, 400)
    edges = fggp.sampled_adjacency(logits, 0.01, generator()).to_dense()
    # Each node chooses once, and a likely node three times in four. An edge has two ends.
    assert float(edges[likely].sum() / 400) == pytest.approx((0.5 + 0.75) / 2, abs=0.04)
    assert torch.equal(edges, edges.T) and not edges.diag().any()


def test_finch_keeps_the_last_level_with_several_groups():
    angles = torch.tensor([0, 1, 10, 11, 100, 101, 110, 111, 112.5]).deg2rad()
    points = torch.stack([angles.cos(), angles.sin()], dim=1)
    assert_close(fggp.finch(points), torch.stack([points[4:].mean(0), points[:4].mean(0)]))
    assert_close(fggp.finch(points[:2]), points[:2].mean(0, keepdim=True))
    assert_close(fggp.finch(points[:1]), points[:1])


def test_fggp_predicts_the_class_of_the_nearest_stored_prototype():
    model = fggp.PrototypeClassifier().eval()
    model.build(5)
    model.build_for_count(4)
    model.prototypes[1:, :2] = stored = randn(3, 2, 64)
    closest = [cosine_shares(row, stored.flatten(0, 1)).argmax() for row in model.hidden(GRAPH)]
    assert model(GRAPH).argmax(1).tolist() == [1 + int(place) // 2 for place in closest]


def test_fedtads_reliability_and_return_probabilities(monkeypatch):
    u = GRAPH.x
    expected = [
        (1 + sum(A[i, j] * cosine(u[i], u[j]) for j in NODES)) / (1 + A[i].sum()) for i in NODES
    ]
    assert_close(fedtad.node_reliability(GRAPH, u), torch.stack(expected))
    monkeypatch.setattr(fedtad, "NUM_WALKS", 4000)
    step = (A / A.sum(1, keepdim=True))[:-1, :-1]
    exact = torch.stack([step.matrix_power(hops).diag() for hops in range(1, 6)], dim=1)
    assert_close(fedtad.return_probabilities(GRAPH, generator())[:-1], exact, atol=0.04, rtol=0)


def test_fedtads_three_losses():
    phi, classes = randn(2, 3).abs(), torch.tensor([0, 1, 2, 0, 1, 0])
    local, shared, semantic, gap = randn(2, 6, 3, seed=1), randn(6, 3, seed=2), 0, 0
    for k, c in np.ndindex(2, 3):
        share, members = phi[k, c] / phi[:, c].sum(), classes == c
        semantic += share * cross_entropy(local[k, members], classes[members])
        gap += share * (shared[members] - local[k, members]).abs().mean()
    shares = fedtad.node_shares(phi, classes)
    assert_close(fedtad.semantic_loss(local, classes, shares), semantic)
    assert_close(fedtad.gap_loss(shared, local, shares), gap)
    z, x = randn(6, 4), randn(6, 5, seed=3)
    pairs = [
        (z[i] - z[j]).square().mean() * (x[i] - x[j]).abs().mean() for i, j in np.ndindex(6, 6)
    ]
    assert_close(fedtad.diversity_loss(z, x), (-sum(pairs) / 36).exp())


def dense_channels(layer):
    mean = (A + torch.eye(12)) / (A.sum(1, keepdim=True) + 1)
    filters = ((mean, layer.low), (torch.eye(12) - mean, layer.high), (torch.eye(12), layer.own))
    return [(matrix @ GRAPH.x @ linear.weight.T).relu() for matrix, linear in filters]


def mixed(channels, scores, mixing):
    shares = (torch.stack(scores).sigmoid() @ mixing / len(scores)).softmax(0)
    return len(scores) * sum(s * channel for s, channel in zip(shares, channels, strict=True))


def test_a_layer_of_adaptive_channel_mixing():
    layer = ACMLayer(5, 4)
    for i, row in enumerate(layer(GRAPH, GRAPH.x)):
        channels = [channel[i] for channel in dense_channels(layer)]
        scores = [channel @ vector for channel, vector in zip(channels, layer.vectors, strict=True)]
        assert_close(row, mixed(channels, scores, layer.mixing))


def test_fedspas_layer():
    layer = fedspa.EdgeKindLayer(5, 4)
    *passes, unfiltered = dense_channels(layer)
    for i, row in enumerate(layer(GRAPH, GRAPH.x)):
        channels, scores = [], []
        for band, values in enumerate(passes):
            same, different, unknown = torch.zeros(3, 4)
            for j in NODES:
                message = A[i, j] * values[j] / (A[i].sum() + 1)
                if min(TARGETS[i], TARGETS[j]) < 0:
                    unknown = unknown + message
                elif TARGETS[i] == TARGETS[j]:
                    same = same + message
                else:
                    different = different + message
            gate = (unknown @ layer.gate[band]).sigmoid()
            blend = gate * layer.different[band] + (1 - gate) * layer.same[band]
            channels += [same, different, unknown]
            scores += [same @ layer.same[band], different @ layer.different[band], unknown @ blend]
        expected = mixed(
            [*channels, unfiltered[i]], [*scores, unfiltered[i] @ layer.own_vector], layer.mixing
        )
        assert_close(row, expected)


def test_fedspas_roughness_and_server_rule():
    quotients = [x @ (A.sum(1).diag() - A) @ x / (x @ x) for x in GRAPH.x.T[[1, 3]]]
    assert_close(fedspa.roughness(GRAPH, torch.tensor([1, 3])), sum(quotients) / 2)

    # One-hot weights show each site's share.
    weights = dict.fromkeys(("layer.same", "layer.different", "head.weight"), torch.eye(3))
    fisher = torch.tensor([[[0.0], [2]], [[1], [2]], [[5], [2]]])
    extras = {"fisher": fisher, "roughness": torch.tensor([1.0, 2, 7])}
    server = SimpleNamespace(state=ServerState())
    uploads = Uploads(list("abc"), torch.tensor([2.0, 1, 1]), weights, extras)
    fedspa.HomophilyAveraging().aggregate(server, uploads)
    scaled = {
        "layer.same": [0.5, 0, 1],
        "layer.different": [0.0] * 3,
        "head.weight": [1 / 3.5, 0, 1],
    }
    assert_close(
        server.state.weights, {k: (-torch.tensor(d)).softmax(0) for k, d in scaled.items()}
    )


def test_s2fgls_node_scores_are_near_those_of_the_inverse():
    known = TARGETS >= 0
    pi = torch.linalg.inv(torch.eye(12) - 0.15 * (A / A.sum(1, keepdim=True)).nan_to_num())[
        :, known
    ]
    assert_close(s2fgl.node_scores(GRAPH, known), pi.amax(1) + 0.85 * pi.sum(1), atol=0.027, rtol=0)


def test_s2fgls_divergence_over_the_bank():
    h, g, bank = randn(5, 4), randn(5, 4, seed=1), randn(6, 4, seed=2)
    terms = [kl(cosine_shares(g[i], bank), cosine_shares(h[i], bank)) for i in range(5)]
    assert_close(s2fgl.bank_divergence(h, g, bank), sum(terms) / 5)


def test_s2fgls_gap_between_frequencies():
    def projections(h):
        weights = torch.tensor([[cosine(u, v) for v in h] for u in h]) * cosine_links(h, 3)
        vectors = np.linalg.eigh(weights.sum(1).diag() - weights).eigenvectors.T
        return [torch.tensor(np.outer(u, u)) @ h for u in (*vectors[:10], *vectors[-10:])]

    h, g = randn(24, 6), randn(24, 6, seed=1)
    pairs = zip(projections(h), projections(g), strict=True)
    found = s2fgl.frequency_gap(s2fgl.frequency_parts(h), s2fgl.frequency_parts(g))
    assert_close(found, sum((u - v).square().mean() for u, v in pairs), atol=1e-4, rtol=0)


def test_s2fgls_bank_has_four_means_of_each_class_over_most_sites():
    counts = torch.tensor([[5.0, 0], [10, 0], [20, 0]])
    sums = counts.unsqueeze(2) * torch.tensor([1.0, 4, 7]).view(3, 1, 1)
    server = SimpleNamespace(state=ServerState(), generator=lambda _: generator())
    s2fgl.PrototypeBank().on_round_end(
        server, {"LeadingClassSums": {"sums": sums, "counts": counts}}
    )
    bank = server.state.shared[s2fgl.BANK].flatten().tolist()
    assert len(bank) == 4 and len(set(bank)) > 1
    assert {round(mean, 3) for mean in bank} <= {45 / 15, 145 / 25, 180 / 30}
