"""A table of any size as a DuckDB relation, which reads it only when a query runs."""

import gzip
import zlib
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from fedgraph.data import layout as usual
from fedgraph.data.database import sql_text
from fedgraph.data.layout import Layout, suffix_of
from fedgraph.data.names import column_key
from fedgraph.data.readers.delimited import parse_delimited
from fedgraph.data.readers.dialect import LINE_BREAK, Dialect
from fedgraph.data.readers.files import (
    JSON_TABLE_SUFFIXES,
    checked_shape,
    parts_of,
    stacked,
    with_constants,
)
from fedgraph.data.readers.tables import MAX_COLUMNS, Table, Wanted, name_at
from fedgraph.data.readers.typed_tables import as_pattern, parse_json_records, read_parquet

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

HEAD_BYTES, HEAD_ROWS = 2**20, 100
# For each key that a file's first lines lack, one record that has it.
LATE_KEYS = f"""
    select min(json::varchar) from (
        select json, unnest(json_keys(json)) as key
        from read_ndjson_objects($path, hive_partitioning = false)
    ) where not list_contains($known, key) group by key order by key limit {MAX_COLUMNS}
"""


def table_relation(
    database: "DuckDBPyConnection", path: Path, wanted: Wanted, layout: Layout
) -> tuple["DuckDBPyRelation", Table] | None:
    """All rows of a file or a folder of parts, and a table of the first few with the same columns.

    Parquet keeps its types, and all else is text. A row that repeats the header is all NULL. The
    result is None for what only `read_table` can read, such as a workbook or text in cp1252.
    """
    parts = parts_of(path, wanted) if path.is_dir() else [(path, wanted, {})]
    heads, files_by_query = [], defaultdict(list)
    for part, in_part, constants in parts:
        if not (found := _head_and_query(database, part, in_part, layout)):
            return None
        head, columns, source = found
        for name, value in constants.items():
            columns.setdefault(column_key(name), sql_text(value))
        heads.append(with_constants(head, constants))
        listed = ", ".join(f"{cells} as {_name(key)}" for key, cells in columns.items())
        files_by_query[f"select {listed} from ", source].append(sql_text(as_pattern(part)))
    queries = (
        f"{select}{function}([{', '.join(files)}], hive_partitioning = false{options})"
        for (select, (function, options)), files in files_by_query.items()
    )
    head = checked_shape(stacked(heads, wanted.where), wanted)
    return database.sql(" union all by name ".join(queries)), head


def _head_and_query(
    database: "DuckDBPyConnection", path: Path, wanted: Wanted, layout: Layout
) -> tuple[Table, dict[str, str], tuple[str, str]] | None:
    """A file's first rows, the SQL of each column, and the function and options that read it."""
    if (suffix := suffix_of(path)) == ".parquet":
        head = read_parquet(path, wanted, HEAD_ROWS)
        return head, {key: _name(name) for key, name in head.headers.items()}, ("read_parquet", "")
    if suffix in usual.WORKBOOK_SUFFIXES or not (text := _first_lines(path)):
        return None
    if suffix in JSON_TABLE_SUFFIXES:
        if text.lstrip().startswith("["):
            return None
        head = parse_json_records(text, wanted)
        known = {"path": as_pattern(path), "known": list(head.headers.values())}
        if late := database.execute(LATE_KEYS, known).fetchall():
            head = parse_json_records("\n".join([text, *(record for (record,) in late)]), wanted)
        if any("." in name for name in head.headers.values()):  # Objects within objects.
            return None
        types = ", ".join(f"{sql_text(name)}: 'varchar'" for name in head.headers.values())
        options = f", format = 'newline_delimited', columns = {{{types}}}"
        columns = {key: _name(name) for key, name in head.headers.items()}
        return head, columns, ("read_json", options)
    head, dialect = parse_delimited(text, path, wanted, layout, HEAD_ROWS)
    lines = LINE_BREAK.split(text)
    unclosed = [line.count('"') % 2 for line in lines]
    rows = filter(None, lines[dialect.lines_above :])
    padded = dialect.separator == " " and any("  " in f" {row} " for row in rows)
    # DuckDB would skip too many lines, or end a cell at each of several spaces.
    if any(unclosed[: dialect.lines_above]) or padded:
        return None
    return head, *_csv_query(head, dialect, wanted, pad=not any(unclosed))


def _csv_query(
    head: Table, dialect: Dialect, wanted: Wanted, pad: bool
) -> tuple[dict[str, str], tuple[str, str]]:
    """With `pad`, short rows are filled up, which DuckDB cannot do if a cell has several lines."""
    width = len(dialect.names or ()) or max(int(key.removeprefix("column")) for key in head.columns)
    keys = [name_at(dialect.names, position, wanted.typed_names) for position in range(width)]
    columns = {key: f"c{position}" for position, key in enumerate(keys) if key in head.columns}
    if dialect.names:
        first_names = list(enumerate(dialect.names))[:3]
        repeats = " and ".join(f"c{k} = {sql_text(name)}" for k, name in first_names if name)
        columns = {key: f"if({repeats}, null, {cells})" for key, cells in columns.items()}
    quote = '"' if dialect.quotes else ""
    escape = "\\" if dialect.backslash else quote
    types = ", ".join(f"c{position}: 'varchar'" for position in range(width))
    options = (
        f", auto_detect = false, header = false, null_padding = {pad}, columns = {{{types}}}, "
        f"skip = {dialect.lines_above}, delim = {sql_text(dialect.separator)}, "
        f"quote = {sql_text(quote)}, escape = {sql_text(escape)}"
    )
    return columns, ("read_csv", options)


def _first_lines(path: Path) -> str:
    """The whole lines at the start of a file, or "" if they are not UTF-8."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            start = file.read(HEAD_BYTES) + file.readline(HEAD_BYTES)
        return "" if b"\0" in start else start.decode("utf-8-sig")
    except (UnicodeError, gzip.BadGzipFile, EOFError, zlib.error):
        return ""


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
