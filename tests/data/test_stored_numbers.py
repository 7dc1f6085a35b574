"""Columns that stay numeric give what the same cells give as text."""

import shutil
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from fedgraph.data.columns import stored
from fedgraph.data.declared import read_alone
from fedgraph.data.features import build_features, measures
from fedgraph.data.inventory import inventory
from fedgraph.errors import FedGraphError
from tests.data.helpers import files, read

ROWS = 60
SPELLINGS = {
    "shortest": lambda x, row: repr(x),
    "two decimals": lambda x, row: f"{x:.2f}",
    "three decimals": lambda x, row: f"{x:.3f}",
    "perhaps thousands": lambda x, row: f"{abs(x) % 900 + 1:.3f}",
    "decimal comma": lambda x, row: f"{x:.2f}".replace(".", ","),
    "comma or thousands": lambda x, row: f"{abs(x) % 900 + 1:.3f}".replace(".", ","),
    "powers": lambda x, row: f"{x:.18e}",
    "comma and powers": lambda x, row: f"{x:.3E}".replace(".", ","),
    "padded": lambda x, row: f" {x:+.4f} ",
    "whole": lambda x, row: f"{x * 100:.0f}",
    "postcodes": lambda x, row: f"{abs(x) * 100:05.0f}",
    "counter": lambda x, row: str(row + 7),
    "long ids": lambda x, row: str(2**62 + row * 3),
}
GAPS = ["", " ", "NA", "nan", "?", ".", "-", "None", "\\N", "\u2014", "-999", "9999"]
ODD = ["n.d.", "1,234", "1.234", "007", "1_0", "inf", "1e39", "1e999", "5%", "5.", ".5", "\uff15"]
NAMES = ["x", "x", "x", "x", "x", "zip", "patient id", "phone", "label", "unnamed: 0"]
KINDS = [None] * 6 + ["categorical", "numeric", "numeric-point", "numeric-comma", "ignore", "time"]


def outcome(flags):
    """All that a user sees of the table, and whether any column stayed numeric."""
    seen, any_stored = [], False
    try:
        data, schema = read(**flags)
        columns = [column for site in data.sites for column in site.table.columns.values()]
        any_stored = stored.StoredNumbers in map(type, columns)
        seen += [schema.to_json(), inventory(data.sites, schema, data.account)]
        seen += [column.cells().tolist() for column in columns]
        for site in data.sites:
            x = build_features(site, schema)
            seen += [x.tolist() if isinstance(x, np.ndarray) else dict(x.todok())]
            seen += [site.ids.tolist(), site.classes]
        seen += [repr(measures(read_alone(site), schema).tolist()) for site in data.sites]
    except FedGraphError as error:
        seen.append(str(error))
    return seen, any_stored


def stays_numeric(monkeypatch, **flags):
    """Whether a column did. Either way, the outcome must be that of text."""
    monkeypatch.setattr(stored, "FEW_VALUES", 10**9)
    as_text, _ = outcome(flags)
    monkeypatch.setattr(stored, "FEW_VALUES", 8)
    as_numbers, any_stored = outcome(flags)
    assert as_numbers == as_text
    return any_stored


def write(frame, folders, parquet):
    """As one table with a site column, as two sites, or as one site's two parts."""
    shutil.rmtree("sites", ignore_errors=True)
    parts = [frame] if len(folders) == 1 else [frame[: ROWS // 2], frame[ROWS // 2 :]]
    for folder, part in zip(folders, parts, strict=True):
        path = Path("sites", f"{folder}.{'parquet' if parquet else 'csv'}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if parquet:
            duckdb.from_df(part.reset_index(drop=True)).write_parquet(str(path))
        else:
            part.to_csv(path, index=False, sep=";")
    return {"site_column": "home"} if len(folders) == 1 else {}


FOLDERS = [["nodes"], ["a/nodes", "b/nodes"], ["a/nodes/1", "a/nodes/2"]]


def frame_of(name, cells, rng):
    homes = ["north", "south"] * (ROWS // 2)
    return pd.DataFrame({"node": rng.permutation(ROWS) + 1, "home": homes, name: cells})


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spelled_numbers_give_what_text_gives(spelling, monkeypatch, trials=6):
    rng = np.random.default_rng(list(SPELLINGS).index(spelling))
    for _ in range(trials):
        numbers = (rng.normal(size=ROWS) * rng.choice([1, 30, 4000])).tolist()
        cells = [SPELLINGS[spelling](x, row) for row, x in enumerate(numbers)]
        for row in rng.integers(ROWS, size=rng.choice([0, 4])):
            cells[row] = str(rng.choice(GAPS))
        if rng.random() < 0.3:
            cells[-2] = str(rng.choice(ODD))
        name, kind = str(rng.choice(NAMES)), KINDS[rng.integers(len(KINDS))]
        flags = write(frame_of(name, cells, rng), FOLDERS[rng.integers(3)], rng.random() < 0.15)
        stays_numeric(monkeypatch, column_kinds=kind and {name: kind}, **flags)


@pytest.mark.parametrize("folders", FOLDERS)
@pytest.mark.parametrize("dtype", ["float64", "float32", "Int64"])
def test_typed_numbers_give_what_text_gives(dtype, folders, monkeypatch):
    rng = np.random.default_rng(0)
    numbers = (rng.uniform(1, 900, ROWS)).round(0 if dtype == "Int64" else 3)
    numbers[[3, 40]] = np.nan
    frame = frame_of("x", pd.array(numbers, dtype), rng).assign(node=[f"n{k}" for k in range(ROWS)])
    flags = write(frame, folders, parquet=True)
    assert stays_numeric(monkeypatch, **flags)
    assert stays_numeric(monkeypatch, column_kinds={"x": "categorical"}, **flags)


@pytest.mark.parametrize("mark", ".,")
def test_numbers_stay_numeric_past_gaps_blank_rows_headers_and_totals(mark, monkeypatch):
    rows = [f"n{row};{row**2 / 7:.2f}\n".replace(".", mark) for row in range(ROWS)]
    files(a__nodes_csv="".join(["id;x\n", *rows[:9], "id;x\n;\nm;NA\n", *rows[9:], "Total;5\n"]))
    assert stays_numeric(monkeypatch)


def test_a_bad_cell_late_in_the_file_is_refused_with_its_row(monkeypatch):
    files(a__nodes_csv="id,x\n" + "".join(f"n{k},{k / 7}\n" for k in range(3000)) + "m,1.2.3\n")
    assert "row 3002: '1.2.3' in column 'x' is not a number" in outcome({})[0][0]
