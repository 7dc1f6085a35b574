"""The ways to read a numeric column that its histogram suggests. The edges choose among them."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
import torch
from scipy.special import ndtri

from fedgraph.data.far import CODES
from fedgraph.steps.columns.histograms import Histogram
from fedgraph.steps.columns.repair import Repair
from fedgraph.steps.columns.scaling import WORD_RANGE

# A value is far if it is this many times the width of the middle 80% outside of that range.
# For a normal distribution, that is 5.1 deviations from the mean.
FENCE = 1.5
MAX_SKEW, MAX_KURTOSIS, MIN_LEVELS = 0.8, 4.5, 5
MIN_GROUP = 5
NO_LIMITS = (-np.finfo(float).max, np.finfo(float).max)


class Kind(Enum):
    PLAIN = auto()
    RANKS = auto()
    TRIMMED = auto()  # Far values are missing.
    FAR = auto()  # 1 for a far value, else 0. It only tests whether their nodes are linked.


@dataclass(frozen=True, eq=False)
class Reading:
    """One row of a `Repair`. `levels` is None where values are not mapped."""

    kind: Kind
    column: int
    sentinels: np.ndarray
    knots: np.ndarray
    fill: float = 0.0
    fill_per_site: bool = False
    limits: tuple[float, float] = NO_LIMITS
    levels: np.ndarray | None = None


def as_stage(readings: list[Reading]) -> Repair:
    def stacked(name: str) -> torch.Tensor:
        return torch.from_numpy(np.array([getattr(reading, name) for reading in readings]))

    levels = [
        0 * reading.knots if reading.levels is None else reading.levels for reading in readings
    ]
    return Repair(
        repaired=stacked("column"),
        codes=torch.tensor(CODES),
        ranked=torch.tensor([reading.levels is not None for reading in readings]),
        levels=torch.from_numpy(np.array(levels, np.float32)),
        **{n: stacked(n) for n in ("sentinels", "limits", "fill", "fill_per_site", "knots")},
    )


def normal_scores(histogram: Histogram) -> np.ndarray:
    """At each edge, the standard normal value that has the same share of values below it."""
    margin = 0.5 / histogram.counts.sum()
    return ndtri(histogram.shares.clip(margin, 1 - margin))


def occurrence_reading(plain: Reading, histogram: Histogram) -> Reading:
    """Large amounts become ranks, since they share one scale with words and 0/1 columns."""
    zero = histogram.edges.searchsorted(0)  # The bin that ends at zero holds the zeros.
    counts = histogram.counts * (np.arange(len(histogram.counts)) != zero)
    amounts = replace(histogram, counts=counts)
    if amounts.mean(np.abs(amounts.points) > WORD_RANGE) <= 0.5:
        return plain
    # Zero stays zero, and the other values have a mean of 1, as in a 0/1 column.
    return replace(plain, kind=Kind.RANKS, levels=2 * (amounts.shares - amounts.shares[zero]))


def dense_readings(plain: Reading, histogram: Histogram) -> list[Reading]:
    """The plain reading and, of a column with a heavy tail, the others that apply."""
    plain = replace(plain, fill=histogram.mean(histogram.points))
    skew, kurtosis = histogram.skew_and_kurtosis()
    heavy = abs(skew) > MAX_SKEW or kurtosis > MAX_KURTOSIS
    if not heavy or np.count_nonzero(histogram.counts) < MIN_LEVELS:
        return [plain]
    readings = [plain, replace(plain, kind=Kind.RANKS, fill=0.0, levels=normal_scores(histogram))]
    low, median, high = histogram.quantiles(0.1, 0.5, 0.9)
    limits = (low - FENCE * (high - low), high + FENCE * (high - low))
    far = (histogram.points < limits[0]) | (histogram.points > limits[1])
    if not histogram.counts[far].any():
        return readings
    fill = replace(histogram, counts=histogram.counts * ~far).mean(histogram.points)
    readings.append(replace(plain, kind=Kind.TRIMMED, limits=limits, fill=fill))
    distances = np.abs(histogram.points - median)
    if lie_together(distances[far], histogram.counts[far]):
        marks = replace(plain, fill=1.0, fill_per_site=False, levels=0 * plain.knots)
        readings.append(replace(marks, kind=Kind.FAR, limits=limits))
    return readings


def lie_together(distances: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the far values could be a community: several, at much the same distance."""
    order = distances.argsort()
    running = counts[order].cumsum()
    nearest, farthest = distances[order][running.searchsorted(running[-1] * np.array([0.1, 0.9]))]
    return bool(running[-1] >= MIN_GROUP and farthest < 2 * nearest)
