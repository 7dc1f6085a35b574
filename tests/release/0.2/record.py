"""Store small runs and a deployment's folders. Run it in an empty folder, with release 0.2:

PYTHONPATH=/checkout/of/the/release python record.py
"""

import shutil
from contextlib import nullcontext
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import yaml

from fedgraph.__main__ import main
from fedgraph.deploy import credentials
from fedgraph.deploy.member import Member
from fedgraph.deploy.site_folder import SiteFolder

TOPICS = {
    "observation": "comet nebula quasar pulsar redshift orbit",
    "fieldwork": "soil harvest drought pasture seed irrigation",
    "trial": "vaccine antibody placebo dose cohort immune",
}
KINDS = {
    "method": "categorical",
    "months": "numeric",
    "budget": "numeric-point",
    "funded": "boolean",
    "started": "time",
    "skills": "tags",
    "title": "text",
}
BOUNDS = {"months": [0, 60], "budget": [0, 9000], "started": ["2015-01-01", "2025-01-01"]}
SITES = ("north", "south")
ROUNDS = "--trainer.max_epochs=2"
PRIVATE = [
    "-c",
    "private",
    "-c",
    "columns.yaml",
    "--model.epsilon=200",
    "--model.num_clusters=3",
    "--data.hash_width=64",
]


def write_site(folder: Path, seed: int, size: int = 25) -> None:
    rng, nodes, edges = np.random.default_rng(seed), [], []
    for group, (method, words) in enumerate(TOPICS.items()):
        ids = [f"{folder.name[0]}{group * size + index:02}" for index in range(size)]
        for node in ids:
            cells = {
                "method": method if rng.random() < 0.8 else rng.choice(list(TOPICS)),
                "months": round(rng.normal(12 + 12 * group, 4)),
                "budget": f"{rng.normal(5000 - 1500 * group, 500):.2f}",
                "funded": "yes" if rng.random() < 0.2 + 0.3 * group else "no",
                "started": date(2018 + group, 1, 1) + timedelta(int(rng.integers(500))),
                "skills": ";".join(rng.choice([f"s{group * 2 + k}" for k in range(4)], 2, False)),
                "title": " ".join(rng.choice([*words.split(), "study", "model", "survey"], 5)),
            }
            kept = {name: cell if rng.random() > 0.06 else "" for name, cell in cells.items()}
            nodes.append({"id": node, **kept, "label": method})
        edges += [(*rng.choice(ids, 2, False), rng.integers(1, 4)) for _ in range(3 * size)]
    across = [(*rng.choice([node["id"] for node in nodes], 2, False), 1) for _ in range(15)]
    # Repeats between groups: their sum would outweigh other edges, and their maximum does not.
    edges += across * 4 + [(target, source, 2) for source, target, _ in edges[::10]]
    folder.mkdir(parents=True)
    pd.DataFrame(nodes).to_csv(folder / "nodes.csv", index=False)
    table = pd.DataFrame(edges, columns=["source", "target", "weight"])
    table.to_csv(folder / "edges.csv", index=False)


def run(target: str, *args: str) -> None:
    main(list(args))
    Path(target).parent.mkdir(exist_ok=True)
    Path("lightning_logs/version_0").rename(target)
    shutil.rmtree("lightning_logs")


def record_runs() -> None:
    for name, flags in {
        "default": [ROUNDS],
        "private": PRIVATE,
        "baseline": [ROUNDS, "-c", "fedprox", "--data.hash_width=64"],
        "refresh": [ROUNDS, "--warm_start=runs/default/checkpoints/last.ckpt"],
    }.items():
        run(
            f"runs/{name}",
            "fit",
            f"--data.source={'later' if name == 'refresh' else 'sites'}",
            *flags,
        )
        saved = f"--ckpt_path=runs/{name}/checkpoints/last.ckpt"
        run(f"runs/{name}/new", "predict", saved, "--data.source=new")


class Direct:
    """In place of the network, it calls the sites in this process."""

    def __init__(self, roster, names):
        self.members = {}
        for name in names:
            site = SiteFolder(Path(name))
            roster.enrol(name, site.invitation.token, credentials.public_text(site.key))
            self.members[name] = Member(site)

    def serving(self, host, port):
        return nullcontext()

    def online(self):
        return set(self.members)

    def ask(self, requests, timeout):
        return {name: self.members[name].handle(request) for name, request in requests.items()}


def record_deployment() -> None:
    with (
        patch("fedgraph.deploy.roster.MAX_DAYS", 365_000),
        patch.object(credentials, "datetime") as clock,
    ):
        clock.now.return_value = datetime(2000, 1, 2, tzinfo=UTC)
        main(["coordinator", "init", "hq", "--address=127.0.0.1:18000", "--days=365000"])
    for name in SITES:
        main(["coordinator", "invite", "hq", name])
        invitation = Path(f"{name}.invitation")
        main(
            [
                "site",
                "join",
                name,
                str(invitation),
                "-c",
                "columns.yaml",
                f"--data.source=sites/{name}",
            ]
        )
        invitation.unlink()
        policy = Path(name, "policy.yaml")
        text = policy.read_text().replace(str(Path.cwd()), "..")
        policy.write_text(text.replace("privacy_budget: null", "privacy_budget: 450 "))
    with patch("fedgraph.deploy.transport.hub.Hub", Direct):
        main(["coordinator", "run", "hq", "--name=first", ROUNDS])
        main(["coordinator", "run", "hq", "--name=private", *PRIVATE])


for seed, name in enumerate(["sites/north", "sites/south", "new/west"]):
    write_site(Path(name), seed)
shutil.copytree("sites", "later")
shutil.copytree("new", "later", dirs_exist_ok=True)
columns = {"data": {"column_kinds": KINDS}, "model": {"column_bounds": BOUNDS}}
Path("columns.yaml").write_text(yaml.safe_dump(columns))
record_runs()
record_deployment()
# Nothing reads these again, and they are large.
for pattern in ("report.html", "events.out.*", "*.tsv", "*.pbtxt", "hparams.yaml"):
    for path in Path().rglob(pattern):
        path.unlink()
