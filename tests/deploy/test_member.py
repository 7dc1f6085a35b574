"""A deployment without its network: every message goes through the wire and a site's disk."""

import json
from pathlib import Path

import pytest
import torch

pytest.importorskip("flwr", reason="needs the flower extra")

from flwr.app import Context, RecordDict

from fedgraph.deploy import member, wire
from fedgraph.deploy.job import job_config
from fedgraph.errors import FedGraphError
from fedgraph.run import build as runs
from fedgraph.run import config as configs
from fedgraph.run.checkpoint import read_checkpoint
from fedgraph.run.simulation import Simulation
from fedgraph.run.trainer import make_trainer
from fedgraph.run.warm_start import warm_start
from fedgraph.server.anchors import lloyd
from tests import seams
from tests.helpers import command, fit, planted_sites, rows_of, summary_of, toy_sites


@pytest.fixture(autouse=True)
def parse_each_config_once(monkeypatch):
    """A real site parses it for every message, which is most of the time of these tests."""
    known, build = {}, member.build

    def once(key, work):
        return known[key] if key in known else known.setdefault(key, work())

    def configs_once(path, context, *layers):
        return once(repr((path.read_text(), layers)), lambda: job_config(path, context, *layers))

    monkeypatch.setattr(member, "job_config", configs_once)
    monkeypatch.setattr(member, "build", lambda *args: once(repr(args), lambda: build(*args)))


class Direct:
    def __init__(self, sites, config, **node_config):
        self.sites, self.config, self.node_config = sites, config, node_config

    def site_names(self):
        return sorted(path.name for path in self.sites.iterdir())

    def exchange(self, broadcasts, expected):
        updates = []
        for site, broadcast in broadcasts.items():
            own = {"name": site, "data": str(self.sites / site), "output": site}
            own |= self.node_config.get(site, {})
            context = Context(0, 0, own, RecordDict(), {"seed": 0, "rounds": 2})
            content = member.answer(self.config, wire.write_broadcast(broadcast), context, False)
            updates.append(wire.read_update(site, content, expected))
        return updates


def deploy(sites, text, rounds=2, ckpt_path=None, earlier=None, **node_config):
    Path("job.yaml").write_text(text)
    federation, data = runs.build(runs.resolve(configs.read_config("job.yaml")))
    if earlier:
        warm_start(federation, read_checkpoint(earlier))
    federation.remote = Direct(sites, Path("job.yaml"), **node_config)
    make_trainer(rounds, ".").fit(
        federation, datamodule=data, ckpt_path=ckpt_path, weights_only=True
    )
    return federation


ADAM = """
model:
  encoder: {class_path: fedgraph.nn.FilterEncoder, init_args: {width: 4}}
  losses: [fedgraph.losses.PaperNodeLoss]
  server: [fedgraph.server.FedAvg, fedgraph.server.EvidenceMerging]
  optimizer: {class_path: torch.optim.Adam}
  num_clusters: 3
"""


def test_sites_keep_the_simulations_assignments_and_read_their_files_only_at_both_ends(
    toy_folder, monkeypatch
):
    reads, read_graph = [], member.read_graph
    monkeypatch.setattr(member, "read_graph", lambda *args: reads.append(1) or read_graph(*args))
    deploy(toy_folder, "model: {max_clusters: 6}")
    simulated = command(
        "fit", "-c", "job.yaml", "--data.source", toy_folder, "--trainer.max_epochs", 2
    )
    kept = [row for k in range(3) for row in rows_of(Path(f"site{k}/assignments.csv"))]
    assert kept == rows_of(simulated / "assignments.csv") and len(reads) == 3 * 6

    details = [row for k in range(3) for row in rows_of(Path(f"site{k}/details.csv"))]
    for own, together in zip(details, rows_of(simulated / "details.csv"), strict=True):
        assert own | {"name": ""} == together | {"name": ""}

    run = Path("lightning_logs/version_0")
    assert not (run / "assignments.csv").exists()
    assert "from totals alone" in (run / "report.html").read_text()
    assert summary_of(run)["site_sizes"] == summary_of(simulated)["site_sizes"]
    uploads = [
        json.loads(line)
        for k in range(3)
        for line in Path(f"site{k}/uploads.jsonl").read_text().splitlines()
    ]
    assert sum(entry["bytes"] for entry in uploads) == summary_of(run)["bytes_up"]
    assert uploads[0].keys() == {"round", "name", "shape", "bytes", "purpose"}


def test_the_default_sets_up_in_at_most_16_exchanges_and_takes_one_a_round(monkeypatch):
    rounds, exchange = [], Simulation.exchange

    def counted(self, broadcasts, expected):
        rounds.append(broadcasts["site0"].round)
        return exchange(self, broadcasts, expected)

    monkeypatch.setattr(Simulation, "exchange", counted)
    monkeypatch.setattr(lloyd, "TOLERANCE", -1)  # The worst case: the anchors never settle.
    fit(planted_sites(2, 100, 3, features=200), rounds=2, max_clusters=4)
    assert (rounds.count(0), rounds.count(1)) == (15, 1)  # A deployment first asks for names.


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
    job = "model: {num_clusters: 2}"
    deploy(write_topics(Path("first"), ["soil", "wind"]), job, 0, site1={"share-words": True})
    run = Path("lightning_logs/version_0")
    for name in ("report.html", "summary.json"):
        text = (run / name).read_text()
        assert "soilsite1" in text and "soilsite0" not in text and "member-" not in text
    assert b"soilsite0" not in (run / "checkpoints/last.ckpt").read_bytes()
    own = Path("site0/report.html").read_text()
    assert "soilsite0" in own and "member-site0" in own and "soilsite1" not in own

    before = {row["node"]: row["cluster"] for row in rows_of(Path("site0/assignments.csv"))}
    later = write_topics(Path("later"), ["coal", "soil", "wind"])
    deploy(later, "model: {num_clusters: 3}", 0, earlier=run / "checkpoints/last.ckpt")
    for row in rows_of(Path("site0/assignments.csv")):
        assert row["cluster"] == before.get(row["node"], "2")
    for folder in (Path("site0"), Path("lightning_logs/version_1")):
        assert [own["change"] for own in summary_of(folder)["changes"]] == [
            "same",
            "same",
            "appeared",
        ]
    assert "coal" not in Path("lightning_logs/version_1/summary.json").read_text()


def test_personal_weights_cross_the_wire_as_in_the_simulation(toy_folder):
    config = configs.merge(configs.read_config("fedaux"), {"model": {"num_clusters": 3}})
    steps = config["model"]["server"]
    # Each message costs a tenth of a second, so the set-up is cut down.
    merging = steps[4] | {"init_args": {"refine_steps": 0}}
    config["model"] |= {"server": [steps[3], merging], "losses": ["fedgraph.losses.PaperNodeLoss"]}
    deployed = deploy(toy_folder, json.dumps(config)).state.site_weights
    run = command("fit", "-c", "job.yaml", "--data.source", toy_folder, "--trainer.max_epochs", 2)
    simulated = read_checkpoint(run / "checkpoints/last.ckpt")["final"]["site_weights"]
    assert len(simulated) == 3
    torch.testing.assert_close(deployed, simulated)


def test_payloads_phases_and_buffers_cross_the_wire(toy_folder):
    seams.check(deploy(toy_folder, json.dumps(seams.CONFIG), rounds=3).state.memory, toy_sites())


@pytest.mark.processes
@pytest.mark.parametrize(
    "name", ["fedsage", "fedpub", "fgssl", "fggp", "fedtad", "fedspa", "s2fgl"]
)
def test_a_supervised_baseline_gives_the_simulations_weights(name, toy_folder):
    # FedSage+ uploads single nodes, which each site must allow.
    willing = {f"site{index}": {"min-group-size": 1} for index in range(3)}
    job = json.dumps({"base": name, "model": {"num_clusters": 3}})
    deployed = deploy(toy_folder, job, **willing).state.weights
    run = command("fit", "-c", "job.yaml", "--data.source", toy_folder, "--trainer.max_epochs", 2)
    simulated = read_checkpoint(run / "checkpoints/last.ckpt")["final"]["weights"]
    torch.testing.assert_close(deployed, simulated)


def test_a_repeated_round_starts_from_the_same_optimiser_state(toy_folder):
    deploy(toy_folder, ADAM, rounds=1)
    checkpoint = "lightning_logs/version_0/checkpoints/last.ckpt"
    first, again = (deploy(toy_folder, ADAM, ckpt_path=checkpoint).state.weights for _ in range(2))
    torch.testing.assert_close(first, again, rtol=0, atol=0)


@pytest.mark.parametrize(("given", "rounds"), [("", 7), (0, 0), (50, 50)])
def test_a_job_takes_the_configs_rounds_unless_it_is_given_others(given, rounds):
    Path("job.yaml").write_text("trainer: {max_epochs: 7}")
    context = Context(0, 0, {}, RecordDict(), {"seed": 0, "rounds": given})
    assert job_config(Path("job.yaml"), context)["trainer"]["max_epochs"] == rounds


def test_a_sites_own_minimum_outranks_the_coordinators(toy_folder):
    strict = {"site0": {"min-group-size": 61}, "site1": {"min-group-size": 25}}
    state = deploy(toy_folder, ADAM + "  min_group_size: 1\n", rounds=0, **strict).state
    assert state.too_small == ["site0"] and not Path("site0/uploads.jsonl").exists()
    assert all(size == 0 or size >= 25 for size in state.memory["summary"]["site_sizes"]["site1"])
    assert len(rows_of(Path("site0/assignments.csv"))) == 60


def test_a_site_refuses_an_unmasked_upload_when_the_config_is_secure(toy_folder):
    with pytest.raises(FedGraphError, match="unmasked upload"):
        deploy(toy_folder, "model: {secure_aggregation: true}")
