"""An edge table's rows that count: those that have both ends and lie in the window."""

from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from fedgraph.data.account import Account, listed
from fedgraph.data.columns.column import Column
from fedgraph.data.columns.number import read_numbers
from fedgraph.data.layout import Layout
from fedgraph.data.logs.times import Times, read_times, window
from fedgraph.data.names import role_key
from fedgraph.data.readers.log.roles import Roles, with_declared_kind
from fedgraph.data.readers.tables import Table
from fedgraph.errors import FedGraphError, require

TOTAL_NAMES = {
    *("total", "totals", "grandtotal", "subtotal", "sum"),
    *("average", "avg", "mean", "median"),
}


@dataclass(frozen=True)
class Rows:
    """Rows whose ends are still text. In a large log, each stands for a group of like rows.

    Attributes:
        sources: The first end.
        targets: The second end, or the item.
        counts: How many of the file's rows each stands for.
        amounts: Their weight, if the table has weights.
        times: Their time, if it has times.
        types: Their type, if it has types.
        homes: Their site, if it names sites.
        end_sites: The site of each end, where it names that.
    """

    sources: Column
    targets: Column
    counts: np.ndarray
    amounts: np.ndarray | None
    times: Times | None
    types: Column | None
    homes: Column | None
    end_sites: tuple[Column | None, Column | None]


def rows_of_table(
    table: Table, roles: Roles, known: Set[str], layout: Layout, account: Account
) -> Rows:
    """The rows of a table that is in memory. `known` holds the ids of the node table."""
    ends = [table.columns[roles.source], table.columns[roles.target]]
    lacking = np.logical_or(*(no_ids(end, known)[end.codes] for end in ends))
    if lacking.any():
        note_lacking_ends(ends, known, int(lacking.sum()), len(lacking), account)
        table = table.without(lacking)

    times = None
    if roles.time:
        try:
            times = read_times(with_declared_kind(table.columns[roles.time], layout))
        except FedGraphError as error:
            do_without_times(error, layout, account)
    if times and layout.has_window:
        low, high = window(layout, times.dated)
        inside = ((low <= times.values) & (times.values <= high))[times.codes]
        note_window(table.where, int(inside.sum()), len(inside), account)
        table, times = table.without(~inside), times.take(inside)

    amounts = None
    if roles.weight:
        column = with_declared_kind(table.columns[roles.weight], layout)
        numbers = read_numbers(column, otherwise="").numbers
        note_empty_weights(table.where, int(column.counts[np.isnan(numbers)].sum()), account)
        amounts = np.nan_to_num(numbers, nan=1.0).astype(np.float32)[column.codes]
    return Rows(
        table.columns[roles.source],
        table.columns[roles.target],
        np.ones(len(table.rows), np.int32),
        amounts,
        times,
        table.columns.get(roles.type or ""),
        table.columns.get(roles.site or ""),
        (table.columns.get(roles.source_site or ""), table.columns.get(roles.target_site or "")),
    )


def no_ids(column: Column, known: Set[str]) -> np.ndarray:
    """A mask of the values that name no node: empty cells, and the word of a total's row."""
    found = ~column.has(measured=False)
    for index in np.flatnonzero(column.counts <= 2).tolist():
        key = column.keys[index]
        found[index] |= key not in known and role_key(key) in TOTAL_NAMES
    for index in np.flatnonzero(found).tolist():
        found[index] = not column.keys[index] or column.keys[index] not in known
    return found


def note_lacking_ends(
    ends: list[Column], known: Set[str], count: int, total: int, account: Account
) -> None:
    causes = [
        f"'{end.name}' is " + (f"'{end.keys[index]}'" if end.keys[index] else "empty")
        for end in ends
        for index in np.flatnonzero(no_ids(end, known))
    ]
    account.warnings.append(
        f"{ends[0].where}: {count:,} of {total:,} rows are left out, since they lack an end or "
        f"are a total: {listed(list(dict.fromkeys(causes)), 4)}."
    )


def do_without_times(error: FedGraphError, layout: Layout, account: Account) -> None:
    """Times that nobody asked for only describe the clusters, so a bad one stops nothing."""
    if layout.time_column or layout.has_window:
        raise error
    account.warnings.append(f"The report has no activity over time. {error}")


def note_window(where: str, inside: int, total: int, account: Account) -> None:
    flags = "the window of --data.since and --data.until"
    require(inside or not total, f"{where}: none of its {total:,} rows lies in {flags}.")
    account.notes.append(
        f"{where}: {inside:,} rows lie in {flags}. The other {total - inside:,} are left out."
    )


def note_empty_weights(where: str, count: int, account: Account) -> None:
    if count:
        account.notes.append(f"{where}: {count:,} empty weights count as 1.")
