import gzip
from pathlib import Path

import duckdb
import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

from fedgraph.data.account import Account
from fedgraph.data.features import build_features, feature_names, pooled_schema
from fedgraph.data.inventory import inventory
from fedgraph.data.loader import SiteLoader
from fedgraph.data.readers import delimited
from tests.helpers import command, refusal

NODES = """id,age,team,bio,label
007,1.5,Red,likes long walks outside,x
7,2.25,blue,"writes code, drinks tea",y
NA,3,red,reads many long books,x
4611686018427387904,4,blue,plays chess every day,
4611686018427387905,5,blue,grows tea in pots,y
"""
EDGES = "source,target,weight\n007,7,2\n7,NA,1\n4611686018427387904,007,0.5\n"


def write(site="a", nodes=NODES, edges=EDGES, **others):
    folder = Path("sites", site)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in {"nodes": nodes, "edges": edges, **others}.items():
        (folder / f"{name}.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def read(**flags):
    sites = SiteLoader("sites", **flags).load()
    return sites, pooled_schema(sites, 2**14)


def assert_sites_alike(**flags):
    (first, second), schema = read(**flags)
    assert first.ids.tolist() == second.ids.tolist()
    assert first.labels.tolist() == second.labels.tolist()
    assert (first.adjacency != second.adjacency).nnz == 0
    assert (build_features(first, schema) != build_features(second, schema)).nnz == 0


def separated(text, separator):
    return text.replace(",", separator).replace(f"code{separator}", "code,")


def reordered(text):
    if "bio" not in text:
        return text
    cells = [line.rsplit(",", 1) for line in text.splitlines()]
    return "".join(f"{last},{rest}\n" for rest, last in cells)


def upper_header(text):
    header, body = text.split("\n", 1)
    return f"{header.upper()}\n{body}"


def test_ids_kinds_weights_and_labels():
    write()
    (site,), schema = read()
    assert site.ids.tolist() == ["007", "7", "NA", "4611686018427387904", "4611686018427387905"]
    assert schema.columns == {"age": "numeric", "bio": "text", "team": "categorical"}
    assert site.adjacency[0].toarray().tolist() == [0, 2, 0, 0.5, 0]
    assert site.labels.tolist() == [0, 1, 0, -1, 1]
    row = build_features(site, schema)[[0]]
    names = feature_names(schema, row.indices.tolist(), [site])
    words = {f"bio: {word}": 1 for word in ("likes", "long", "walks", "outside")}
    assert {names[c]: v for c, v in zip(row.indices, row.data, strict=True)} == {
        "age": 1.5,
        "team = red": 1,
    } | words


@pytest.mark.parametrize(
    "save",
    [
        lambda text: separated(text, ";"),
        lambda text: separated(text, ";").replace(".", ","),
        lambda text: separated(text, "\t"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "Export of March, by team\n\n" + text,
        lambda text: "Export;;\n;;\n" + separated(text, ";") + ";;\n",
        lambda text: "\n\n" + text.replace("\n", "\n\n  \n"),
        lambda text: text.replace("blue", "\uff42LUE"),
        upper_header,
        reordered,
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(save):
    write("a")
    write("b", save(NODES), save(EDGES))
    assert_sites_alike()


def test_gzip_parquet_and_other_names():
    write("a")
    folder = write("b [new]")
    (folder / "Edges.tsv.gz").write_bytes(gzip.compress(separated(EDGES, "\t").encode()))
    query = "select * from read_csv('sites/a/nodes.csv', types={'id': 'varchar'})"
    duckdb.sql(query).to_parquet(str(folder / "nodes.parquet"))
    assert "--data.nodes_file nodes.csv" in refusal("check", "--data.source", "sites")
    for name in ("nodes.csv", "edges.csv"):
        (folder / name).unlink()
    assert_sites_alike()


def test_graphml_reads_like_tables():
    write("a", "id,age,label\nu,1,x\nv,2,y\n", "source,target,weight\nu,v,3\n")
    graph = nx.DiGraph([("u", "v", {"weight": 3})])
    nx.set_node_attributes(graph, {"u": {"Age": 1, "label": "x"}, "v": {"Age": 2, "label": "y"}})
    nx.write_graphml(graph, "sites/b.graphml")
    (first, second), schema = read()
    assert second.ids.tolist() == ["u", "v"] and second.adjacency[1, 0] == 3
    assert np.array_equal(build_features(first, schema), build_features(second, schema))


def test_long_form_features_align_by_name():
    write("a", features="node,feature,value\n7,cat,2\nNA,dog,-1\n")
    write("b", features="Feature_Id,Node_Id,Value\ndog,NA,-1\nCat,7,2\n")
    assert_sites_alike()
    (site, _), schema = read(exclude_columns=["age", "Team", "bio"])
    assert build_features(site, schema).sum(1).tolist() == [0, 2, -1, 0, 0]


def test_dense_and_sparse_feature_files():
    np.save(write("a") / "features.npy", np.eye(5))
    sp.save_npz(write("b") / "features.npz", sp.csr_array(np.eye(5)))
    assert_sites_alike()
    assert read()[1].matrix_width == 5


def test_an_empty_cell_takes_the_mean_and_is_counted():
    write(nodes=NODES.replace("2.25", ""))
    (site,), schema = read()
    assert build_features(site, schema)[1, 0] == 3.375
    found = inventory([site], schema, Account())
    assert "1 in 'age'" in found["notes"][0]
    assert not found["warnings"]


def test_flags_name_the_columns_and_a_label_never_becomes_a_feature():
    write(nodes=NODES.replace("id,", "key,"), edges=EDGES.replace("source,target,weight", "a,b,km"))
    flags = {"id_column": "Key", "source_column": "a", "target_column": "b", "weight_column": "km"}
    (site,), schema = read(**flags, label_column="team", categorical_columns=["age"])
    assert schema.columns == {"age": "categorical", "bio": "text", "label": "ignore"}
    assert site.classes == ("blue", "red") and site.adjacency[0, 1] == 2


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"nodes": NODES + "7,1,red,a,x\n"}, ["nodes.csv", "row 7", "'7'", "repeats row 3"]),
        ({"nodes": NODES + ",1,red,a,x\n"}, ["nodes.csv", "row 7", "is empty"]),
        ({"edges": EDGES + "7,ghost,1\n"}, ["edges.csv", "row 5", "'ghost'"]),
        ({"nodes": NODES.replace("2.25", "old")}, ["nodes.csv", "row 3", "'old'", "'age'"]),
        ({"nodes": NODES.replace("2.25", "inf")}, ["nodes.csv", "row 3", "'inf'", "'age'"]),
        ({"nodes": NODES.replace("2.25", '"2,25"')}, ["row 3", "'2,25'", "decimal mark"]),
        (
            {"nodes": NODES.replace('tea",y', 'tea",y,more')},
            ["row 3", "'more'", "past the columns"],
        ),
        ({"nodes": NODES.replace("label", "squad")}, ["column 'squad'"]),
        ({"nodes": NODES.replace("team", "AGE")}, ["two columns named 'AGE'"]),
        ({"nodes": "id,age,team,bio\n"}, ["nodes.csv", "no nodes"]),
        ({"nodes": 'id,age\n7,"1\n' + "8,2\n" * 5}, ["nodes.csv", "quote"]),
        ({"nodes": ""}, ["nodes.csv", "empty"]),
        ({"nodes": NODES.replace("Red", "Réd").encode("cp1252")}, ["nodes.csv", "UTF-8"]),
        ({"edges": "a,b\n7,NA\n"}, ["edges.csv", "--data.source_column"]),
        ({"features": "node,f1,f2\n7,1,2\n"}, ["features.csv", "node table"]),
    ],
)
def test_bad_input_is_refused_with_its_place(files, words):
    write("a")
    write("b", **files)
    message = refusal("check", "--data.source", "sites")
    assert "\n" not in message and all(word in message for word in words), message
    assert "Site 'b'" in message or "Site 'a' has no column" in message


def test_a_file_over_the_limit_is_refused(monkeypatch):
    write()
    monkeypatch.setattr(delimited, "MAX_TEXT_BYTES", 10)
    assert "over the limit" in refusal("check", "--data.source", "sites")


def test_check_prints_each_site_and_each_columns_use(capsys):
    write()
    assert command("check", "--data.source", "sites") is None
    printed = capsys.readouterr().out
    assert printed.splitlines()[1].split() == ["a", "5", "3", "1", "3"]
    for words in (
        "file nodes.csv nodes",
        "age numeric",
        "bio text",
        "label label,",
        "GB of memory",
    ):
        assert words in " ".join(printed.split())
