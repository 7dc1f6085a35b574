"""Pseudo-labels, and what the supervised baselines promise as whole methods."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from sklearn.metrics import adjusted_rand_score
from torch.testing import assert_close

from fedgraph.errors import FedGraphError
from fedgraph.methods.fedtad import ClassReliability, Distillation, Distilling
from fedgraph.methods.fggp import ClassPrototypes
from fedgraph.methods.pseudo_labels import training_targets
from fedgraph.methods.s2fgl import LeadingClassSums
from fedgraph.methods.supervised import as_classifier
from fedgraph.run.checkpoint import read_checkpoint
from fedgraph.run.config import read_config
from fedgraph.server import Uploads
from tests.helpers import (
    build,
    command,
    planted_sites,
    summary_of,
    toy_sites,
    train,
    write_sites,
)

NEED_SINGLE_UPLOADS = ["fedsage", "fedpub", "fedtad", "fedgta", "fediih", "fggp", "fedspa", "s2fgl"]


def trained(config="fedavg-gcn", sites=None, rounds=0, **labels):
    config = read_config(config)
    config["model"]["server"][-1]["init_args"] = labels
    return train(build(config, num_clusters=3), sites or toy_sites(), rounds)


@pytest.mark.parametrize("aligned", [True, False])
def test_pseudo_labels_fit_each_site_and_agree_between_sites_only_if_aligned(aligned):
    targets = torch.stack([training_targets(site.graph) for site in trained(aligned=aligned).sites])
    truth, known = torch.stack([torch.tensor(site.labels) for site in toy_sites()]), targets >= 0
    for given, true, labelled in zip(targets, truth, known, strict=True):
        assert 30 <= labelled.sum() <= 32
        assert adjusted_rand_score(true[labelled], given[labelled]) == 1
    assert (adjusted_rand_score(truth[known], targets[known]) == 1) == aligned


def test_clusters_are_the_likeliest_classes_and_true_labels_play_no_part():
    first, second = (
        trained("fedspa", [replace(site, labels=site.labels[::step]) for site in toy_sites()], 1)
        for step in (1, -1)
    )
    assert_close(first.state.weights, second.state.weights, rtol=0, atol=0)
    site = first.sites[0]
    logits = as_classifier(first.server.model().encoder).logits(site.graph)
    assert torch.equal(first.embed(site).clusters, logits.argmax(1))


@pytest.mark.parametrize(
    ("config", "statistic"),
    [("fggp", ClassPrototypes()), ("fedtad", ClassReliability()), ("s2fgl", LeadingClassSums())],
)
def test_uploads_by_class_withhold_small_classes(config, statistic):
    site = trained(config).sites[0]
    assert all(value.any() for value in statistic.compute(site, {}).values())
    site.min_group_size = 59
    assert not any(value.any() for value in statistic.compute(site, {}).values())


def test_fedtad_pulls_the_average_towards_the_reliable_site():
    federation = trained("fedtad")
    server, graph = federation.server, federation.sites[0].graph
    start = server.state.weights
    reliable = start | {"encoder.head.weight": start["encoder.head.weight"].flip(0)}
    Distilling({"a": torch.ones(3), "b": torch.zeros(3)}, []).write(server.state)
    stacked = {name: torch.stack([reliable[name], weight]) for name, weight in start.items()}
    uploads = Uploads(["a", "b"], torch.ones(2), stacked)
    Distillation(lr=1e-3).aggregate(server, uploads)
    goal, before, after = (
        server.model(weights).encoder.logits(graph)
        for weights in (reliable, uploads.mean(uploads.nodes), server.state.weights)
    )
    assert (after - goal).norm() < 0.7 * (before - goal).norm()


@pytest.mark.parametrize("config", NEED_SINGLE_UPLOADS)
def test_single_uploads_are_refused_under_secure_aggregation(config):
    with pytest.raises(FedGraphError, match="needs each site's own upload"):
        build(config, secure_aggregation=True)


def test_a_missing_part_is_named():
    encoder = {"class_path": "fedgraph.methods.networks.GCNEncoder"}
    with pytest.raises(FedGraphError, match="needs a Classifier"):
        train(build("fedavg-gcn", encoder=encoder), toy_sites())
    steps = ["fedgraph.methods.count.DefaultCount", "FedAvg", "EvidenceMerging"]
    with pytest.raises(FedGraphError, match="needs PseudoLabels"):
        train(build("fedavg-gcn", server=steps, num_clusters=3), toy_sites())


@pytest.mark.processes
@pytest.mark.parametrize("config", ["fgssl", *NEED_SINGLE_UPLOADS])
def test_a_run_with_late_sites_resumes_exactly_and_assigns_a_new_site(config):
    *old, new = planted_sites(4, 60, 3)
    flags = ("--config", config, "--data.source", write_sites(Path("old"), old))
    flags += ("--model.late_share", 0.4, "--model.max_clusters", 6, "--trainer.max_epochs")
    whole, part = (command("fit", *flags, rounds) / "checkpoints/last.ckpt" for rounds in (6, 3))
    resumed = command("fit", "--ckpt_path", part, "--trainer.max_epochs", 6)
    weights = (
        read_checkpoint(path)["final"]["weights"]
        for path in (whole, resumed / "checkpoints/last.ckpt")
    )
    assert_close(*weights, rtol=0, atol=0)
    run = command("predict", "--ckpt_path", whole, "--data.source", write_sites(Path("new"), [new]))
    assert summary_of(run)["scores"]["pooled/nmi"] > 0.8
