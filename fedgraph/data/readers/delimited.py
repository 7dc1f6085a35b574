"""CSV, TSV and edge lists, through Python's `csv`."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from fedgraph.data.layout import Layout
from fedgraph.data.readers.tables import (
    HEADER_SEARCH_ROWS,
    Block,
    Row,
    Table,
    Wanted,
    find_header,
    in_blocks,
    make_table,
    rows_at_once,
)
from fedgraph.errors import FedGraphError, require

MAX_TEXT_BYTES = 2**30
# In order of preference. A comma is often punctuation, and a space nearly always.
SEPARATORS = "\t;|, "
COMMENT = re.compile(r"[#%]+(\s+|$)")

csv.field_size_limit(2**24)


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
    """Read a table. A title above its header is skipped and, in an edge list, so are comments."""
    file = io.StringIO(read_text(path, wanted.where, layout.encoding, MAX_TEXT_BYTES), newline="")
    head: list[tuple[int, str]] = []
    comments = []
    for number, line in enumerate(file, 1):
        if wanted.is_data and not head and COMMENT.match(line):
            comments.append((number, line))
        elif head or line.strip():
            head.append((number, line))
        if len(head) == HEADER_SEARCH_ROWS:
            break
    require(head, f"{wanted.where} is empty.")

    spaces = not {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes}
    separators = [_separator(line, layout.separator, spaces) for _, line in head]
    rows = [_cells(line, own) for (_, line), own in zip(head, separators, strict=True)]
    header = find_header(rows, wanted)
    start = header or 0
    separator = separators[start] or ("\t" if ".tsv" in path.name.lower() else ",")
    skipped = [f"{len(comments)} comment lines"] * bool(comments)
    skipped += [f"a title, down to row {head[start][0] - 1}"] * bool(start)
    lines = chain((line for _, line in head[start:]), file)
    blocks = _blocks(lines, head[start][0], separator, wanted, layout.quotes, skipped)
    names = None
    if header is not None:
        numbers, cells = next(blocks, (np.zeros(1, int), [rows[header]]))
        names, blocks = cells[0], chain([(numbers[1:], cells[1:])], blocks)
    if header is None and comments and wanted.header:  # SNAP's last comment names the columns.
        last = _cells(COMMENT.sub("", comments[-1][1], count=1), separator)
        names = last if len(last) == len(rows[0]) and wanted.is_header(last) else None
    return make_table(wanted, names, blocks, skipped)


def _separator(line: str, given: str | None, spaces: bool) -> str:
    """The given separator if the line has it, and otherwise the one that `csv` finds, or ""."""
    if given and given in line:
        return given
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    try:
        return sniffer.sniff(
            line[:2000].strip("\r\n "), SEPARATORS[: None if spaces else -1]
        ).delimiter
    except csv.Error:
        return ""


def _cells(line: str, separator: str) -> list[str]:
    line = line.strip("\r\n ")
    return next(csv.reader([line], delimiter=separator or ",", skipinitialspace=True), [])


def _reader(lines: Iterable[str], separator: str, quotes: bool) -> Iterator[list[str]]:
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    if separator == " ":
        lines = (line.rstrip() + "\n" for line in lines)
    return csv.reader(
        lines, delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True
    )


def _blocks(
    lines: Iterator[str],
    number: int,
    separator: str,
    wanted: Wanted,
    quotes: bool,
    skipped: list[str],
) -> Iterator[Block]:
    """The rows from line `number` on. While each line is a row, `csv` reads many in one call."""
    size = HEADER_SEARCH_ROWS
    while block := list(islice(lines, size)):
        try:
            rows = list(_reader(block, separator, quotes))
        except csv.Error:
            rows = []
        if len(rows) != len(block) or (wanted.is_data and _has_comments(block)):
            rest = enumerate(chain(block, lines), number)
            yield from in_blocks(_records(rest, separator, wanted, quotes, skipped))
            return
        yield np.arange(number, number + len(rows)), rows
        number, size = number + len(rows), rows_at_once(len(rows[0]))


def _has_comments(lines: list[str]) -> bool:
    text = "".join(lines)
    return ("#" in text or "%" in text) and any(map(COMMENT.match, lines))


def _records(
    lines: Iterator[tuple[int, str]],
    separator: str,
    wanted: Wanted,
    quotes: bool,
    skipped: list[str],
) -> Iterator[Row]:
    """Each row with its number. A quote that is out of place is refused, never repaired."""
    record: list[tuple[int, str]] = []

    def source() -> Iterator[str]:
        for numbered in lines:
            line = numbered[1]
            if line[0] in "#%" and wanted.is_data and not record and COMMENT.match(line):
                skipped.extend({"comments among the rows"} - set(skipped))
            else:
                record.append(numbered)
                yield line

    advice = "If quotes are plain text in these files, pass --data.quotes false"
    try:
        for cells in _reader(source(), separator, quotes):
            if len(record) > 1 and _swallows_rows([line for _, line in record], cells, separator):
                raise FedGraphError(
                    f"{wanted.where}, row {record[0][0]}: a quote joins it to the next. {advice}"
                )
            yield record[0][0], cells
            record.clear()
    except csv.Error as error:
        raise FedGraphError(
            f"{wanted.where}, row {record[0][0]}: a quote is out of place or never closed "
            f"({error}). {advice}"
        ) from error


def _swallows_rows(lines: list[str], cells: list[str], separator: str) -> bool:
    """Whether a cell of several lines is more likely whole rows between two stray quotes."""
    whole = all(line.count(separator) == len(cells) - 1 for line in lines)
    cell = next(cell for cell in cells if "\n" in cell or "\r" in cell)
    bare = cell[0] in f"\r\n{separator}" or cell[-1] == separator
    return whole and len(cells) > 1 and (bare or len(cells) > 2 or len(lines) > 2)
