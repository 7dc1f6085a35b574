"""Whole jobs, with every message going through the wire and a site's folder."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

pytest.importorskip("flwr", reason="needs the flower extra")

from fedgraph.deploy import work
from fedgraph.run import config as configs
from fedgraph.run.checkpoint import read_checkpoint
from fedgraph.run.simulation import Simulation
from fedgraph.steps.anchors import lloyd
from tests import seams
from tests.deploy.federation import SHORT, Direct, deploy, hosts_for
from tests.helpers import (
    assert_same_assignments,
    command,
    fit,
    planted_sites,
    rows_of,
    summary_of,
    toy_sites,
    write_sites,
)

RUN = Path("lightning_logs/version_0")


def run(sites, model, rounds=2, policies=None, **options):
    return deploy(Direct(hosts_for(sites, model, **policies or {})), model, rounds, **options)


def simulate(sites, model):
    Path("job.yaml").write_text(yaml.safe_dump({"model": model}))
    return command("fit", "-c", "job.yaml", "--data.source", sites, "--trainer.max_epochs", 2)


def at_sites(file, job="job"):
    return [row for k in range(3) for row in rows_of(Path(f"site{k}/results/{job}/{file}"))]


def test_sites_keep_the_simulations_assignments_and_read_their_files_once(toy_folder, monkeypatch):
    reads, read_site = [], work.read_site
    monkeypatch.setattr(work, "read_site", lambda *args: reads.append(1) or read_site(*args))
    run(toy_folder, {"max_clusters": 6})
    simulated = simulate(toy_folder, {"max_clusters": 6})
    assert_same_assignments(at_sites("assignments.csv"), rows_of(simulated / "assignments.csv"))
    assert len(reads) == 3
    details = zip(at_sites("details.csv"), rows_of(simulated / "details.csv"), strict=True)
    for deployed, together in details:
        for column in deployed.keys() & {"confidence", "stability", "novelty"}:
            assert float(deployed.pop(column)) == pytest.approx(
                float(together.pop(column)), abs=0.02
            )
        assert deployed | {"name": ""} == together | {"name": ""}

    assert not (RUN / "assignments.csv").exists()
    assert "from totals alone" in (RUN / "report.html").read_text()
    assert summary_of(RUN)["site_sizes"] == summary_of(simulated)["site_sizes"]
    uploads = [
        json.loads(line)
        for k in range(3)
        for line in Path(f"site{k}/results/job/uploads.jsonl").read_text().splitlines()
    ]
    assert sum(entry["bytes"] for entry in uploads) == summary_of(RUN)["bytes_up"]
    assert uploads[0].keys() == {"round", "name", "shape", "bytes", "purpose"}


def test_the_default_sets_up_in_17_exchanges_and_takes_one_a_round(monkeypatch):
    rounds, exchange = [], Simulation.exchange

    def counted(self, broadcasts, expected):
        rounds.append(broadcasts["site0"].round)
        return exchange(self, broadcasts, expected)

    monkeypatch.setattr(Simulation, "exchange", counted)
    monkeypatch.setattr(lloyd, "TOLERANCE", -1)  # The worst case: the anchors never settle.
    fit(planted_sites(2, 100, 3, features=200), rounds=2, max_clusters=4)
    assert (rounds.count(0), rounds.count(1)) == (17, 1)


def write_topics(folder, topics):
    """Two sites. Each topic has words that both use, and one that only its own site does."""
    for site in ("site0", "site1"):
        (folder / site).mkdir(parents=True)
        nodes, edges = ["id,title"], ["source,target"]
        for topic in topics:
            for k in range(30):
                words = f"{topic}one {topic}two {topic}{site} paper number{k % 7} part{k % 4}"
                nodes.append(f"member-{site}-{topic}-{k},{words}")
                ends = [f"member-{site}-{topic}-{(k + step) % 30}" for step in (0, 1, 7, 12)]
                edges += [f"{ends[0]},{end}" for end in ends[1:]]
        (folder / site / "nodes.csv").write_text("\n".join(nodes))
        (folder / site / "edges.csv").write_text("\n".join(edges))
    return folder


def test_words_and_members_stay_at_their_site_and_a_warm_start_keeps_the_ids():
    first = write_topics(Path("first"), ["soil", "wind"])
    run(first, {"num_clusters": 2}, 0, {"site1": {"share_words": True}})
    for name in ("report.html", "summary.json"):
        text = (RUN / name).read_text()
        assert "soilsite1" in text and "soilsite0" not in text and "member-" not in text
    assert b"soilsite0" not in (RUN / "checkpoints/last.ckpt").read_bytes()
    report = Path("site0/results/job/report.html").read_text()
    assert "soilsite0" in report and "member-site0" in report and "soilsite1" not in report

    later = write_topics(Path("later"), ["coal", "soil", "wind"])
    secure = {"num_clusters": 3, "secure_aggregation": True}
    run(later, secure, 0, name="later", earlier=str(RUN / "checkpoints/last.ckpt"))
    before, after = (rows_of(Path("site0/results", j, "assignments.csv")) for j in ("job", "later"))
    clusters = {row["node"]: row["cluster"] for row in before}
    assert all(row["cluster"] == clusters.get(row["node"], "2") for row in after)
    for folder in (Path("site0/results/later"), Path("lightning_logs/version_1")):
        changes = [row["change"] for row in summary_of(folder)["changes"]]
        assert changes == ["same", "same", "appeared"]
    assert "coal" not in Path("lightning_logs/version_1/summary.json").read_text()


@pytest.mark.processes
def test_personal_weights_cross_the_wire_as_in_the_simulation(toy_folder):
    model = configs.read_config("fedaux")["model"] | {"num_clusters": 3}
    merging = model["server"][4] | {"init_args": {"refine_steps": 0}}
    model |= {"server": [model["server"][3], merging], "losses": ["fedgraph.losses.PaperNodeLoss"]}
    deployed = run(toy_folder, model).state.site_weights
    checkpoint = read_checkpoint(simulate(toy_folder, model) / "checkpoints/last.ckpt")
    assert len(deployed) == 3
    torch.testing.assert_close(deployed, checkpoint["final"]["site_weights"])


def test_payloads_phases_and_buffers_cross_the_wire(toy_folder):
    seams.check(run(toy_folder, seams.CONFIG["model"], rounds=3).state.memory, toy_sites())


@pytest.mark.processes
@pytest.mark.parametrize(
    "name", ["fedsage", "fedpub", "fedgta", "fediih", "fgssl", "fggp", "fedtad", "fedspa", "s2fgl"]
)
def test_a_supervised_baseline_gives_the_simulations_weights(name, toy_folder):
    # FedSage+ uploads single nodes, which each site must allow.
    willing = {f"site{index}": {"min_group_size": 1} for index in range(3)}
    model = configs.read_config(name)["model"] | {"num_clusters": 3}
    deployed = run(toy_folder, model, policies=willing).state.weights
    checkpoint = read_checkpoint(simulate(toy_folder, model) / "checkpoints/last.ckpt")
    torch.testing.assert_close(deployed, checkpoint["final"]["weights"])


@pytest.mark.processes
def test_restarted_sites_repeat_a_round_from_the_same_optimiser_state(toy_folder):
    whole = run(toy_folder, SHORT, name="whole").state.weights
    run(toy_folder, SHORT, rounds=1)
    for _ in range(2):
        resumed = run(toy_folder, SHORT, resume="lightning_logs/version_1/checkpoints/last.ckpt")
        torch.testing.assert_close(resumed.state.weights, whole, rtol=0, atol=0)


def test_a_secure_job_gives_the_plain_ones_answer_and_passes_over_a_site_that_is_too_small():
    sites = planted_sites(3, 60, 3)
    folder = write_sites(Path("sites"), [*sites[:2], sites[2].subgraph("site2", np.arange(4))])
    plain = run(folder, SHORT, 1, name="plain").state
    secure = run(folder, SHORT | {"secure_aggregation": True}, 1).state
    torch.testing.assert_close(secure.weights, plain.weights)
    assert_same_assignments(at_sites("assignments.csv"), at_sites("assignments.csv", "plain"))
    assert secure.too_small == ["site2"] and not Path("site2/results/job/uploads.jsonl").exists()
