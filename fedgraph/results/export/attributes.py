"""Give the columns of text cells the types that a graph file knows."""

from dataclasses import dataclass, replace

import numpy as np

from fedgraph.data.columns import DECLARABLE, Boolean, Category, Number
from fedgraph.data.columns.column import Column
from fedgraph.data.columns.number import read_numbers
from fedgraph.data.site_data import NodeTable, SiteData
from fedgraph.errors import FedGraphError

# From here on, a float no longer tells whole numbers apart.
EXACT_BELOW = 2**53


@dataclass(frozen=True)
class Attribute:
    """Each node's value, which is of `type`, or None for an empty cell."""

    type: type
    values: list[object]


def node_columns(graph: SiteData, table: NodeTable) -> dict[str, Column]:
    """The table's columns at the graph's nodes, with any kind that the user declared."""
    declared = {
        key: column.declared for key, column in graph.columns.items() if column.declared != "ignore"
    }
    declared[table.id_column] = Category.name
    return {
        key: replace(
            Column.coded(key, column.values, column.codes[table.rows], column.where, table.rows),
            declared=declared.get(key, ""),
        )
        for key, column in table.columns.items()
    }


def typed(parts: list[Column]) -> Attribute:
    """One attribute from the parts of a column. It is text unless every part is something else."""
    readings = [_reading(part) for part in parts]
    forms = {form for form, numbers in readings if not form or not np.isnan(numbers).all()}
    if len(forms) != 1 or not all(forms):
        return Attribute(str, [cell or None for part in parts for cell in part.cells().tolist()])
    numbers = np.concatenate(
        [read[part.codes] for part, (_, read) in zip(parts, readings, strict=True)]
    )
    known = numbers[~np.isnan(numbers)]
    whole = (known == known.round()).all() and np.abs(known).max() < EXACT_BELOW
    kind = bool if forms == {Boolean.name} else int if whole else float
    return Attribute(
        kind, [None if number != number else kind(number) for number in numbers.tolist()]
    )


def _reading(column: Column) -> tuple[str, np.ndarray]:
    """What the column measures in, or "" for text, and the number for each of its values."""
    blank = np.full(len(column.values), np.nan)
    if not any(column.measures):
        return Number.name, blank
    try:
        kinds = (Boolean, Category, Number)
        recognised = (kind for kind in kinds if kind.recognise(column))
        kind = DECLARABLE[column.declared] if column.declared else next(recognised, None)
        if kind is Boolean:
            return Boolean.name, Boolean().numbers(column).ravel()
        if kind is Number and not any(text.isdecimal() and len(text) > 15 for text in column.texts):
            reading = read_numbers(column)
            return f"{Number.name} {reading.unit}", reading.numbers
    except FedGraphError:  # A column that the run left out may hold anything.
        pass
    return "", blank
