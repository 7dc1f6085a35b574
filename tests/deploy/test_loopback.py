"""The Flower apps, on real SuperLinks and SuperNodes on 127.0.0.1. Each message takes seconds."""

import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import yaml

pytest.importorskip("flwr", reason="needs the flower extra")

from fedgraph.run.checkpoint import read_checkpoint
from tests.deploy.federation import SHORT
from tests.helpers import ROOT, command, rows_of, summary_of, toy_sites, write_sites
from tools.loopback_federation import Loopback, write_node_key

pytestmark = pytest.mark.processes

CHECKPOINT = "checkpoints/last.ckpt"
ROGUE = """
from fedgraph.deploy import apps, wire

honest = apps._answer

def answer(config, request, context):
    if context.node_config["name"] != "rogue":
        return honest(config, request, context)
    broadcast = wire.decode(request)["arguments"].get("broadcast", {})
    return bytes(2**21 if "Columns" in broadcast.get("requests", ()) else 3)

apps._answer = answer
"""


@pytest.fixture
def sites():
    return write_sites(Path("sites"), toy_sites()[:2])


def deployed_rows():
    return [
        row for site in ("site0", "site1") for row in rows_of(Path("out", site, "assignments.csv"))
    ]


@pytest.mark.parametrize("case", ["short", "secure", "default"])
def test_the_tool_gives_the_simulations_assignments(sites, case):
    secure = case == "secure"
    Path("job.yaml").write_text(yaml.safe_dump({"model": {} if case == "default" else SHORT}))
    tool = [sys.executable, ROOT / "tools/loopback_federation.py", sites, "out", "--rounds", "1"]
    subprocess.run(
        [*tool, "--seed", "3", "--config", "job.yaml", *["--secure"] * secure], check=True
    )
    flags = ("--data.source", sites, "--trainer.max_epochs", 1, "--seed_everything", 3)
    simulated = command("fit", "--config", "job.yaml", *flags)
    assert deployed_rows() == rows_of(simulated / "assignments.csv")
    runs = (simulated, Path("out/lightning_logs/version_0"))
    torch.testing.assert_close(
        *(read_checkpoint(run / CHECKPOINT)["final"]["weights"] for run in runs)
    )


def wait_for(text, log, process):
    while text not in Path("out", log).read_text():
        assert process.poll() is None, Path("out", log).read_text()
        time.sleep(0.2)


def test_faults(sites):
    job = {"sites": "site0,site1,rogue", "rounds": 2, "timeout": 60}
    with Loopback(Path("out")) as federation:
        with (federation.app / "app.py").open("a") as app:
            app.write(ROGUE)
        federation.start_link()
        for site in ("site0", "site1", "rogue"):
            federation.register(site)
            federation.start_site(site, sites / site)
        write_node_key(federation.work / "stranger.key")
        federation.start_site("stranger", sites / "site0").wait(timeout=120)
        assert "SuperNode ID" not in Path("out/node-stranger.log").read_text()

        # With the rogue refused, a stalled site takes the run below its quorum.
        running = federation.submit({"model": SHORT}, **job)
        wait_for("Round 1 ", "job.log", running)
        for process in federation.family("node-site1"):
            process.suspend()
        running.wait(timeout=200)
        log = Path("out/job.log").read_text()
        assert "its reply is malformed" in log and "is over the limit" in log
        assert "Site 'site1' was left out of round 2: it did not answer" in log and "quorum" in log
        checkpoint = Path("out/lightning_logs/version_0", CHECKPOINT).absolute()
        assert read_checkpoint(checkpoint)["server"]["round"] == 1

        # The coordinator restarts. site0 reconnects by itself, and site1, now dead, joins later.
        for name in ("node-site1", "node-rogue", "superlink"):
            federation.stop(name)
        federation.start_link()
        Path("out/job.log").unlink()
        job |= {"sites": "site0,site1", "resume": str(checkpoint)}
        running = federation.submit({"model": SHORT}, **job)
        wait_for("Site 'site1' was left out of round 2", "job.log", running)
        federation.start_site("site1", sites / "site1")
        running.wait(timeout=400)
    summary = summary_of(Path("out/lightning_logs/version_1"))
    assert summary["rounds"] == 2 and list(summary["site_sizes"]) == ["site0", "site1"]
    assert len(deployed_rows()) == 120


def test_a_warm_start_keeps_a_simulations_ids(sites):
    config = {"model": SHORT, "trainer": {"max_epochs": 1}}
    Path("job.yaml").write_text(yaml.safe_dump(config))
    earlier = command("fit", "--config", "job.yaml", "--data.source", sites)
    job = {"sites": "site0,site1", "seed": 3, "warm-start": str(earlier / CHECKPOINT)}
    with Loopback(Path("out")) as federation:
        federation.start_link()
        for site in ("site0", "site1"):
            federation.register(site)
            federation.start_site(site, sites / site)
        federation.submit(config, **job).wait(timeout=900)
    before, after = rows_of(earlier / "assignments.csv"), deployed_rows()
    assert [row["cluster"] for row in after] == [row["cluster"] for row in before]
    summary = summary_of(Path("out/lightning_logs/version_0"))
    assert summary["rounds"] == 1 and len(summary["changes"]) == 3
    assert Path("out/site0/report.html").exists()
