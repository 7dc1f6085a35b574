"""Read a table in any format, from one file or from a folder of parts, as Spark writes them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from fedgraph.data import layout as usual
from fedgraph.data.columns.column import Column, not_empty
from fedgraph.data.columns.number import QUANTITY
from fedgraph.data.columns.stored import joined
from fedgraph.data.layout import Layout, suffix_of
from fedgraph.data.names import column_key, spelling_of
from fedgraph.data.readers.delimited import read_delimited, read_text
from fedgraph.data.readers.tables import Table, Wanted
from fedgraph.data.readers.typed_tables import Workbook, parse_json_records, read_parquet
from fedgraph.errors import require

JSON_TABLE_SUFFIXES = (*usual.JSON_LINES_SUFFIXES, *usual.JSON_SUFFIXES)
MAX_JSON_BYTES = 2**28
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# With no header, a table of numbers is a matrix if it is square and this wide, or wider than that.
MIN_MATRIX_WIDTH, MAX_EDGE_LIST_WIDTH = 5, 16


def read_table(path: Path, role: str, wanted: Wanted, layout: Layout) -> Table:
    """The table at a path. In a workbook, a sheet that is named for `role` comes first."""
    if not path.is_dir():
        return checked_shape(_read_file(path, role, wanted, layout), wanted)
    tables = [
        with_constants(_read_file(part, role, in_part, layout), constants)
        for part, in_part, constants in parts_of(path, wanted)
    ]
    return checked_shape(stacked(tables, wanted.where), wanted)


def _read_file(path: Path, role: str, wanted: Wanted, layout: Layout) -> Table:
    if (suffix := suffix_of(path)) == ".parquet":
        return read_parquet(path, wanted)
    if suffix in JSON_TABLE_SUFFIXES:
        text = read_text(path, wanted.where, layout.encoding, MAX_JSON_BYTES)
        return parse_json_records(text, wanted)
    if suffix not in usual.WORKBOOK_SUFFIXES:
        return read_delimited(path, wanted, layout)
    book = Workbook(path, wanted.where)
    sheet = book.sheet_for(role) or book.sheet_with_header(wanted)
    table = book.table(sheet, wanted)
    table.skipped.extend(f"the sheet {other}" for other in book.sheets if other != sheet)
    return table


def parts_of(folder: Path, wanted: Wanted) -> Iterator[tuple[Path, Wanted, dict[str, str]]]:
    """Each part, with the cells that its folders give all its rows, as `year=2024/` does."""
    parts = [
        path.relative_to(folder)
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.stat().st_size
    ]
    # Writers leave markers and checksums beside the parts, such as _SUCCESS and .part-0.crc.
    parts = [part for part in parts if not any(name[0] in "._" for name in part.parts)]
    require(parts, f"{wanted.where} is a folder with no parts in it.")
    for part in parts:
        pairs = (unquote(name).partition("=") for name in part.parent.parts if "=" in name)
        constants = {name: value.replace(HIVE_NULL, "") for name, _, value in pairs}
        yield folder / part, replace(wanted, where=f"{wanted.where}/{part.as_posix()}"), constants


def with_constants(table: Table, constants: dict[str, str]) -> Table:
    for name, value in constants.items():
        key = column_key(name)
        table.columns.setdefault(key, Column.of(name, [value] * len(table.rows), table.where))
        table.headers.setdefault(key, name)
    return table


def stacked(parts: list[Table], where: str) -> Table:
    """One table of all parts' rows. Its rows are numbered as if the parts were one file."""
    widest = max(parts, key=lambda part: len(part.columns))
    for part in parts:
        # A writer of JSON leaves out a column that is empty throughout a part.
        require(
            2 * len(part.columns.keys() - widest.columns.keys()) < len(part.columns),
            f"{part.where} has the columns {', '.join(part.names)}, but {widest.where} has "
            f"{', '.join(widest.names)}. The files in such a folder must be parts of one table.",
        )
    starts = np.cumsum([0, *(part.rows.max(initial=0) for part in parts)])
    rows = np.concatenate([part.rows + start for part, start in zip(parts, starts, strict=False)])
    headers = {key: name for part in (widest, *parts) for key, name in part.headers.items()}
    columns = {}
    for key, header in headers.items():
        held = [p.columns.get(key) or Column.of(key, [""] * len(p.rows), where) for p in parts]
        columns[key] = joined(spelling_of(header, key), held, where, rows)
    skipped = [
        f"{phrase} of {part.where.removeprefix(f'{where}/')}" if len(parts) > 1 else phrase
        for part in parts
        for phrase in part.skipped
    ]
    return Table(where, columns, rows, skipped, headers)


def checked_shape(table: Table, wanted: Wanted) -> Table:
    """The table, unless it should list edges and its first two columns are no edge's ends."""
    if not wanted.edges or table.usual(wanted.names) or len(table.columns) < 3:
        return table
    shape = "matrix" if _is_matrix(table) else "list" if _is_adjacency_list(table, wanted) else ""
    require(
        not shape,
        f"{table.where} looks like an adjacency {shape}, with a row for each node. Save it with a "
        "row for each edge, in the columns source and target. If its rows are edges, name their "
        "ends with --data.source_column and --data.target_column.",
    )
    return table


def _is_matrix(table: Table) -> bool:
    _, *columns = table.columns.values()  # The first may name the rows.
    width, height = len(table.columns), len(table.rows)
    square = abs(width - height) <= 1 and width >= MIN_MATRIX_WIDTH
    below_names = (column.values[code] for column in columns for code in set(column.codes[1:20]))
    numbers = all(not cell or QUANTITY.fullmatch(cell) for cell in below_names)
    return numbers and (square or width > MAX_EDGE_LIST_WIDTH)


def _is_adjacency_list(table: Table, wanted: Wanted) -> bool:
    first, second, *further = table.columns.values()
    if first.name != "column1" or len(first.values) < len(table.rows):
        return False
    lengths = set(np.sum([not_empty(column.keys)[column.codes] for column in further], 0))
    cells = {key for column in further for key in column.keys} - {""}
    all_nodes = not cells.difference(wanted.ids or {*first.keys, *second.keys})
    # Whole numbers in a third column may be weights, even if they are ids too.
    weights = len(further) == len(lengths) == 1 and all(map(str.isdecimal, cells))
    return len(lengths) > 2 or (all_nodes and not weights)
