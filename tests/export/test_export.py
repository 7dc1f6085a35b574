"""The export of run folders that are written by hand, so that every result is known."""

import os
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import yaml

from fedgraph.data.loader import SiteLoader
from fedgraph.data.planted import planted_graph
from fedgraph.data.readers.npz import write_npz
from fedgraph.errors import FedGraphError
from fedgraph.results.export.in_memory import to_networkx, to_tables
from tests.data.helpers import files
from tests.helpers import ROOT, command, refusal, rows_of

DETAILS = """site,node,cluster,name,confidence,stability,novelty
a,007,12,wind,0.25,nan,
a,p,3,"soil, rain",0.5,0.9,0.1
a,q,12,wind,0.75,1,
b,p,40,sun,1,0.5,0.2
b,r,3,"soil, rain",0.125,0.5,0.3
"""
HIERARCHY = "site,node,level_1,level_2\na,007,0,12\na,p,0,3\na,q,0,12\nb,p,1,40\nb,r,0,3\n"
NODES = """Id;Price;Open;Zip;Note
p;"$1,200.50";yes;02139;"two
lines & <b>"
q;$3;no;10001;
007;;yes;10001;\x01
Total;"$1,203.50";;;
"""
READERS = {"gexf": nx.read_gexf, "graphml": nx.read_graphml}


def write_run(source="sites", details=DETAILS, hierarchy=None, **data):
    Path("run").mkdir()
    config = {"data": {"source": source, "legacy_reading": False, **data}}
    Path("run/config.yaml").write_text(yaml.safe_dump(config))
    Path("run/details.csv").write_text(details)
    if hierarchy:
        Path("run/hierarchy.csv").write_text(hierarchy)


@pytest.fixture
def two_sites():
    files(
        a__nodes_csv=NODES,
        a__edges_csv="source,target,weight,year\np,q,0.1,1999\nq,007,2,2001\n",
        b__nodes_csv="id,price,open,zip\nr,$4,no,10001\np,$5,no,10002\n",
        b__edges_csv="source,target\nr,p\n",
    )
    write_run(hierarchy=HIERARCHY, exclude_columns=["note"])


def test_a_table_keeps_every_row_and_column_and_gains_the_results(two_sites, capsys):
    command("export", "run")
    rows = rows_of(Path("run/export/a.csv"))
    assert list(rows[0]) == [
        *("Id", "Price", "Open", "Zip", "Note"),
        *("cluster", "name", "confidence", "stability", "novelty", "level_1", "level_2"),
    ]
    assert [",".join(row.values()) for row in rows] == [
        "p,$1,200.50,yes,02139,two\nlines & <b>,3,soil, rain,0.5,0.9,0.1,0,3",
        "q,$3,no,10001,,12,wind,0.75,1,,0,12",
        "007,,yes,10001,\x01,12,wind,0.25,nan,,0,12",
        "Total,$1,203.50,,,,,,,,,,",
    ]
    assert [row["cluster"] for row in rows_of(Path("run/export/b.csv"))] == ["3", "40"]
    printed = capsys.readouterr().out
    assert "Not in the export: the edge column 'year'" in printed and "Warning" not in printed
    assert "nothing is overwritten" in refusal("export", "run")


@pytest.mark.parametrize("kind", READERS)
def test_a_graph_file_has_typed_attributes_and_weights(two_sites, kind):
    command("export", "run", "--format", kind)
    graph = READERS[kind](f"run/export/graph.{kind}")
    colours = {node: str(own.pop("viz", "")) for node, own in graph.nodes(data=True)}
    assert graph.nodes["a/p"] == {
        **{"label": "p", "data_Id": "p", "Price": 1200.5, "Open": True, "Zip": "02139"},
        **{"Note": "two\nlines & <b>", "site": "a", "cluster": 3, "name": "soil, rain"},
        **{"confidence": 0.5, "stability": 0.9, "novelty": 0.1, "level_1": 0, "level_2": 3},
    }
    assert not {"Price", "stability"} & graph.nodes["a/007"].keys()
    assert graph.nodes["a/007"]["Note"] == "\ufffd" and graph.nodes["b/p"]["cluster"] == 40
    assert not graph.is_directed() and sorted(graph.edges(data="weight")) == [
        ("a/p", "a/q", 0.1),
        ("a/q", "a/007", 2),
        ("b/r", "b/p", 1),
    ]
    if kind == "gexf":
        assert colours["a/p"] == colours["b/r"] and len(set(colours.values())) == 3


def test_python_gets_the_same_graph_and_typed_tables(two_sites):
    command("export", "run", "--format", "graphml")
    sites = SiteLoader("sites").load()
    details = pd.read_csv("run/details.csv", dtype={"node": str})
    details = details.merge(pd.read_csv("run/hierarchy.csv", dtype={"node": str}))
    by_node = details.set_index(["site", "node"])
    results = {site.name: by_node.loc[site.name].loc[site.ids] for site in sites}
    written = nx.read_graphml("run/export/graph.graphml")
    written.graph.clear()
    assert nx.utils.graphs_equal(to_networkx(sites, results), written)

    table = to_tables(sites, results)["a"]
    assert table["Id"].tolist() == ["p", "q", "007"] and table["cluster"].tolist() == [3, 12, 12]
    assert table["Price"].sum() == 1203.5 and table["Open"].tolist() == [True, False, True]
    with pytest.raises(FedGraphError, match="needs a `cluster` for each node"):
        to_tables(sites, {"a": {"cluster": [1]}})


def test_formulas_stay_text_and_taken_names_stay_the_users(capsys):
    nodes = "id,Name,x,=h\np,=1+1,-84.4,@a\nq,-b,+1e3,ok\n"
    files(a__nodes_csv=nodes, a__edges_csv="source,target\np,q\n")
    write_run(details="site,node,cluster,name\na,p,0,=cmd\na,q,1,ok\n")
    command("export", "run")
    exact, safe = (rows_of(Path(f"run/export/a{end}.csv")) for end in ("", "-spreadsheet"))
    assert list(exact[0].values()) == ["p", "=1+1", "-84.4", "@a", "0", "=cmd"]
    assert list(safe[0]) == ["id", "Name", "x", "'=h", "cluster", "fedgraph_name"]
    assert [list(row.values())[1:] for row in safe] == [
        ["'=1+1", "-84.4", "'@a", "0", "'=cmd"],
        ["'-b", "+1e3", "ok", "1", "ok"],
    ]
    node = nx.read_gexf("run/export/graph.gexf").nodes["p"]
    assert (node["label"], node["data_x"], node["fedgraph_name"]) == ("=1+1", -84.4, "=cmd")
    assert "name is fedgraph_name" in capsys.readouterr().out


def test_a_split_graph_comes_back_whole_even_if_it_is_named_like_a_site():
    graph = planted_graph(20, 2)
    write_npz(Path("client_0.npz"), graph)
    rows = "".join(f"client_{node % 2},{node},{node // 4}\n" for node in range(19, -1, -1))
    write_run("client_0.npz", "site,node,cluster\n" + rows)
    command("export", "run")
    table = pd.read_csv("run/export/client_0.csv")
    assert list(table) == ["id", "label", "site", "cluster"]
    assert (table["cluster"] == table["id"] // 4).all() and table["site"].nunique() == 2
    assert np.array_equal(table["label"], graph.labels)
    assert nx.read_gexf("run/export/graph.gexf").number_of_edges() == graph.num_edges


def test_data_that_changed_after_the_run_is_named(two_sites, capsys):
    files(b__nodes_csv="id,price\nr,1\nnew,2\n", b__edges_csv="source,target\nr,new\n")
    os.utime("run/details.csv", (0, 0))
    command("export", "run", "--data.source", "sites/b")
    assert [row["cluster"] for row in rows_of(Path("run/export/b.csv"))] == ["3", ""]
    printed = capsys.readouterr().out
    for words in ("lacks 1 node ('p')", "has 1 node ('new')", "no site a", "may be out of date"):
        assert words in printed


def test_a_deployed_sites_folder_needs_its_source(two_sites):
    Path("run/config.yaml").unlink()
    assert "Give --data.source" in refusal("export", "run")
    command("export", "run", "--data.source", "sites/a", "--output", "out")
    assert rows_of(Path("out/a.csv"))[0]["cluster"] == "3"


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("details.csv", None, "has no assignments.csv"),
        ("details.csv", DETAILS.replace("12", "twelve"), "not as the run wrote it"),
        ("details.csv", DETAILS[:-10], "rows differ in length"),
        ("hierarchy.csv", HIERARCHY.replace("007", "7"), "does not have the rows"),
        ("config.yaml", "data: {source: moved}", "The data is not at 'moved'"),
        ("config.yaml", "model: {}", "it has no `data`"),
    ],
)
def test_a_damaged_run_folder_is_refused(two_sites, name, content, words):
    Path("run", name).write_text(content) if content else Path("run", name).unlink()
    assert words in refusal("export", "run") and not Path("run/export").exists()


def test_too_large_a_graph_gets_its_tables_only(two_sites, monkeypatch, capsys):
    monkeypatch.setattr("fedgraph.cli.export.MAX_GRAPH_SIZE", 7)
    assert "and not 8" in refusal("export", "run", "--format", "gexf")
    command("export", "run")
    assert sorted(path.name for path in Path("run/export").iterdir()) == ["a.csv", "b.csv"]
    assert "Only the tables" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["default", "odd"])
def test_the_run_folders_of_the_release_and_of_predict(name):
    shutil.copytree(ROOT / "tests/release/0.1", ".", dirs_exist_ok=True)
    source = {"default": "new/west", "odd": "odd/south"}[name]
    checkpoint = f"runs/{name}/checkpoints/last.ckpt"
    predicted = command("predict", "--ckpt_path", checkpoint, "--data.source", source)
    for run in (Path("runs", name), predicted):
        command("export", run)
        exported = {
            (path.stem, next(iter(row.values()))): row["cluster"]
            for path in (run / "export").glob("*.csv")
            for row in rows_of(path)
        }
        assigned = rows_of(run / "assignments.csv")
        expected = {(row["site"], row["node"]): row["cluster"] for row in assigned}
        assert exported == expected
