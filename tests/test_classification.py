import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fedgraph.cli.classify import classify, scores
from fedgraph.data.graph import undirected
from fedgraph.data.splits import largest_component
from fedgraph.methods.classifier import LabelledGraph
from fedgraph.methods.classify.labels import Protocol, add_noise
from fedgraph.methods.classify.scoring import CHOOSES, RoundScores
from fedgraph.methods.classify.task import Classification
from tests.helpers import (
    ROOT,
    build,
    command,
    refusal,
    rows_of,
    summary_of,
    toy_sites,
    train,
    write_sites,
)

# The nine baselines share their path through `classify` with fedavg-gcn, so they can wait.
SLOW = ("fedsage", "fedpub", "fedtad", "fedgta", "fediih", "fgssl", "fggp", "fedspa", "s2fgl")
CONFIGS = [
    pytest.param(path.stem, marks=[pytest.mark.processes] * (path.stem in SLOW))
    for path in sorted((ROOT / "configs/classification").glob("*.yaml"))
]


def accuracy(capsys, *flags):
    command("classify", "--seeds", 1, *flags)
    return float(re.search(r"pooled accuracy +([\d.]+)", capsys.readouterr().out)[1])


def test_training_and_test_nodes_are_labelled_and_disjoint():
    labels = torch.tensor([0, 1, -1] * 50)
    train, _, test = Protocol().parts(labels, torch.Generator().manual_seed(0)).values()
    assert (len(train), len(test), len({*train.tolist(), *test.tolist()})) == (20, 40, 60)
    assert labels[train].min() == labels[test].min() == 0


@pytest.mark.parametrize(("share", "size"), [(None, 40), (0.1, 10), (0, 0)])
def test_validation_nodes_are_apart_and_move_no_others(share, size):
    labels = torch.tensor([0, 1, -1] * 50)
    parts = Protocol(validation_share=share).parts(labels, torch.Generator().manual_seed(0))
    train, _, test = Protocol().parts(labels, torch.Generator().manual_seed(0)).values()
    assert torch.equal(parts["train"], train) and torch.equal(parts["test"], test)
    used = torch.cat(list(parts.values())).unique()
    assert len(used) == 60 + size and labels[used].min() == 0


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
    assert [int((site.graph.targets >= 0).sum()) for site in seen[-3:]] == [12, 12, 12]
    assert all(site.data.labels is None for site in seen)


def test_a_run_folder_agrees_with_itself_and_repeats(toy_folder):
    flags = ("--data.source", toy_folder, "--trainer.max_epochs", 4, "--noise_rate", 0.4)
    run = command("classify", *flags, "--seeds", 1, "--seed_everything", 2) / "fedavg/seed_2"
    summary, rounds = summary_of(run), rows_of(run / "rounds.csv")
    truth = {
        (site.name, str(node)): site.classes[label]
        for site in toy_sites()
        for node, label in zip(site.ids, site.labels, strict=True)
    }
    predictions = rows_of(run / "predictions.csv")
    assert len(predictions) == len(truth)
    for part in ("validation", "test"):
        rows = [row for row in predictions if row["part"] == part]
        right = np.mean([row["predicted"] == truth[row["site"], row["node"]] for row in rows])
        assert len(rows) == 72 and summary["scores"][f"{part}/pooled_accuracy"] == right
    by_round = [float(row["validation/per_client_accuracy"]) for row in rounds]
    assert len(by_round) == 5 and summary["best_validation_round"] == np.argmax(by_round)
    logged = EventAccumulator(str(run)).Reload().Scalars("validation/per_client_accuracy")
    assert [event.value for event in logged] == pytest.approx(by_round)

    again = command("classify", "--config", run / "config.yaml") / "config/seed_2"
    assert rows_of(again / "rounds.csv") == rounds
    config = yaml.safe_load((run / "config.yaml").read_text())
    returned = classify(config, Protocol(noise_rate=0.4, validation_share=0))
    assert returned["pooled accuracy"] == summary["scores"]["test/pooled_accuracy"]


def test_the_best_round_is_chosen_by_validation_nodes_alone():
    scored = RoundScores(None, None)
    pairs = [(0.5, 0.9), (0.7, 0.2), (0.7, 0.8), (0.6, 1.0)]
    scored.rounds = [{CHOOSES: v, "test/per_client_accuracy": t} for v, t in pairs]
    assert scored.best() is scored.rounds[1]


def test_methods_are_compared_and_one_that_fails_is_named(toy_folder, capsys):
    Path("broken.yaml").write_text("{base: classification/fedavg, model: {server: [FedAvg]}}")
    flags = ("--data.source", toy_folder, "--trainer.max_epochs", 1, "--seeds", 2)
    folder = command("classify", "--methods", "[broken.yaml,fedaux]", *flags)
    rows = rows_of(folder / "results.csv")
    assert ["needs DefaultCount" in row["error"] for row in rows] == [True, True, False, False]
    by_seed = [summary_of(folder / f"fedaux/seed_{seed}")["scores"] for seed in (0, 1)]
    percent = [100 * scores["test/per_client_accuracy"] for scores in by_seed]
    table = (folder / "results.md").read_text()
    assert f"| fedaux | {np.mean(percent):.1f} ± {np.std(percent):.1f} |" in table
    assert "0, 2 failed" in table and table in capsys.readouterr().out


def test_a_class_that_looks_like_a_formula_stays_text():
    sites = [replace(site, classes=("=1+1", "b", "c")) for site in toy_sites()]
    flags = ("--data.source", write_sites(Path("sites"), sites), "--trainer.max_epochs", 0)
    run = command("classify", *flags, "--seeds", 1) / "fedavg/seed_0"
    assert "=1+1" in {row["predicted"] for row in rows_of(run / "predictions.csv")}
    assert "'=1+1" in {row["predicted"] for row in rows_of(run / "predictions-spreadsheet.csv")}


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
    assert [len(rows_of(folder / "assignments.csv")) for folder in (run, predicted)] == [40, 60]


def test_bad_input_is_refused():
    assert "no node would train" in refusal("classify", "--train_share", 0.0001)
    assert "for --labels pseudo" in refusal("classify", "--model.num_clusters", 2)
    assert "not be negative" in refusal("classify", "--trainer.max_epochs", -1)
    folder = write_sites(Path("sites"), [site.without_labels() for site in toy_sites()])
    assert "needs labels" in refusal("classify", "--data.source", folder)
    assert "at most 1 together" in refusal("classify", "--train_share", 0.9)
    assert "needs DefaultCount" in refusal("classify", "--model.server", "[FedAvg]")
    assert "the 0.40 that" in refusal("classify", "--validation_share", 0.5)
    assert "share a name" in refusal("classify", "--methods", "[fedavg,methods/fedavg]")
    assert "List it in --methods" in refusal("classify", "--methods", "[fedavg]", "-c", "fedaux")
    only_one_takes = ("--methods", "[fediih,fedpub]", "--model.encoder.factors", 3)
    assert "For fedpub: " in refusal("classify", *only_one_takes)
    assert not Path("lightning_logs").exists()
