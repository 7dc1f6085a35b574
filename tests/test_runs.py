"""Resuming, signals, processes and precision: the result must not depend on any of them."""

import os
import shutil
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest
import torch
from lightning.pytorch.plugins import MixedPrecision

from fedgraph.run.checkpoint import read_checkpoint
from fedgraph.run.collect import collect
from tests.helpers import (
    FEDGRAPH,
    QUICK,
    assert_same_assignments,
    build,
    command,
    planted_sites,
    refusal,
    rows_of,
    summary_of,
    toy_sites,
    train,
)

CHECKPOINT = "checkpoints/last.ckpt"


def assert_same_run(first, second):
    assert (first / "assignments.csv").read_text() == (second / "assignments.csv").read_text()
    saved = [read_checkpoint(run / CHECKPOINT) for run in (first, second)]
    for part in ("server", "final"):
        for key in ("round", "weights", "anchors"):
            torch.testing.assert_close(saved[0][part][key], saved[1][part][key], atol=0, rtol=0)


def start(*args, **environment):
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    # A shell's background job ignores SIGINT, and the child would inherit that.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    line = [*FEDGRAPH, *map(str, args)]
    return subprocess.Popen(line, env=os.environ | environment, preexec_fn=listen, **streams)


def test_exactly_one_optimiser_step_per_site_round_and_local_step():
    federation = train(build("paper/cora", local_steps=2), toy_sites(), rounds=4)
    states = [next(iter(site.client.optimizer.state.values())) for site in federation.sites]
    assert sum(int(state["step"]) for state in states) == 24


@pytest.mark.parametrize(
    "method",
    [
        [
            "--config",
            "paper/cora",
            "--model.encoder.width=8",
            "--model.local_steps=2",
            "--model.server.merge_threshold=0.05",
        ],
        [
            "--model.server+=EvidenceMerging",
            "--model.server.reselect_at=[3,5]",
            "--model.late_share=0.4",
            "--model.max_clusters=6",
            "--model.stop_when_settled=false",
        ],
    ],
)
def test_three_rounds_and_a_resume_equal_six(method, toy_folder):
    flags = [*method, "--data.source", toy_folder, "--model.participation", 0.6]
    unbroken = command("fit", *flags, "--trainer.max_epochs", 6)
    half = command("fit", *flags, "--trainer.max_epochs", 3)
    assert_same_run(
        unbroken,
        command("fit", *flags, "--ckpt_path", half / CHECKPOINT, "--trainer.max_epochs", 6),
    )
    configs = [read_checkpoint(run / CHECKPOINT)["config"] for run in Path().glob("*/version_[02]")]
    assert configs[0] == configs[1]
    history = summary_of(unbroken)["history"]
    assert "paper/cora" not in method or history[-1]["anchors"] < history[0]["anchors"]


@pytest.mark.parametrize(
    "method",
    [
        ["fedaux"],
        ["hyperion", "--model.losses.warm_up=0"],
        ["fedpam", "--model.losses.objective=byol", "--model.losses.num_anchors=6"],
    ],
)
def test_a_companion_method_resumes_exactly_even_in_half_precision(method, toy_folder, monkeypatch):
    monkeypatch.setattr("fedgraph.run.callbacks.results.write_report", lambda *_: None)
    flags = ["--config", *method, "--data.source", toy_folder, "--model.num_clusters", 3]
    flags += ["--model.encoder.widths=[8,4]", "--model.local_steps=1"]
    flags += ["--trainer.precision=bf16-mixed", "--trainer.max_epochs"]
    unbroken, half = command("fit", *flags, 2), command("fit", *flags, 1)
    assert_same_run(unbroken, command("fit", "--ckpt_path", half / CHECKPOINT, *flags, 2))
    assert not any("left out" in warning for warning in summary_of(unbroken)["warnings"])


@pytest.mark.processes
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_to_the_unbroken_result(stop, toy_folder):
    flags = ["--data.source", toy_folder, "--model.max_clusters", 6]
    flags += ["--model.stop_when_settled", "false"]
    checkpoint = Path("lightning_logs/version_0", CHECKPOINT)
    with start("fit", *flags, "--trainer.max_epochs", 100_000) as process:
        try:
            while process.poll() is None and not (
                checkpoint.exists() and read_checkpoint(checkpoint)["server"]["round"] >= 2
            ):
                time.sleep(0.05)
            process.send_signal(stop)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode != 0 and "Traceback" not in errors
    assert stop == signal.SIGKILL or "Resume with --ckpt_path" in errors
    rounds = ("--trainer.max_epochs", read_checkpoint(checkpoint)["server"]["round"] + 2)
    assert_same_run(
        command("fit", "--ckpt_path", checkpoint, *rounds), command("fit", *flags, *rounds)
    )


@pytest.mark.processes
@pytest.mark.parametrize("num_clients", [3, 1])
def test_two_processes_equal_one_with_uneven_shares_or_an_idle_rank(num_clients):
    flags = ["--data.num_clients", num_clients, "--trainer.accelerator", "cpu", *QUICK]
    loopback = {"MASTER_ADDR": "127.0.0.1", "PYTHONHASHSEED": "123"}
    with start("fit", *flags, "--trainer.devices", 2, **loopback) as process:
        errors = process.communicate(timeout=200)[1]
    assert process.returncode == 0 and "Warning" not in errors, errors
    two, one = Path("lightning_logs/version_0"), command("fit", *flags)
    assert_same_assignments(*(rows_of(run / "assignments.csv") for run in (two, one)))
    weights = (read_checkpoint(run / CHECKPOINT)["final"]["weights"] for run in (two, one))
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)
    assert summary_of(two)["scores"] == pytest.approx(summary_of(one)["scores"])


def test_a_checkpoint_that_is_cut_short_newer_or_from_other_data_is_refused(toy_folder):
    sites = Path(shutil.copytree(toy_folder, "sites"))
    checkpoint = command("fit", "--data.source", sites, *QUICK) / CHECKPOINT
    Path("cut.ckpt").write_bytes(checkpoint.read_bytes()[:2000])
    assert "truncated" in refusal("fit", "--ckpt_path", "cut.ckpt")
    torch.save({"fedgraph": {"format": 99}}, "newer.ckpt")
    assert "Upgrade" in refusal("predict", "--ckpt_path", "newer.ckpt")
    assert "does not fit" in refusal("test", "--ckpt_path", checkpoint, "--model.encoder.width", 3)
    with (sites / "site1/edges.csv").open("a") as edges:
        edges.write("60,61\n60,62\n")
    assert "other data or another split: site1" in refusal("fit", "--ckpt_path", checkpoint)


def nmi(config="default", **flags):
    sites = planted_sites(3, 150, 5, features=16, noise=2.0)
    federation = train(build(config, local_steps=3, max_clusters=8), sites, rounds=3, **flags)
    assert {value.dtype for value in federation.state.weights.values()} == {torch.float32}
    assert federation.anchors.dtype == torch.float32
    assert not any("left out" in key for key in federation.state.warnings)
    return collect(federation).summary.scores["pooled/nmi"], federation.state.history[-1]


@pytest.mark.parametrize("config", ["default", "paper/cora"])
@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
def test_mixed_precision_changes_the_steps_but_not_the_result(precision, config):
    # The plugin, because on a CPU the flag alone turns 16-mixed into bf16.
    full, half = (
        nmi(config, accelerator="cpu"),
        nmi(config, accelerator="cpu", plugins=MixedPrecision(precision, "cpu")),
    )
    assert half[1] != full[1] and half[0] == pytest.approx(full[0], abs=0.02)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("config", ["default", "paper/cora"])
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_a_gpu_gives_the_cpus_result(precision, config):
    on_gpu = nmi(config, accelerator="cuda", precision=precision)[0]
    assert on_gpu == pytest.approx(nmi(config, accelerator="cpu")[0], abs=0.03)
