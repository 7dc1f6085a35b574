"""Round one site's numbers until several of its nodes share each, which also caps the extremes."""

import numpy as np
import scipy.sparse as sp

from fedgraph.data.matrices import Matrix

BLOCK_VALUES = 2**20


def blurred(x: Matrix, least: int) -> Matrix:
    """The matrix with each number of a column in at least `least` rows, if it has that many.

    A number that is as common as that stays, and so do NaN and the zeros of a sparse matrix.

    >>> blurred(np.array([[21, 23, 24, 26, 29, 34, 35, 37, 38, 987654.0]]).T, 5).T
    array([[32., 32., 32., 32., 32., 32., 32., 32., 32., 32.]])
    """
    if least <= 1 or not x.size:
        return x
    if isinstance(x, np.ndarray):
        result, step = np.empty_like(x), max(BLOCK_VALUES // len(x), 1)
        for start in range(0, x.shape[1], step):
            result[:, start : start + step] = _of_rows(x[:, start : start + step].T.copy(), least).T
        return result
    if x.data.min() == x.data.max():
        return x
    x = sp.csr_array(x, copy=True)
    order, lengths = np.lexsort((x.data, x.indices)), np.bincount(x.indices)
    x.data[order] = _shared(x.data[order], lengths[lengths > 0], least)
    x.eliminate_zeros()
    return x


def blurred_values(values: np.ndarray, least: int) -> np.ndarray:
    """`blurred` for one column."""
    return blurred(values[:, None], least)[:, 0]


def _of_rows(rows: np.ndarray, least: int) -> np.ndarray:
    order = rows.argsort(1)
    ordered = np.take_along_axis(rows, order, 1)
    known = ~np.isnan(ordered)
    if known.any():
        lengths = known.sum(1)
        ordered[known] = _shared(ordered[known], lengths[lengths > 0], least)
    np.put_along_axis(rows, order, ordered, 1)
    return rows


def _shared(ordered: np.ndarray, lengths: np.ndarray, least: int) -> np.ndarray:
    """For sorted columns of these lengths, one after the other: the number that replaces each.

    A column is cut into runs of at least `least` numbers, and never between two equal ones.
    """
    column_ends = lengths.cumsum()
    column_starts = column_ends - lengths
    is_last = np.append(ordered[1:] != ordered[:-1], True)
    is_last[column_ends - 1] = True
    tie_ends = np.flatnonzero(is_last) + 1
    ties = np.diff(tie_ends, prepend=0)

    column = column_ends.searchsorted(tie_ends)
    done, left = tie_ends - column_starts[column], column_ends[column] - tie_ends
    passes_a_multiple = done // least > (done - ties) // least
    cuts = np.flatnonzero(passes_a_multiple & (left >= least) | (left == 0))
    cuts = cuts[(np.diff(tie_ends[cuts], prepend=0) >= least) | (left[cuts] == 0)]
    ends, column = tie_ends[cuts], column[cuts]
    sizes = np.diff(ends, prepend=0)

    # A run may span a gap, so it is the tighter half that stands for it.
    low, middle, high = (ordered[at] for at in (ends - sizes, ends - 1 - sizes // 2, ends - 1))
    lower = middle.astype(np.float64) - low <= high.astype(np.float64) - middle
    values = _round_between(np.where(lower, low, middle), np.where(lower, middle, high))

    inner = np.minimum(least, lengths // 2)
    first, last = column_starts + inner, column_ends - 1 - inner
    floors = _round_between(ordered[np.maximum(first - 1, column_starts)], ordered[first])
    caps = _round_between(ordered[last], ordered[np.minimum(last + 1, column_ends - 1)])
    values = values.clip(floors[column], caps[column])

    common = tie_ends[ties >= least]
    values[ends.searchsorted(common)] = ordered[common - 1]
    return values.repeat(sizes)


def _round_between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A number from `low` to `high` with so few binary digits that it tells neither."""
    low, high = low.astype(np.float64), high.astype(np.float64)
    step = np.ldexp(0.5, np.frexp(high - low)[1])
    return np.where(high > low, ((low + high) / 2 / step).round() * step, low)
