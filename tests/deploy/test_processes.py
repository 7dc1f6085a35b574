"""The guide's commands as real processes on 127.0.0.1."""

import subprocess
from pathlib import Path

import pytest
import yaml

pytest.importorskip("flwr", reason="needs the flower extra")

from fedgraph.__main__ import main
from fedgraph.deploy.peers import roster_fingerprint
from fedgraph.deploy.roster import Roster
from fedgraph.deploy.site_folder import SiteFolder
from fedgraph.errors import Refusal
from tests.deploy.federation import HOST, SHORT, free_port
from tests.helpers import FEDGRAPH, assert_same_assignments, command, rows_of, summary_of

pytestmark = pytest.mark.processes

SITES = ("site0", "site1", "site2")


@pytest.fixture
def start(toy_folder):
    """Set three sites up, and give a way to start commands that end with the test."""
    main(["coordinator", "init", "hq", "--address", f"{HOST}:{free_port()}"])
    Path("job.yaml").write_text(yaml.safe_dump({"model": SHORT, "trainer": {"max_epochs": 3}}))
    for site in SITES:
        main(["coordinator", "invite", "hq", site])
        main(["site", "join", site, f"{site}.invitation", "--data.source", str(toy_folder / site)])
        policy = Path(site, "policy.yaml")
        policy.write_text(policy.read_text().replace("[default, private]", "[job.yaml]"))
        Path(site, "job.yaml").write_text(Path("job.yaml").read_text())
    started = []

    def run(arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen([*FEDGRAPH, *arguments.split()], **pipes))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()


def read_until(process, text):
    lines = []
    for line in process.stdout:
        if text in line:
            return
        lines.append(line)
    pytest.fail("".join(lines))


def ended(process):
    output = process.communicate(timeout=200)[0]
    assert "Traceback" not in output, output
    return process.returncode, output


def test_a_secure_job_gives_the_simulations_assignments(start, toy_folder):
    sites = [start(f"site serve {site} --once") for site in SITES]
    status, output = ended(start("coordinator run hq --config job.yaml --name first"))
    assert status == 0 and "with secure aggregation" in output, output
    assert [ended(site)[0] for site in sites] == [0, 0, 0]
    deployed = [row for s in SITES for row in rows_of(Path(s, "results/first/assignments.csv"))]
    flags = ("--data.source", toy_folder, "--model.protect_nodes", "true")
    simulated = command("fit", "--config", "job.yaml", *flags)
    assert_same_assignments(deployed, rows_of(simulated / "assignments.csv"))


def test_a_job_survives_one_killed_site_and_resumes_after_losing_its_quorum(start):
    sites = {site: start(f"site serve {site}") for site in SITES}
    job = start(
        "coordinator run hq --config job.yaml --name first --trainer.max_epochs 5 --timeout 30"
    )
    read_until(job, "Round 1 ")
    sites["site2"].kill()
    read_until(job, "2 of 3 sites")
    main(["coordinator", "remove", "hq", "site1"])
    status, output = ended(job)
    assert status == 1 and "quorum" in output and "coordinator resume hq --name first" in output
    assert "Site 'site2' was left out" in output

    fingerprint = roster_fingerprint(keys := Roster(Path("hq")).keys())
    for site in keys:
        with pytest.raises(Refusal, match="'site1' is gone"):
            SiteFolder(Path(site)).check_roster(keys)
        main(["site", "roster", site, "--accept", fingerprint])
    again = start("site serve site2 --once")
    status, output = ended(start("coordinator resume hq"))
    assert status == 0 and ended(again)[0] == 0, output
    assert summary_of(Path("hq/results/first/lightning_logs/version_1"))["rounds"] == 5
    assert len(rows_of(Path("site0/results/first/assignments.csv"))) == 60
    status, output = ended(sites["site1"])
    assert status == 1 and "the site was removed" in output
