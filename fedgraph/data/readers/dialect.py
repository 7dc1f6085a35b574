"""How a delimited file is written, as DuckDB finds it."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fedgraph.data.database import shared_database
from fedgraph.data.layout import Layout
from fedgraph.data.readers.tables import (
    HEADER_SEARCH_ROWS,
    Wanted,
    find_header,
)

MAX_CELL_LENGTH = 2**24
SAMPLE_LINES, SAMPLE_LENGTH = 100, 2**18
SNIFF = """
    select Delimiter, Escape from sniff_csv(
        $path, all_varchar = true, header = false, comment = '', ignore_errors = true {}
    )
"""
ANY_SEPARATOR = re.compile(r"[\t;|,]")
COMMENT_MARKS = ("#", "%")
LINE_BREAK = re.compile(r"\r\n?|\n")
# How Spark writes a quote within a cell.
ESCAPED_QUOTE = '\\"'
LONE_BACKSLASH = re.compile(r'(\\["\\])|\\')

csv.field_size_limit(MAX_CELL_LENGTH)


@dataclass(frozen=True)
class Dialect:
    """How a file is written.

    Attributes:
        separator: The character between cells.
        quotes: Whether double quotes enclose cells.
        backslash: Whether a quote within a cell has a backslash before it, and is not doubled.
        names: The columns' names, if the file gives them.
        lines_above: The number of lines above the first row of data.
    """

    separator: str
    quotes: bool
    backslash: bool
    names: list[str] | None = None
    lines_above: int = 0

    def reader(self, lines: Iterable[str], strict: bool = True) -> Any:
        if self.separator == " ":
            lines = (line.rstrip() + "\n" for line in lines)
        if self.backslash:  # `csv` would drop the one in C:\dir.
            lines = (LONE_BACKSLASH.sub(lambda m: m[1] or r"\\", line) for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
            escapechar="\\" if self.backslash else None,
            strict=strict,
            skipinitialspace=True,
        )

    def cells(self, line: str) -> list[str]:
        """The cells of a line that may be prose."""
        return next(self.reader([line[:MAX_CELL_LENGTH].strip("\r\n ")], strict=False), [])


def sniff(text: str, path: Path, wanted: Wanted, layout: Layout) -> Dialect:
    """The dialect that DuckDB finds from the header on. A title or comments would mislead it."""
    import duckdb

    lines = [line for line in LINE_BREAK.split(text[:SAMPLE_LENGTH]) if line.strip()]
    lines = [line for line in lines if not line.startswith(COMMENT_MARKS)] or lines or [""]
    rows = list(map(ANY_SEPARATOR.split, lines[:HEADER_SEARCH_ROWS]))
    spaced = wanted.is_header(lines[0].split()) and not any(map(wanted.is_header, rows))
    lines = lines[0 if spaced else find_header(rows, wanted) :][:SAMPLE_LINES]
    if (found := text.find(ESCAPED_QUOTE)) > 0:  # The first may be far down.
        start = text.rfind("\n", 0, found) + 1
        lines.append(LINE_BREAK.split(text[start : start + SAMPLE_LENGTH], maxsplit=1)[0])
    if body := "".join(lines[1:]):  # A mark that only the header has is part of a name.
        lines[0] = ANY_SEPARATOR.sub(lambda mark: mark[0] if mark[0] in body else " ", lines[0])
    suffixes = {suffix.lower() for suffix in path.suffixes}
    known = [layout.separator, "\t" if ".tsv" in suffixes else None]
    given = next((separator for separator in known if separator and separator in lines[0]), None)
    with TemporaryDirectory() as folder, shared_database().cursor() as database:
        sample = Path(folder, "sample.csv")
        sample.write_bytes("\n".join(lines).encode())
        values = {"path": str(sample)} | ({"given": given} if given else {})
        try:
            query = SNIFF.format(", delim = $given" if given else "")
            ((separator, escape),) = database.execute(query, values).fetchall()
        except duckdb.Error:  # Reading the rows will name the line that is at fault.
            separator, escape = ",", ""
    if separator not in lines[0]:  # There is one column, or spaces, which DuckDB never tries.
        separator = "\t" if ".tsv" in suffixes else "," if ".csv" in suffixes else " "
    return Dialect(given or separator, layout.quotes, layout.quotes and escape == "\\")
