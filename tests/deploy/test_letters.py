"""Letters reach their sites as in a simulation, and the coordinator reads none."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

pytest.importorskip("flwr", reason="needs the flower extra")

from fedgraph.deploy import wire
from fedgraph.run.checkpoint import read_checkpoint
from tests.deploy.federation import Direct, deploy, hosts_for
from tests.helpers import FEDGRAPH, ROOT, build, toy_sites, train
from tests.letters import GOT, MODEL, WORD


def test_a_simulation_delivers_letters():
    federation = train(build(**MODEL), toy_sites(), 0)
    assert federation.state.memory["got"] == GOT


@pytest.mark.processes
def test_letters_cross_between_the_processes_of_a_simulation(toy_folder, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    trainer = {"max_epochs": 1, "accelerator": "cpu", "devices": 2, "strategy": "ddp"}
    Path("job.yaml").write_text(yaml.safe_dump({"model": MODEL, "trainer": trainer}))
    subprocess.run([*FEDGRAPH, "fit", "-c", "job.yaml", "--data.source", toy_folder], check=True)
    saved = read_checkpoint("lightning_logs/version_0/checkpoints/last.ckpt")
    assert saved["server"]["memory"]["got"] == GOT


@pytest.mark.parametrize("secure", [True, False])
def test_a_deployment_delivers_them_sealed(toy_folder, secure):
    link, seen = Direct(hosts_for(toy_folder, MODEL)), []
    ask = link.ask

    def overheard(requests, timeout):
        replies = ask(requests, timeout)
        seen.extend([*requests.values(), *replies.values()])
        return replies

    link.ask = overheard
    assert deploy(link, MODEL | {"secure_aggregation": secure}, 0).state.memory["got"] == GOT
    assert not any(WORD in message for message in seen) and WORD in wire.encode(WORD)
    log = map(json.loads, Path("site1/results/job/uploads.jsonl").read_text().splitlines())
    sent = [(entry["name"], entry["to"]) for entry in log if "to" in entry]
    assert sent == [("Greetings.number", "site2"), ("Greetings.word", "site2")] * 2


@pytest.mark.parametrize("step", ["letter keys", "letters"])
def test_a_lost_site_costs_only_its_letters(toy_folder, step):
    def lost(site, request):
        return site == "site1" and wire.decode(request)["step"] == step

    state = deploy(Direct(hosts_for(toy_folder, MODEL), lost), MODEL, 0).state
    assert state.memory["got"] == [[0, 0, 2], [0, 0, 4]]
    assert "did not answer" in state.warnings["left out: site1"]
