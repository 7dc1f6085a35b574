"""Remove from one site's features those that only a few of its nodes have."""

import numpy as np

from fedgraph.data.matrices import Matrix


def without_rare(x: Matrix, least: int) -> Matrix:
    """The matrix as if no row had a column that is non-zero in fewer than `least` of them.

    In a dense matrix NaN is an empty cell. A rare value becomes 0 or, if its column has no 0, NaN.
    """
    if least <= 1:
        return x
    if isinstance(x, np.ndarray):
        present = (x != 0) & ~np.isnan(x)
        rare = present & (present.sum(0) < least)
        absent = np.where((x == 0).any(0), 0, np.nan).astype(x.dtype)
        return np.where(rare, absent, x) if rare.any() else x
    x = x.copy()
    x.sum_duplicates()  # A node counts once, however often it has a word.
    holders = np.bincount(x.indices[x.data != 0], minlength=x.shape[1])
    x.data[holders[x.indices] < least] = 0
    x.eliminate_zeros()
    return x
