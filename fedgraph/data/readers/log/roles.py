"""Which of an edge table's columns hold its ends, amounts, times, types and sites."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from fedgraph.data import layout as usual
from fedgraph.data.account import NOT_USED, OF_EDGES, Account
from fedgraph.data.columns.column import Column
from fedgraph.data.columns.number import Number
from fedgraph.data.layout import Layout
from fedgraph.data.logs.times import holds_dates
from fedgraph.data.readers.tables import INDEX, Table
from fedgraph.errors import FedGraphError, require

# As a flag's value, it says that no column plays that part.
NONE = "none"
# The usual names, as `names.role_key` spells them, in order of preference.
AMOUNT_NAMES = (
    *("amount", "amt", "value", "count", "n", "frequency", "freq", "quantity", "qty"),
    *("strength", "volume", "duration", "rating", "score"),
)
TIME_NAMES = ("time", "timestamp", "datetime", "date", "ts", "year", "step")
TYPE_NAMES = ("type", "edgetype", "eventtype", "relation", "relationship", "relationtype")
END_SITE_NAMES = (("sourcesite", "fromsite", "srcsite"), ("targetsite", "tosite", "dstsite"))
HOLDER_NAMES = tuple(
    name + ending
    for name in ("customer", "user", "client", "account", "patient", "member")
    for ending in ("id", "")
)


@dataclass(frozen=True)
class Roles:
    """The column that plays each part, if one does. With shared items, `target` names the item."""

    source: str
    target: str
    weight: str | None
    time: str | None
    type: str | None
    site: str | None
    source_site: str | None = None
    target_site: str | None = None


def source_names(layout: Layout) -> tuple[str, ...]:
    """The usual names of the column of an edge's first node."""
    return usual.SOURCE_NAMES + (HOLDER_NAMES + usual.ID_NAMES if layout.item_column else ())


def find_roles(edges: Table, layout: Layout, with_site: bool) -> Roles:
    """The columns that the flags name and, for the other parts, those with a usual name.

    Args:
        edges: The table or, of a large one, its first rows.
        layout: The user's choices.
        with_site: Whether the site column is to be found here, and not in the node table.
    """
    source = edges.need(layout.source_column, (*source_names(layout), "column1"), "source_column")
    target = edges.find(layout.item_column, (), "item_column") or edges.need(
        layout.target_column, (*usual.TARGET_NAMES, "column2"), "target_column"
    )
    require(source != target, f"{edges.where}: '{source}' cannot be both ends of an edge.")
    site = edges.find(layout.site_column if with_site else None, (), "site_column")
    flags = {part: getattr(layout, f"{part}_column") for part in ("weight", "time", "type")}
    named = {
        part: edges.find(flag, (), f"{part}_column") for part, flag in flags.items() if flag != NONE
    }

    def choose(part: str, names: Sequence[str], fits: Callable[[Column], object]) -> None:
        if flags[part] is None and not named[part]:
            free = (name for name in names if name not in (source, target, site, *named.values()))
            named[part] = next((name for name in free if fits(edges.columns[name])), None)

    plain = [name for name in edges.usual(usual.WEIGHT_NAMES) if ":" not in name]
    choose("weight", plain, bool)
    if layout.repeats == "sum":  # Under max, the table is a plain list unless a flag says more.
        choose("weight", edges.usual(AMOUNT_NAMES), _may_be_amounts)
        choose("time", [*edges.usual(TIME_NAMES), *edges.columns], holds_dates)
        choose("time", edges.usual(TIME_NAMES), _is_number)
        choose("type", edges.usual(TYPE_NAMES), bool)
    weight, time, kind = map(named.get, flags)
    require(
        time or not layout.has_window,
        f"{edges.where} has no column of times, which --data.since and --data.until need. Name "
        "one with --data.time_column.",
    )
    # With a column of sites the table holds the whole graph, unless it is one of these two.
    ends = [next(iter(edges.usual(names)), None) for names in END_SITE_NAMES]
    is_whole = layout.item_column or (layout.site_column and not (site and site in ends))
    return Roles(source, target, weight, time, kind, site, *([] if is_whole else ends))


def with_declared_kind(column: Column, layout: Layout) -> Column:
    """The column, with any spelling that the user gave it, such as `time-dmy`."""
    return replace(column, declared=layout.kinds.get(column.name, ""))


def note_roles(edges: Table, roles: Roles, layout: Layout, account: Account) -> None:
    """Say how each column is used, and name the flag for a number that may be the weight."""
    uses = {
        roles.site: "site",
        roles.source_site: "site of the source",
        roles.target_site: "site of the target",
        roles.type: "event type",
        roles.time: "event time",
        roles.weight: "edge weight",
        roles.source: "node id" if layout.item_column else "edge source",
        roles.target: "shared item" if layout.item_column else "edge target",
    }
    account.column_names.update(filter(None, [roles.weight, roles.time]))  # They may have a kind.
    others = [name for name in edges.columns if name not in uses]
    why = "it is not the --data.weight_column, time_column or type_column"
    for name, column in edges.columns.items():
        account.column(column.name + OF_EDGES, uses.get(name, NOT_USED), why * (name in others))
    only = [edges.columns[name] for name in others if name != INDEX]
    unweighted = not (roles.weight or layout.weight_column) and layout.repeats == "sum"
    if unweighted and len(only) == 1 and len(only[0].values) > 1 and _is_number(only[0]):
        account.warnings.append(
            f"The edges' only number, '{only[0].name}', is not used. If a larger value means a "
            f"closer tie, pass --data.weight_column {shlex.quote(only[0].name)}; if not, {NONE}."
        )


def _is_number(column: Column) -> bool:
    with suppress(FedGraphError):
        return bool(Number.recognise(column))
    return True  # Mostly numbers. Reading it will say which cell is not.


def _may_be_amounts(column: Column) -> bool:
    return _is_number(column) or not any(column.measures)  # A large log may start without any.
