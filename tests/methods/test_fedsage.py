"""FedSage+ against its equations, written out as loops."""

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from fedgraph.core.messages import json_to_tensor
from fedgraph.errors import FedGraphError
from fedgraph.methods.classifier import LabelledGraph
from fedgraph.methods.fedsage import MendingLoss, MendingSage
from fedgraph.methods.fedsage.network import GraphSage, mend
from fedgraph.methods.fedsage.training import (
    MATCHES,
    MATCHING_SITES,
    SENT_NODES,
    ClosestNeighbours,
    impair,
)
from tests.helpers import build, full_batch, randn, small_graph, toy_sites, train


def set_up(**model):
    encoder = {"init_args": {"mending_rounds": 2}}
    return train(build("fedsage", encoder=encoder, num_clusters=3, **model), toy_sites(), rounds=0)


def test_mending_attaches_up_to_five_leaves_in_both_directions():
    graph, features = small_graph(), randn(12, 5, 5)
    mended = mend(graph, torch.tensor([0.9, 2.7, 9] + [0] * 9), features)
    expected = torch.block_diag(graph.adjacency.to_dense(), torch.zeros(7, 7))
    for leaf, parent in enumerate([1] * 2 + [2] * 5, 12):
        expected[leaf, parent] = expected[parent, leaf] = graph.edge_weight.mean()
    assert_close(mended.adjacency.to_dense(), expected)
    assert_close(mended.x, torch.cat([graph.x, features[1, :2], features[2]]))


def test_a_graphsage_layer_maps_a_node_and_the_mean_of_its_neighbours():
    graph, sage = small_graph(weighted=True), GraphSage(5, [3], dropout=0.0)
    for row, features, found in zip(
        graph.adjacency.to_dense(), graph.x, sage(graph, graph.x), strict=True
    ):
        mean = row @ graph.x / row.sum() if row.any() else torch.zeros(5)
        assert_close(found, sage.layers[0].weight @ torch.cat([features, mean]))


def test_the_mending_loss_and_its_gradient_match_a_loop_over_nodes_and_sites():
    plain, targets = small_graph(num_edges=30), torch.tensor([0, 1, -1] * 4)
    graph = LabelledGraph(plain.x, plain.adjacency, targets=targets)
    torch.manual_seed(0)
    model = MendingSage([4], [4, 4], hidden_share=0.25, dropout=0.0)
    model.build(5)
    model.build_for_count(2)
    model.generator.count.bias.data += 1
    impaired, links = impair(graph, 0.25, model.seed), graph.adjacency.to_dense()
    assert targets[~impaired.remains].tolist() == [-1] * 3
    assert_close(
        impaired.graph.adjacency.to_dense(), links * impaired.remains.outer(impaired.remains)
    )

    counts, features = model.generate(impaired.graph, torch.Generator().manual_seed(0))
    count_errors, feature_errors = [], []
    for node in impaired.remains.nonzero().flatten():
        lost = graph.x[(links[node] > 0) & ~impaired.remains]
        gap = (counts[node] - len(lost)).abs()
        count_errors.append(gap**2 / 2 if gap < 1 else gap - 0.5)
        if len(lost):
            feature_errors += [min((g - x).square().mean() for x in lost) for g in features[node]]
    logits = model.head(model.hidden_when_mended(impaired.graph, counts, features))
    expected = sum(torch.stack(errors).mean() for errors in (count_errors, feature_errors))
    expected += cross_entropy(logits, targets, ignore_index=-1)
    assert_close(MendingLoss()(full_batch(graph, model)), expected)

    of_sites, sent = randn(3, SENT_NODES, 5, 5), model.generate(impaired.graph)[1][impaired.sent]
    expected += sum((sent - matches).square().mean() for matches in of_sites)
    shared = {MATCHES: of_sites.mean(0), MATCHING_SITES: torch.tensor(3.0)}
    found = MendingLoss()(full_batch(graph, model, shared=shared))
    assert_close(*(torch.autograd.grad(loss, [*model.parameters()]) for loss in (found, expected)))


def test_a_site_answers_others_with_single_feature_rows_so_it_can_refuse():
    site, generated = set_up().sites[0], randn(2, 4, 5, 9)
    request = {"generated": generated, "senders": json_to_tensor([site.name, "other"])}
    reply = ClosestNeighbours().compute(site, request)
    assert reply["sites"].tolist() == [0, 1] and not reply["matches"][0].any()
    x = site.graph.x
    neighbourhoods = [x[row > 0][:5] for row in site.graph.adjacency.to_dense() if row.any()]
    for vectors, matches in zip(generated[1], reply["matches"][1], strict=True):
        options = (
            neighbours[torch.cdist(vectors, neighbours).argmin(1)] for neighbours in neighbourhoods
        )
        assert any(torch.equal(matches, option) for option in options)
    with pytest.raises(FedGraphError, match="reveals single feature rows"):
        set_up(min_group_size=5).server.run_round()


def test_generators_stay_at_their_sites_and_train_in_the_first_phase_only():
    federation = set_up()
    server, site, weights, relayed = federation.server, federation.sites[0], [], []
    for _ in range(3):
        server.run_round()
        weights.append(site.client.weights())
        relayed.append(
            [int(shared[MATCHING_SITES]) for shared in server.state.site_shared.values()]
        )
    assert relayed == [[2, 2, 2], [], []]
    for name in weights[0]:
        first, second, third = (of_site[name] for of_site in weights)
        assert not torch.equal(first, second)
        assert torch.equal(second, third) == ("generator" in name) != (name in server.state.weights)
