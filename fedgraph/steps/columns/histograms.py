"""The distribution of each numeric column over all sites, from counts in shared bins."""

from dataclasses import dataclass

import numpy as np
import torch

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data.blur import blurred_values
from fedgraph.data.far import CODES
from fedgraph.data.graph import to_matrix
from fedgraph.data.schema import Schema
from fedgraph.steps.columns.repair import BLOCK_COLUMNS, column_block, each_column
from fedgraph.steps.columns.scaling import ROUNDING, ColumnSums

# Bin edges are fine near the centre and near zero, and grow geometrically away from both.
_FROM_CENTRE = np.sinh(np.arange(-31.5, 32) / 4)
_FROM_ZERO = np.concatenate([-(2.0 ** np.arange(-16, 6)), [0], 2.0 ** np.arange(-16, 6)])
# The deviation of the middle half of a standard normal distribution.
MIDDLE_DEVIATION = 0.378
# Squared correlations of sorted values with their ranks. A normal distribution has 0.955.
FLAT, EVEN = 0.985, 0.9999
MIN_COUNTER_LENGTH = 10
# The values to work on at a time: enough to spread the cost of a call, and few enough to be cached.
BLOCK_VALUES = 2**16


def unhashed_width(schema: Schema) -> int:
    return schema.width - schema.hash_width * schema.hashed


def middle_sums(columns: np.ndarray) -> np.ndarray:
    """The count, sum and sum of squares of the middle half of each row's values, without codes."""
    coded = np.isin(columns, CODES)
    ordered, counts = np.sort(np.where(coded, np.inf, columns)), (~coded).sum(1, keepdims=True)
    ranks = np.arange(columns.shape[1])
    inside = (ranks >= counts // 4) & (ranks < counts - counts // 4)
    half = np.where(inside, ordered, 0)
    return np.stack([inside.sum(1), half.sum(1), np.einsum("cn,cn->c", half, half)])


class ColumnProfile(ColumnSums):
    """Each feature's non-zero count and sums of powers, also of its middle half, to scale it."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        reply = super().compute(site, request)
        middle = np.zeros((3, unhashed_width(Schema.from_json(site.broadcast.schema))))
        dense = np.flatnonzero(reply["nonzero"].numpy()[: middle.shape[1]] >= site.num_nodes / 2)
        x, step = to_matrix(site.raw.x), max(BLOCK_VALUES // site.num_nodes, BLOCK_COLUMNS)
        for start in range(0, len(dense), step):
            columns = dense[start : start + step]
            block = column_block(x, columns)
            parts = np.array_split(block, min(block.size // BLOCK_VALUES + 1, len(block)))
            middle[:, columns] = np.hstack([middle_sums(part) for part in parts])
        middle *= middle[0] >= site.min_group_size
        return reply | {"middle": torch.from_numpy(middle)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        width = unhashed_width(Schema.from_json(broadcast.schema))
        return super().shapes(broadcast, request) | {"middle": (3, width)}


def centres_and_units(totals: Tensors, middle: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Where each column's bulk lies and how wide it is, whatever its tails. Shape (c, 2)."""
    count, sums, squares = middle[:, columns]
    centre = sums / count.clip(min=1)
    spread = squares - sums * centre
    unit = np.sqrt(spread.clip(min=0) / count.clip(min=1)) / MIDDLE_DEVIATION
    typical = (totals["magnitudes"] / totals["nonzero"]).numpy()[columns]
    return np.column_stack([centre, np.where(spread > ROUNDING * squares, unit, typical)])


def bin_edges(centre: float, unit: float) -> np.ndarray:
    return np.sort(
        np.concatenate([centre + unit * _FROM_CENTRE, (abs(centre) + unit) * _FROM_ZERO])
    )


def evenness(ordered: np.ndarray, blurred_below: int = 0) -> float:
    """How close sorted values are to a straight line, as row numbers are; 0 if many repeat."""
    if blurred_below:  # Then each run of that many has one value, and the outermost are capped.
        ordered = ordered[blurred_below : len(ordered) - 2 * blurred_below : blurred_below]
    if len(ordered) < MIN_COUNTER_LENGTH:
        return 0.0
    distinct = 1 + np.count_nonzero(np.diff(ordered))
    # Beyond 2^24, float32 rounds neighbouring whole numbers to one value.
    rounded = np.abs(ordered).min() > 2**24 and distinct > 2
    if not (rounded or distinct >= 0.9 * len(ordered)):
        return 0.0
    return float(np.corrcoef(ordered, np.arange(len(ordered)))[0, 1] ** 2)


class ValueCounts(Statistic):
    """Each numeric column's counts in coarse bins and at common sentinels, to find its tails."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        columns = each_column(to_matrix(site.raw.x), request["columns"].tolist())
        rows = []
        for values, grid in zip(columns, request["grids"].tolist(), strict=True):
            # A correction, or the mean in an empty cell, can give a node a number of its own again.
            values = np.sort(blurred_values(values, site.data.blur_below))
            coded = values.searchsorted(CODES, "right") - values.searchsorted(CODES)
            rest = values[~np.isin(values, CODES[coded > 0])]
            counts = np.diff(
                rest.searchsorted(bin_edges(*grid), "right"), prepend=0, append=len(rest)
            )
            halfway = rest.searchsorted(np.where(CODES == -1, 0, CODES / 2))
            near = np.where(CODES < 0, halfway, len(rest) - halfway)
            even = len(values) * (evenness(values, site.data.blur_below) > np.array([FLAT, EVEN]))
            rows.append((counts, coded, near, even))
        parts = zip(["bins", "coded", "near", "even"], zip(*rows, strict=True), strict=True)
        return {key: torch.from_numpy(np.array(part, np.int32)) for key, part in parts}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        bins = len(bin_edges(0, 1)) + 1
        widths = {"bins": bins, "coded": len(CODES), "near": len(CODES), "even": 2}
        return {key: (len(request["columns"]), width) for key, width in widths.items()}


def find_sentinels(counts: np.ndarray, coded: np.ndarray, near: np.ndarray) -> np.ndarray:
    """A mask of the `CODES` that occur in a column, and that its other values keep away from.

    Args:
        counts: The histogram of the values that are not codes.
        coded: How often each code occurs.
        near: How many other values are beyond half of each code; for -1, below zero.
    """
    # -1 is an ordinary value among few levels, and a lone -9 or 99 may be the end of a scale.
    varied = np.count_nonzero(counts) >= np.where(CODES == -1, 4, 2)
    repeated = coded >= np.where(np.abs(CODES) < 100, 2, 1)
    return varied & repeated & (near <= np.where(CODES == -1, 0, coded / 10))


@dataclass(frozen=True, eq=False)
class Histogram:
    """Counts in bins that include their upper edge. The first and last bin are unbounded."""

    edges: np.ndarray
    counts: np.ndarray

    def with_values(self, values: np.ndarray, counts: np.ndarray) -> "Histogram":
        added = np.bincount(self.edges.searchsorted(values), counts, len(self.counts))
        return Histogram(self.edges, self.counts + added)

    @property
    def points(self) -> np.ndarray:
        """A value that stands for each bin."""
        padded = np.pad(self.edges, 1, "edge")
        return (padded[:-1] + padded[1:]) / 2

    @property
    def shares(self) -> np.ndarray:
        """The share of the values up to each edge."""
        return self.counts.cumsum()[:-1] / max(self.counts.sum(), 1)

    def mean(self, of_bins: np.ndarray) -> float:
        return float(self.counts @ of_bins / max(self.counts.sum(), 1))

    def quantiles(self, *shares: float) -> np.ndarray:
        return np.interp(shares, self.shares, self.edges)

    def skew_and_kurtosis(self) -> tuple[float, float]:
        centred = self.points - self.mean(self.points)
        standard = centred / (np.sqrt(self.mean(centred**2)) or 1)
        return self.mean(standard**3), self.mean(standard**4)
