"""CSV, TSV and edge lists. Python's `csv` reads the rows, since it can say where a bad one is."""

import csv
import gzip
import io
import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from fedgraph.data.layout import Layout
from fedgraph.data.readers.dialect import COMMENT_MARKS, LINE_BREAK, MAX_CELL_LENGTH, Dialect, sniff
from fedgraph.data.readers.tables import (
    HEADER_SEARCH_ROWS,
    Block,
    Table,
    Wanted,
    counted,
    find_header,
    make_table,
    rows_at_once,
)
from fedgraph.errors import FedGraphError, require

MAX_TEXT_BYTES = 3 * 2**29
CHARACTERS_AT_ONCE = 2**16
PLAIN_QUOTES = "If quotes are plain text in these files, pass --data.quotes false"


def read_text(path: Path, where: str, encoding: str | None, limit: int = MAX_TEXT_BYTES) -> str:
    """A file's text, unpacked if it is gzipped. `encoding` is that of files that are not UTF-8."""
    content = read_bytes(path, where, limit)
    for codec in filter(None, ("utf-8-sig", encoding)):
        try:
            if "\0" not in (text := content.decode(codec)):
                return text.removeprefix("\ufeff")
        except UnicodeError:
            continue
    problem = (
        "has NUL characters, as UTF-16 has"
        if b"\0" in content
        else f"is not {encoding or 'UTF-8'} text"
    )
    raise FedGraphError(
        f"{where} {problem}. For a spreadsheet's CSV from Windows, pass "
        "--data.encoding cp1252; for its Unicode text, --data.encoding utf-16"
    )


def read_bytes(path: Path, where: str, limit: int) -> bytes:
    too_large = f"{where} is over the limit of {limit >> 20} MiB. Save so large a graph as .npz."
    require(path.stat().st_size <= limit, too_large)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    try:
        with gzip.open(path) as file:
            content = file.read(limit + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FedGraphError(f"{where} cannot be unpacked: {error}") from error
    require(len(content) <= limit, too_large)
    return content


def read_delimited(path: Path, wanted: Wanted, layout: Layout) -> Table:
    text = read_text(path, wanted.where, layout.encoding, MAX_TEXT_BYTES)
    return parse_delimited(text, path, wanted, layout)[0]


def parse_delimited(
    text: str, path: Path, wanted: Wanted, layout: Layout, most_rows: int | None = None
) -> tuple[Table, Dialect]:
    """The table in a file's text, below any title or comments, and how it is written."""
    dialect = sniff(text, path, wanted, layout)
    file, comments = _lines(text), []
    head: list[tuple[int, str]] = []
    for number, line in enumerate(file, 1):
        if not head and line.startswith(COMMENT_MARKS) and _is_comment(dialect.cells(line), wanted):
            comments.append(line)
        elif head or line.strip():
            head.append((number, line))
        if len(head) == HEADER_SEARCH_ROWS:
            break
    require(head, f"{wanted.where} is empty.")

    rows = [dialect.cells(line) for _, line in head]
    header = find_header(rows, wanted)
    names, start = None, header or 0
    if comments and wanted.header and (header is None or not wanted.is_header(rows[header])):
        last = dialect.cells(comments[-1].lstrip("#% \t"))  # SNAP and NumPy put the header there.
        if len(last) == len(rows[0]) and wanted.is_header(last):
            names, header, start = last, None, 0
    lines_above = head[start][0] - 1
    reader = dialect.reader(chain((line for _, line in head[start:]), file))
    if header is not None:
        names = _next_rows(reader, 1, lines_above, dialect, wanted.where)[1][0]
        if _has_row_names(names, head[start + 1 :], dialect):
            names = ["", *names]
    dialect = replace(dialect, names=names, lines_above=lines_above + reader.line_num)

    skipped = counted(start, "title row")
    may_have_comments = wanted.edges and any(mark in text for mark in COMMENT_MARKS)

    def blocks() -> Iterator[Block]:
        width, num_comments = len(names or rows[0]), len(comments)
        size = most_rows or rows_at_once(width)
        while (block := _next_rows(reader, size, lines_above, dialect, wanted.where))[1]:
            numbers, cells = block
            if may_have_comments and any(map(_is_marked, cells)):
                kept = [not (_is_marked(row) and _is_comment(row, wanted, width)) for row in cells]
                numbers, cells = numbers[kept], list(compress(cells, kept))
                num_comments += kept.count(False)
            yield numbers, cells
            if most_rows:
                break
        skipped.extend(counted(num_comments, "comment line"))

    return make_table(wanted, names, blocks(), skipped, all_text=True), dialect


def _lines(text: str) -> Iterator[str]:
    """A `StringIO` of the whole text would take four bytes for each character."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + CHARACTERS_AT_ONCE) + 1 or len(text)
        yield from io.StringIO(text[start:end], newline="")
        start = end


def _is_marked(cells: list[str]) -> bool:
    return bool(cells) and cells[0].startswith(COMMENT_MARKS)


def _is_comment(cells: list[str], wanted: Wanted, width: int = 0) -> bool:
    """Whether a line that starts like a comment is one. An id may start so too, as `#12` does."""
    first, rest = cells[0].strip(), cells[0].strip("#% ")
    if not wanted.edges or first in wanted.ids:
        return False
    if not rest or rest in wanted.ids:  # Such as an edge that was commented out.
        return True
    fits = len(cells) == width and (width > 2 or not wanted.ids)
    return not (fits or (bool(wanted.ids) and wanted.is_edge(cells)))


def _has_row_names(names: list[str], below: list[tuple[int, str]], dialect: Dialect) -> bool:
    """Whether each row starts with a cell that has no header, as R's `write.table` has it."""
    rows = [cells for _, line in below if (cells := dialect.cells(line))]
    one_more = all(len(cells) == len(names) + 1 and cells[-1] for cells in rows)
    # Without R's quotes, one more comma in each row is more likely a decimal comma.
    return bool(rows) and one_more and (dialect.separator != "," or below[0][1].startswith('"'))


def _next_rows(reader: Any, size: int, lines_above: int, dialect: Dialect, where: str) -> Block:
    """Up to `size` rows. A quote that is out of place is refused, and never repaired."""
    before, problem = reader.line_num, ""
    rows: list[list[str]] = []
    try:
        rows.extend(islice(reader, size))
    except csv.Error as error:
        problem = f"a quote is out of place or never closed ({error}). {PLAIN_QUOTES}"
        if "limit" in str(error):
            problem = f"a cell is over the limit of {MAX_CELL_LENGTH:,} characters."
    heights = np.ones(len(rows), int)
    if reader.line_num - before != len(rows):
        heights[:] = [1 + len(LINE_BREAK.findall(" ".join(cells))) for cells in rows]
    numbers = np.cumsum([lines_above + before + 1, *heights.tolist()])
    for index in np.flatnonzero(heights > 1):
        require(
            not _swallows_rows(rows[index], dialect.separator),
            f"{where}, row {numbers[index]}: a quote joins it to the next. {PLAIN_QUOTES}",
        )
    require(not problem, f"{where}, row {numbers[-1]}: {problem}")
    return numbers[:-1], rows


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Whether a cell of several lines is more likely whole rows between two stray quotes."""
    lines = LINE_BREAK.split(separator.join(cells))
    whole = all(line.count(separator) == len(cells) - 1 for line in lines)
    cell = next(filter(LINE_BREAK.search, cells))
    bare = cell[0] in f"\r\n{separator}" or cell[-1] == separator
    return whole and len(cells) > 1 and (bare or len(cells) > 2 or len(lines) > 2)
