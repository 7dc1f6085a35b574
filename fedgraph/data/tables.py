"""Tables as text cells, read by DuckDB, with errors that say where a bad cell is."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedgraph.data.arrays import MAX_VALUE
from fedgraph.errors import FedGraphError, require

MAX_TABLE_BYTES = 2**30
MAX_PACKED_BYTES = 2**28
MAX_COLUMNS = 4096
HEADER_SEARCH_ROWS = 20

MISSING_NUMBERS = frozenset({"", "na", "n/a", "#n/a", "nan", "null"})
DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
THOUSANDS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

# Padding keeps title rows and short rows, which the reader would otherwise skip unseen.
READ_CSV = """
    select * from read_csv($path, header = false, all_varchar = true, null_padding = true,
        strict_mode = false, parallel = false, comment = '', quote = '"', escape = '"',
        hive_partitioning = false, sample_size = -1)
"""
READ_PARQUET = "select columns(*)::varchar from read_parquet($path, hive_partitioning = false)"


def column_key(name: str) -> str:
    """A name or category as sites compare it: in one Unicode form, without case or padding."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def role_key(name: str) -> str:
    """A column name as it is compared with the usual names: `~id` and `Node Id` both fit."""
    return re.sub(r"[\W_]", "", name.casefold())


@dataclass(frozen=True)
class Table:
    """Columns of text.

    Attributes:
        where: The site and file, for messages.
        columns: Cells by `column_key`; "" is an empty cell.
        rows: Each row's number, for messages. Blank lines do not count.
    """

    where: str
    columns: dict[str, np.ndarray]
    rows: np.ndarray

    def refuse(self, index: int, problem: str) -> FedGraphError:
        return FedGraphError(f"{self.where}, row {self.rows[index]}: {problem}")

    def find(self, given: str | None, usual: Sequence[str], flag: str) -> str | None:
        """The column that a flag names or, with no flag, the first that has a usual name."""
        if given is None:
            return next(
                (name for key in usual for name in self.columns if role_key(name) == key), None
            )
        require(
            column_key(given) in self.columns,
            f"{self.where} has no column '{given}' (--data.{flag}). {self._listing()}",
        )
        return column_key(given)

    def need(self, given: str | None, usual: Sequence[str], flag: str) -> str:
        """As `find`, for a column that must be there."""
        if found := self.find(given, usual, flag):
            return found
        require(
            len(self.columns) != 1 or not re.search(r"[,;\t]", next(iter(self.columns))),
            f"{self.where} cannot be split into columns. Look for a quote that is never closed.",
        )
        raise FedGraphError(
            f"{self.where} has no column named {' or '.join(usual[:2])}. {self._listing()} Name "
            f"one with --data.{flag}, or pass --data.header false if the file has no header."
        )

    def numbers(self, name: str, hint: str = "") -> np.ndarray:
        """A column as float64, with NaN for an empty cell. Anything else is refused."""
        cells = self.columns[name]
        distinct = set(cells)
        commas = [cell.strip() for cell in distinct if "," in cell]
        # "1,234" alone could be a thousand or a fraction; a "1,5" in the column settles it.
        settled = any(
            DECIMAL_COMMA.fullmatch(c) and not THOUSANDS_COMMA.fullmatch(c) for c in commas
        )
        decimal_comma = settled and not any("." in cell for cell in distinct)
        parsed = {cell: _parse(cell, decimal_comma) for cell in distinct}
        values = np.array([parsed[cell] for cell in cells], float)
        if (bad := np.flatnonzero(np.abs(values) > MAX_VALUE)).size:
            cell = cells[bad[0]]
            if "," in cell:
                hint = " Write numbers with a decimal point and no thousands separator."
            raise self.refuse(bad[0], f"'{cell}' in column '{name}' is not a finite number.{hint}")
        return values

    def _listing(self) -> str:
        names = list(self.columns)
        return f"Its columns are: {', '.join(names[:8])}{', ...' * (len(names) > 8)}."


def read_table(path: Path, where: str, header: bool, expected: Sequence[str]) -> Table:
    """Read CSV, TSV (either may be gzipped) or Parquet.

    Args:
        path: The file.
        where: The site and file, for messages.
        header: Whether a row names the columns. If not, they are `column1`, `column2`, ...
        expected: Names of which the header holds at least one; rows above it are a title.
    """
    parquet = path.suffix.lower() == ".parquet"
    names, cells = _read_cells(path, where, parquet)
    filled = np.array([column != "" for column in cells])
    filled[0] &= np.frompyfunc(str.strip, 1, 1)(cells[0]) != ""  # A line of spaces is blank.
    keep = filled.sum(0) > 0
    require(keep.any(), f"{where} is empty.")
    if not header and not parquet:
        names = [f"column{number + 1}" for number in range(len(cells))]
    elif not parquet:
        header_row = _header_row(cells, filled, expected)
        names = [column[header_row] for column in cells]
        keep[: header_row + 1] = False

    table = Table(where, {}, np.flatnonzero(keep) + 1)
    for position, (name, column) in enumerate(zip(names, cells, strict=True)):
        key, used = column_key(name), np.flatnonzero(filled[position, keep])
        require(key not in table.columns, f"{where} has two columns named '{name}'.")
        if key:
            table.columns[key] = column[keep]
        elif used.size and position:
            cell = column[keep][used[0]]
            raise table.refuse(used[0], f"'{cell}' is in column {position + 1}, which has no name.")
    return table


def _read_cells(path: Path, where: str, parquet: bool) -> tuple[list[str], list[np.ndarray]]:
    import duckdb

    limit = MAX_PACKED_BYTES if parquet or path.suffix.lower() == ".gz" else MAX_TABLE_BYTES
    require(
        path.stat().st_size <= limit,
        f"{where} is over the limit of {limit >> 20} MiB. Save so large a graph as .npz.",
    )
    # DuckDB reads a path as a pattern, so its wildcards need escaping.
    literal = re.sub(r"[*?\[]", r"[\g<0>]", str(path.absolute()))
    try:
        with duckdb.connect() as database:
            result = database.execute(READ_PARQUET if parquet else READ_CSV, {"path": literal})
            require(
                len(result.description) <= MAX_COLUMNS,
                f"{where} has over {MAX_COLUMNS} columns. Put wide features in a features file.",
            )
            columns = result.fetchnumpy()
    except duckdb.Error as error:
        cause = " ".join(line for line in str(error).splitlines()[:3])
        raise FedGraphError(f"{where} cannot be read as a UTF-8 table: {cause}") from error
    return list(columns), [np.ma.filled(column, "") for column in columns.values()]


def _header_row(cells: list[np.ndarray], filled: np.ndarray, expected: Sequence[str]) -> int:
    widths = filled[:, :HEADER_SEARCH_ROWS].sum(0)
    keys = {role_key(name) for name in expected}
    named = [row for row in range(len(widths)) if any(role_key(c[row]) in keys for c in cells)]
    return max(named or range(len(widths)), key=lambda row: widths[row])


def _parse(cell: str, decimal_comma: bool) -> float:
    """The cell's value: NaN if it is empty, and infinite if it is no number."""
    if cell.strip().casefold() in MISSING_NUMBERS:
        return np.nan
    try:
        return np.inf if "_" in cell else float(cell.replace(",", ".") if decimal_comma else cell)
    except ValueError:
        return np.inf
