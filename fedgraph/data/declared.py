"""Columns whose kinds and bounds are declared, so that no node's row depends on another node."""

import json
import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from fedgraph.data.account import listed
from fedgraph.data.columns import DECLARABLE
from fedgraph.data.columns.boolean import Boolean
from fedgraph.data.columns.category import Category
from fedgraph.data.columns.column import Column
from fedgraph.data.columns.kind import Kind, Measured
from fedgraph.data.columns.left_out import LeftOut
from fedgraph.data.columns.number import MAX_VALUE, Number, read_numbers
from fedgraph.data.columns.text import Embedded
from fedgraph.data.columns.time import ORIGIN
from fedgraph.data.columns.vector import Vector
from fedgraph.data.names import Named, column_key, nearest, untyped
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData
from fedgraph.errors import FedGraphError, require

# Each column's lowest and highest value, by name.
Bounds = Mapping[str, Sequence[float | str] | str]

# The name under which all columns of a feature matrix are declared, and how to say that they count.
MATRIX, WORDS = "matrix", "words"
HELP = "`fedgraph check --config private --write_config FILE` writes a draft."


def read_alone(site: SiteData) -> SiteData:
    """The same data, with each cell to be read without regard to the others in its column."""
    columns = {name: column.read_alone() for name, column in site.columns.items()}
    # A features file's decimal mark is told from all its values, so only their signs are safe.
    entries = None if site.entries is None else site.entries.sign()
    return replace(site, columns=columns, entries=entries)


def declared_schema(site: SiteData, bounds: Bounds, hash_width: int) -> Schema:
    """A site's columns as they were declared, or an error that says what is missing."""
    require(0 < hash_width <= 2**24, f"The hash width {hash_width} is out of range.")
    require(not site.not_private, " ".join(site.not_private))
    columns = {
        column.name: column
        for column in site.columns.values()
        if column.declared != LeftOut.name and (column.declared or not column.aside)
    }
    undeclared = [name for name, column in columns.items() if not column.declared]
    require(
        not undeclared,
        f"A private run does not learn a column's kind from the data. Declare that of "
        f"{listed(undeclared)} in --data.column_kinds, or `ignore` to leave it out. {HELP}",
    )
    kinds = {name: _kind(column) for name, column in columns.items()}
    if isinstance(site.matrix, np.ndarray):
        require(
            MATRIX in by_key(bounds),
            f"A private run needs the range of a dense feature matrix, as in {_flag([MATRIX])} "
            f'or, if it counts words, \'{{"{MATRIX}": "{WORDS}"}}\'. {HELP}',
        )
    schema = Schema.of(site.matrix_width, kinds, site.entries is not None, hash_width)
    return with_middles(schema, bounds)


def with_middles(schema: Schema, bounds: Bounds) -> Schema:
    """The schema in which the middle of its bounds stands in for a column's mean."""
    _, low, high = bounded_columns(schema, bounds)
    return replace(schema, means=((low + high) / 2)[len(low) - schema.measured_width :].tolist())


def bounded_columns(schema: Schema, bounds: Bounds) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The feature columns that measure something, with their lowest and highest values."""
    measured = Named(schema.of_kind(Measured))
    given = {measured.find(name) or name: ends for name, ends in by_key(bounds).items()}
    widths = {MATRIX: schema.matrix_width} if schema.matrix_width else {}
    for name in sorted(given.keys() - widths.keys() - measured.keys()):
        raise FedGraphError(
            f"--model.column_bounds names '{name}', but no column of numbers or times has that "
            f"name. {nearest(name, [*widths, *measured])}"
        )
    given = dict.fromkeys(schema.of_kind(Boolean), (0, 1)) | given
    missing = [name for name in measured if name not in given]
    require(
        not missing,
        f"A private run does not learn a column's range from the data. Declare that of "
        f"{listed(missing)}, as in {_flag(missing[:2])}. {HELP}",
    )
    first = schema.matrix_width if given.get(MATRIX, WORDS) == WORDS else 0
    blocks = [(MATRIX, schema.matrix_width - first), *((k, v.width) for k, v in measured.items())]
    ends = [[_ends(name, given[name])] * width for name, width in blocks if width]
    low, high = np.array([pair for block in ends for pair in block]).reshape(-1, 2).T
    return first + np.arange(len(low)), low, high


def _kind(column: Column) -> Kind:
    """The declared kind. It takes nothing from the cells but the length of a vector."""
    kind = DECLARABLE[column.declared]
    require(
        kind is not Embedded and not column.text_model,
        "A private run cannot use --data.text_model, whose rounding depends on the other texts. "
        "Declare the column as text, or store each node's embedding as a vector.",
    )
    if kind is Category:
        return Category(codes=True)
    if kind is Vector:
        require(Vector.of(column).length, f"{column.where}: column '{column.name}' is empty.")
        return Vector.of(column)
    if kind is Number and (unit := read_numbers(column).unit):
        raise FedGraphError(
            f"{column.where}: column '{column.name}' has the unit '{unit}'. A private run sends no "
            "unit, so it cannot tell whether the sites agree. Give bare numbers."
        )
    return kind()


def _ends(name: str, given: Sequence[float | str] | str) -> tuple[float, float]:
    problem = (
        f"--model.column_bounds: '{name}' needs its lowest and then its highest value, as two "
        f"numbers or two dates such as 2024-12-31, not {given}."
    )
    try:
        low, high = (math.nan,) * 2 if isinstance(given, str) else map(_number, given)
    except (ValueError, TypeError) as error:
        raise FedGraphError(problem) from error
    require(-MAX_VALUE <= low < high <= MAX_VALUE, problem)
    return low, high


def _number(end: float | str) -> float:
    try:
        return float(end)
    except (ValueError, TypeError):
        return (datetime.fromisoformat(str(end)) - ORIGIN) / timedelta(1)


def by_key(bounds: Bounds) -> dict[str, Sequence[float | str] | str]:
    """The bounds under the names by which sites compare their columns."""
    return {untyped(column_key(name)): ends for name, ends in bounds.items()}


def _flag(names: list[str]) -> str:
    example = json.dumps({name: [0, 100] for name in names}, ensure_ascii=False)
    return f"--model.column_bounds {shlex.quote(example)}"
