"""Each cluster's numbers, in the user's units and beside the overall ones."""

from datetime import timedelta
from typing import Any

import numpy as np

from fedgraph.data.columns.boolean import Boolean
from fedgraph.data.columns.kind import Kind, Measured
from fedgraph.data.columns.number import Number
from fedgraph.data.columns.text import Embedded, words
from fedgraph.data.columns.time import ORIGIN, Time
from fedgraph.data.schema import Schema
from fedgraph.results.describe.columns import members_matrix

NUMBERS_SHOWN = 8
CHUNK_ROWS = 2**12
# A value is far if it lies this many times the range of a site's values, without this share at
# either end, outside that range. For a normal distribution, that is 14 deviations from the mean.
FENCE, TAIL = 3.0, 0.02
# The values from which that range is told.
FEWEST_ROWS, FENCE_ROWS = 10, 2048
# Far values are what marks a group if this many of its nodes have one, and this share.
MARKING_NODES, MARKING_SHARE = 3, 0.25


def without_outliers(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """With NaN for stray far values, one of which would swamp its column's means and spread."""
    if not values.size:
        return values
    sample = np.sort(values[:: -(-len(values) // FENCE_ROWS)], axis=0)
    last = (~np.isnan(sample)).sum(0, keepdims=True).clip(min=1) - 1
    cut = np.ceil(TAIL * last).astype(int)
    low, high = (np.take_along_axis(sample, rows, 0)[0] for rows in (cut, last - cut))
    # Where few values differ at all, as in a rare flag, none is far.
    reach = np.where((high > low) & (last[0] >= FEWEST_ROWS), FENCE * (high - low), np.inf)
    nodes, columns = np.nonzero((values < low - reach) | (values > high + reach))
    cells = groups[nodes] * values.shape[1] + columns
    _, places, far = np.unique(cells, return_inverse=True, return_counts=True)
    sizes = np.bincount(groups, minlength=count)[groups[nodes]]
    stray = far[places] < np.maximum(MARKING_NODES, MARKING_SHARE * sizes)
    if stray.any():
        values = values.copy()
        values[nodes[stray], columns[stray]] = np.nan
    return values


def number_sums(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """By group and column, the count, sum and sum of squares of the values. Shape (3, k, c).

    Stray outliers are left out.
    """
    sums, values = np.zeros((3, count, values.shape[1])), without_outliers(values, groups, count)
    for start in range(0, len(values) if values.size else 0, CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        members, known = members_matrix(groups[rows], count), ~np.isnan(values[rows])
        filled = np.where(known, values[rows], np.float64(0))
        sums += [members @ known, members @ filled, members @ filled**2]
    return sums


def means_and_deviations(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation over all groups."""
    counts, totals, squares = sums.sum(1)
    means, second = totals / counts.clip(min=1), squares / counts.clip(min=1)
    variances = second - means**2
    return means, np.sqrt(np.where(variances > 1e-13 * second, variances, 0))


def describe_numbers(
    sums: np.ndarray, columns: np.ndarray, schema: Schema
) -> list[list[dict[str, Any]]]:
    """For each group, the columns in which it differs most, in standard deviations."""
    kinds = [kind for kind in schema.of_kind(Measured).values() for _ in range(kind.width)]
    in_matrix = [f"feature {column}" for column in columns[columns < schema.matrix_width]]
    names = [*in_matrix, *schema.unhashed_names()]
    kinds = [*[Number()] * len(in_matrix), *kinds]
    overall, deviations = means_and_deviations(sums)
    # The columns of a language model mean nothing to a reader, who gets its text's words instead.
    readable = (deviations > 0) & np.array([not isinstance(kind, Embedded) for kind in kinds], bool)
    described = []
    for counts, totals in zip(sums[0], sums[1], strict=True):
        known = np.flatnonzero(readable & (counts > 0))
        means = totals[known] / counts[known]
        effects = (means - overall[known]) / deviations[known]
        strongest = np.argsort(-np.abs(effects), kind="stable")[:NUMBERS_SHOWN]
        described.append(
            [
                {
                    "column": names[column],
                    "mean": float(means[index]),
                    "overall": float(overall[column]),
                    "shown": in_units(means[index], deviations[column], kinds[column]),
                    "shown_overall": in_units(overall[column], deviations[column], kinds[column]),
                    "effect": float(effects[index]),
                    "direction": _direction(effects[index], names[column], kinds[column]),
                }
                for index, column in zip(strongest, known[strongest], strict=True)
            ]
        )
    return described


def _direction(effect: float, column: str, kind: Kind) -> str:
    """The word that goes before the column's name in a cluster's name."""
    pair = ("low", "high")
    if isinstance(kind, Time) or "year" in words(column.replace("_", " ")):
        pair = ("early", "late")
    elif isinstance(kind, Boolean):
        pair = ("seldom", "often")
    return pair[int(effect > 0)]


def in_units(value: float, deviation: float, kind: Kind) -> str:
    """A mean as its column would spell it, with the digits that the column's spread calls for."""
    value, deviation = float(value), float(deviation)
    if isinstance(kind, Boolean):
        return f"{value:.0%} yes"
    if isinstance(kind, Time):
        moment = ORIGIN + timedelta(value)
        clock_only = 0 <= value < 1 and deviation < 0.5
        return f"{moment:{'%H:%M' if clock_only else '%Y-%m-%d' + ' %H:%M' * (deviation < 3)}}"
    decimals = int(np.clip(1 - np.floor(np.log10(deviation)), 0, 12))
    # No comma in a year.
    number = f"{value:{',' * (abs(value) >= 10_000)}.{decimals}f}"
    unit = kind.unit if isinstance(kind, Number) else ""
    return f"{number}{' ' * (unit not in ('', '%'))}{unit}"
