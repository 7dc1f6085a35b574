"""A first draft of the declarations that a private run needs, for the user to correct."""

import math
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import numpy as np

from fedgraph.data.columns.boolean import Boolean
from fedgraph.data.columns.kind import Hashed, Measured
from fedgraph.data.columns.left_out import LeftOut
from fedgraph.data.columns.number import MARKS, Number
from fedgraph.data.columns.text import Embedded, Text
from fedgraph.data.columns.time import ORDERS, ORIGIN, Time
from fedgraph.data.declared import MATRIX, WORDS
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData
from fedgraph.errors import FedGraphError

SPELLINGS = {Number.name: [*MARKS], Time.name: [*ORDERS]}
# The share of the values at each end that the bounds need not cover.
TAIL = 0.01


def draft_kinds(sites: list[SiteData], schema: Schema) -> dict[str, str]:
    """A kind for every column, with its spelling where a cell alone does not show that."""
    kinds = {}
    for name, kind in schema.kinds.items():
        kinds[name] = kind.name if isinstance(kind, Measured | Hashed) else LeftOut.name
        if isinstance(kind, Embedded):
            kinds[name] = Text.name
        elif isinstance(kind, Number | Time):
            spellings = (kind.name, *SPELLINGS[kind.name])
            fitting = (way for way in spellings if _reads_alike(sites, name, kind, way))
            kinds[name] = next(fitting, kind.name)
    return kinds


def draft_bounds(sites: list[SiteData], schema: Schema) -> dict[str, list[float] | list[str] | str]:
    """Round numbers around most of each column's values."""
    bounds: dict[str, list[float] | list[str] | str] = {}
    if dense := [site.matrix.ravel() for site in sites if isinstance(site.matrix, np.ndarray)]:
        values = np.concatenate(dense)
        counts_words = values.min() >= 0 and 2 * np.count_nonzero(values) < values.size
        bounds[MATRIX] = WORDS if counts_words else _round_range(values)
    for name, kind in schema.of_kind(Measured).items():
        if not isinstance(kind, Boolean | Embedded):
            columns = [site.columns[name] for site in sites]
            values = np.concatenate([kind.numbers(column)[column.codes] for column in columns])
            bounds[name] = _years(values) if isinstance(kind, Time) else _round_range(values)
    return bounds


def _reads_alike(sites: list[SiteData], name: str, kind: Measured, spelling: str) -> bool:
    with suppress(FedGraphError):
        return all(
            np.array_equal(
                kind.numbers(replace(column.read_alone(), declared=spelling)),
                kind.numbers(column),
                equal_nan=True,
            )
            for column in (site.columns[name] for site in sites)
        )
    return False


def _round_range(values: np.ndarray) -> list[float]:
    low, high = np.nanquantile(values, [TAIL, 1 - TAIL]).tolist()
    if low == high:
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
    digits = -math.floor(math.log10(high - low or abs(high) or 1))
    first = math.floor(low * 10.0**digits)
    ends = first, max(math.ceil(high * 10.0**digits), first + 1)
    return [round(end * 10**-digits, digits) for end in ends]


def _years(days: np.ndarray) -> list[str]:
    low, high = (ORIGIN + timedelta(day) for day in np.nanquantile(days, [TAIL, 1 - TAIL]).tolist())
    return [f"{low.year:04}-01-01", f"{high.year:04}-12-31"]
