import hashlib
import inspect
import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from fedgraph.methods.ofag.encoder import SHIPPED_WEIGHTS, FrozenFilterEncoder
from fedgraph.methods.ofag.network import filter_responses, read_network
from fedgraph.methods.ofag.pretrain import hyperspherical_loss, mean_loss, pretrain, sample_task
from fedgraph.methods.ofag.prior import edge_logits, sample_edges, sample_graph
from tests.helpers import command, cosine, randn, refusal, rows_of, small_graph, summary_of


def test_the_responses_are_powers_of_the_normalised_adjacency():
    graph = small_graph(weighted=True)
    looped = graph.adjacency.to_dense() + torch.eye(12)
    hop = looped / looped.sum(0).outer(looped.sum(0)).sqrt()
    expected = [hop.matrix_power(power) @ normalize(graph.x) * 5**0.5 for power in range(4)]
    assert_close(filter_responses(graph, 3), torch.stack(expected, dim=2))


def test_reordering_or_negating_columns_does_the_same_to_the_embedding():
    encoder, graph = FrozenFilterEncoder(), small_graph()
    encoder.build(5)
    order, signs = torch.tensor([3, 0, 4, 1, 2]), torch.tensor([1, -1, 1, -1, -1])
    changed = encoder(replace(graph, x=graph.x[:, order] * signs))
    assert_close(changed, encoder(graph)[:, order] * signs)
    assert_close(changed.norm(dim=1), torch.ones(12))


def test_the_objective_matches_a_loop():
    z, clusters = normalize(randn(9, 4)), torch.arange(9) % 3
    means = [z[clusters == cluster].mean(0) for cluster in range(3)]
    compactness = dispersion = 0
    for i, cluster in enumerate(clusters):
        terms = [math.exp(cosine(z[i], mean) / 0.2) for mean in means]
        terms[cluster] = math.exp(
            cosine(z[i], z[(clusters == cluster) & (torch.arange(9) != i)].sum(0)) / 0.2
        )
        compactness -= math.log(terms[cluster] / sum(terms)) / 9
    for centre in means:
        others = [math.exp(cosine(centre, mean) / 0.2) for mean in means if mean is not centre]
        dispersion += math.log(np.mean(others)) / 3
    assert_close(
        hyperspherical_loss(z, clusters, 0.2, 0.1), torch.tensor(compactness + 0.1 * dispersion)
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_sampled_graph_is_valid(seed):
    x, adjacency, clusters = sample_graph(np.random.default_rng(seed), 0.8)
    assert len(x) == len(clusters) == adjacency.shape[0] and np.isfinite(x).all()
    assert np.bincount(clusters).min() >= 2 and not (adjacency != adjacency.T).nnz


@pytest.mark.parametrize("homophily", [0.1, 0.5, 0.9])
def test_edges_have_about_the_asked_degree_and_homophily(homophily):
    rng, clusters = np.random.default_rng(2), np.arange(600) % 4
    adjacency = sample_edges(rng, edge_logits(rng, clusters, rng.random((600, 8)), homophily), 4)
    sources, targets = adjacency.nonzero()
    assert adjacency.nnz / 600 == pytest.approx(4, rel=0.2)
    assert (clusters[sources] == clusters[targets]).mean() == pytest.approx(homophily, abs=0.15)


def test_the_shipped_weights_are_the_default_recipes_and_beat_random_ones_on_new_graphs():
    recipe = json.loads(SHIPPED_WEIGHTS.read_text())["recipe"]
    for name, parameter in list(inspect.signature(pretrain).parameters.items())[1:]:
        assert recipe[name] == parameter.default
    rng = np.random.default_rng(5)
    tasks = [sample_task(rng, 10, (0.8, 0.98)) for _ in range(6)]
    torch.manual_seed(0)
    with torch.no_grad():
        trained, random = (
            mean_loss(read_network(SHIPPED_WEIGHTS, k), tasks) for k in (True, False)
        )
    assert trained < random


def test_the_shipped_weights_never_change_since_checkpoints_need_them():
    assert (
        hashlib.sha256(SHIPPED_WEIGHTS.read_text().encode())
        .hexdigest()
        .startswith("d0d130f83cc5a334")
    )


def test_pretrained_weights_cluster_and_never_travel(toy_folder):
    small = ("--steps", 2, "--order", 2, "--width", 4, "--layers", 1)
    command("pretrain", "--output", "pretrained.json", *small)
    assert "exists" in refusal("pretrain", "--output", "pretrained.json")
    fit = ("fit", "--config", "ofag", "--data.source", toy_folder, "--model.num_clusters", 3)
    flags = ("--model.log_uploads", True, "--trainer.max_epochs", 1)
    run = command(*fit, *flags, "--model.encoder.weights", "pretrained.json")
    assert summary_of(run)["parameters"] == 0 and len(rows_of(run / "assignments.csv")) == 180
    assert "encoder" not in (run / "uploads/site0.jsonl").read_text()
    predict = ("predict", "--ckpt_path", run / "checkpoints/last.ckpt")
    assert "frozen weights are not" in refusal(*predict, "--model.encoder.weights", SHIPPED_WEIGHTS)
    Path("pretrained.json").write_text('{"format": 2}')
    assert "newer format" in refusal(*predict)
    Path("pretrained.json").write_text("[1")
    assert "not a file that" in refusal(*fit, "--model.encoder.weights", "pretrained.json")
