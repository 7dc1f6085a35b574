"""Each quick way of reading, against a plain one or against another library."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.feature_extraction import FeatureHasher
from sklearn.utils import murmurhash3_32

from fedgraph.data.columns.text import words
from fedgraph.data.features import Tokens, build_features
from fedgraph.data.layout import Layout
from fedgraph.data.matrices import as_undirected
from fedgraph.data.readers.arrays import from_adjacency
from fedgraph.data.readers.delimited import read_delimited
from fedgraph.data.readers.tables import Wanted
from fedgraph.errors import FedGraphError
from tests.data.helpers import NODES, files, read, site


def test_the_hash_is_scikit_learns():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("ab \0é東😀"), length)) for length in [*range(40), 500] * 3]
    assert Tokens.of(None, texts, "c").hashes.tolist() == [murmurhash3_32(f"c{t}") for t in texts]


def test_tokens_land_in_scikit_learns_columns():
    site(c=["The cat, the CAT", "", "café au lait"], k=["x;y;X", "z", ""])
    data, schema = read(column_kinds={"c": "text", "k": "tags"})
    tokens = [["c: the", "c: cat", "k = x", "k = y"], ["k = z"], ["c: café", "c: au", "c: lait"]]
    hasher = FeatureHasher(schema.hash_width, input_type="string", alternate_sign=False)
    assert (build_features(data.sites[0], schema) != hasher.transform(tokens)).nnz == 0


def test_ascii_words_are_runs_of_word_characters():
    text = "".join(f"A{chr(code)}b" for code in range(128))
    assert words(text) == re.findall(r"\w+", text.lower()) == words(f"{text} é")[:-1]


@pytest.mark.parametrize("odd", ['"two\nlines",x', "# a comment", "", "source,target", "short"])
@pytest.mark.parametrize("position", [0, 18, 19, 22, 39])
def test_rows_and_their_numbers_do_not_depend_on_blocks(odd, position, monkeypatch):
    monkeypatch.setattr("fedgraph.data.readers.delimited.rows_at_once", lambda _: 4)
    lines = [f"u{row},v{row % 3}" for row in range(40)]
    text = "\n".join(["source,target", *lines[:position], odd, *lines[position:]])
    Path("edges.csv").write_text(text)
    table = read_delimited(Path("edges.csv"), Wanted("", ["source"], edges=True), Layout())

    reader = csv.reader(io.StringIO(text))
    expected = [
        (reader.line_num - cells[0].count("\n"), *[*cells, ""][:2])
        for cells in reader
        if cells and cells[0] not in ("source", "# a comment")
    ]
    cells = (column.cells() for column in table.columns.values())
    assert list(zip(table.rows, *cells, strict=True)) == expected


@pytest.mark.parametrize(
    ("dense", "ready"),
    [
        ([[0, 1, 1], [1, 0, 0], [1, 0, 0]], True),
        ([[0, 2.5, 1], [2.5, 0, 0], [1, 0, 0]], True),
        ([[0, 2.5, 1], [1, 0, 0], [2.5, 0, 0]], False),
        ([[0, 1, 0], [0, 0, 1], [1, 0, 0]], False),
        ([[1, 1, 0], [1, 0, 0], [0, 0, 0]], False),
    ],
)
def test_a_matrix_is_taken_as_it_is_only_if_it_is_undirected(dense, ready):
    dense = np.array(dense)
    assert (as_undirected(sp.csr_array(dense)) is not None) == ready
    found = from_adjacency("a", "a", sp.csr_array(dense), None, None).adjacency
    assert np.array_equal(found.toarray(), np.maximum(dense, dense.T) * (1 - np.eye(3)))
    assert (found.dtype, found.indices.dtype) == (np.float32, np.int32)


@pytest.mark.parametrize("weight", [-1, np.nan, 1e300])
def test_a_symmetric_matrix_of_bad_weights_is_still_refused(weight):
    with pytest.raises(FedGraphError, match="finite and not negative"):
        from_adjacency("a", "a", sp.csr_array([[0, weight], [weight, 0]]), None, None)


def test_unweighted_sites_share_their_weights_and_others_keep_their_own():
    edges = {"a": "1,2,1", "b": "1,2,1\n2,3,1", "c": "1,2,1\n2,3,5"}
    for name, rows in edges.items():
        files(**{f"{name}__nodes_csv": NODES, f"{name}__edges_csv": f"u,v,weight\n{rows}"})
    a, b, c = (part.adjacency for part in read()[0].sites)
    assert (a.sum(), b.sum(), c.sum()) == (2, 4, 12)
    assert np.shares_memory(a.data, b.data) and not np.shares_memory(b.data, c.data)
