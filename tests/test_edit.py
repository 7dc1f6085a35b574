"""Renaming, merging and splitting a run's clusters."""

import copy
import pickle
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch

from fedgraph import FederatedClustering
from fedgraph.errors import FedGraphError
from fedgraph.nn.borders import Borders
from fedgraph.results.edit.parts import Inside, find_parts
from fedgraph.results.edit.request import Request
from fedgraph.results.edit.totals import merge_totals, merged_alternatives
from fedgraph.results.refresh.lineage import hull_distance
from fedgraph.results.stability.measure import Alternatives
from fedgraph.run.checkpoint import Checkpoint
from tests.helpers import QUICK, command, randn, refusal, rows_of, summary_of
from tests.test_warm_start import changes, id_of, sites

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

GRAPHS = sites(0, 1, 2, 3)


@pytest.fixture(scope="module")
def fitted():
    return FederatedClustering(rounds=2, config={"model": {"max_clusters": 8}}).fit(GRAPHS)


@pytest.fixture(scope="module")
def edited(fitted):
    """Communities 0 and 1 are merged, and 2 is cut in half."""
    model, ids = copy.deepcopy(fitted), id_of(fitted)
    model.merge([[ids[0], ids[1]]], GRAPHS).split({ids[2]: 2})
    return model.rename({min(ids[0], ids[1]): "Both", ids[3]: "Last"})


def test_borders_equal_their_choices_one_after_the_other():
    h, anchors, parts, finer = (randn(n, 3, seed=n) for n in (300, 4, 3, 2))
    borders = Borders.nearest_of(anchors, torch.arange(4))
    borders = borders.divided(1, parts, torch.tensor([1, 4, 5]))
    borders = borders.renumbered(torch.tensor([0, 1, 2, 3, 0, 4]))
    borders = borders.divided(0, finer, torch.tensor([0, 5]))

    def cluster(row):
        first, second, third = (
            int((p - row).norm(dim=1).argmin()) for p in (anchors, parts, finer)
        )
        found = [1, 0, 4][second] if first == 1 else first
        return [0, 5][third] if found == 0 else found

    assert borders.assign(h)[0].tolist() == list(map(cluster, h))


def test_an_edit_moves_no_other_node_and_keeps_the_other_measures(fitted, edited):
    ids, before, after = id_of(fitted), fitted.details_, edited.details_
    pairs = set(zip(before.cluster, after.cluster, strict=True))
    heir = min(ids[0], ids[1])
    assert pairs == {
        (ids[0], heir),
        (ids[1], heir),
        (ids[2], ids[2]),
        (ids[2], 4),
        (ids[3], ids[3]),
    }
    assert edited.n_clusters_ == 4 and sorted(edited.clusters_.index) == sorted(set(after.cluster))
    same = before.cluster == ids[3]
    for column in ("confidence", "stability", "novelty"):
        assert after[column][same].tolist() == pytest.approx(
            before[column][same].tolist(), abs=1e-4
        )
    assert edited.clusters_.name[[heir, ids[3]]].tolist() == ["Both", "Last"]
    assert edited.clusters_.stability[heir] == pytest.approx(0.5, abs=0.1)
    assert edited.clusters_["size"][ids[2]] >= edited.clusters_["size"][4]
    kinds = [edit["kind"] for edit in edited.summary_["edits"]]
    assert kinds == ["merged", "split", "renamed", "renamed"]
    assert "no evidence" in edited.summary_["edits"][1]["sentence"]
    levels = np.vstack(list(edited.levels_.values()))
    for coarse, fine in zip(levels.T, levels.T[1:], strict=False):
        assert len(set(zip(coarse, fine, strict=True))) == len(set(fine)) > len(set(coarse))
    assert edited.predict_details(GRAPHS).equals(after)


def test_a_split_finds_its_count_or_says_that_there_is_none(fitted):
    model, ids = copy.deepcopy(fitted), id_of(fitted)
    with pytest.raises(FedGraphError, match=f"no evidence that cluster {ids[3]} has parts"):
        model.split([ids[3]], GRAPHS)
    heir = min(ids[0], ids[1], ids[2])
    assert model.merge([[ids[0], ids[1], ids[2]]], GRAPHS).clusters_.name[heir].count(" + ") == 2
    model.split([heir])
    found = id_of(model)
    assert sorted(found[k] for k in range(3)) == [heir, 4, 5]
    assert model.clusters_.name[ids[3]] == fitted.clusters_.name[ids[3]]
    assert model.clusters_.stability.min() > 0.9


@pytest.mark.parametrize("blobs", [1, 2, 4])
def test_without_edges_the_parts_must_stand_out_of_one_cloud(blobs):
    h = torch.eye(8)[0] + 0.2 * torch.eye(8)[1 + torch.arange(600) % blobs] + 0.02 * randn(600, 8)
    parts = find_parts(Inside(h, h, []), None, 5, False, torch.Generator().manual_seed(0))
    assert (len(parts.centres) if parts.has_evidence else 1) == blobs


def refreshed(model, graphs):
    return copy.deepcopy(model).set_params(warm_start=True, random_state=5).fit(graphs)


def test_a_refresh_keeps_the_edits_and_finds_a_new_community(edited):
    later = refreshed(edited, sites(0, 1, 2, 3, 4))
    both = later.details_.merge(edited.details_, on="node")
    assert (both.cluster_x == both.cluster_y).mean() > 0.93
    assert changes(later).pop(5) == "appeared" and later.n_clusters_ == 5
    assert later.summary_["edits"] == edited.summary_["edits"]
    assert {"Both", "Last"} < set(later.clusters_.name)


def test_a_merge_outlasts_a_given_count_and_the_growth_of_one_part():
    model = FederatedClustering(4, rounds=2).fit(GRAPHS)
    ids = id_of(model)
    model.merge([[ids[0], ids[1]]])
    more = sites(count=3, groups={1: 1, 5: 1, 6: 1, 7: 1, 2: 2})["site2"]
    later = refreshed(model, GRAPHS | {"site2": more})
    assert id_of(later)[0] == id_of(later)[1] == id_of(later)[6] and later.n_clusters_ == 3
    assert not model.summary_["warnings"] and not later.summary_["warnings"]


def test_the_distance_to_a_span():
    corners = torch.tensor([[0.0, 0], [2, 0], [0, 2]]).double()
    points = torch.tensor([[0.5, 0.5], [2, 2], [-3, -4]]).double()
    assert [hull_distance(p, corners) for p in points] == pytest.approx([0, 2**0.5, 5], abs=1e-6)


def test_merged_stability_is_that_of_the_merged_nodes():
    points, ones = randn(400, 2), torch.ones(400)
    clusters = torch.cdist(points, randn(4, 2, seed=1)).argmin(1)
    others, positions = [randn(k, 2, seed=k) for k in (3, 5)], torch.tensor([0, 1, 0, 2])
    before = Alternatives.compare(others, points, ones, clusters)
    found = merged_alternatives(before, clusters.bincount(), positions)
    expected = Alternatives.compare(others, points, ones, positions[clusters])
    torch.testing.assert_close(vars(found), vars(expected), atol=1e-4, rtol=0)


def test_totals_that_are_merged_without_sites_equal_those_of_the_sites(fitted):
    asked = copy.deepcopy(fitted).merge([[0, 2]], GRAPHS)._saved["final"]["memory"]["summary"]
    state = Checkpoint.from_plain(copy.deepcopy(fitted._saved)).final
    merge_totals(state, [[0, 2], [1], [3]])
    found = state.memory["summary"]
    assert all(found[key] == asked[key] for key in ("sizes", "site_sizes", "links"))
    assert found["scores"] == pytest.approx(asked["scores"])
    ours, theirs = (
        {row["column"]: row["mean"] for row in part["clusters"][0]["numbers"]}
        for part in (found, asked)
    )
    assert len(ours) == 8 and ours == pytest.approx(theirs)


def test_a_stored_estimator_holds_no_graphs_and_asks_for_them(fitted):
    stored = pickle.dumps(fitted)
    assert b"networkx" not in stored
    with pytest.raises(FedGraphError, match="Pass them as `graphs`"):
        pickle.loads(stored).rename({0: "A"})
    with pytest.raises(FedGraphError, match="other data"):
        pickle.loads(stored).rename({0: "A"}, sites(0, 1, 2))


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({}, "nothing to rename"),
        ({"rename": {0: " \u200b"}}, "is empty"),
        ({"rename": {0: "a\nb"}}, "one line"),
        ({"rename": {0: 7}}, "must be text"),
        ({"rename": {0: "a" * 101}}, "over 100"),
        ({"rename": {"Optics": "a"}}, "no cluster id"),
        ({"merge": [[1]]}, "two or more"),
        ({"merge": [[1, 2], [2, 3]]}, "2 is listed twice"),
        ({"merge": [[1, 2]], "split": [2]}, "merged and split"),
        ({"merge": [[1, 2]], "rename": {1: "a", 2: "b"}}, "one name"),
        ({"split": {1: 1}}, "2 or more parts"),
        ({"split": [-1]}, "no cluster id"),
    ],
)
def test_a_bad_request_is_refused(asked, message):
    with pytest.raises(FedGraphError, match=message):
        Request.of(**asked)


def test_the_command_writes_the_next_folder_and_its_edits_hold(toy_folder):
    shutil.copytree(toy_folder, "sites")
    run = command("fit", "--data.source=sites", *QUICK)
    files = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    for flags, message in {
        "--merge=[[0, 7]]": "no cluster 7. The ids of the main level are 0, 1, 2",
        "--rename={0: A, 1: a}": "cannot both be named",
        "--rename={0: A, 0: B}": "twice",
        "--rename={0: Ships, ports}": "'ports' is no cluster id",
        "--rename={0: &x y}": "in quotes",
        "--split={0: 40}": "does not divide into 40 parts",
    }.items():
        assert message in refusal("edit", run, flags)
    assert "has no checkpoints" in refusal("edit", "sites", "--split=[0]")
    Path("sites").rename("moved")
    assert "--data.source" in refusal("edit", run, "--split=[0]")

    name = "=1+1 <b>R&D</b>"
    flags = ["--rename", f"{{0: '{name}', 1: No}}", "--split={2: 2}", "--data.source=moved"]
    new = command("edit", run, *flags)
    assert new.name == "version_1" and all(
        path.read_bytes() == kept for path, kept in files.items()
    )
    assert {p.name for p in new.glob("[!e]*")} == {p.name for p in run.glob("[!e]*")}
    names = {cluster["id"]: cluster["name"] for cluster in summary_of(new)["clusters"]}
    assert sorted(names) == [0, 1, 2, 3] and (names[0], names[1]) == (name, "No")
    assert "<b>R&D" not in (new / "report.html").read_text()
    assert {f"'{name}", "No"} < {row["name"] for row in rows_of(new / "details.csv")}

    checkpoint = new / "checkpoints/last.ckpt"
    predicted = command("predict", "--ckpt_path", checkpoint)
    assert rows_of(predicted / "details.csv") == rows_of(new / "details.csv")
    assert summary_of(predicted)["edits"] == summary_of(new)["edits"]
    command("export", new)
    graph = nx.read_gexf(new / "export/graph.gexf")
    assert {cluster for _, cluster in graph.nodes(data="cluster")} == set(names)
    assert "No" in {name for _, name in graph.nodes(data="name")}
    assert "lose this run's edits" in refusal("fit", "--ckpt_path", checkpoint)
