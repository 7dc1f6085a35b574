"""Tables in every dialect and container, read whole and as a relation."""

import csv
import gzip
import io
import json
import random
from pathlib import Path

import duckdb
import openpyxl
import pytest

from fedgraph.data.columns.number import read_numbers
from fedgraph.data.layout import ID_NAMES, SOURCE_NAMES, Layout
from fedgraph.data.readers.files import read_table
from fedgraph.data.readers.relations import table_relation
from fedgraph.data.readers.tables import Wanted
from fedgraph.errors import FedGraphError
from tests.data.helpers import EDGES, NODES, account, files, numbers, read

ROWS = [("a", "b", "1"), ("# 1", "a", "2"), ("b", "#c", "3"), ("#c", "a", "4")]
PLAIN = "source,target,note\n" + "".join(",".join(row) + "\n" for row in ROWS)
HALVES = [PLAIN[: PLAIN.index("b,#c")], "source,target,note\n" + PLAIN[PLAIN.index("b,#c") :]]
RECORDS = [dict(zip(("Source", "target", "note"), row, strict=True)) for row in ROWS]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def edge_table(ids=("a", "b", "# 1", "#c")):
    return Wanted("edges", SOURCE_NAMES, edges=True, ids=set(ids))


def whole(wanted, **flags):
    (path,) = Path("sites").iterdir()
    return read_table(path, "edges", wanted, Layout(**flags))


def cells(table):
    return list(zip(*(column.cells() for column in table.columns.values()), strict=True))


def streamed(wanted):
    (path,) = Path("sites").iterdir()
    relation, head = table_relation(duckdb.connect(), path, wanted, Layout())
    assert relation.columns == list(head.columns)
    return [row for row in relation.fetchall() if row[1]]


@pytest.mark.parametrize("ids", [("a", "b", "# 1", "#c"), ()])
@pytest.mark.parametrize(
    "given",
    [
        {"e_csv": PLAIN},
        {"e_csv": "\ufeffLinks, by month\r\n\r\n" + PLAIN.replace(",", ";").replace("\n", "\r\n")},
        {"e_csv": "# A comment\n%\n" + PLAIN.replace("b,#c", "# more\n\nb,#c")},
        {"e_csv": "# " + PLAIN},
        {"e_csv": "".join(HALVES)},
        {"e_txt": PLAIN.replace(",", "|").split("\n", 1)[1]},
        {"e.tsv_gz": gzip.compress(PLAIN.replace(",", "\t").encode())},
        {"e_jsonl": JSON_LINES},
        {"e__p0_json": JSON_LINES, "e__p1_json": ""},
        {"e.csv__p0_csv": HALVES[0], "e.csv__p1_csv": HALVES[1], "e.csv__.p0_crc": "\0"},
        {"e[1]__p0_csv": HALVES[0], "e[1]__p1_csv": "note;source;target\n3;b;#c\n4;#c;a\n"},
    ],
)
def test_both_ways_of_reading_give_every_row(given, ids):
    files(**given)
    assert cells(whole(edge_table(ids))) == ROWS
    assert sorted(streamed(edge_table(ids))) == sorted(ROWS)


@pytest.mark.parametrize(
    "text", [PLAIN.replace("note", '"a long\nname"'), '# A, "comment\n' + PLAIN, "a  b\nb  a\n"]
)
def test_what_duckdb_would_misread_is_not_streamed(text):
    files(e_txt=text)
    assert cells(whole(edge_table()))[0][:2] == ("a", "b")
    assert table_relation(duckdb.connect(), Path("sites/e.txt"), edge_table(), Layout()) is None


def test_the_folders_of_a_partitioned_table_are_a_column():
    files(e_csv=PLAIN)
    query = "select *, 'x/' || note % 2 as Side from read_csv('sites/e.csv', comment='')"
    duckdb.sql(f"copy ({query}) to 'sites/e' (format parquet, partition_by Side)")
    Path("sites/e.csv").unlink()
    expected = sorted((*row, f"x/{int(row[2]) % 2}") for row in ROWS)
    assert sorted(cells(whole(edge_table()))) == expected
    assert sorted(tuple(map(str, row)) for row in streamed(edge_table())) == expected


def test_rows_that_are_left_out_are_counted():
    files(e_csv="# one\nTitle\n" + PLAIN + "\n,,\n% two\n# a,b,5\n" + PLAIN)
    counts = ["1 title row", "3 comment lines", "1 repeated header", "2 blank rows"]
    assert whole(edge_table()).skipped == counts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,in|out\n1,a|b|c\n2,a|b\n", [("1", "a|b|c"), ("2", "a|b")]),
        ("id;in|out\n1;8\n2;9\n", [("1", "8"), ("2", "9")]),
        ("Title\nid\tv\n1\t1,2,3\n2\t4,5,6\n", [("1", "1,2,3"), ("2", "4,5,6")]),
        ("Export, March\nid;x\n1;1,5\n2;2,5\n", [("1", "1,5"), ("2", "2,5")]),
        ('id,t\n1,"a \\"b\\", c"\n2,C:\\dir\n', [("1", 'a "b", c'), ("2", "C:\\dir")]),
        ('id,t\n1,"C:\\dir\\"\n2,"a ""b"""\n', [("1", "C:\\dir\\"), ("2", 'a "b"')]),
        ('"id" "x"\n"1" "a, b" 5\n"2" "c" 6\n', [("1", "a, b", "5"), ("2", "c", "6")]),
    ],
)
def test_one_dialect_holds_for_the_whole_file(text, expected):
    files(n_txt=text)
    wanted = Wanted("nodes", ID_NAMES)
    assert cells(whole(wanted)) == streamed(wanted) == expected
    assert "id" in whole(wanted).columns


@pytest.mark.parametrize("seed", range(12))
def test_what_csv_writes_is_read_back(seed):
    rng, text = random.Random(seed), io.StringIO()
    awkward = ["1,5", "a;b", "a|b|c", 'he said "hi", ok', "two\nlines", "C:\\dir\\", "'a, b'", "7"]
    rows = [(f"n{row}", *rng.choices(awkward, k=3)) for row in range(rng.choice([2, 150]))]
    csv.writer(text, delimiter=",;\t|"[seed % 4]).writerows([("id", "a", "b", "c"), *rows])
    files(n_csv=rng.choice(["", "Export, of March\r\n\r\n"]) + text.getvalue())
    wanted = Wanted("nodes", ID_NAMES)
    assert cells(whole(wanted)) == streamed(wanted) == rows


def test_a_backslash_quote_far_down_is_found():
    files(n_csv="id,t\n" + "1,plain\n" * 500 + '2,"a \\"b\\""\n')
    assert cells(whole(Wanted("nodes", ID_NAMES)))[-1] == ("2", 'a "b"')


@pytest.mark.parametrize("ids", ["12345", ""])
@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("1 2 3 4\n2 3\n3 4 5\n4\n5\n", "list"),
        ("1,2,3,4\n2,3,4,5\n3,4,5,1\n4,5,1,2\n", "list"),
        ("0,1,0,0,1\n" * 5, "matrix"),
        ("1,2,3,4,5\n" + "0,1,0,0,1\n" * 5, "matrix"),
        (";1;2;3;4;5\n" + "".join(f"{k};0;0,5;0;0;1\n" for k in "12345"), "matrix"),
        ("1 2 1\n2 3 1\n3 4 2\n", None),
        ("1,2,10,1407470400\n2,3,1,1407470401\n", None),
    ],
)
def test_a_row_for_each_node_is_not_taken_for_an_edge(text, shape, ids):
    files(e_txt=text)
    if shape is None:
        assert len(whole(edge_table(ids)).rows) == text.count("\n")
        return
    with pytest.raises(FedGraphError, match=f"adjacency {shape}"):
        whole(edge_table(ids))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"e__p0_csv": PLAIN, "e__readme_txt": "Made in May\n"}, "parts of one table"),
        ({"e___SUCCESS_x": ""}, "no parts"),
        ({"e_jsonl": JSON_LINES + "{cut"}, "row 5 cannot be read as JSON"),
        ({"e_json": "[1]"}, "it is no object"),
        ({"e_csv": "source,target\n1,2,5\n2,3,5\n"}, "row 2: '5' .* past the columns"),
        ({"e_csv": PLAIN + "a,b," + "x" * (2**24 + 1)}, "row 6: a cell is over the limit"),
    ],
    ids=lambda given: str(given)[:20],
)
def test_a_refusal_names_its_cause(given, words):
    files(**given)
    with pytest.raises(FedGraphError, match=words):
        whole(edge_table())


def test_json_records_and_parts_are_found_as_a_sites_tables():
    records = [{"id": k, "about": {"x": 1.125 * k}} for k in (1, 2, 3)]
    files(a__nodes_json=json.dumps(records), a__edges__p0_csv=EDGES)
    assert numbers(column_kinds={"about.x": "numeric-comma"}) == [[1.125, 2.25, 3.375]]
    assert read()[0].sites[0].num_edges == 2


def test_a_typed_number_keeps_its_value_beside_a_decimal_comma():
    files(a__nodes_csv="id;x\n1;3,125\n2;1.200\n3;7\n", a__edges_csv=EDGES)
    files(b__edges_csv=EDGES, c__edges_csv=EDGES)
    values = "(values (1, 3.125::double), (2, 1200), (3, 7)) as t(id, x)"
    duckdb.sql(f"from {values}").to_parquet("sites/b/nodes.parquet")
    book = openpyxl.Workbook()
    for row in [("id", "x"), (1, 3.125), (2, "1.200"), (3, 7)]:
        book.active.append(row)
    book.save("sites/c/nodes.xlsx")
    assert numbers(column_kinds={"x": "numeric-comma"}) == [[3.125, 1200, 7]] * 3


def test_a_fraction_is_never_read_as_thousands():
    files(a__nodes_csv=NODES.replace("1,1", "1,0.125"), a__edges_csv=EDGES)
    with pytest.raises(FedGraphError, match="decimal mark is ','"):
        account(column_kinds={"x": "numeric-comma"})


def test_merged_cells_hold_their_value_in_every_row():
    Path("sites").mkdir()
    book = openpyxl.Workbook()
    for row in [(), (None, "Title"), (None, "id", "x"), (None, 1, 5), (None, 2), (None, 3, 6)]:
        book.active.append(row)
    book.active.merge_cells("B2:C2")
    book.active.merge_cells("C4:C5")
    book.save("sites/n.xlsx")
    column = whole(Wanted("nodes", ID_NAMES)).columns["x"]
    assert read_numbers(column).numbers[column.codes].tolist() == [5, 5, 6]
