"""A deployment without its network: real site folders and members, called in this process."""

import socket
from pathlib import Path

import pytest
import yaml

pytest.importorskip("flwr", reason="needs the flower extra")

from fedgraph.deploy.coordinator import Coordinator
from fedgraph.deploy.credentials import Invitation
from fedgraph.deploy.member import Member
from fedgraph.deploy.roster import Roster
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

    def ask(self, requests, timeout):
        asked = {
            site: request for site, request in requests.items() if not self.lost(site, request)
        }
        return {site: self.members[site].handle(request) for site, request in asked.items()}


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
        }
        hosts.append(joined(source, **policy | policies.get(source.name, {})))
        (hosts[-1].path / "own.yaml").write_text(yaml.safe_dump({"model": model}))
    return hosts


def deploy(link, model, rounds=2, name="job", data=None, **checkpoints):
    config = resolve({"model": model, "trainer": {"max_epochs": rounds}, "data": data or {}})
    coordinator = Coordinator(name, config, sorted(link.members), Path(), **checkpoints)
    coordinator.run(link, timeout=1)
    return coordinator.federation
