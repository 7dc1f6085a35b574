"""What users stored and wrote with release 0.1 must open and run in every later one."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml
from sklearn.metrics import adjusted_rand_score

from fedgraph.run.config import SHIPPED, read_config, stack
from tests.helpers import command, refusal, rows_of, summary_of

STORED = Path(__file__).with_name("0.1")
RUNS = sorted(path.name for path in (STORED / "runs").iterdir())
# After two rounds from a random start, these follow their draws, which no longer depend on the
# order of the rows. Release 0.2 itself, with other seeds, agrees with them at an ARI of 0 to 0.53.
BY_CHANCE = ("fedaux", "fedper", "printed")


@pytest.fixture(autouse=True)
def beside_the_stored_files(in_scratch_folder, monkeypatch):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    monkeypatch.setattr(sys, "path", [*sys.path, str(STORED / "own")])
    monkeypatch.setattr("fedgraph.run.callbacks.results.write_report", lambda *_: None)


def assert_same_assignments(run, stored):
    found, expected = (rows_of(Path(folder, "assignments.csv")) for folder in (run, stored))
    confidence = [[float(row.pop("confidence")) for row in rows] for rows in (found, expected)]
    assert found == expected
    assert confidence[0] == pytest.approx(confidence[1], abs=2e-3)  # Processors round apart.


def assert_alike(run, stored, least=0.6):
    """A new fit draws and counts by today's rules, so its ids and borders may differ."""
    found, expected = (rows_of(Path(folder, "assignments.csv")) for folder in (run, stored))
    assert [row["node"] for row in found] == [row["node"] for row in expected]
    clusters = ([row["cluster"] for row in rows] for rows in (found, expected))
    assert adjusted_rand_score(*clusters) > least


def components(run):
    """The class names and settings that say which method a run's config is."""
    config = yaml.safe_load((run / "config.yaml").read_text())
    model = config["model"]
    parts = [model["encoder"], *model["losses"], *model["server"], model["optimizer"]]
    names = [part["class_path"].rpartition(".")[2] for part in parts]
    return names, model["optimizer"]["init_args"]["lr"], config["trainer"]["max_epochs"]


def checkpoint(name):
    return f"--ckpt_path=runs/{name}/checkpoints/last.ckpt", f"--import_from={STORED / 'own'}"


@pytest.mark.parametrize("name", RUNS)
def test_a_checkpoint_gives_its_assignments(name):
    assert_same_assignments(command("test", *checkpoint(name)), f"runs/{name}")
    if name != "fedper":
        new = command(
            "predict", *checkpoint(name), "--data.source", "odd/south" if name == "odd" else "new"
        )
        assert_same_assignments(new, f"runs/{name}/new")


@pytest.mark.parametrize("flags", [(), ("--config", "default")])
def test_a_warm_start_keeps_a_checkpoints_ids(flags):
    earlier = "--warm_start=runs/default/checkpoints/last.ckpt"
    run = command("fit", earlier, *flags, "--seed_everything=3", "--trainer.max_epochs=2")
    found, stored = (rows_of(Path(own, "assignments.csv")) for own in (run, "runs/default"))
    assert sum(a["cluster"] != b["cluster"] for a, b in zip(found, stored, strict=True)) <= 3
    assert all(row["novelty"] for row in rows_of(run / "details.csv"))


def test_a_warm_start_refuses_a_model_that_stayed_at_its_sites():
    assert "for each site" in refusal("fit", "--warm_start=runs/fedper/checkpoints/last.ckpt")


@pytest.mark.parametrize("name", RUNS)
def test_a_checkpoint_resumes(name):
    run = command("fit", *checkpoint(name), "--trainer.max_epochs=4")
    assert_alike(run, f"runs/{name}/resumed")
    saved = torch.load(run / "checkpoints/last.ckpt", weights_only=True)
    precision = saved["fedgraph"]["config"]["trainer"]["precision"]
    assert (saved["global_step"], precision) == (4, "bf16-mixed" if name == "half" else "32-true")
    found, stored = summary_of(run), summary_of(Path(f"runs/{name}/resumed"))
    assert stored.keys() <= found.keys()
    for key in ("rounds", "count_source"):
        assert found[key] == stored[key]


@pytest.mark.parametrize("name", sorted(set(RUNS) - {"half", "odd"}))
def test_a_runs_config_runs_again(name):
    stored, run = Path("runs", name), command("fit", "--config", f"runs/{name}/config.yaml")
    assert components(run) == components(stored)
    assert_alike(run, stored, 0.2 if name in BY_CHANCE else 0.6)


def test_a_users_own_components_and_config_give_what_they_gave():
    run = command("fit", "-c", "own/config.yaml", "--data.source=sites", "--trainer.max_epochs=2")
    assert_alike(run, "runs/own")
    assert "3 lengths near" in summary_of(run)["warnings"][0]


def test_no_other_shipped_method_follows_the_default(monkeypatch):
    folders = ("ablations", "classification", "methods", "paper")
    paths = [p for name in folders for p in (SHIPPED / name).iterdir() if p.stem != "default"]
    before = [stack(read_config(path)) for path in paths]
    Path("next.yaml").write_text("{model: {local_steps: 99, losses: []}}")
    monkeypatch.setattr("fedgraph.run.config.DEFAULT", Path("next.yaml"))
    assert stack({})["model"]["local_steps"] == 99
    assert [stack(read_config(path)) for path in paths] == before


def test_the_first_default_is_the_releases():
    assert_alike(
        command("fit", "-c", "default-0.1", "--data.source=sites", "--trainer.max_epochs=2"),
        "runs/default",
    )
