"""Tables of text cells, from any format, with errors that say where a bad cell is."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress, islice, starmap, zip_longest
from operator import eq, itemgetter
from typing import Any

import numpy as np

from fedgraph.data.columns.column import Column, not_empty
from fedgraph.data.columns.stored import StoredNumbers, from_text, joined
from fedgraph.data.layout import TARGET_NAMES
from fedgraph.data.names import column_key, nearest, role_key, spelling_of, untyped
from fedgraph.errors import FedGraphError, require

MAX_COLUMNS = 4096
HEADER_SEARCH_ROWS = 20
# A block of rows stays in the processor's cache, yet is long enough to be worth a call per column.
CELLS_AT_ONCE, MIN_ROWS_AT_ONCE = 2**12, 128
# The name of a first column that has none, as pandas and R write their index.
INDEX = "(first column)"
BLANK, REPEAT = "blank row", "repeated header"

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
        nodes: Whether it is a node table, whose columns of plain numbers become `StoredNumbers`.
    """

    where: str
    names: Sequence[str] = ()
    header: bool = True
    typed_names: bool = False
    edges: bool = False
    ids: Collection[str] = ()
    nodes: bool = False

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
            rest = joined(column.name, [column.take(kept)], self.where, rows)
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
    wanted: Wanted,
    names: list[str] | None,
    blocks: Iterable[Block],
    skipped: list[str],
    all_text: bool = False,
) -> Table:
    """A table of the given rows. Blank ones, and any that repeat the header, are left out.

    `all_text` says that no cell is a `TypedNumber` or has a NUL, so that cells can be joined by
    NULs, which takes a fraction of the memory.
    """
    where, dropped = wanted.where, Counter[str]()
    blocks = (_data_rows(block, names or [], dropped) for block in blocks)
    rows, columns = _by_column(blocks, len(names or ()), where, "\0".join if all_text else tuple)

    def read(position: int, name: str) -> Column:
        parts, columns[position] = columns[position], []
        if all_text and wanted.nodes and parts:
            return from_text(name, "\0".join(parts), where, rows)
        cells = (part.split("\0") for part in parts) if all_text else parts
        return Column.of(name, chain.from_iterable(cells), where, rows)

    empty = Table(where, {}, rows, skipped + dropped_rows(dropped))
    return with_columns(empty, names, len(columns), wanted, read)


def with_columns(
    table: Table,
    names: list[str] | None,
    width: int,
    wanted: Wanted,
    read: Callable[[int, str], Column],
) -> Table:
    """Fill a table with the columns that `read` gives for a position and a name."""
    for position in range(width):
        key = name_at(names, position, wanted.typed_names)
        header = names[position] if names and position < len(names) else key
        column = read(position, spelling_of(header, key) or f"{position + 1}")
        filled = isinstance(column, StoredNumbers) or any(column.keys)
        if filled and not key:
            problem = "is past the columns that have names. Look for a separator that needs quotes."
            raise column.refuse(int(not_empty(column.keys).argmax()), problem)
        if filled or (names and key not in ("", INDEX)):
            twice = f"{table.where} has two columns named '{column.name}'."
            require(key not in table.columns, twice)
            table.columns[key] = column
            table.headers[key] = header
    return table


def dropped_rows(counts: Counter[str]) -> list[str]:
    return counted(counts[REPEAT], REPEAT) + counted(counts[BLANK], BLANK)


def check_width(width: int, where: str) -> None:
    require(
        width <= MAX_COLUMNS,
        f"{where} has over {MAX_COLUMNS} columns. Put wide features in a features file.",
    )


def _data_rows(block: Block, names: list[str], dropped: Counter[str]) -> Block:
    """The block without blank rows and repeats of the header, which are counted in `dropped`."""
    numbers, rows = block
    kept, first = np.ones(len(rows), bool), names[0] if names else ""
    for k in [k for k, row in enumerate(rows) if not row or row[0] == first or not row[0].strip()]:
        blank = not any(map(str.strip, rows[k]))
        if blank or all(starmap(eq, zip_longest(rows[k], names, fillvalue=""))):
            kept[k] = False
            dropped[BLANK if blank else REPEAT] += 1
    return block if kept.all() else (numbers[kept], list(compress(rows, kept)))


def _by_column(
    blocks: Iterable[Block], width: int, where: str, keep: Callable[[Sequence[str]], Any]
) -> tuple[np.ndarray, list[list[Any]]]:
    """The rows' numbers, and what is kept of each block by column. Short rows get empty cells."""
    check_width(width, where)
    numbers, length = [np.zeros(0, int)], 0
    columns: list[list[Any]] = [[] for _ in range(width)]
    for row_numbers, rows in filter(itemgetter(1), blocks):
        cells = list(zip_longest(*rows, fillvalue=""))
        check_width(len(cells), where)
        columns += [[keep([""] * length)] if length else [] for _ in cells[len(columns) :]]
        for parts, column in zip_longest(columns, cells):
            parts.append(keep(column or [""] * len(rows)))
        numbers.append(row_numbers)
        length += len(rows)
    return np.hstack(numbers), columns


def name_at(names: list[str] | None, position: int, typed: bool) -> str:
    """The name of a column in `Table.columns`, or "" if the header gives it none."""
    if names is None:
        return f"column{position + 1}"
    key = column_key(names[position]) if position < len(names) else ""
    return (key if typed else untyped(key)) or ("" if position else INDEX)
