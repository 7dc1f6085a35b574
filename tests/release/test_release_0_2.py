"""What users stored with release 0.2 must open and run in every later one.

Assignments must be equal only where a stored model is applied: a new fit may find better ones.
"""

import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest
from sklearn.metrics import adjusted_rand_score

from tests.helpers import assert_same_assignments, command, refusal, rows_of, summary_of

STORED = Path(__file__).with_name("0.2")
RUNS = ["default", "private", "refresh", "baseline"]
SITES = ["north", "south"]


@pytest.fixture(autouse=True)
def beside_the_stored_files(in_scratch_folder):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


def checkpoint(name):
    if name == "private":
        pytest.importorskip("opendp", reason="needs the private extra")
    return f"runs/{name}/checkpoints/last.ckpt"


def assignments(*folders):
    return [row for folder in folders for row in rows_of(Path(folder, "assignments.csv"))]


def clusters(*folders):
    return {row["node"]: row["cluster"] for row in assignments(*folders)}


def assert_finds_the_groups(found):
    """Each site has three groups of 25 nodes, in the order of their ids."""
    groups = [int(node[1:]) // 25 for node in found]
    assert adjusted_rand_score(groups, list(found.values())) > 0.8


def share_kept(found, stored):
    return sum(found[node] == cluster for node, cluster in stored.items()) / len(stored)


@pytest.mark.parametrize("name", RUNS)
def test_a_checkpoint_gives_its_assignments(name):
    tested = command("test", "--ckpt_path", checkpoint(name))
    assert_same_assignments(assignments(tested), assignments(f"runs/{name}"))
    new = command("predict", "--ckpt_path", checkpoint(name), "--data.source=new")
    assert_same_assignments(assignments(new), assignments(f"runs/{name}/new"))


@pytest.mark.parametrize("name", RUNS)
def test_a_run_is_exported_with_the_edges_that_it_read(name):
    command("export", f"runs/{name}", "--output=out")
    rows = [row for path in Path("out").glob("*.csv") for row in rows_of(path)]
    assert {row["id"]: row["cluster"] for row in rows} == clusters(f"runs/{name}")
    assert 'weight="3.0"' in (graph := Path("out/graph.gexf").read_text())
    assert 'weight="4.0"' not in graph  # Repeated rows kept their largest weight.


@pytest.mark.parametrize("name", ["default", "refresh", "baseline"])
def test_a_checkpoint_resumes(name):
    run = command("fit", "--ckpt_path", checkpoint(name), "--trainer.max_epochs=3")
    assert summary_of(run)["rounds"] == 3
    assert adjusted_rand_score(*(list(clusters(f).values()) for f in (run, f"runs/{name}"))) > 0.8


@pytest.mark.parametrize("name", ["default", "refresh"])
def test_a_warm_start_keeps_a_checkpoints_ids(name):
    run = command("fit", "--warm_start", checkpoint(name), "--data.source=later")
    assert share_kept(clusters(run), clusters(f"runs/{name}")) > 0.95


@pytest.mark.parametrize("name", RUNS)
def test_a_runs_config_runs_again(name):
    checkpoint(name)
    run = command("fit", "--config", f"runs/{name}/config.yaml")
    assert clusters(run).keys() == clusters(f"runs/{name}").keys()
    if name == "private":  # Its noise is new in each run.
        assert summary_of(run)["privacy"]["epsilon"] == 200
    elif name != "baseline":
        assert_finds_the_groups(clusters(run))


def test_a_deployed_sites_results_are_exported_and_predicted():
    command("export", "north/results/first", "--data.source=sites/north", "--output=out")
    stored = clusters("north/results/first")
    assert {row["id"]: row["cluster"] for row in rows_of(Path("out/north.csv"))} == stored
    saved = "hq/results/first/lightning_logs/version_0/checkpoints/last.ckpt"
    assert clusters(command("predict", "--ckpt_path", saved, "--data.source=sites/north")) == stored


@pytest.fixture
def without_a_network(monkeypatch):
    """The coordinator calls the stored sites in this process, once it has checked their keys."""
    pytest.importorskip("flwr", reason="needs the flower extra")
    from fedgraph.deploy.credentials import public_text
    from fedgraph.deploy.site_folder import SiteFolder
    from tests.deploy.federation import Direct

    def hub(roster, names):
        sites = [SiteFolder(Path(name)) for name in names]
        for site in sites:
            assert roster.holds(site.name, public_text(site.key).encode())
            assert site.invitation.certificate == roster.certificate
            roster.enrol(site.name, site.invitation.token, public_text(site.key))
        link = Direct(sites)
        link.serving = lambda host, port: nullcontext()
        return link

    monkeypatch.setattr("fedgraph.deploy.transport.hub.Hub", hub)


@pytest.mark.processes
def test_a_stored_job_resumes_and_is_refreshed(without_a_network):
    stored = clusters(*(f"{site}/results/first" for site in SITES))
    command("coordinator", "resume", "hq", "--name=first", "--trainer.max_epochs=3")
    assert summary_of(Path("hq/results/first/lightning_logs/version_1"))["rounds"] == 3
    assert_finds_the_groups(clusters(*(f"{site}/results/first" for site in SITES)))

    saved = "hq/results/first/lightning_logs/version_0/checkpoints/last.ckpt"
    command("coordinator", "run", "hq", "--name=next", "--warm_start", saved)
    assert share_kept(clusters(*(f"{site}/results/next" for site in SITES)), stored) > 0.95


def test_a_stored_ledger_still_counts_what_was_spent(without_a_network, capsys):
    pytest.importorskip("opendp", reason="needs the private extra")
    job = ("-c", "private", "-c", "columns.yaml", "--data.hash_width=64", "--model.num_clusters=3")
    # The total of 450 would have room for this job, had the stored one not cost 200.
    problem = refusal("coordinator", "run", "hq", *job, "--model.epsilon=400")
    assert "over the site's total privacy budget" in problem
    command("site", "preview", "north", *job, "--model.epsilon=100")
    assert "Earlier jobs cost 200.00" in capsys.readouterr().out


@pytest.mark.parametrize("name", RUNS)
def test_a_run_is_edited(name):
    before, split = clusters(f"runs/{name}"), checkpoint(name) and name != "private"
    first, second, *others = sorted(set(before.values()))
    flags = [f"--merge=[[{first}, {second}]]", f"--rename={{{first}: Both}}"]
    command("edit", f"runs/{name}", *flags, *[f"--split={{{others[0]}: 2}}"] if split else [])
    rows = rows_of(Path("runs/version_0/details.csv"))
    both = {node for node, cluster in before.items() if cluster in (first, second)}
    assert {row["node"] for row in rows if row["name"] == "Both"} == both
    assert len({row["cluster"] for row in rows}) == 1 + len(others) + split
    if not split:
        assert "private run cannot be split" in refusal("edit", "runs/private", "--split=[0]")


@pytest.mark.parametrize("job", ["first", "private"])
def test_a_coordinator_renames_and_merges_with_no_site(job):
    run = Path(f"hq/results/{job}/lightning_logs/version_0")
    checkpoint(job)
    command("edit", run, "--merge=[[0, 1]]", "--rename={0: Both}")
    sizes, found = summary_of(run)["cluster_sizes"], summary_of(run.with_name("version_1"))
    assert found["view"] == "coordinator" and found["clusters"][0]["name"] == "Both"
    assert found["cluster_sizes"] == [sizes[0] + sizes[1], *sizes[2:]]
    assert "Both" in run.with_name("version_1").joinpath("report.html").read_text()
    assert "split" in refusal("edit", run, "--split=[0]")
    edited = run.with_name("version_1") / "checkpoints/last.ckpt"
    new = command("predict", "--ckpt_path", edited, "--data.source=sites")
    assert "Both" in {row["name"] for row in rows_of(new / "details.csv")}


@pytest.mark.processes
def test_a_coordinators_edits_reach_the_sites_with_the_next_refresh(without_a_network):
    runs = Path("hq/results/first/lightning_logs")
    command("edit", runs / "version_0", "--merge=[[0, 1]]", "--rename={0: Both}")
    saved = runs / "version_1/checkpoints/last.ckpt"
    command("coordinator", "run", "hq", "--name=next", "--warm_start", saved)
    both = {node for node, cluster in clusters("north/results/first").items() if cluster < "2"}
    rows = rows_of(Path("north/results/next/details.csv"))
    assert len({row["node"] for row in rows if row["name"] == "Both"} ^ both) <= 3
    assert len(summary_of(Path("north/results/next"))["edits"]) == 2
