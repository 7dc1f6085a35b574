import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fedgraph.data.planted import planted_graph
from fedgraph.data.readers.npz import write_npz
from tests.helpers import (
    FEDGRAPH,
    QUICK,
    ROOT,
    command,
    planted_sites,
    refusal,
    rows_of,
    summary_of,
    toy_sites,
    write_sites,
)

CONFIGS = sorted(
    str(path.relative_to(ROOT))
    for folder in ("paper", "methods", "ablations")
    for path in (ROOT / "configs" / folder).glob("*.yaml")
    if path.stem != "private"  # It needs a budget, and has tests of its own.
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run of the real command, on one graph that it splits, with a width of its own."""
    folder = tmp_path_factory.mktemp("run")
    write_npz(folder / "graph.npz", planted_graph(300, 3, circle_size=10))
    flags = ["--data.source", folder / "graph.npz", "--data.num_clients", 3, "--seed_everything", 4]
    flags += ["--model.encoder.width", 6, "--trainer.default_root_dir", folder, *QUICK]
    done = subprocess.run([*FEDGRAPH, "fit", *map(str, flags)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (folder / "stdout").write_text(done.stdout)
    (folder / "stderr").write_text(done.stderr)
    return folder / "lightning_logs" / "version_0"


def test_fit_fills_the_run_folder_and_prints_only_what_matters(run):
    rows, summary = rows_of(run / "assignments.csv"), summary_of(run)
    assert list(rows[0]) == ["site", "node", "cluster", "confidence"]
    assert sorted(int(row["node"]) for row in rows) == list(range(300))
    assert summary["num_clusters"] == 3 and summary["warnings"] == [] and summary["rounds"] == 2
    assert summary["floors"]["pooled/acc"] == pytest.approx(1 / 3)
    printed, noise = ((run.parents[1] / name).read_text() for name in ("stdout", "stderr"))
    assert "Simulating 3 sites" in printed and "% of the edges" in printed and str(run) in printed
    assert all(line.startswith("Rounds") for line in noise.splitlines() if line), noise


def test_tensorboard_has_each_round_and_marks_the_anchors(run):
    events = EventAccumulator(str(run)).Reload()
    assert [event.step for event in events.Scalars("loss/NodeLoss")] == [1, 2]
    for tag in ("anchors", "bytes/up", "bytes/down", "pooled/nmi", "per_client/f1", "modularity"):
        assert [event.step for event in events.Scalars(tag)] == [0, 1, 2]
    metadata = next(run.rglob("metadata.tsv")).read_text().splitlines()
    assert sum(line.startswith("anchor\t") for line in metadata) == 3 and len(metadata) == 304


def test_test_reuses_the_split_and_gives_the_same_scores(run):
    tested = command("test", "--ckpt_path", run / "checkpoints/last.ckpt")
    assert summary_of(tested)["scores"] == summary_of(run)["scores"]


def test_the_saved_config_repeats_the_run(run):
    again = command("fit", "--config", run / "config.yaml", "--trainer.default_root_dir", ".")
    assert rows_of(again / "assignments.csv") == rows_of(run / "assignments.csv")


def test_predict_needs_the_checkpoint_alone_and_keeps_a_graph_whole(run):
    shutil.copy(run / "checkpoints/last.ckpt", "alone.ckpt")
    assert torch.load("alone.ckpt", weights_only=True)["fedgraph"]["format"] == 3
    flags = ("--ckpt_path", "alone.ckpt", "--data.source", run.parents[1] / "graph.npz")
    same = command("predict", *flags, "--data.num_clients", 3, "--save_embeddings", "true")
    assert rows_of(same / "assignments.csv") == rows_of(run / "assignments.csv")
    assert np.load(same / "embeddings.npy").shape == (300, 6)
    whole = rows_of(command("predict", *flags) / "assignments.csv")
    assert {row["site"] for row in whole} == {"graph"}


def test_a_site_that_took_no_part_gets_the_federations_ids():
    *members, outsider = planted_sites(4, 60, 3)
    trained = command("fit", "--data.source", write_sites(Path("old"), members), *QUICK)
    cluster_of = {int(r["node"]) % 3: r["cluster"] for r in rows_of(trained / "assignments.csv")}
    new = write_sites(Path("new"), [outsider.without_labels()])
    flags = ("--ckpt_path", trained / "checkpoints/last.ckpt", "--data.source", new)
    rows = rows_of(command("predict", *flags) / "assignments.csv")
    assert [row["cluster"] for row in rows] == [cluster_of[label] for label in outsider.labels]

    nodes = new / "site3/nodes.csv"
    nodes.write_text(nodes.read_text().replace("f7", "other"))
    assert (
        refusal("predict", *flags)
        == "error: Site 'site3' has no column 'f7', which the model needs."
    )


def slow_unless_a_method(config):
    """The ablations and the paper's other data sets only vary settings."""
    own = "methods" in config or "cora" in config
    return pytest.param(config, marks=() if own else pytest.mark.processes)


@pytest.mark.parametrize("config", [slow_unless_a_method(config) for config in CONFIGS])
def test_every_shipped_config_runs(config, toy_folder, monkeypatch):
    monkeypatch.setattr("fedgraph.run.callbacks.results.write_report", lambda *_: None)
    flags = ("--trainer.max_epochs", 2, "--model.max_clusters", 6)
    run = command("fit", "--config", config, "--data.source", toy_folder, *flags)
    summary = summary_of(run)
    assert summary["scores"]["per_client/nmi"] > 0.4 and (run / "config.yaml").exists()
    assert not any("left out" in warning for warning in summary["warnings"])
    if "paper" not in config:
        predicted = command("predict", "--ckpt_path", run / "checkpoints/last.ckpt")
        assert rows_of(predicted / "assignments.csv") == rows_of(run / "assignments.csv")


def test_the_documented_loss_trains(toy_folder):
    examples = ROOT / "docs/examples"
    for name in ("my_loss.py", "my_loss.yaml"):
        assert (examples / name).read_text() in (ROOT / "docs/extending.md").read_text()
    flags = ("--data.source", toy_folder, *QUICK)
    own, plain = (
        command("fit", "--config", examples / "my_loss.yaml", *flags),
        command("fit", *flags),
    )
    own, plain = summary_of(own)["history"][-1], summary_of(plain)["history"][-1]
    assert own["loss/SpreadLoss"] > 0 and own["loss/NodeLoss"] != plain["loss/NodeLoss"]


def test_ids_stay_as_given_and_stay_text():
    sites = toy_sites()
    odd = ["=1+1", "<script>alert(1)</script>", "007", "7", "NA", "4611686018427387905", 'a,"b"']
    ids = np.array([*odd, *map(str, range(100, 153))], object)
    folder = write_sites(
        Path("sites"), [type(s)(**vars(s) | {"ids": ids, "name": f"<i>{s.name}"}) for s in sites]
    )
    for nodes in folder.glob("*/nodes.csv"):
        nodes.write_text(nodes.read_text().replace("f0", "<script>f0"))
    run = command("fit", "--data.source", folder, *QUICK)
    assert [row["node"] for row in rows_of(run / "assignments.csv")[:7]] == odd
    assert [row["node"] for row in rows_of(run / "assignments-spreadsheet.csv")[:7]] == [
        "'=1+1",
        *odd[1:],
    ]
    page = (run / "report.html").read_text()
    assert "<script>f0" not in page and "<i>site" not in page and "&lt;script&gt;f0" in page
    assert page.index("Warning.") < page.index("<h1>")


def test_help_is_quick_and_print_config_spells_out_the_default(capsys):
    probe = "import sys, fedgraph.__main__ as m; m.main(['--help']); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).endswith("False\n")
    with pytest.raises(SystemExit):
        command("fit", "--print_config")
    model = yaml.safe_load(capsys.readouterr().out)["model"]
    assert any(step.get("init_args", {}).get("refine_steps") == 2 for step in model["server"])
    with pytest.raises(SystemExit):
        command("fit", "--help")
    page = capsys.readouterr().out
    assert len(page.splitlines()) <= 150 and "Default: MixingEncoder" in " ".join(page.split())
    with pytest.raises(SystemExit):
        command("fit", "--help_all")
    assert "--model.late_share" in capsys.readouterr().out


@pytest.mark.parametrize("args", [["--config", "paper/cora"], ["--model.encoder", "FilterEncoder"]])
def test_another_class_starts_from_its_own_defaults(args, capsys):
    with pytest.raises(SystemExit):
        command("fit", *args, "--print_config")
    assert yaml.safe_load(capsys.readouterr().out)["model"]["encoder"]["init_args"]["width"] == 500


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["fit", "--model.nonsense", "1"], "nonsense"),
        (["fit", "--model.quorum", "2"], "--model.quorum must be"),
        (["fit", "--model.encoder.width", "0"], "positive width"),
        (["fit", "--data.num_clients", "0"], "at least 1"),
        (["fit", "--trainer.precision", "64"], "--trainer.precision must be"),
        (["fit", "--trainer.devices", "many"], "devices"),
        (["fit", "--config", "nowhere.yaml"], "paper/cora"),
        (["predict"], "needs --ckpt_path"),
        (["test", "--ckpt_path", "none.ckpt"], "no checkpoint"),
        (["train"], "no command"),
    ],
)
def test_a_bad_flag_gets_a_short_error(args, words):
    assert words in refusal(*args)
