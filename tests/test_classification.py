import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from fedgraph.classification.command import scores
from fedgraph.classification.labels import add_noise, train_and_test
from fedgraph.classification.task import Classification
from fedgraph.data.graph import undirected
from fedgraph.data.splits import largest_component
from fedgraph.methods.classifier import LabelledGraph
from tests.helpers import ROOT, build, command, refusal, rows_of, toy_sites, train, write_sites

CONFIGS = sorted(path.stem for path in (ROOT / "configs/classification").glob("*.yaml"))


def accuracy(capsys, *flags):
    command("classify", "--seeds", 1, *flags)
    return float(re.search(r"pooled accuracy +([\d.]+)", capsys.readouterr().out)[1])


def test_training_and_test_nodes_are_labelled_and_disjoint():
    labels = torch.tensor([0, 1, -1] * 50)
    train, test = train_and_test(labels, 0.2, 0.4, torch.Generator().manual_seed(0))
    assert (len(train), len(test), len({*train.tolist(), *test.tolist()})) == (20, 40, 60)
    assert labels[train].min() == labels[test].min() == 0


@pytest.mark.parametrize(
    ("noise", "shares"), [("uniform", [0.1, 0.1, 0.1, 0.7]), ("pair", [0.3, 0, 0, 0.7])]
)
def test_noise_moves_labels_as_stated(noise, shares):
    noisy = add_noise(torch.full((9000,), 3), 4, noise, 0.3, torch.Generator().manual_seed(0))
    assert (noisy.bincount() / 9000).tolist() == pytest.approx(shares, abs=0.02)


def test_scores_of_a_small_case():
    found = [torch.tensor([0, 0, 0]), torch.tensor([0])]
    truth = [torch.tensor([0, 0, 0]), torch.tensor([1])]
    assert list(scores(found, truth).values()) == pytest.approx([0.5, 0.75, 3 / 7])


def test_the_largest_component():
    adjacency = undirected(np.array([0, 2, 4]), np.array([1, 4, 5]), 6)
    assert largest_component(adjacency).tolist() == [2, 4, 5]


@pytest.mark.parametrize("name", CONFIGS)
def test_every_classifier_learns(name, toy_folder, capsys):
    rounds = 1 if "fedpam" in name else 12
    flags = ("--data.source", toy_folder, "--trainer.max_epochs", rounds)
    assert accuracy(capsys, "--config", f"classification/{name}", *flags) > 85


def test_only_the_noisy_labels_of_training_nodes_reach_a_site(toy_folder, capsys, monkeypatch):
    seen, classify = [], Classification.classify
    monkeypatch.setattr(
        Classification, "classify", lambda self, site: seen.append(site) or classify(self, site)
    )
    flags = ("--data.source", toy_folder, "--trainer.max_epochs", 10)
    assert accuracy(capsys, *flags, "--noise", "pair", "--noise_rate", 1) < 10
    assert [int((site.graph.targets >= 0).sum()) for site in seen] == [12, 12, 12]
    assert all(site.data.labels is None for site in seen)


def test_pseudo_labels_stand_in_for_given_ones(toy_folder, capsys):
    flags = ("--data.source", toy_folder, "--trainer.max_epochs", 10)
    assert accuracy(capsys, *flags, "--labels", "pseudo") > 85


def test_a_classifier_in_clustering_is_blind_to_labels():
    shuffled = [replace(site, labels=site.labels[::-1].copy()) for site in toy_sites()]
    runs = [train(build("hyperion", num_clusters=3), sites, 1) for sites in (toy_sites(), shuffled)]
    torch.testing.assert_close(*(run.state.weights for run in runs), rtol=0, atol=0)
    assert not isinstance(runs[0].sites[0].graph, LabelledGraph)


def test_a_site_without_labels_takes_no_step(capsys):
    first, *others = toy_sites()
    folder = write_sites(Path("sites"), [first, *(site.without_labels() for site in others)])
    assert accuracy(capsys, "--data.source", folder, "--trainer.max_epochs", 40) > 85


def test_predict_keeps_all_nodes_after_a_fit_on_the_largest_component():
    graph = toy_sites()[0]
    halves = replace(graph, adjacency=undirected(np.arange(39), np.arange(1, 40), 60))
    source = ("--data.source", write_sites(Path("sites"), [halves]) / "site0")
    flags = ("--data.largest_component", True, "--data.num_clients", 1, "--trainer.max_epochs", 0)
    run = command("fit", *source, *flags, "--model.num_clusters", 2)
    predicted = command("predict", "--ckpt_path", run / "checkpoints/last.ckpt", *source)
    assert [len(rows_of(own / "assignments.csv")) for own in (run, predicted)] == [40, 60]


def test_bad_input_is_refused():
    assert "no node would train" in refusal("classify", "--train_share", 0.0001)
    assert "for --labels pseudo" in refusal("classify", "--model.num_clusters", 2)
    assert "not be negative" in refusal("classify", "--trainer.max_epochs", -1)
    folder = write_sites(Path("sites"), [site.without_labels() for site in toy_sites()])
    assert "needs labels" in refusal("classify", "--data.source", folder)
    assert "at most 1 together" in refusal("classify", "--train_share", 0.9)
    assert "needs DefaultCount" in refusal("classify", "--model.server", "[FedAvg]")
