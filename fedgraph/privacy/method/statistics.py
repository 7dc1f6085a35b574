"""The private method's uploads. Each bounds a node's term itself, whatever the request holds."""

# ruff: noqa: RUF012 (the base class declares `reply` a read-only class variable)

import math

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import maximum_bipartite_matching

from fedgraph.core.messages import Tensors
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData
from fedgraph.privacy.method.rows import (
    nearest_cells,
    raw_features,
    scaled_rows,
    squared_lengths,
    unit,
    within_bounds,
    word_counts,
)
from fedgraph.privacy.statistic import Arrays, BoundedStatistic
from fedgraph.results.describe.columns import members_matrix

# Dimensions: a numbers, w words, f of both together, r directions and m cells.
COLUMNS = {"numbers": "a", "low": "a", "high": "a", "words": "w"}
SCALING = COLUMNS | {"shift": "a", "scale": "a", "weights": "w"}
CELLS = SCALING | {"basis": "fr", "centre": "r", "cells": "mr"}
# A row nearer the mean than this is not stretched to length 1, which would magnify its rounding.
MIN_RADIUS = 0.1


class NoisyCount(BoundedStatistic):
    """The number of nodes, with noise."""

    reply = {"nodes": ""}

    def exact(self, data: SiteData, schema: Schema, request: Arrays) -> Arrays:
        return {"nodes": np.array(data.num_nodes)}

    def sensitivity(self, request: Tensors) -> float:
        return 1.0


class NoisyColumns(BoundedStatistic):
    """How common each word is, and each number's sum, squares and gaps, with noise."""

    arguments = COLUMNS
    reply = {"words": "w", "sums": "a", "squares": "a", "gaps": "a"}

    def exact(self, data: SiteData, schema: Schema, request: Arrays) -> Arrays:
        x = raw_features(data, schema)
        present = word_counts(x, request["words"])
        present.data = (present.data != 0).astype(np.float64)
        words = present.T @ squared_lengths(present).clip(min=1) ** -0.5
        values = within_bounds(x, request["numbers"], request["low"], request["high"])
        gaps = np.isnan(values)
        values[gaps] = 0
        terms = {"sums": values, "squares": values**2, "gaps": gaps}
        length = longest_term(values.shape[1])
        return {"words": words} | {key: term.sum(0) / length for key, term in terms.items()}

    def sensitivity(self, request: Tensors) -> float:
        return math.sqrt(2 if len(request["words"]) and len(request["numbers"]) else 1)


def longest_term(num_numbers: int) -> float:
    """A cell adds its value and its square, or a gap: together at most 2 to a squared length."""
    return math.sqrt(2 * max(num_numbers, 1))


class _OfUnitRows(BoundedStatistic):
    def sensitivity(self, request: Tensors) -> float:
        return 1.0


class NoisyMean(_OfUnitRows):
    """The sum of the scaled rows, each of length 1, with noise."""

    arguments = SCALING
    reply = {"numbers": "a", "words": "w"}

    def exact(self, data: SiteData, schema: Schema, request: Arrays) -> Arrays:
        numbers, words = np.split(_rows(data, schema, request).sum(0), [len(request["numbers"])])
        return {"numbers": numbers, "words": words}


class NoisyPowerStep(_OfUnitRows):
    """The sum of each centred row times its own projection, both of length 1, with noise."""

    arguments = SCALING | {"mean": "f", "basis": "fr"}
    reply = {"product": "fr"}

    def exact(self, data: SiteData, schema: Schema, request: Arrays) -> Arrays:
        rows, basis = _rows(data, schema, request), request["basis"]
        mean = request["mean"] / max(np.linalg.norm(request["mean"]), 1)
        # Centring would fill the sparse rows, so the mean is taken out of each product instead.
        squares = squared_lengths(rows) - 2 * (rows @ mean) + mean @ mean
        radii = np.sqrt(squares.clip(min=MIN_RADIUS**2))
        projected = unit(rows @ basis - mean @ basis) / radii[:, None]
        return {"product": rows.T @ projected - np.outer(mean, projected.sum(0))}


class NoisyCentre(_OfUnitRows):
    """The sum of the projected rows, each of length at most 1, with noise."""

    arguments = SCALING | {"basis": "fr"}
    reply = {"sums": "r"}

    def exact(self, data: SiteData, schema: Schema, request: Arrays) -> Arrays:
        projected = _rows(data, schema, request) @ request["basis"]
        return {"sums": (projected / np.linalg.norm(projected, axis=1)[:, None].clip(min=1)).sum(0)}


class NoisyCellSums(_OfUnitRows):
    """Each cell's sum of projected rows, each of length 1, with noise."""

    arguments = CELLS
    reply = {"sums": "mr"}

    def exact(self, data: SiteData, schema: Schema, request: Arrays) -> Arrays:
        points, cells = _points_and_cells(data, schema, request)
        return {"sums": members_matrix(cells, len(request["cells"])) @ unit(points)}


class NoisyMatchings(BoundedStatistic):
    """For each two cells, the most edges between them that share no node, with noise."""

    arguments = CELLS
    reply = {"table": "mm"}

    def exact(self, data: SiteData, schema: Schema, request: Arrays) -> Arrays:
        cells = _points_and_cells(data, schema, request)[1]
        return {"table": matching_table(data.adjacency, cells, len(request["cells"]))}

    def sensitivity(self, request: Tensors) -> float:
        return math.sqrt(len(request["cells"]))


def matching_table(adjacency: sp.csr_array, cells: np.ndarray, count: int) -> np.ndarray:
    """The size of a largest matching between each two cells, in the upper triangle.

    Within a cell, each node stands on both sides, and the size is halved. So a node, whatever its
    degree, adds at most 1 to each of the `count` entries of its cell, and nothing to any other.
    """
    sources = np.arange(len(cells)).repeat(np.diff(adjacency.indptr))
    upper = cells[sources] <= cells[adjacency.indices]
    sources, targets = sources[upper], adjacency.indices[upper].astype(np.int64)
    # With a copy of each node for each cell that it links to, one matching serves all the pairs.
    left, rows = np.unique(sources * count + cells[targets], return_inverse=True)
    right, columns = np.unique(targets * count + cells[sources], return_inverse=True)
    copies = sp.csr_array((np.ones(len(rows), bool), (rows, columns)), (len(left), len(right)))
    nodes, partners = np.divmod(left[maximum_bipartite_matching(copies, "column") >= 0], count)
    table = np.bincount(cells[nodes] * count + partners, minlength=count**2).reshape(count, count)
    return table / (1 + np.eye(count))


def _rows(data: SiteData, schema: Schema, request: Arrays) -> sp.csr_array:
    return scaled_rows(raw_features(data, schema), **{key: request[key] for key in SCALING})


def _points_and_cells(
    data: SiteData, schema: Schema, request: Arrays
) -> tuple[np.ndarray, np.ndarray]:
    points = _rows(data, schema, request) @ request["basis"] - request["centre"]
    return points, nearest_cells(points, request["cells"])
