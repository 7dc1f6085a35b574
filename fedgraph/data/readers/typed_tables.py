"""Formats whose cells have types: Parquet and Excel. Their cells become text like any other."""

import re
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from fedgraph.data.names import role_key
from fedgraph.data.readers.tables import (
    HEADER_SEARCH_ROWS,
    Row,
    Table,
    Wanted,
    find_header,
    in_blocks,
    make_table,
)
from fedgraph.errors import FedGraphError, require

MAX_PARQUET_BYTES = 2**28
MAX_WORKBOOK_BYTES, MAX_UNPACKED_WORKBOOK_BYTES = 2**26, 2**29
READ_PARQUET = "select columns(*)::varchar from read_parquet($path, hive_partitioning = false)"
SHEET_NAMES = {
    "nodes": ("nodes", "node", "vertices", "nodelist"),
    "edges": ("edges", "edge", "links", "edgelist"),
    "features": ("features",),
}


def as_cell(value: Any) -> str:
    """Any value as the text of a cell."""
    if isinstance(value, str):
        return value
    if hasattr(value, "ndim") and value.ndim:
        value = list(np.asarray(value).ravel())
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return f"[{', '.join(map(as_cell, items))}]"
    return "" if value is None else str(np.asarray(value) if hasattr(value, "ndim") else value)


def read_parquet(path: Path, wanted: Wanted) -> Table:
    import duckdb

    _check_size(path.stat().st_size, MAX_PARQUET_BYTES, wanted.where)
    # DuckDB reads a path as a pattern, so its wildcards need escaping.
    literal = re.sub(r"[*?\[]", r"[\g<0>]", str(path.absolute()))
    try:
        with duckdb.connect() as database:
            result = database.execute(READ_PARQUET, {"path": literal})
            names = [column[0] for column in result.description]
            rows = chain.from_iterable(iter(lambda: result.fetchmany(4096), []))
            numbered = ((k, [cell or "" for cell in row]) for k, row in enumerate(rows, 1))
            return make_table(wanted, names, in_blocks(numbered), [])
    except duckdb.Error as error:
        cause = " ".join(str(error).splitlines()[:3])
        raise FedGraphError(f"{wanted.where} cannot be read as Parquet: {cause}") from error


class Workbook:
    """An Excel or OpenDocument file. Formulas give the values that were saved with them."""

    def __init__(self, path: Path, where: str) -> None:
        from python_calamine import CalamineError, CalamineWorkbook

        _check_size(path.stat().st_size, MAX_WORKBOOK_BYTES, where)
        try:
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    unpacked = sum(member.file_size for member in archive.infolist())
                _check_size(unpacked, MAX_UNPACKED_WORKBOOK_BYTES, f"{where}, unpacked,")
            with CalamineWorkbook.from_path(path) as book:
                sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
        except (CalamineError, zipfile.BadZipFile) as error:
            raise FedGraphError(f"{where} cannot be read as a workbook: {error}") from error
        self.sheets = {name: sheet for name, sheet in sheets.items() if sheet.height}
        require(self.sheets, f"{where} is empty.")

    def sheet_for(self, role: str) -> str | None:
        return next((name for name in self.sheets if role_key(name) in SHEET_NAMES[role]), None)

    def table(self, sheet: str, wanted: Wanted) -> Table:
        rows = self._rows(sheet)
        head = list(islice(rows, HEADER_SEARCH_ROWS))
        require(head, f"{wanted.where} is empty.")
        header = find_header([cells for _, cells in head], wanted)
        if header is None:
            return make_table(wanted, None, in_blocks(chain(head, rows)), [])
        title = [f"a title, down to row {head[header][0] - 1}"] * bool(header)
        below = in_blocks(chain(head[header + 1 :], rows))
        return make_table(wanted, head[header][1], below, title)

    def _rows(self, name: str) -> Iterator[Row]:
        sheet = self.sheets[name]
        for number, values in enumerate(sheet.to_python(), sheet.start[0] + 1):  # type: ignore[index]
            # Excel holds every number as a float, and shows a whole one without its ".0".
            whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
            if any(cells := [as_cell(value) for value in whole]):
                yield number, cells


def _check_size(size: int, limit: int, where: str) -> None:
    require(
        size <= limit, f"{where} is over the limit of {limit >> 20} MiB. Save it as CSV or .npz."
    )
