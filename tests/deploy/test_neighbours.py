"""Edges between sites in a deployment: who learns what, and what a refusal or a loss costs."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

pytest.importorskip("flwr", reason="needs the flower extra")

from fedgraph.data.planted import planted_graph
from fedgraph.data.remote import id_keys
from fedgraph.data.write import write_site
from fedgraph.deploy import wire
from fedgraph.deploy.channel import Channel
from fedgraph.steps.bare import step
from tests.deploy.federation import HOST, Direct, deploy, free_port, joined
from tests.helpers import FEDGRAPH, bare_graph, command, dealt, rows_of, shared, summary_of

MODEL = {"secure_aggregation": True, "withhold_rare_words": True}


@pytest.fixture
def quickly(monkeypatch):
    for name, value in {"VOTES": 2, "PASSES": 1, "CAUTIOUS_PASSES": 0}.items():
        monkeypatch.setattr(step, name, value)


def hosts_of(graph, declining=()):
    for site in (sites := dealt(graph)):
        write_site(Path("data", site.name), site)
    allowing = {site.name: site.name not in declining for site in sites}
    policy = {"secure_aggregation": False}
    return [joined(Path("data", k), tell_neighbours=v, **policy) for k, v in allowing.items()]


def deployed_clusters(job="job"):
    paths = sorted(Path().glob(f"*/results/{job}/assignments.csv"))
    return {row["node"]: row["cluster"] for path in paths for row in rows_of(path)}


def agreement(found, graph):
    return adjusted_rand_score(graph.labels, [found[str(node)] for node in graph.ids])


def test_the_coordinator_reads_no_node_s_id_or_group(quickly, monkeypatch):
    graph, seen, told = bare_graph(), [], []
    link, seal = Direct(hosts_of(graph)), Channel.seal
    ask = link.ask

    def overheard(requests, timeout):
        replies = ask(requests, timeout)
        seen.extend([*requests.values(), *replies.values()])
        return replies

    def noted(channel, offers, messages, terms=None):
        if terms is None:
            told.extend(
                v for sent in messages.values() for part in sent.values() for v in part.values()
            )
        return seal(channel, offers, messages, terms)

    link.ask = overheard
    monkeypatch.setattr(Channel, "seal", noted)
    deploy(link, MODEL)
    stored = [path.read_bytes() for path in Path("lightning_logs").rglob("*") if path.is_file()]
    readable, letters = b"".join(seen + stored), [part.numpy().tobytes() for part in told]
    assert agreement(deployed_clusters(), graph) == 1
    assert len(letters) > 40 and letters[-1] in wire.encode(told[-1])  # Unsealed, it would show.
    assert not any(letter in readable for letter in letters)
    assert b"person0" not in readable
    assert not any(key.tobytes() in readable for key in id_keys(graph.ids))


@pytest.mark.processes
def test_a_refresh_finds_the_earlier_clusters_at_the_sites(quickly):
    hosts = hosts_of(bare_graph())
    model = MODEL | {"secure_aggregation": False}
    deploy(Direct(hosts), model)
    earlier = "lightning_logs/version_0/checkpoints/last.ckpt"
    deploy(Direct(hosts), model, name="again", earlier=earlier)
    assert deployed_clusters("again") == deployed_clusters()


def test_a_site_that_declines_is_told_nothing_and_costs_only_its_edges():
    graph = planted_graph(180, 3, 8, 12, 0.9, 0.3, seed=1)
    hosts, model = hosts_of(graph, declining=["site2"]), MODEL | {"secure_aggregation": False}
    state = deploy(Direct(hosts), model, 0).state
    assert state.memory["between"] == {
        "used": graph.adjacency[:60, 60:120].nnz,
        "one_end": 0,
        "unanswered": graph.adjacency[:120, 120:].nnz,
        "outside": 0,
    }
    for host, receivers in zip(hosts, [{"site1"}, {"site0"}, set()], strict=True):
        lines = (host.path / "results/job/uploads.jsonl").read_text().splitlines()
        assert {entry["to"] for entry in map(json.loads, lines) if "to" in entry} == receivers
    assert agreement(deployed_clusters(), graph) > 0.9


@pytest.mark.processes
def test_a_site_answers_only_for_the_edges_that_it_lists_itself(quickly):
    graph = bare_graph()
    hosts = hosts_of(graph)
    unlinked = np.flatnonzero(graph.adjacency[40:80, :40].sum(1) == 0) + 40
    asked = [f"person0000,person{node:04},,site1\n" for node in unlinked]
    with Path("data/site0/edges.csv").open("a") as table:
        table.writelines([*asked, "person0000,x,,elsewhere\n"])
    found = deploy(Direct(hosts), MODEL | {"secure_aggregation": False}).state.memory["between"]
    assert (found["one_end"], found["outside"]) == (len(asked), 1) and asked
    lines = Path("site1/results/job/uploads.jsonl").read_text().splitlines()
    entries = [entry for entry in map(json.loads, lines) if entry.get("to") == "site0"]
    assert {entry["shape"][0] for entry in entries[1:]} == {40 - len(unlinked)}


@pytest.mark.processes
def test_a_site_that_drops_out_costs_only_its_edges(quickly):
    graph, asked = bare_graph(), []

    def lost(site, request):
        asked.append(site)
        return site == "site2" and asked.count(site) > 15

    deploy(Direct(hosts_of(graph), lost), MODEL | {"secure_aggregation": False})
    assert agreement(deployed_clusters(), graph.subgraph("rest", np.arange(80))) > 0.9


@pytest.mark.processes
def test_a_preview_shows_the_letters(quickly, capsys):
    graph = bare_graph()
    hosts_of(graph)
    command("site", "preview", "site0")
    shown = capsys.readouterr().out
    assert "Sealed letters" in shown and f"site1: 1 of {graph.adjacency[:40, 40:80].nnz};" in shown


@pytest.mark.processes
def test_four_processes_with_their_own_logs_find_the_simulation_s_communities(quickly):
    flags = ("--data.split=random", "--data.num_clients=4", "--output=data")
    command("split", "--data.source", shared("featureless/email_eu_core"), *flags)
    command("coordinator", "init", "hq", "--address", f"{HOST}:{free_port()}")
    sites = [path.name for path in Path("data").iterdir()]
    for site in sites:
        Path("data", site, "nodes.csv").unlink()
        command("coordinator", "invite", "hq", site)
        command("site", "join", site, f"{site}.invitation", "--data.source", f"data/{site}")
        policy = Path(site, "policy.yaml")
        policy.write_text(policy.read_text().replace("neighbours: false", "neighbours: true"))
    served = [subprocess.Popen([*FEDGRAPH, "site", "serve", site, "--once"]) for site in sites]
    try:
        command("coordinator", "run", "hq", "--name", "mail")
        assert [process.wait(120) for process in served] == [0] * 4
    finally:
        for process in served:
            process.kill()
    run = command("fit", "--data.source=data", "--model.protect_nodes=true")
    simulated = {row["node"]: row["cluster"] for row in rows_of(run / "assignments.csv")}
    assert deployed_clusters("mail") == simulated and summary_of(run)["scores"]["modularity"] > 0.38
    config = Path("hq/results/mail/lightning_logs/version_0/config.yaml").read_text()
    assert "secure_aggregation: true" in config
