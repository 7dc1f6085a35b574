"""The kinds of column, one to a file: how a site tells them, and how sites agree on one."""

from collections.abc import Mapping
from typing import Any

from fedgraph.data.columns.boolean import Boolean
from fedgraph.data.columns.category import Category
from fedgraph.data.columns.column import Column, Doubt
from fedgraph.data.columns.kind import Kind
from fedgraph.data.columns.left_out import Empty, LeftOut, nearly_all_differ
from fedgraph.data.columns.number import MARKS, Number
from fedgraph.data.columns.stored import StoredNumbers
from fedgraph.data.columns.tags import Tags
from fedgraph.data.columns.text import Embedded, Text
from fedgraph.data.columns.time import ORDERS, Time
from fedgraph.data.columns.vector import Vector

# In the order in which they are tried.
RECOGNISED: tuple[type[Kind], ...] = (LeftOut, Boolean, Category, Number, Time, Vector, Tags, Text)
_ALL: tuple[type[Kind], ...] = (*RECOGNISED, Embedded, Empty)
KINDS = {kind.name: kind for kind in _ALL}
# What a user can declare. Some of the names also say how the column is spelled.
DECLARABLE = {name: kind for name, kind in KINDS.items() if kind is not Empty}
DECLARABLE |= dict.fromkeys(MARKS, Number) | dict.fromkeys(ORDERS, Time)
# Of these, the first that any site finds can read the others too.
WORDY: tuple[type[Kind], ...] = (Embedded, Text, Tags, Category)


def infer(column: Column) -> Kind:
    """The column's kind, as far as one site can tell."""
    return column.remember(("kind", column.declared), lambda: _infer(column))


def _infer(column: Column) -> Kind:
    if not (column.has(measured=True).any() or column.aside or column.declared == LeftOut.name):
        return Empty()
    if column.declared:
        return DECLARABLE[column.declared].of(column)
    if isinstance(column, StoredNumbers):
        return LeftOut(column.aside) if column.aside else Number.of(column)
    kind = next((found for kind in RECOGNISED if (found := kind.recognise(column))), None)
    if isinstance(kind, Text) and column.text_model:
        return Embedded.of(column)
    if kind is None and nearly_all_differ(column):
        return LeftOut("nearly every value differs, as identifiers do", certain=False)
    return kind or Category()


def agree_on(column: str, kinds: Mapping[str, Kind]) -> Kind:
    """One kind for a column, from each site's, or a refusal that names two that conflict."""
    holders: dict[type[Kind], dict[str, Any]] = {}
    for site, kind in kinds.items():
        holders.setdefault(type(kind), {})[site] = kind
    chosen = _choose(holders)
    if chosen is None:
        found = (f"{kind.name} at site '{next(iter(sites))}'" for kind, sites in holders.items())
        problem = f"Column '{column}' is {' and '.join(found)}. Correct it, or pass"
        raise Doubt.about(column, problem, Category.name)
    if chosen is Category:
        return Category(codes=any(kind.codes for kind in holders[Category].values()))
    return chosen.merged(column, holders[chosen])


def _choose(holders: dict[type[Kind], dict[str, Any]]) -> type[Kind] | None:
    if any(kind.certain for kind in holders.get(LeftOut, {}).values()):
        return LeftOut
    found = set(holders) - {Empty, LeftOut}
    if not found:
        return LeftOut if LeftOut in holders else Empty
    if Boolean in found and Number in found:
        if any(kind.spelling != "0/1" for kind in holders[Number].values()):
            return None
        found.remove(Number)
    if Number in found and (
        Tags in found or any(kind.codes for kind in holders.get(Category, {}).values())
    ):
        found.remove(Number)
    if Boolean in found and len(found) > 1:  # Such as yes and no here, and maybe there.
        found.remove(Boolean)
        return next((kind for kind in WORDY if kind in found), None)
    if found <= set(WORDY):
        return next(kind for kind in WORDY if kind in found)
    return found.pop() if len(found) == 1 and LeftOut not in holders else None
