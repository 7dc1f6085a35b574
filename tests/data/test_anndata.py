"""AnnData files, as the anndata library writes them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from fedgraph.data.readers import h5ad
from tests.data.helpers import account, numbers, read, site, tokens
from tests.helpers import command, refusal, rows_of

ad = pytest.importorskip("anndata", reason="needs the anndata extra")
h5py = pytest.importorskip("h5py")
pytestmark = pytest.mark.filterwarnings("ignore:.* names are not unique")

X = np.array([[1.5, 0, 2], [0, 0, 1], [3, 1, 0], [0.25, 0, 0]], np.float32)
LINKS = sp.csr_array(([0.5, 0.5, 2, 2], ([0, 1, 2, 3], [1, 0, 3, 2])), (4, 4))


def save(name="a", x=X, genes=("CD4", "Label", "id"), cells=None, obs=None, **parts):
    cells = cells or [f"n{row}" for row in range(x.shape[0])]
    tables = {"obs": pd.DataFrame(obs, cells), "var": pd.DataFrame(index=list(genes))}
    Path("sites").mkdir(exist_ok=True)
    with ad.settings.override(allow_write_nullable_strings=True):
        ad.AnnData(x, **tables, **parts).write_h5ad(path := Path(f"sites/{name}.h5ad"))
    return path


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix, sp.csc_matrix])
def test_variables_are_a_tables_columns_in_any_form_and_order(form):
    x = np.where(X == 3, np.nan, X)
    save("a", form(x[:, ::-1]), genes=("G3", "G2", "G1"))
    site("b", **{f"g{k + 1}": column.tolist() for k, column in enumerate(x.T)})
    from_anndata, from_table = numbers()
    assert from_anndata == from_table and from_table[2] == pytest.approx([7 / 12, 1, 0])


def test_obs_gives_sites_and_labels_and_is_a_feature_only_when_asked():
    obs = {"Batch": list("xxyy"), "type": ["t", None, "b", "t"], "leiden": list("0101")}
    path = save(obs=obs | {"age": [1, 2, 3, 4]}, obsp={"connectivities": LINKS}, layers={"c": X})
    flags = {"site_column": "batch", "label_column": "type", "exclude_columns": ["ID"]}
    data, schema = read(path, **flags, column_kinds={"age": "numeric"})
    assert schema.unhashed_names() == ["age", "CD4", "Label"]
    assert [part.ids.tolist() for part in data.sites] == [["n0", "n1"], ["n2", "n3"]]
    assert [part.labels.tolist() for part in data.sites] == [[1, -1], [0, 1]]
    assert [part.adjacency[0, 1] for part in data.sites] == [0.5, 2]
    uses = account(path, **flags)[0]
    assert uses["leiden"] == uses["layers/c"] == "left out"


def test_distances_are_no_weights_and_a_file_may_have_no_graph():
    save("a", obsp={"distances": sp.csr_array(sp.triu(LINKS))})
    save("b")
    linked, alone = read()[0].sites
    assert (linked.adjacency != (LINKS > 0)).nnz == 0
    assert alone.num_edges == 0


def test_repeated_variables_stay_apart_and_very_many_align_by_name(monkeypatch):
    save(genes=("Dl", "dl", "x"))
    assert numbers() == [X.tolist()] and "repeated names got a number: dl-1" in account()[1]
    monkeypatch.setattr(h5ad, "MAX_COLUMNS", 2)
    save("b", sp.csr_matrix(X), genes=("x", "y", "dl"))
    assert tokens()[3:6] == [{"Dl"}, {"x", "Dl"}, {"Dl"}]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"cells": list("abca")}, "obs_names_make_unique"),
        ({"x": np.where(X == 3, np.inf, X)}, "row 3: 'inf' in column 'CD4' is not a finite"),
        ({"obsp": {"connectivities": -LINKS}}, "not negative"),
        ({"obsp": {"a_connectivities": LINKS, "b_connectivities": LINKS}}, "Store the one"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(given, words):
    assert words in refusal("check", "--data.source", save(**given), "--data.num_clients=1")


def test_a_damaged_file_is_refused():
    path, flags = save(x=sp.csr_matrix(X)), ("check", "--data.source=sites")
    with h5py.File(path, "r+") as file:
        file["X/indices"][0] = 99
    assert "cannot be used as AnnData" in refusal(*flags)
    with h5py.File(path, "r+") as file:
        del file["X"]
    assert "has no X" in refusal(*flags)
    with h5py.File(path, "r+") as file:
        file["X"] = h5py.ExternalLink("other.h5ad", "X")
    assert "link to another file" in refusal(*flags)
    path.write_bytes(path.read_bytes()[:500])
    assert "cannot be used as AnnData" in refusal(*flags)


def test_export_adds_the_clusters_to_a_copy():
    groups, obs = np.arange(60) % 3, {"batch": ["x"] * 30 + ["y"] * 30, "Cluster": range(60)}
    x = (9 * np.eye(3)[groups] + np.random.default_rng(0).random((60, 3))).astype(np.float32)
    links = sp.csr_array(1.0 * (groups == groups[:, None]))
    path = save(x=x, obs=obs, obsp={"connectivities": links}, uns={"kept": 7})
    before = path.read_bytes()
    flags = ("--data.site_column=batch", "--model.num_clusters=3", "--trainer.max_epochs=0")
    run = command("fit", "--data.source", path, *flags)
    command("export", run)
    assert [file.name for file in (run / "export").iterdir()] == ["a.h5ad"]
    copy, rows = ad.read_h5ad(run / "export/a.h5ad"), rows_of(run / "details.csv")
    assert copy.obs["fedgraph_cluster"].to_dict() == {row["node"]: row["cluster"] for row in rows}
    assert len(set(zip(groups, copy.obs["fedgraph_cluster"], strict=True))) == 3
    assert copy.obs["confidence"].tolist() == [float(row["confidence"]) for row in rows]
    assert copy.obs["Cluster"].tolist() == list(range(60)) and copy.uns["kept"] == 7
    assert np.array_equal(copy.X, x) and path.read_bytes() == before
