"""Parquet, JSON lines and workbooks. Their cells have types, and become text like any other."""

import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fedgraph.data.columns.column import Column, TypedNumber
from fedgraph.data.columns.stored import from_numbers, from_text
from fedgraph.data.database import sql_text
from fedgraph.data.names import role_key
from fedgraph.data.readers.tables import (
    BLANK,
    HEADER_SEARCH_ROWS,
    MAX_COLUMNS,
    REPEAT,
    Row,
    Table,
    Wanted,
    check_width,
    counted,
    dropped_rows,
    find_header,
    in_blocks,
    make_table,
    with_columns,
)
from fedgraph.errors import FedGraphError, require

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

MAX_PARQUET_BYTES = 2**29
MAX_WORKBOOK_BYTES, MAX_UNPACKED_WORKBOOK_BYTES = 2**26, 2**29
# A FLOAT stands for the shortest decimal that gives it, as in a text file.
AS_DOUBLE = {"DOUBLE": "", "FLOAT": "::varchar::double"}
FRACTION = re.compile(r"FLOAT|DOUBLE|DECIMAL\(.*\)")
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
    if hasattr(value, "ndim"):
        value = np.asarray(value)[()]
    if isinstance(value, float | np.floating):
        return TypedNumber(value)
    return "" if value is None else str(value)


def as_pattern(path: Path) -> str:
    """A path as DuckDB takes it, with its wildcards escaped."""
    return re.sub(r"[*?\[]", r"[\g<0>]", str(path.absolute()))


def read_parquet(path: Path, wanted: Wanted, most_rows: int | None = None) -> Table:
    import duckdb

    if most_rows is None:
        _check_size(path.stat().st_size, MAX_PARQUET_BYTES, wanted.where)
    try:
        with duckdb.connect() as database:
            file = database.read_parquet(as_pattern(path), hive_partitioning=False)
            return _by_columns(file.limit(most_rows) if most_rows else file, wanted)
    except duckdb.Error as error:
        cause = " ".join(str(error).splitlines()[:3])
        raise FedGraphError(f"{wanted.where} cannot be read as Parquet: {cause}") from error


def _by_columns(file: "DuckDBPyRelation", wanted: Wanted) -> Table:
    """Read one column at a time, so that a large table is never text all at once."""
    where, names = wanted.where, file.columns
    check_width(len(names), where)
    cells = [f"coalesce(#{position + 1}::varchar, '')" for position in range(len(names))]
    blank = " and ".join(f"trim({cell}) = ''" for cell in cells)
    repeat = " and ".join(f"{c} = {sql_text(name)}" for c, name in zip(cells, names, strict=True))

    def fetch(expression: str) -> np.ndarray:
        return file.select(f"{expression} as cell").fetchnumpy()["cell"]

    unused = fetch(f"case when {blank} then '{BLANK}' when {repeat} then '{REPEAT}' else '' end")
    rows = np.flatnonzero(unused == "") + 1

    def read(position: int, name: str) -> Column:
        kind = str(file.types[position])
        if wanted.nodes and kind in AS_DOUBLE:
            numbers = fetch(f"coalesce(#{position + 1}{AS_DOUBLE[kind]}, 'nan')")[rows - 1]
            if column := from_numbers(name, numbers, where, rows):
                return column
        texts, typed = fetch(cells[position])[rows - 1].tolist(), bool(FRACTION.fullmatch(kind))
        if wanted.nodes and (text := "\0".join(texts)).count("\0") < len(texts):
            return from_text(name, text, where, rows, typed)
        return Column.of(name, map(TypedNumber, texts) if typed else texts, where, rows)

    empty = Table(where, {}, rows, dropped_rows(Counter(unused)))
    return with_columns(empty, names, len(names), wanted, read)


def parse_json_records(text: str, wanted: Wanted) -> Table:
    """The table of an object on each line, or of one list of objects. Each key is a column."""
    decode, number = json.JSONDecoder(parse_float=TypedNumber).decode, 0
    records: dict[int, dict[str, Any]] = {}
    try:
        is_list = text.lstrip().startswith("[")
        for number, item in enumerate(decode(text) if is_list else io.StringIO(text, None), 1):
            if is_list or item.strip():
                records[number] = dict(_flattened(item if is_list else decode(item)))
    except (ValueError, AttributeError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else "it is no object"
        raise FedGraphError(
            f"{wanted.where}, row {number or 1} cannot be read as JSON: {cause}. A table needs an "
            "object on each line, or one list of objects."
        ) from error
    require(records, f"{wanted.where} is empty.")
    names = list(dict.fromkeys(chain.from_iterable(records.values())))[: MAX_COLUMNS + 1]
    rows = ((k, [as_cell(record.get(name)) for name in names]) for k, record in records.items())
    return make_table(wanted, names, in_blocks(rows), [])


def _flattened(record: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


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

    def sheet_with_header(self, wanted: Wanted) -> str:
        """The first sheet that has a column that is wanted or, if none has, the first of all."""
        for name in self.sheets if len(self.sheets) > 1 and wanted.header else ():
            head = self.sheets[name].to_python(nrows=HEADER_SEARCH_ROWS)
            if any(wanted.is_header(list(map(str, cells))) for cells in head):
                return name
        return next(iter(self.sheets))

    def table(self, sheet: str, wanted: Wanted) -> Table:
        rows = self._rows(sheet)
        head = list(islice(rows, HEADER_SEARCH_ROWS))
        require(head, f"{wanted.where} is empty.")
        header = find_header([cells for _, cells in head], wanted)
        if header is None:
            return make_table(wanted, None, in_blocks(chain(head, rows)), [])
        below = in_blocks(chain(head[header + 1 :], rows))
        return make_table(wanted, head[header][1], below, counted(header, "title row"))

    def _rows(self, name: str) -> Iterator[Row]:
        sheet = self.sheets[name]
        rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
        # Only the first of the cells that are merged holds their value.
        for (first, column), (last, _) in sheet.merged_cell_ranges or ():
            if first >= top and 0 <= column - left < sheet.width:
                for row in rows[first - top + 1 : last - top + 1]:
                    row[column - left] = rows[first - top][column - left]
        for number, values in enumerate(rows, top + 1):
            # Excel holds every number as a float, and shows a whole one without its ".0".
            whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
            yield number, [as_cell(value) for value in whole]


def _check_size(size: int, limit: int, where: str) -> None:
    require(
        size <= limit, f"{where} is over the limit of {limit >> 20} MiB. Save it as CSV or .npz."
    )
