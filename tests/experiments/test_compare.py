import os
import shutil
import signal
from pathlib import Path

import pytest
from lightning import Trainer
from sklearn.metrics import adjusted_rand_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fedgraph.cli import compare as compare_command
from fedgraph.data import FederatedGraphs
from fedgraph.run.config import read_config
from fedgraph.server import Server
from tests.helpers import ROOT, command, refusal, rows_of, summary_of, toy_sites, write_sites

STUDIES = sorted(path.stem for path in (ROOT / "configs/experiments").glob("*.yaml"))


def compare(*args):
    command("compare", "--seeds", 1, "--rounds", 1, "--output", "out", *args)
    return {(row["method"], row["setting"]): row for row in rows_of(Path("out/results.csv"))}


def test_the_default_methods_and_their_known_scores(toy_folder):
    rows = {method: row for (method, _), row in compare("--data.source", toy_folder).items()}
    assert list(rows) == [
        "default",
        "untrained",
        "local",
        "centralized",
        "one-cluster",
        "client-id",
    ]
    accuracy = {method: float(row["pooled_acc"]) for method, row in rows.items()}
    assert list(accuracy.values()) == pytest.approx([1, 1, 1 / 3, 1, 1 / 3, 1 / 3])
    assert float(rows["local"]["per_client_acc"]) == 1 and rows["local"]["bytes_sent"] == "0"
    assert [int(row["num_clusters"]) for row in rows.values()] == [3, 3, 9, 3, 1, 3]
    assert "| default | 100.0 ± 0.0 |" in Path("out/results.md").read_text()
    assert Path("out/pooled_nmi.png").read_bytes().startswith(b"\x89PNG")

    for method, row in rows.items():
        (folder,) = Path("out/tensorboard").glob(f"sites-{method}-seed_0-*")
        events = EventAccumulator(str(folder)).Reload()
        (final,) = events.Scalars("final/pooled/acc")
        assert final.value == pytest.approx(float(row["pooled_acc"]))
        if method == "default":
            assert [point.step for point in events.Scalars("pooled/nmi")] == [0, 1]


def test_a_row_is_what_fit_gives_and_centralized_is_scored_on_the_same_split():
    rows = compare("--data.num_clients", 2, "--methods", "[default,centralized]")
    flags = ("--data.num_clients=2", "--data.between_sites=drop", "--trainer.max_epochs=1")
    scores = summary_of(command("fit", *flags))["scores"]
    assert float(rows["default", ""]["modularity"]) == scores["modularity"]
    assert float(rows["centralized", ""]["pooled_nmi"]) > 0.9


def test_the_agreement_between_seeds_follows_nodes_through_different_splits():
    seeds = ("--seeds", 2, "--data.split", "random", "--data.num_clients", 3)
    command("compare", *seeds, "--methods", "[client-id,one-cluster]", "--output", "out")
    homes = []
    for seed in (0, 1):
        sites = FederatedGraphs(num_clients=3, split="random", seed=seed).load()
        homes.append({node: site.name for site in sites for node in site.ids.tolist()})
    expected = adjusted_rand_score([*homes[0].values()], [homes[1][node] for node in homes[0]])
    found = [float(row["seed_agreement"]) for row in rows_of(Path("out/results.csv"))]
    assert sorted(found) == pytest.approx([expected, expected, 1, 1]) and abs(expected) < 0.01
    assert "ARI between seeds" in Path("out/results.md").read_text()


def test_a_restart_skips_finished_runs_but_not_changed_data(toy_folder, monkeypatch):
    sites, calls, carry_out = shutil.copytree(toy_folder, "sites"), [], compare_command.carry_out
    monkeypatch.setattr(
        compare_command, "carry_out", lambda *a: calls.append(a[0]) or carry_out(*a)
    )
    flags = ("--data.source", sites, "--methods", "[one-cluster]")
    compare(*flags)
    compare(*flags, "--methods+", "client-id")
    assert calls == ["one-cluster", "client-id"]
    with Path("sites/site0/edges.csv").open("a") as edges:
        edges.write("0,1\n")
    compare(*flags)
    assert calls[2:] == ["one-cluster"]


def test_it_survives_a_failed_method_and_needs_no_labels():
    sites = write_sites(Path("sites"), [site.without_labels() for site in toy_sites()])
    Path("broken.yaml").write_text("model: {server: []}")
    rows = compare("--data.source", sites, "--methods", "[untrained]", "--config", "broken.yaml")
    assert "no anchors" in rows["broken", ""]["error"]
    assert (
        rows["untrained", ""]["pooled_nmi"] == ""
        and float(rows["untrained", ""]["modularity"]) > 0.5
    )
    assert "1 failed" in Path("out/results.md").read_text() and Path("out/modularity.png").exists()


@pytest.mark.processes
@pytest.mark.parametrize("study", STUDIES)
def test_every_study_resolves_to_runs_that_differ_as_its_sweep_says(study, monkeypatch):
    """The methods themselves run in test_cli.py, so here a run is only built and fingerprinted."""
    monkeypatch.setattr(compare_command, "write_plots", lambda *_: None)
    monkeypatch.setattr(compare_command, "carry_out", lambda *run: {"count_source": str(run[:2])})
    rows = compare("--config", f"experiments/{study}", "--data.source", "Cora")
    assert not any(row["error"] for row in rows.values())
    unchanged = ("weight=1", "noise=0", "sparsity=0")
    varied = [
        row["count_source"] for (_, setting), row in rows.items() if not setting.endswith(unchanged)
    ]
    assert len(set(varied)) == len(varied) > 0


def test_the_study_of_all_methods_has_them_all_and_a_row_for_each_published_score():
    study = read_config("experiments/all-methods")
    shipped = {path.stem for path in (ROOT / "configs/methods").glob("*.yaml")}
    assert shipped - set(study["methods"]) == {"default-0.1", "private"}
    assert all(
        set(by_method) <= set(study["methods"])
        for by_method in study["published"]["scores"].values()
    )


def test_a_sweep_changes_the_run():
    sweep = "{data.perturb.edge_noise: [0, 0.9], NodeLoss.weight: [0]}"
    rows = compare("--methods", "[default]", "--data.num_clients", 2, "--sweep", sweep)
    clean, noisy, no_node_loss = (float(row["modularity"]) for row in rows.values())
    assert noisy < clean - 0.3 and no_node_loss > 0.5


@pytest.mark.processes
def test_a_grid_runs_every_combination_with_its_trainer_flags(toy_folder, monkeypatch):
    seen, fit = [], Trainer.fit

    def watched(trainer, federation, **data):
        seen.append((trainer.precision, federation.method.local_steps))
        fit(trainer, federation, **data)

    monkeypatch.setattr(Trainer, "fit", watched)
    flags = ("--data.source", toy_folder, "--methods", "[default]", "--num_clusters", 3)
    rows = compare(
        *flags, "--grid", "{trainer.precision: [32, bf16-mixed], model.local_steps: [1, 2]}"
    )
    assert seen == [("32-true", 1), ("32-true", 2), ("bf16-mixed", 1), ("bf16-mixed", 2)]
    assert ("default", "trainer.precision=32; model.local_steps=2") in rows
    nonsense = refusal("compare", *flags, "--sweep", "{trainer.precision: [32, nonsense]}")
    assert "No method can run with trainer.precision=nonsense" in nonsense and len(seen) == 4


def test_a_study_sets_its_methods_and_an_added_one_beside_published_scores(toy_folder):
    Path("study.yaml").write_text(
        "methods: [one-cluster]\nmax_seeds: {one-cluster: 1}\npublished:\n  credit: By Zhu.\n"
        f"  scores: {{{toy_folder.name.upper()}: {{one-cluster: [1, 2, 3, 4.04]}}}}"
    )
    flags = ("--config", "study.yaml", "--data.source", toy_folder)
    compare(*flags, "--methods+", "client-id", "--seeds", 2)
    lines = Path("out/results.md").read_text().splitlines()
    assert lines[4:8] == [
        "| one-cluster | 1 | 0.0 ± 0.0 | 33.3 / 0.0 / 0.0 / 16.7 | 1.0 / 2.0 / 3.0 / 4.0 |",
        "| client-id | 2 | 0.0 ± 0.0 | 33.3 / 0.0 / 0.0 / 16.7 |  |",
        "",
        "By Zhu.",
    ]
    assert "four numbers" in refusal("compare", *flags, "--published.scores", "{a: {b: [1]}}")


@pytest.mark.parametrize(
    ("method", "rounds", "during", "stop"),
    [
        ("local", 2, "run_round", signal.SIGTERM),
        ("default", 1, "run_round", signal.SIGTERM),
        ("local", 2, "set_up", signal.SIGINT),
    ],
)
def test_a_signal_ends_the_command_and_not_just_one_run(
    method, rounds, during, stop, toy_folder, monkeypatch
):
    step = getattr(Server, during)
    monkeypatch.setattr(Server, during, lambda *a: os.kill(os.getpid(), stop) or step(*a))
    flags = ("--data.source", toy_folder, "--num_clusters", 3, "--rounds", rounds)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(SystemExit) as stopped:
            compare(*flags, "--methods", f"[client-id,{method},one-cluster]")
    finally:
        signal.signal(signal.SIGINT, before)
    assert stopped.value.code
    assert [row["method"] for row in rows_of(Path("out/results.csv"))] == ["client-id"]


def test_centralized_reads_the_values_that_a_site_recodes():
    colours = {"a": ("red", "blue"), "b": ("blue", "red")}  # Site b has them the other way round.
    rows = [f"{s}{k},{s},{k % 2},{colours[s][k % 2]}\n" for s in colours for k in range(40)]
    links = [f"{s}{k},{s}{k + 2}\n" for s in colours for k in range(38)]
    Path("graph").mkdir()
    Path("graph/nodes.csv").write_text("id,home,label,colour\n" + "".join(rows))
    Path("graph/edges.csv").write_text("source,target\n" + "".join(links))
    flags = ["--data.source", "graph", "--data.site_column", "home", "--methods", "[centralized]"]
    found = compare(*flags, "--data.recode", '{"b": {"colour": {"red": "blue", "blue": "red"}}}')
    assert float(found["centralized", ""]["pooled_nmi"]) > 0.9
