"""The manual's examples, run as they are written."""

import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from fedgraph import Client
from fedgraph.run.collect import collect
from fedgraph.server import FedAvg
from tests.helpers import ROOT, build, command, rows_of, summary_of, toy_sites, train


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_walk_from_csv_files_to_edits_a_refresh_and_gephi(monkeypatch):
    shutil.copytree(ROOT / "docs/examples", "docs/examples")
    for line in "".join(blocks("docs/walkthrough.md", "sh")).replace("\\\n", "").splitlines():
        program, *args = shlex.split(line)
        if program == "fedgraph":
            command(*args)
        elif program == "cd":
            monkeypatch.chdir(*args)
        elif program == "chromium":  # The report's own tests print it.
            assert Path(args[-1]).is_file()
        else:
            subprocess.run([program, *args], check=True)
    runs = [Path(f"lightning_logs/version_{number}") for number in range(6)]
    fitted, edited, predicted, refreshed, named, shop = map(summary_of, runs)
    assert fitted["cluster_sizes"] == [89, 80, 76, 75] and not fitted["warnings"]
    assert "does not fit the model" in predicted["warnings"][0]
    assert [row["id"] for row in refreshed["changes"] if row["change"] == "appeared"] == [5]
    assert refreshed["edits"] == edited["edits"] == named["edits"][:4]
    words = {row["name"]: {word["value"] for word in row["words"]} for row in named["clusters"]}
    expected = {"Life sciences": "wetland", "Computing": "query", "Astronomy": "nebula"}
    expected |= {"Trade and empire": "harbour", "Local history": "parish"}
    assert words.keys() == expected.keys() and all(expected[k] in words[k] for k in words)
    before, after = (
        {r["node"]: r["cluster"] for r in rows_of(run / "details.csv")} for run in runs[1::3]
    )
    assert np.mean([after[node] == cluster for node, cluster in before.items()]) > 0.98
    graph = nx.read_gexf(runs[4] / "export/graph.gexf")
    novel = {row["node"] for row in rows_of(runs[2] / "details.csv") if float(row["novelty"]) > 1}
    astronomy = {node for node, name in graph.nodes(data="name") if name == "Astronomy"}
    assert len(astronomy & novel) >= 38
    by_commonest_product_group = pytest.approx([47, 58, 75], abs=3)
    assert sorted(shop["cluster_sizes"]) == by_commonest_product_group and not shop["warnings"]
    assert "Bread flour" in str(shop["clusters"]) and shop["activity"]["timeline"]


def test_the_notebook_example():
    scope = {}
    exec(blocks("docs/python.md", "python")[0], scope)
    assert scope["model"].n_clusters_ == 2


def test_the_documented_aggregation_rule_takes_the_median():
    scope = {}
    exec(blocks("docs/extending.md", "python")[-1], scope)
    federation = build("fedavg", num_clusters=3)
    steps = [scope["Median"]() if type(s) is FedAvg else s for s in federation.server.callbacks]
    federation.method.callbacks = steps
    federation.server = federation.method.make_server()
    train(federation, toy_sites(), rounds=0).server.run_round()
    name = "encoder.layers.0.weight"
    own = [site.client.weights()[name] for site in federation.sites]
    assert np.array_equal(federation.server.state.weights[name], np.median(own, axis=0))


def test_the_documented_encoder_and_client_train():
    examples = ROOT / "docs/examples"
    for name in ("my_encoder.py", "my_client.py", "my_model.yaml"):
        assert (examples / name).read_text() in (ROOT / "docs/extending.md").read_text()
    federation = train(build(examples / "my_model.yaml", max_clusters=6), toy_sites())
    assert collect(federation).summary.scores["pooled/nmi"] > 0.9
    client = federation.sites[0].client
    assert type(client).__name__ == "DecayClient" and len(client.optimizer.state) == 1
    sizes = [np.mean(site.client.logged["weight_size"]) for site in federation.sites]
    assert federation.state.history[-1]["weight_size"] == pytest.approx(np.mean(sizes))
    plain = train(build(examples / "my_model.yaml", max_clusters=6, client=Client), toy_sites())
    assert plain.state.history[-1]["loss/NodeLoss"] != federation.state.history[-1]["loss/NodeLoss"]


def test_the_map_of_the_package_lists_its_folders():
    rows = (ROOT / "docs/extending.md").read_text().partition("| Folder | Job |")[2].splitlines()
    listed = {name for row in rows for name in re.findall(r"`(\w+)/`", row.partition(" | ")[0])}
    assert listed == {path.parent.name for path in ROOT.glob("fedgraph/*/__init__.py")}


def anchors(page):
    """The ids that GitHub gives a page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_each_link_leads_to_a_file_and_to_one_heading():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchors(target).count(anchor) != 1):
                broken.append(f"{page.name} links to {path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+?\]\(docs/(\S+\.md)\)", (ROOT / "README.md").read_text(), re.M)
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


@pytest.mark.processes
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_outside_the_checkout_runs_and_has_the_configs(origin, tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    package = f"git+file://{ROOT}"
    if origin == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", ROOT], check=True)
        (package,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", "site", package], check=True)
    # -S skips the editable install; the dependencies come from this environment's folder.
    path = f"{tmp_path / 'site'}:{sysconfig.get_path('purelib')}"
    fit = [sys.executable, "-S", "site/bin/fedgraph", "fit", "--config", "ablations/no-scaling"]
    subprocess.run([*fit, "--trainer.max_epochs", "1"], check=True, env={"PYTHONPATH": path})
    assert summary_of(Path("lightning_logs/version_0"))["num_clusters"] == 5
