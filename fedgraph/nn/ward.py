"""Ward's hierarchical clustering of weighted points, which SciPy and scikit-learn do not offer."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor


@dataclass(frozen=True)
class Merges:
    """The merges of m points, cheapest first.

    Attributes:
        pairs: A point of each of the two groups that a merge joins, shape (merges, 2).
        costs: By how much each merge raises the sum of squared distances to the groups' means.
        num_points: m.
    """

    pairs: np.ndarray
    costs: np.ndarray
    num_points: int

    def cut(self, count: int) -> Tensor:
        """Each point's group, numbered from 0, once only `count` groups are left."""
        first, second = self.pairs[: max(self.num_points - count, 0)].T
        joined = sp.csr_array((np.ones(len(first)), (first, second)), (self.num_points,) * 2)
        return torch.from_numpy(connected_components(joined, directed=False)[1]).long()

    def jump(self, count: int) -> float:
        """How much dearer the merge that leaves `count` groups behind is than the one before."""
        done = self.num_points - count
        if not 0 < done < len(self.costs):
            return 0.0
        return float(self.costs[done] / max(self.costs[done - 1], 1e-12))


def ward(points: Tensor, weights: Tensor, parents: Tensor | None = None) -> Merges:
    """Merge the points, shape (m, d). With `parents`, only points of one parent are merged.

    Two groups that are each other's cheapest partner stay so whatever else merges. So each pass
    merges all such pairs at once.
    """
    means, sizes = points.numpy().astype(np.float64), weights.numpy().astype(np.float64)
    alive, pairs, costs = np.arange(len(means)), [np.zeros((0, 2), int)], [np.zeros(0)]
    while len(alive) > 1:
        table = _merge_costs(means[alive], sizes[alive])
        if parents is not None:
            table[parents.numpy()[alive] != parents.numpy()[alive, None]] = np.inf
        partner, rows = table.argmin(1), np.arange(len(alive))
        cost = table[rows, partner]
        mutual = (partner[partner] == rows) & (rows < partner) & np.isfinite(cost)
        if not mutual.any():
            break
        kept, gone = alive[mutual], alive[partner[mutual]]
        share = sizes[gone] / (sizes[kept] + sizes[gone])
        means[kept] += share[:, None] * (means[gone] - means[kept])
        sizes[kept] += sizes[gone]
        pairs.append(np.column_stack([kept, gone]))
        costs.append(cost[mutual])
        alive = np.setdiff1d(alive, gone)
    order = np.concatenate(costs).argsort(kind="stable")
    return Merges(np.concatenate(pairs)[order], np.concatenate(costs)[order], len(means))


def _merge_costs(means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each pair, `|a - b|^2 / (1 / n_a + 1 / n_b)`. The table is exactly symmetric."""
    table = means @ means.T
    norms = table.diagonal().copy()
    table *= -2
    table += norms + norms[:, None]
    table /= 1 / sizes + 1 / sizes[:, None]
    np.fill_diagonal(table, np.inf)
    return np.maximum(table, 0, out=table)
