"""A site's policy and ledger, in whole private jobs."""

from pathlib import Path

import pytest
import torch

pytest.importorskip("flwr", reason="needs the flower extra")
pytest.importorskip("opendp", reason="needs the private extra")

from fedgraph.deploy import work
from fedgraph.deploy.site_folder import SiteFolder
from fedgraph.errors import FedGraphError
from fedgraph.run.config import read_config
from tests.deploy.federation import Direct, deploy, joined
from tests.helpers import rows_of, summary_of

COLUMNS = [f"f{k}" for k in range(8)]
KINDS = {"column_kinds": dict.fromkeys(COLUMNS, "numeric")}


def run(sites, epsilon, budget):
    """One job, on sites that have just started."""
    bounds = {"column_bounds": {name: [-4, 4] for name in COLUMNS}}
    model = read_config("private")["model"] | bounds
    model |= {"epsilon": epsilon, "secure_aggregation": True}
    policy = {"privacy_budget": budget, "require_privacy": bool(budget), "min_group_size": 50}
    link = Direct([joined(sites / name, **policy, data=KINDS) for name in ("site0", "site1")])
    return deploy(link, model, rounds=0, data=KINDS), link


def spent():
    return SiteFolder(Path("site0")).ledger.spent()


def test_a_site_pays_once_for_a_job_and_refuses_one_over_its_total(toy_folder, monkeypatch):
    with pytest.raises(FedGraphError, match="has no privacy_budget"):
        run(toy_folder, 200, None)
    first, _ = run(toy_folder, 200, 250)
    assert spent() == pytest.approx(200, rel=1e-3)
    assert summary_of(Path("lightning_logs/version_0"))["privacy"]["epsilon"] == 200
    assert len(rows_of(Path("site0/results/job/assignments.csv"))) == 60

    # Run again, it gets the same replies, and does not learn that a site failed at the end.
    monkeypatch.setattr(work, "write_site_results", lambda *_: 1 / 0)
    again, link = run(toy_folder, 200, 250)
    assert torch.equal(again.anchors, first.anchors) and spent() == pytest.approx(200, rel=1e-3)
    assert not any("left out" in warning for warning in again.state.warnings)
    assert "could not be written" in link.members["site0"].ended

    log = Path("site0/results/job/uploads.jsonl").read_text()
    with pytest.raises(FedGraphError, match="over the site's total privacy budget"):
        run(toy_folder, 199, 250)
    assert Path("site0/results/job/uploads.jsonl").read_text() == log
