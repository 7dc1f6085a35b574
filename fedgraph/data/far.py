"""Hide the few numbers that lie so far from their column that any sum of it would show them."""

import numpy as np

_NINES = [10.0**digits - 1 for digits in range(2, 8)]
# Values that often stand for "missing". Asking for a public list exposes no other value.
CODES = np.array([-1, -9, *np.negative(_NINES), *_NINES, -(2**15), 2**15 - 1, 2**16 - 1])
# A far number is this many times as far from the median as the next one.
GAP = 10
SAMPLE_SIZE = 1001


def without_far(x: np.ndarray, least: int) -> np.ndarray:
    """The matrix with each column's far numbers replaced, if they are fewer than `least`.

    They become the median of the other numbers. NaN and `CODES` stay, and if nothing is far, the
    result is `x` itself.

    >>> without_far(np.array([[21, 23, 24, 26, 29, 34, 35, 37, 38, 987654.0]]).T, 5).T
    array([[21., 23., 24., 26., 29., 34., 35., 37., 38., 29.]])
    """
    result = x
    for column in _suspects(x, least) if least > 1 and x.size else ():
        rows = np.flatnonzero(~np.isnan(x[:, column]) & ~np.isin(x[:, column], CODES))
        values = x[rows, column]
        if len(far := _far(values, least)):
            result = x.copy() if result is x else result
            result[rows[far], column] = np.median(np.delete(values, far))
    return result


def _suspects(x: np.ndarray, least: int) -> np.ndarray:
    """The columns that may have far numbers. Ruling out the others saves most of the time."""
    sample = np.sort(x[:: max(len(x) // max(SAMPLE_SIZE, 4 * least), 1)], axis=0)
    sample[np.isin(sample, CODES)] = np.nan
    sample.sort(axis=0)
    last = (~np.isnan(sample)).sum(0) - 1
    inner = np.stack([np.minimum(least, last), np.maximum(last - least, 0)])
    low, high = np.take_along_axis(sample, inner, 0).astype(np.float64)
    # No far number is between these two, so one would widen the whole range several times.
    ranges = np.fmax.reduce(x).astype(np.float64) - np.fmin.reduce(x)
    return np.flatnonzero((ranges > 0) & ~(ranges <= GAP / 2 * (high - low)))


def _far(values: np.ndarray, least: int) -> np.ndarray:
    """The positions of those before the last wide gap among the `least` outermost values."""
    if len(values) < 2 * least:
        return np.zeros(0, int)
    distances = np.abs(values.astype(np.float64) - np.median(values))
    outermost = np.argpartition(-distances, least - 1)[:least]
    outermost = outermost[np.argsort(-distances[outermost])]
    following = distances[outermost[1:]]
    # Where all others are equal, a yes or a small count is still no far number.
    gaps = np.flatnonzero(distances[outermost[:-1]] > GAP * np.where(following, following, 1))
    return outermost[: gaps.max(initial=-1) + 1]
