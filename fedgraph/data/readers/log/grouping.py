"""Read a large log through DuckDB, which groups its like rows out of core.

DuckDB only turns text into numbers and adds rows up. What a cell means is decided by the rules for
a table in memory, which are applied to each column's distinct values.
"""

import os
import sys
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import compress
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from fedgraph.data.account import Account
from fedgraph.data.columns.column import EMPTY_CELLS, Column
from fedgraph.data.columns.number import MAX_VALUE, read_numbers
from fedgraph.data.columns.time import Time
from fedgraph.data.layout import Layout
from fedgraph.data.logs.times import UNIX_ORIGIN, Times, holds_dates, unix_units, window
from fedgraph.data.names import column_key
from fedgraph.data.readers.log import rows as rules
from fedgraph.data.readers.log.roles import Roles, with_declared_kind
from fedgraph.data.readers.log.rows import Rows
from fedgraph.data.readers.tables import Table
from fedgraph.errors import FedGraphError, require

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation
    from pandas import Index

MAX_GROUPS = 2**30
# Beyond this, DuckDB works in temporary files. Each thread needs a share of it.
MEMORY, MOST_THREADS = "1.5GB", 8
VECTORS_AT_ONCE = 256
# Dates are kept to the day or, if they span only a few, to the minute.
FEW_DAYS, MINUTES_A_DAY, MOST_STEPS = 31, 1440, 10_000
CLOCK = r"(?:^|[Tt, ]+)(\d\d?:\d\d.*)$"
AS_NUMBER = "try_cast({} as double)"
AS_DAYS = f"epoch_us(try_cast({{}} as timestamptz)) / 864e8 + {UNIX_ORIGIN}"


class NotStreamed(FedGraphError):
    """DuckDB could not read a file. It is stricter than the reader of tables in memory."""


@contextmanager
def database_for(where: str) -> Iterator["DuckDBPyConnection"]:
    """A database that spills to a temporary folder, and shows its progress on a terminal."""
    import duckdb

    with TemporaryDirectory(prefix="fedgraph-") as folder:
        threads = min(os.cpu_count() or 1, MOST_THREADS)
        config = {"memory_limit": MEMORY, "temp_directory": folder, "threads": str(threads)}
        try:
            with duckdb.connect(config={**config}) as database:
                database.execute(f"set enable_progress_bar = {sys.stdout.isatty()}")
                database.execute("set TimeZone = 'UTC'")
                yield database
        except duckdb.Error as error:
            cause = " ".join(line for line in str(error).splitlines()[:4] if line)
            raise NotStreamed(f"{where} cannot be read: {cause}") from error


@dataclass(frozen=True)
class LargeLog:
    """A log that is not in memory.

    Attributes:
        database: The connection, which `rows` closes to free its memory.
        relation: All rows.
        head: The first rows, which tell the columns' roles and how they are spelled.
    """

    database: "DuckDBPyConnection"
    relation: "DuckDBPyRelation"
    head: Table

    def rows(self, roles: Roles, known: Set[str], layout: Layout, account: Account) -> Rows:
        """As `rows_of_table`, with one row for all that share their ends, type, site and day."""
        log, where = _Stored(self, roles, layout), self.head.where
        columns = {role: log.distinct(role) for role in log.texts}
        ends, total = [columns["source"], columns["target"]], int(columns["source"].counts.sum())
        if lacking := sum(
            log.drop(end, rules.no_ids(columns[end], known)) for end in log.texts[:2]
        ):
            rules.note_lacking_ends(ends, known, lacking, total, account)

        time, dated, inside = None, False, "true"
        try:
            time, dated = log.time() if roles.time else (None, False)
        except FedGraphError as error:
            rules.do_without_times(error, layout, account)
        if time and layout.has_window:
            inside = "{} between '{}'::double and '{}'::double".format(time, *window(layout, dated))
        keys, sums = {}, {"counts": "count(*)::int"}
        if time:
            keys["time"], moments = log.ticks(time, dated, inside)
        if roles.weight:
            weight = log.numbers("weight")
            empty = log.value(f"count(*) filter ({inside} and {weight} is null)")
            rules.note_empty_weights(where, empty, account)
            total_weight = f"{layout.repeats}(coalesce({weight}, 1)::float)"
            sums["amounts"] = f"least({total_weight}, {MAX_VALUE})::float"
        groups = log.groups(keys, sums, inside)

        if time and layout.has_window:
            rules.note_window(where, int(groups["counts"].sum()), total - lacking, account)
        whole = groups["counts"].sum() == total
        columns = {role: _in_use(columns[role], groups[role], whole) for role in columns}
        return Rows(
            columns["source"],
            columns["target"],
            groups["counts"],
            groups.get("amounts"),
            Times(moments, groups["time"], dated) if time else None,
            columns.get("type"),
            columns.get("site"),
            (columns.get("source_site"), columns.get("target_site")),
        )


class _Stored:
    """The columns that have a role, read once into the table `log`, under their roles' names."""

    def __init__(self, log: LargeLog, roles: Roles, layout: Layout) -> None:
        self.run, self.database, self.head = log.database.execute, log.database, log.head
        self.heads = {
            role: with_declared_kind(log.head.columns[name], layout)
            for role, name in vars(roles).items()
            if name
        }
        self.texts = [role for role in self.heads if role not in ("weight", "time")]
        self.dated = "time" in self.heads and holds_dates(self.heads["time"])
        self.casts = {"weight": AS_NUMBER, "time": AS_DAYS if self.dated else AS_NUMBER}
        # A column is cast as it is read if that gives what the rules do. If not, it stays text.
        self.cast = {role for role in self.casts if role in self.heads and self._is_plain(role)}
        self._store(log.relation)
        if odd := {r for r in self.cast if self.value(f"bool_or(abs({r}) > {MAX_VALUE})")}:
            self.cast -= odd
            self._store(log.relation)

    def value(self, aggregate: str) -> int:
        return self.run(f"select {aggregate} from log").fetchall()[0][0]

    def distinct(self, role: str, cell: str = "", table: str = "") -> Column:
        """A column's values, or those of a part of its cells. A table keeps them in that order."""
        table = table or f"{role}s"
        self.run(
            f"create table {table} as select {cell or role} as text, count(*) as count, "
            "min(rowid) as first from log group by all order by first"
        )
        found = self.run(f"from {table}").fetchnumpy()
        values, first_rows = found["text"].tolist(), found["first"] + self.head.rows[0]
        head, codes = self.heads[role], np.arange(len(values))
        column = Column(head.name, values, codes, found["count"], first_rows, self.head.where)
        return replace(column, declared=head.declared)

    def drop(self, role: str, unwanted: np.ndarray) -> int:
        """Delete the rows that have any of a mask's `distinct` values, and count them."""
        if not unwanted.any():
            return 0
        self.database.register("unwanted", {"code": np.flatnonzero(unwanted)})
        values = f"select text from {role}s where rowid in (from unwanted)"
        return self.run(f"delete from log where {role} in ({values})").fetchall()[0][0]

    def numbers(self, role: str) -> str:
        """The expression of a column's numbers."""
        if role in self.cast:
            return role
        return self._looked_up(role, f"{role}s", read_numbers(self.distinct(role), "").numbers)

    def time(self) -> tuple[str, bool]:
        """The expression of the times, and whether they are dates."""
        if not self.dated:
            time = self.numbers("time")
            typical = self.value(f"coalesce(approx_quantile({time}, 0.5), 0)")
            per_day = unix_units(np.array([typical], float))
            return (f"({time} / {per_day} + {UNIX_ORIGIN})", True) if per_day else (time, False)
        if "time" in self.cast:
            return "time", True
        # Few days and few clock times make up very many moments.
        parts = {
            "days": f"regexp_replace(time, '{CLOCK}', '')",
            "clocks": f"regexp_extract(time, '{CLOCK}', 1)",
        }
        day, clock = (
            self._looked_up(cell, table, Time().numbers(self.distinct("time", cell, table)).ravel())
            for table, cell in parts.items()
        )
        return f"list_sum([{day}, {clock}])", True

    def ticks(self, time: str, dated: bool, inside: str) -> tuple[str, np.ndarray]:
        """The expression of each row's position among evenly spaced times, and those times."""
        query = f"select coalesce(min({time}), 0), coalesce(max({time}), 0) from log where {inside}"
        low, high = self.run(query).fetchall()[0]
        per_unit = 10.0 ** np.floor(np.log10(MOST_STEPS / (high - low or 1)))
        if dated:
            per_unit = 1 if high - low > FEW_DAYS else MINUTES_A_DAY
        first, last = (int(np.floor(end * per_unit + 1e-6)) for end in (low, high))
        moments = np.append(np.arange(first, last + 1) / per_unit, np.nan)
        tick = f"floor({time} * {per_unit}::double + 1e-6) - {first}"
        width = "usmallint" if len(moments) < 2**16 else "int"
        return f"coalesce({tick}, {len(moments) - 1})::{width}", moments

    def groups(
        self, keys: dict[str, str], sums: dict[str, str], inside: str
    ) -> dict[str, np.ndarray]:
        """The rows grouped by their texts, as positions in `distinct`, and by any further keys."""
        positions = {}
        for role in self.texts:
            keys[role], positions[role] = self._hashed(role)
        selected = ", ".join(f"{cell} as {name}" for name, cell in (keys | sums).items())
        order = ", ".join(map(str, range(1, len(keys) + 1)))
        self.run("set preserve_insertion_order = false")
        result = self.run(f"select {selected} from log where {inside} group by {order}")
        parts: dict[str, list[np.ndarray]] = {name: [] for name in keys | sums}
        count, chunk = 0, None
        while chunk is None or len(chunk):  # All at once, the rows would be held twice.
            chunk = result.fetch_df_chunk(VECTORS_AT_ONCE)
            count += len(chunk)
            require(
                count <= MAX_GROUPS,
                f"{self.head.where} has over {MAX_GROUPS:,} different rows. Pick fewer with "
                "--data.since and --data.until, or pass --data.time_column none",
            )
            for name, found in parts.items():
                values = chunk[name].to_numpy(copy=True)
                found.append(_narrow(positions[name], values) if name in positions else values)
        self.database.close()
        return {name: np.concatenate(parts.pop(name)) for name in list(parts)}

    def _hashed(self, role: str) -> tuple[str, "Index"]:
        """A hash that tells all of a column's values apart, which is quicker than a join."""
        from pandas import Index

        for function in ("hash", "md5_number_lower"):
            found = self.run(f"select {function}(text) as key from {role}s").fetchnumpy()
            if (hashes := Index(found["key"])).is_unique:
                break
        return f"{function}({role})", hashes

    def _store(self, relation: "DuckDBPyRelation") -> None:
        cells, empty = [], ", ".join(f"'{mark}'" for mark in sorted(EMPTY_CELLS))
        for role, head in self.heads.items():
            name = '"' + column_key(head.name).replace('"', '""') + '"'
            cell = f"coalesce({name}::varchar, '')"
            if role in self.cast:  # NaN marks a cell that the cast cannot read.
                failed = f"case when lower(trim({cell})) not in ({empty}) then 'nan'::double end"
                cell = f"coalesce({self.casts[role].format(name)}, {failed})"
            cells.append(f"{cell} as {role}")
        self.run("drop table if exists log")
        relation.project(", ".join(cells)).create("log")

    def _is_plain(self, role: str) -> bool:
        head = self.heads[role]
        query = f"select coalesce({self.casts[role].format('unnest')}, 'nan') from unnest($cells)"
        cast = np.ravel(self.run(query, {"cells": head.values}).fetchall())
        with suppress(FedGraphError):
            dates = role == "time" and self.dated
            read = Time().numbers(head).ravel() if dates else read_numbers(head, "").numbers
            return head.declared != "numeric-comma" and np.allclose(cast, read, equal_nan=True)
        return False

    def _looked_up(self, cell: str, table: str, numbers: np.ndarray) -> str:
        """An expression that gives a cell the number of its `distinct` value."""
        self.database.register("numbers", {"code": np.arange(len(numbers)), "number": numbers})
        self.run(
            f"create table read_{table} as select text as spelled, nullif(number, 'nan') as number "
            f"from {table} join numbers on code = {table}.rowid"
        )
        return f"(select number from read_{table} where spelled = {cell})"


def _narrow(hashes: "Index", values: np.ndarray) -> np.ndarray:
    """The values' positions among the hashes, in as few bytes as they need."""
    return hashes.get_indexer(values).astype(np.min_scalar_type(-len(hashes)))


def _in_use(column: Column, codes: np.ndarray, whole: bool) -> Column:
    """The column of the groups. Unless the log is `whole`, some values are no longer in it."""
    if whole:
        return replace(column, codes=codes)
    used = np.zeros(len(column.values), bool)
    used[codes] = True
    values, renumbered = list(compress(column.values, used)), np.cumsum(used, dtype=np.int32) - 1
    counts, first_rows = column.counts[used], column.first_rows[used]
    return Column(column.name, values, renumbered[codes], counts, first_rows, column.where)
