import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fedgraph.data.loader import SiteLoader
from fedgraph.data.planted import planted_graph
from fedgraph.data.readers.npz import read_npz, write_npz
from tests.helpers import QUICK, command, refusal, rows_of, shared


def whole(source, **flags):
    return SiteLoader(str(source), num_clients=1, **flags).load()[0]


def writable_copy(source, target):
    for file in (path for path in source.rglob("*") if path.is_file()):
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


@pytest.mark.parametrize("name", ["cora", "Photo"])
def test_a_public_data_set_by_name_equals_its_npz_and_stays_sparse(name, tmp_path):
    path = shared(f"graphs/{name.lower()}.npz")
    writable_copy(shared("pyg/Cora"), tmp_path / "root/Cora")
    (tmp_path / "root/Photo/raw").mkdir(parents=True)
    shutil.copyfile(path, tmp_path / "root/Photo/raw/amazon_electronics_photo.npz")
    named, stored = whole(name, root="root"), whole(path)
    assert (named.adjacency != stored.adjacency).nnz == (named.matrix != stored.matrix).nnz == 0
    assert np.array_equal(named.labels, stored.labels)


@pytest.mark.parametrize(
    ("folder", "flags", "nodes", "classes"),
    [
        (
            "cora_linqs",
            {
                "nodes_file": "cora.content",
                "edges_file": "cora.cites",
                "header": False,
                "label_column": "column1435",
            },
            2708,
            7,
        ),
        ("twitch_karateclub", {"nodes_file": "target.csv"}, 7126, 2),
        (
            "air_routes",
            {
                "nodes_file": "air-routes-latest-nodes.csv",
                "edges_file": "air-routes-latest-edges.csv",
            },
            3749,
            4,
        ),
        ("air_routes/air-routes-small-latest.graphml", {}, 47, 0),
        ("polbooks_gephi/political-books-network.graphml", {}, 105, 0),
    ],
)
def test_real_exports_load(folder, flags, nodes, classes):
    graph = whole(shared(f"exports/{folder}"), **flags)
    assert (graph.num_nodes, len(graph.classes)) == (nodes, classes) and graph.num_edges > nodes


def test_sites_with_neither_features_nor_links_are_refused():
    files = [f"--data.{role}_file=political-books-{role}.csv" for role in ("nodes", "edges")]
    source = shared("exports/polbooks_gephi")
    flags = ("--data.label_column=political_ideology", "--data.between_sites=drop")
    message = refusal("fit", "--data.source", source, *files, *flags)
    assert "neither features nor links between them" in message


def test_an_npz_without_labels():
    graph = planted_graph(50)
    write_npz(Path("g.npz"), graph.without_labels())
    found = read_npz(Path("g.npz"), "g")
    assert found.labels is None and np.array_equal(found.matrix, graph.matrix)
    assert (found.adjacency != graph.adjacency).nnz == 0


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"labels": np.array([{}] * 50)}, "allow_pickle"),
        ({"labels": np.zeros(3)}, "3 labels for 50 nodes"),
        ({"attr_matrix": np.full((50, 2), np.nan)}, "row 0: feature 0 is nan"),
        ({"attr_matrix": np.zeros((49, 2))}, "one row for each of the 50"),
        ({"adj_shape": np.array([50, 10])}, "cannot be read"),
    ],
)
def test_a_bad_npz_is_refused(changes, words):
    write_npz(Path("g.npz"), planted_graph(50))
    np.savez("bad.npz", **dict(np.load("g.npz")) | changes)
    assert words in refusal("check", "--data.source", "bad.npz")


def test_sources_that_hold_no_graph():
    Path("empty").mkdir()
    Path("cut.npz").write_bytes(b"PK\x03\x04 and no more")
    assert "holds no graph" in refusal("fit", "--data.source", "empty")
    assert "cannot be read" in refusal("fit", "--data.source", "cut.npz")
    assert "no file or folder" in refusal("fit", "--data.source", "Kora")


def test_written_sites_give_the_assignments_of_the_simulated_split():
    command("split", "--data.num_clients", 3, "--output", "sites")
    simulated = command("fit", "--data.num_clients", 3, *QUICK)
    written = command("fit", "--data.source", "sites", *QUICK)
    assert rows_of(written / "assignments.csv") == rows_of(simulated / "assignments.csv")
    assert "not empty" in refusal("split", "--output", "sites")


def test_a_download_through_ogb_waits_for_no_keyboard_and_deletes_nothing(monkeypatch):
    torch, answers = pytest.importorskip("torch"), []
    from torch_geometric.data import Data

    def asking(name, root):
        answers.append(input("Will you update the dataset now? (y/N)"))
        answers.append(input("This will download 1.38GB. Will you proceed? (y/N)"))
        return [Data(x=torch.eye(2), edge_index=torch.tensor([[0], [1]]))]

    loaders = SimpleNamespace(PygNodePropPredDataset=asking)
    monkeypatch.setitem(sys.modules, "ogb.nodeproppred", loaders)
    assert whole("ogbn-products").num_edges == 1 and answers == ["n", "y"]
