"""Every format gives the graph of the plain tables, and everything found is accounted for."""

import gzip
import io
import json
import re
from pathlib import Path

import networkx as nx
import numpy as np
import openpyxl
import pytest

from fedgraph import FedGraphError
from fedgraph.data.features import build_features
from fedgraph.data.layout import Layout
from fedgraph.data.readers.arrays import from_pyg
from fedgraph.data.readers.from_networkx import from_networkx
from tests.data.helpers import EDGES, NODES, account, files, followed, numbers, read, tokens
from tests.helpers import QUICK, command, refusal, rows_of, shared, summary_of

CHECK = ("check", "--data.source", "sites")
GRAPH = nx.path_graph(["1", "2", "3"])
nx.set_node_attributes(GRAPH, {"1": 1, "2": 2, "3": 3}, "x")
GRAPHML, GEXF = ("\n".join(make(GRAPH)) for make in (nx.generate_graphml, nx.generate_gexf))
START = '<node start="2020-01-01T00:00" '


def workbook(**sheets):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, text in sheets.items():
        sheet = book.create_sheet(name)
        for line in text.splitlines():
            sheet.append([float(cell) if cell.isdigit() else cell for cell in line.split(",")])
    book.save(file)
    return file.getvalue()


def assert_plain(**flags):
    data, schema = read(**flags)
    site = data.sites[-1]
    assert (site.name, site.ids.tolist()) == ("b", ["1", "2", "3"])
    assert site.adjacency.toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    assert build_features(site, schema).tolist() == [[1], [2], [3]]


@pytest.fixture(autouse=True)
def first_site(in_scratch_folder):
    files(a__nodes_csv=NODES, a__edges_csv=EDGES)


@pytest.mark.parametrize(
    "given",
    [
        {"b_gexf": GEXF},
        {"b_gexf": GEXF.replace("1.2draft", "1.3").replace('"long"', '"bigdecimal"')},
        {"b_gexf": GEXF.replace("<edge ", '<edge type="directed" ', 1)},
        {"b_gexf": GEXF.replace('mode="static"', 'timeformat="dateTime"').replace("<node ", START)},
        {"b_graphml": GRAPHML.replace("<edge ", '<edge directed="true" ', 1)},
        {"b_gml": "\n".join(nx.generate_gml(GRAPH))},
        {"b.graphml_gz": gzip.compress(GRAPHML.encode())},
        {"b__export_graphml": GRAPHML.replace('"long" />', '"long"><default/></key>')},
        {"b_json": json.dumps(nx.node_link_data(GRAPH))},
        {"b_json": json.dumps(nx.node_link_data(GRAPH, edges="links"))},
        {"b_xlsx": workbook(Notes="hello", Nodes="Staff list\n\n" + NODES, Edges=EDGES)},
        {"b__nodes_xlsx": workbook(Sheet1=NODES), "b__edges_xlsx": workbook(Sheet1=EDGES)},
        {"b__nodes_xlsx": workbook(About="Made in May", Sheet1=NODES)},
        {"b__b__nodes_csv": NODES, "b__b__edges_csv": EDGES},
        {"b__edges_txt": "# From a to b\n# FromNodeId ToNodeId\n1 2\n# more\n  2   3 \n"},
        {"b__edges_csv": EDGES.replace("source,target", "src_id,dst_id")},
        {"b__edges_tsv": "% no header\n1\t2\n2\t3\n"},
        {"b__edges_csv": "source;target\n1;2\nsource;target\n2;3\n"},
        {"b__nodes_csv": ",x\n1,1\n2,2\n3,3\n"},
        {"b__nodes_csv": ",Unnamed: 0,id,x\n0,7,1,1\n1,8,2,2\n2,9,3,3\n"},
        {"b__nodes_csv": "key:ID(Item),x:float,:LABEL\n1,1,Item\n2,2,Item\n3,3,Item\n"},
        {"b__nodes_csv": NODES + "Total,6\nAverage,2\nExported on a Monday\n"},
    ],
    ids=lambda given: next(iter(given)),
)
def test_another_form_gives_the_same_site(given):
    lone_table = len(given) == 1 and next(iter(given)).startswith(("b__nodes", "b__edges"))
    files(**given)
    if lone_table:
        files(
            **{"b__edges_csv": EDGES} if "nodes" in next(iter(given)) else {"b__nodes_csv": NODES}
        )
    assert_plain()


def test_the_users_own_ids_outrank_a_tools_numbering():
    graph = nx.relabel_nodes(GRAPH, {"1": "n0", "2": "n1", "3": "n2"})
    nx.set_node_attributes(graph, {"n0": "1", "n1": "2", "n2": "3"}, "name")
    nx.write_graphml(graph, "sites/b.graphml")
    assert_plain()
    assert read("sites/b.graphml", id_column="Name")[0].sites[0].ids.tolist() == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"b__nodes_csv": "id,x,ö\n1,1,\n2,2,\n3,3,\n".encode("cp1252")}, "not UTF-8"),
        ({"b__edges_csv": EDGES + "3,9\n"}, "row 4: '9'"),
        ({"b__edges_csv": 'source,target,note\n1,2,"\n2,3,"\n'}, "row 2: a quote joins"),
        ({"b__edges_csv": 'source,target,note\n1,2,"Big" one\n2,3,\n'}, "row 2: a quote is out"),
        ({"b__nodes_tsv": NODES.replace(",", "\t")}, "choose one"),
        ({"b__nodes_csv": "id,x,more\n1,1,a\n2,2,b\n3,3,a\n"}, "has no column 'more'"),
    ],
)
def test_the_advice_in_an_error_works(given, words):
    files(**{"b__nodes_csv": NODES, "b__edges_csv": EDGES} | given)
    followed(words)


def test_flags_for_another_encoding_and_separator_and_for_unknown_nodes():
    files(b__nodes_csv=NODES.encode("utf-16"), b__edges_csv=EDGES.replace(",", "~") + "3~9\n")
    flags = {"encoding": "utf-16", "separator": "~", "drop_unknown_nodes": True}
    assert_plain(**flags)
    assert "1 of 3 edges were dropped" in account(**flags)[2]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"b__people_csv": NODES}, "Site 'b' has no nodes file"),
        ({"b__data__graph_pkl": "x"}, "graph.pkl is no graph that can be read"),
        ({"b__nodes_sas7bdat": "x", "b__edges_sas7bdat": "x"}, "Site 'b' has no nodes file"),
        ({"b__nodes_xyz": "x"}, "nodes.xyz is no graph that can be read"),
        ({"b_zip": "x"}, "looks like a site"),
        ({"b-nodes_csv": NODES}, "looks like a site"),
        ({"b_xlsx": workbook(Sheet1=NODES)}, "needs sheets named nodes and edges"),
        ({"b_xlsx": "no workbook"}, "cannot be read as a workbook"),
        ({"nodes_csv": NODES, "edges_csv": EDGES}, "tables of its own"),
        ({"a__features_pkl": "x"}, "features.pkl cannot be read"),
        ({"a__features_json": '{"1": [1], "1": [2]}'}, "the key '1' repeats"),
        ({"a__edges_csv": "source,target\n1.0,2.0\n"}, "but '1' is"),
        ({"b_graphml": GRAPHML.replace('id="2"', 'id="1"')}, "2 nodes have the id '1'"),
        ({"b_graphml": GRAPHML.replace('target="3"', 'target="9"')}, "'9' in column '(to)'"),
        ({"b_gexf": GEXF.replace('target="3"', 'target="9"')}, "is not in the node table"),
        ({"b_graphml": GRAPHML.replace("</node>", "<graph/></node>", 1)}, "holds 2 graphs"),
        ({"b_graphml": GRAPHML[:-30]}, "cannot be read as GRAPHML"),
        ({"b_json": '{"nodes": [1], "links": []}'}, "cannot be read as JSON"),
        ({"b.gml_gz": "not packed"}, "cannot be unpacked"),
    ],
)
def test_what_looks_like_data_and_cannot_be_read_stops_the_run(given, words):
    files(**given)
    assert words in refusal(*CHECK)


def test_a_packed_file_is_refused_at_its_unpacked_size(monkeypatch):
    files(**{"b.graphml_gz": gzip.compress(b" " * 2**21)})
    monkeypatch.setattr("fedgraph.data.readers.graph_files.MAX_GRAPH_BYTES", 2**20)
    assert "over the limit of 1 MiB" in refusal(*CHECK)


def test_files_that_are_no_data_are_named():
    files(docs__README_txt="hello", a__notes_md="", _old__x_csv="", codebook_csv="a,b\n")
    uses, _, warnings = account()
    assert {uses[name] for name in ("docs/", "notes.md", "_old", "codebook.csv")} == {"left out"}
    assert "codebook.csv holds no graph" in warnings and "docs" not in warnings
    files(c__people_xyz="")
    assert "c holds no graph" in account()[2]


def test_a_list_in_gexf_is_a_vector():
    text = GEXF.replace('"long"', '"listdouble"').replace('value="', 'value="[0.5, ')
    files(b_gexf=re.sub(r'(value="[^"]*)', r"\1]", text))
    assert numbers(source="sites/b.gexf") == [[[0.5, 1], [0.5, 2], [0.5, 3]]]


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("exclude_columns=[xx]", "names 'xx', but there is no such column. Did you mean 'x'?"),
        ("categorical_columns=[colour]", "There are: id, x."),
        ("column_kinds={xx: text}", "Did you mean 'x'?"),
        ("weight_column=targte", "Did you mean 'target'?"),
        ("features_file=edge.csv", "has no file 'edge.csv'"),
        ("encoding=klingon", "no encoding"),
        ("source=", "is empty"),
    ],
)
def test_a_flag_that_names_nothing_is_refused(flag, words):
    assert words in refusal(*CHECK, f"--data.{flag}")


def test_flags_that_have_nothing_to_act_on():
    assert "this data has no tables" in refusal("check", "--data.label_column=y")
    assert "--data.num_clients is not used" in account(num_clients=5)[2]
    Path("mine.yaml").write_text("data:\n  source:\n")
    assert "`source` is empty" in refusal("fit", "--config", "mine.yaml")


def test_a_json_map_of_names_of_values_or_of_vectors():
    files(a__features_json='{"1": [7, 8], "2": {"7": 1}}')
    assert tokens(exclude_columns=["x"]) == [{"7", "8"}, {"7"}, set()]
    assert "no features for 1 nodes" in account()[1]
    files(a__features_json='{"3": [5.0, 6], "1": [1, 2], "2": [3, 4]}')
    data, schema = read(exclude_columns=["x"])
    assert build_features(data.sites[0], schema).tolist() == [[1, 2], [3, 4], [5, 6]]


def test_labels_have_one_spelling_and_can_be_unknown():
    files(a__nodes_csv="id,x,label\n1,1,1.0\n2,2,-1\n3,3,NA\n4,4,1\n5,5,0\n")
    site = read()[0].sites[0]
    assert (site.classes, site.labels.tolist()) == (("0", "1"), [1, -1, -1, 1, 0])


def test_a_column_splits_one_graph_into_real_sites():
    files(a__nodes_csv="id,x,Place\n1,1,up/north\n2,2,Up/North \n3,3,\n4,4,up/north\n")
    data, schema = read("sites/a", site_column="place", num_clients=None)
    assert {site.name: site.ids.tolist() for site in data.sites} == {
        "(no site)": ["3"],
        "up_north": ["1", "2", "4"],
    }
    assert "The 1 edges between sites, 50.0% of all" in data.describe_split()
    assert list(schema.columns) == ["x"] and "no 'Place'" in data.account.warnings[0]


@pytest.mark.processes
def test_the_papers_run_by_conference():
    source = shared("exports/vis_papers")
    run = command("fit", "--data.source", source, "--data.site_column=conference", *QUICK)
    assert list(summary_of(run)["site_sizes"]) == ["InfoVis", "SciVis", "VAST"]
    assert summary_of(run)["columns"]["abstract"] == "text"
    again = command("predict", "--ckpt_path", run / "checkpoints/last.ckpt")
    assert rows_of(again / "assignments.csv") == rows_of(run / "assignments.csv")


def test_pyg_edges_in_any_form():
    import torch
    from torch_geometric.data import Data
    from torch_geometric.transforms import ToSparseTensor

    x, edges, weights = torch.eye(3), torch.tensor([[0, 1], [1, 2]]), torch.tensor([2.0, 3.0])
    forms = [
        Data(x.numpy(), edges, edge_weight=weights[:, None]),
        Data(x, edges, weight=weights),
        ToSparseTensor()(Data(x, edges, edge_weight=weights)),
    ]
    for data in forms:
        assert from_pyg(data, "a").adjacency.toarray().tolist() == [[0, 2, 0], [2, 0, 3], [0, 3, 0]]
    assert "edge_attr is not used" in from_pyg(Data(x, edges, weights), "a").account.warnings[0]
    for data in (
        Data(x, torch.zeros(3, 2).long()),
        Data(x, edges, edge_weight=x),
        Data("x", edges),
    ):
        with pytest.raises(FedGraphError, match="Site 'a'"):
            from_pyg(data, "a")


def test_networkx_ends_that_equal_a_node_are_that_node():
    import torch

    graph = nx.Graph()
    graph.add_nodes_from([(0, {"x": np.ones(2), "tags": {"b", "a"}}), (1, {"x": torch.zeros(2)})])
    graph.add_edge(0.0, 1.0)
    site = from_networkx(graph, "a", "a", Layout())
    assert site.num_edges == 1
    assert site.columns["x"].cells().tolist() == [
        "[1.0, 1.0]",
        "[0.0, 0.0]",
    ]
    assert site.columns["tags"].cells().tolist() == ["[a, b]", ""]
