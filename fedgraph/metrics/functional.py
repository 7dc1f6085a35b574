"""Clustering scores as pure functions of tables that add up across sites.

Everything is computed in float64: pair counts overflow int64 products near 100,000 nodes.
"""

from collections.abc import Callable
from functools import wraps

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.special import entr
from torch import Tensor

from fedgraph.nn.sparse import link_table


def contingency_table(preds: Tensor, target: Tensor, num_classes: int, num_clusters: int) -> Tensor:
    """Count nodes by class (rows) and cluster (columns), skipping negative, unknown classes."""
    # Unknown classes are counted in a first row, which is cheaper than to select the others.
    cells = (target.clamp(min=-1) + 1) * num_clusters + preds
    counts = torch.bincount(cells, minlength=(num_classes + 1) * num_clusters)
    return counts.view(num_classes + 1, num_clusters)[1:].double()


def _on_table(score: Callable[[np.ndarray], float]) -> Callable[[Tensor], Tensor]:
    """Tables are tiny and every site has one in every round, so they are scored in NumPy."""

    @wraps(score)
    def scored(table: Tensor) -> Tensor:
        with np.errstate(divide="ignore", invalid="ignore"):
            value = score(table.cpu().numpy())
        return torch.scalar_tensor(value, dtype=torch.float64, device=table.device)

    return scored


@_on_table
def accuracy(table: np.ndarray) -> float:
    """Accuracy under the best one-to-one matching. Nodes of unmatched clusters are errors."""
    return table[_matching(table, _pair_f1(table))].sum() / table.sum()


@_on_table
def macro_f1(table: np.ndarray) -> float:
    """Mean F1 over the classes present, under the same matching. Unmatched classes score 0."""
    f1 = _pair_f1(table)
    return f1[_matching(table, f1)].sum() / np.count_nonzero(table.sum(1))


@_on_table
def normalized_mutual_info(table: np.ndarray) -> float:
    """Mutual information over the arithmetic mean of the two entropies."""
    joint = table / table.sum()
    if np.count_nonzero(joint) == 1:
        return 1.0
    marginal = entr(joint.sum(0)).sum() + entr(joint.sum(1)).sum()
    return min(max(2 * (marginal - entr(joint).sum()) / marginal, 0), 1)


@_on_table
def adjusted_rand(table: np.ndarray) -> float:
    """Agreement on pairs of nodes, corrected for chance."""
    together, in_class, in_cluster, total = (
        np.vdot(counts, counts - 1) / 2
        for counts in (table, table.sum(1), table.sum(0), table.sum())
    )
    if together == in_class == in_cluster:
        return 1.0
    expected = in_class * (in_cluster / total)
    return (together - expected) / ((in_class + in_cluster) / 2 - expected)


def edge_totals(preds: Tensor, adjacency: Tensor, num_clusters: int) -> tuple[Tensor, Tensor]:
    """Each cluster's internal edge weight and its volume, counting both directions of an edge."""
    links = link_table(preds, adjacency, num_clusters)
    return links.diag(), links.sum(1)


def modularity(internal: Tensor, volume: Tensor) -> Tensor:
    """The share of edge weight inside clusters, less the share expected by chance."""
    total = volume.sum().clamp(min=torch.finfo(volume.dtype).tiny)
    return internal.sum() / total - (volume / total).square().sum()


def conductance(internal: Tensor, volume: Tensor) -> Tensor:
    """The mean over clusters of cut weight over the smaller side's volume. Lower is better."""
    smaller_side = torch.minimum(volume, volume.sum() - volume)
    ratios = ((volume - internal) / smaller_side)[smaller_side > 0]
    return ratios.sum() / max(len(ratios), 1)


def best_matching(table: Tensor) -> tuple[Tensor, Tensor]:
    """The rows and columns of the one-to-one matching that covers the most nodes."""
    counts = table.cpu().numpy()
    rows, columns = _matching(counts, _pair_f1(counts))
    return torch.from_numpy(rows), torch.from_numpy(columns)


def _pair_f1(table: np.ndarray) -> np.ndarray:
    return 2 * table / np.maximum(table.sum(1, keepdims=True) + table.sum(0), 1)


def _matching(table: np.ndarray, f1: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # F1 breaks ties, so that renaming clusters changes no score. It sums to less than one node.
    return linear_sum_assignment(table + f1 / (len(table) + 1), maximize=True)
