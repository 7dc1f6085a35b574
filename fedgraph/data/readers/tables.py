"""Tables of text cells, from any format, with errors that say where a bad cell is."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, repeat, zip_longest

import numpy as np

from fedgraph.data.columns.column import Coder, Column, not_empty
from fedgraph.data.layout import TARGET_NAMES
from fedgraph.data.names import column_key, nearest, role_key, spelling_of, untyped
from fedgraph.errors import FedGraphError, require

MAX_COLUMNS = 4096
HEADER_SEARCH_ROWS = 20
# A block of rows stays in the processor's cache, yet is long enough to be worth a call per column.
CELLS_AT_ONCE, MIN_ROWS_AT_ONCE = 2**12, 128
# The name of a first column that has none, as pandas and R write their index.
INDEX = "(first column)"

# A row's number in its file, and its cells.
Row = tuple[int, list[str]]
# The numbers and the cells of many rows.
Block = tuple[np.ndarray, Sequence[list[str]]]


@dataclass(frozen=True)
class Wanted:
    """What is known about a table before it is read.

    Attributes:
        where: The site and file, for messages.
        names: Column names of which a header holds at least one.
        header: Whether a row names the columns. If not, they are `column1`, `column2`, ...
        typed_names: Whether a type after a name, as in `age:int`, stays part of it.
        edges: Whether it is an edge table, which may have comments and needs no header.
        ids: The ids in the node table, if there is one.
    """

    where: str
    names: Sequence[str] = ()
    header: bool = True
    typed_names: bool = False
    edges: bool = False
    ids: Collection[str] = ()

    def is_header(self, cells: list[str]) -> bool:
        keys = {role_key(name) for name in self.names}
        unnamed_first = len(cells) > 1 and not cells[0] and all(cells[1:])
        return unnamed_first or any(role_key(cell) in keys for cell in cells)

    def is_edge(self, cells: list[str], below: Sequence[list[str]] = ()) -> bool:
        """Whether a row links a node. With no node table, that is a number or an id from below."""
        ends = [cell.strip() for cell in cells[:2]]
        ids = self.ids or {cell.strip() for row in below if row != cells for cell in row[:2]}
        known = sum(end in ids or (end.isdecimal() and not self.ids) for end in ends if end)
        if self.is_header(cells):  # A node may happen to be named "u" or "from".
            return known == 2 and not any(role_key(cell) in TARGET_NAMES for cell in cells)
        return len(cells) > 1 and known > 0


@dataclass(frozen=True)
class Table:
    """A table that has been read.

    Attributes:
        where: The site and file, for messages.
        columns: The columns, by the `column_key` of their names.
        rows: Each row's number in the file.
        skipped: A phrase for each thing that was passed over.
        headers: How the file spells the columns' names.
    """

    where: str
    columns: dict[str, Column]
    rows: np.ndarray
    skipped: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns.values()]

    def refuse(self, index: int, problem: str) -> FedGraphError:
        return FedGraphError(f"{self.where}, row {self.rows[index]}: {problem}")

    def without(self, unwanted: np.ndarray) -> "Table":
        """The table without the rows of a mask, as if the file had never had them."""
        kept = ~unwanted
        rows = self.rows[kept]
        columns = {}
        for key, column in self.columns.items():
            rest = Column.coded(column.name, column.values, column.codes[kept], self.where, rows)
            columns[key] = replace(rest, aside=column.aside)
        return replace(self, columns=columns, rows=rows)

    def usual(self, names: Sequence[str]) -> list[str]:
        """The columns that have one of the usual names, in the order of those."""
        return [column for key in names for column in self.columns if role_key(column) == key]

    def find(self, given: str | None, usual: Sequence[str], flag: str) -> str | None:
        """The column that a flag names or, with no flag, the first that has a usual name."""
        if given is None:
            return next(iter(self.usual(usual)), None)
        exact = [
            key for key in (column_key(given), untyped(column_key(given))) if key in self.columns
        ]
        found = exact or self.usual([role_key(given)])
        require(
            found,
            f"{self.where} has no column '{given}' (--data.{flag}). {nearest(given, self.names)}",
        )
        return found[0]

    def need(self, given: str | None, usual: Sequence[str], flag: str) -> str:
        """As `find`, for a column that must be there."""
        if found := self.find(given, usual, flag):
            return found
        names = self.names
        raise FedGraphError(
            f"{self.where} has no column named {' or '.join(usual[:2])}. Its columns are: "
            f"{', '.join(names[:8])}{', ...' * (len(names) > 8)}. Name one with --data.{flag}, "
            "or pass --data.header false if the file has no header, or --data.separator."
        )


def find_header(rows: list[list[str]], wanted: Wanted) -> int | None:
    """Which of a file's first rows is its header, or None if it has none. Any above are a title."""
    if not wanted.header or (wanted.edges and wanted.is_edge(rows[0], rows[1:])):
        return None
    named = [index for index, cells in enumerate(rows) if wanted.is_header(cells)]
    widths = [
        len(cells) and max(k for k, c in enumerate(["-", *cells]) if c.strip()) for cells in rows
    ]
    widest = max(named or range(len(rows)), key=widths.__getitem__)
    # A full row of data above it shows that it only happens to hold a usual name.
    return next(
        (k for k in range(widest) if 2 < widths[widest] == widths[k] and all(rows[k])), widest
    )


def counted(count: int, thing: str) -> list[str]:
    """The phrase for `Table.skipped`, if there was anything to skip."""
    return [f"{count:,} {thing}{'s' * (count > 1)}"] if count else []


def in_blocks(rows: Iterable[Row]) -> Iterator[Block]:
    rows = iter(rows)
    for first in rows:
        numbers, cells = zip(first, *islice(rows, rows_at_once(len(first[1]))), strict=True)
        yield np.array(numbers), cells


def rows_at_once(width: int) -> int:
    return max(CELLS_AT_ONCE // (width or 64), MIN_ROWS_AT_ONCE)


def make_table(
    wanted: Wanted, names: list[str] | None, blocks: Iterable[Block], skipped: list[str]
) -> Table:
    """A table of the given rows. Blank ones, and any that repeat the header, are left out."""
    where = wanted.where
    numbers, columns = _coded_columns(blocks, len(names or ()), where)
    repeats, blank = np.full(len(numbers), bool(names)), np.ones(len(numbers), bool)
    for (values, codes), name in zip(columns, chain(names or (), repeat("")), strict=False):
        repeats &= codes == (values.index(name) if name in values else -1)
        blank &= ~not_empty(list(map(str.strip, values)))[codes]
    kept = ~(repeats | blank)

    skipped = skipped + counted(int((repeats & ~blank).sum()), "repeated header")
    table = Table(where, {}, numbers[kept], skipped + counted(int(blank.sum()), "blank row"))
    for position, (values, codes) in enumerate(columns):
        key = name_at(names, position, wanted.typed_names)
        header = names[position] if names and position < len(names) else key
        name = spelling_of(header, key) or f"{position + 1}"
        column = Column.coded(name, values, codes[kept], where, table.rows)
        filled = next((index for index, value in enumerate(column.keys) if value), None)
        if not key and filled is not None:
            problem = "is past the columns that have names. Look for a separator that needs quotes."
            raise column.refuse(filled, problem)
        if filled is not None or (names and key not in ("", INDEX)):
            require(key not in table.columns, f"{where} has two columns named '{name}'.")
            table.columns[key] = column
            table.headers[key] = header
    return table


def _coded_columns(
    blocks: Iterable[Block], width: int, where: str
) -> tuple[np.ndarray, list[tuple[list[str], np.ndarray]]]:
    """The rows' numbers, and each column's values and codes. A short row ends in empty cells."""
    numbers, length = [np.zeros(0, int)], 0
    coders: list[Coder] = []
    codes: list[list[np.ndarray]] = []
    for row_numbers, rows in chain([(numbers[0], ())], blocks):
        cells = list(zip_longest(*rows, fillvalue=""))
        width = max(width, len(cells))
        require(
            width <= MAX_COLUMNS,
            f"{where} has over {MAX_COLUMNS} columns. Put wide features in a features file.",
        )
        while len(coders) < width:
            coders.append(Coder())
            codes.append([coders[-1]([""]).repeat(length)])
        for coder, parts, column in zip_longest(coders, codes, cells):
            parts.append(coder(column or [""] * len(rows)))
        numbers.append(row_numbers)
        length += len(rows)
    columns = [(coder.values, np.hstack(parts)) for coder, parts in zip(coders, codes, strict=True)]
    return np.hstack(numbers), columns


def name_at(names: list[str] | None, position: int, typed: bool) -> str:
    """The name of a column in `Table.columns`, or "" if the header gives it none."""
    if names is None:
        return f"column{position + 1}"
    key = column_key(names[position]) if position < len(names) else ""
    return (key if typed else untyped(key)) or ("" if position else INDEX)
