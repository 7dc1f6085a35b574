"""A deployment without its network: real site folders and members, called in this process."""

import socket
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml

pytest.importorskip("flwr", reason="needs the flower extra")

from cryptography.hazmat.primitives.asymmetric import ec

from fedgraph.core.messages import Broadcast
from fedgraph.deploy.coordinator import Coordinator
from fedgraph.deploy.credentials import Invitation, public_text
from fedgraph.deploy.job import Job
from fedgraph.deploy.member import Member
from fedgraph.deploy.roster import Roster
from fedgraph.deploy.runtime import RemoteSites
from fedgraph.deploy.site_folder import SiteFolder
from fedgraph.run.build import resolve

HOST = "127.0.0.1"
# A method with as few exchanges as there can be.
SHORT = {
    "encoder": {"class_path": "fedgraph.nn.FilterEncoder", "init_args": {"width": 4}},
    "losses": ["fedgraph.losses.PaperNodeLoss"],
    "server": [
        "fedgraph.server.FedAvg",
        {"class_path": "fedgraph.server.EvidenceMerging", "init_args": {"refine_steps": 0}},
    ],
    "optimizer": {"class_path": "torch.optim.Adam"},
    "num_clusters": 3,
}


def free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


class Direct:
    """A link. `lost(site, request)` tells which requests never get an answer."""

    def __init__(self, hosts, lost=lambda site, request: False):
        self.members, self.lost = {host.name: Member(host) for host in hosts}, lost

    def online(self):
        return set(self.members)

    def keys(self):
        return roster_of(member.site for member in self.members.values())

    def ask(self, requests, timeout):
        asked = {
            site: request for site, request in requests.items() if not self.lost(site, request)
        }
        return {site: self.members[site].handle(request) for site, request in asked.items()}


def roster_of(hosts):
    return {host.name: public_text(host.key) for host in hosts}


def fixed_host(name, value, min_sites=2):
    """A site whose every upload is this number, and minus a third of it."""
    values = {"Sums": {"value": torch.tensor([value, -value / 3], dtype=torch.float64)}}
    work = SimpleNamespace(answer=lambda *_, **__: values, any_scale=())
    return SimpleNamespace(
        name=name,
        key=ec.generate_private_key(ec.SECP384R1()),
        policy=SimpleNamespace(min_sites=min_sites),
        check_roster=lambda keys: None,
        work_on=lambda job: work,
    )


def fixed_hosts(count, **min_sites):
    """Site a has 1, b has 10 and so on, so a total tells who is in it."""
    return [fixed_host(n, 10.0**k, min_sites.get(n, 2)) for k, n in enumerate("abcde"[:count])]


def total(link, secure=True, timeout=1):
    """The first value of the total of such sites, and each other site's fault."""
    job = Job("job", {"model": {"secure_aggregation": secure}}, {}, roster=link.keys())
    sites = RemoteSites(link, job, list(job.roster), timeout, ())
    updates = sites.exchange(dict.fromkeys(job.roster, Broadcast()), {"Sums": {"value": (2,)}})
    found = sum(
        update.values["Sums"]["value"] for update in updates if update.values
    ) + torch.zeros(2)
    assert found[1] == pytest.approx(-found[0] / 3)
    return found[0].item(), {update.site: update.error for update in updates if not update.values}


def joined(source, **policy):
    """The folder of the site whose graph is `source`, with these keys in its policy."""
    folder = Path(source.name)
    if not folder.exists():
        roster = Roster(Path("hq")) if Path("hq").exists() else Roster.create(Path("hq"), "a:1", 9)
        roster.invite(source.name, invitation := folder.with_suffix(".invitation"))
        SiteFolder.join(
            folder, Invitation.read(invitation), {"source": str(source)} | policy.get("data", {})
        )
    data = {"source": str(source.absolute())} | policy.pop("data", {})
    (folder / "policy.yaml").write_text(yaml.safe_dump(policy | {"data": data}))
    return SiteFolder(folder)


def hosts_for(sites, model, **policies):
    """Sites whose policies allow this model, unless `policies` say otherwise."""
    hosts = []
    for source in sorted(sites.iterdir()):
        policy = {
            "methods": ["own.yaml"],
            "secure_aggregation": False,
            "withhold_rare_words": False,
            "protect_nodes": False,
        }
        hosts.append(joined(source, **policy | policies.get(source.name, {})))
        (hosts[-1].path / "own.yaml").write_text(yaml.safe_dump({"model": model}))
    return hosts


def deploy(link, model, rounds=2, name="job", data=None, **checkpoints):
    config = resolve({"model": model, "trainer": {"max_epochs": rounds}, "data": data or {}})
    coordinator = Coordinator(name, config, sorted(link.members), Path(), **checkpoints)
    coordinator.run(link, timeout=1)
    return coordinator.federation
