"""Clustering scores as pure functions of tables that add up across sites.

Everything is computed in float64: pair counts overflow int64 products near 100,000 nodes.
"""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor


def contingency_table(preds: Tensor, target: Tensor, num_classes: int, num_clusters: int) -> Tensor:
    """Count nodes by class (rows) and cluster (columns), skipping negative, unknown classes."""
    known = target >= 0
    cells = target[known] * num_clusters + preds[known]
    counts = torch.bincount(cells, minlength=num_classes * num_clusters)
    return counts.view(num_classes, num_clusters).double()


def accuracy(table: Tensor) -> Tensor:
    """Accuracy under the best one-to-one matching. Nodes of unmatched clusters are errors."""
    return table[best_matching(table)].sum() / table.sum()


def macro_f1(table: Tensor) -> Tensor:
    """Mean F1 over the classes present, under the same matching. Unmatched classes score 0."""
    return _pair_f1(table)[best_matching(table)].sum() / table.sum(1).count_nonzero()


def normalized_mutual_info(table: Tensor) -> Tensor:
    """Mutual information over the arithmetic mean of the two entropies."""
    joint = table / table.sum()
    if joint.count_nonzero() == 1:
        return joint.new_tensor(1.0)
    marginal = torch.special.entr(joint.sum(0)).sum() + torch.special.entr(joint.sum(1)).sum()
    return (2 * (marginal - torch.special.entr(joint).sum()) / marginal).clamp(0, 1)


def adjusted_rand(table: Tensor) -> Tensor:
    """Agreement on pairs of nodes, corrected for chance."""
    together, in_class, in_cluster, total = (
        (counts * (counts - 1) / 2).sum()
        for counts in (table, table.sum(1), table.sum(0), table.sum())
    )
    if together == in_class == in_cluster:
        return table.new_tensor(1.0)
    expected = in_class * (in_cluster / total)
    return (together - expected) / ((in_class + in_cluster) / 2 - expected)


def edge_totals(preds: Tensor, adjacency: Tensor, num_clusters: int) -> tuple[Tensor, Tensor]:
    """Each cluster's internal edge weight and its volume, counting both directions of an edge."""
    sources = preds.int().repeat_interleave(adjacency.crow_indices().diff())
    internal = sources == preds.int().index_select(0, adjacency.col_indices())
    totals = torch.bincount(2 * sources + internal, adjacency.values().double(), 2 * num_clusters)
    totals = totals.view(num_clusters, 2).double()
    return totals[:, 1], totals.sum(1)


def modularity(internal: Tensor, volume: Tensor) -> Tensor:
    """The share of edge weight inside clusters, less the share expected by chance."""
    total = volume.sum().clamp(min=torch.finfo(volume.dtype).tiny)
    return internal.sum() / total - (volume / total).square().sum()


def conductance(internal: Tensor, volume: Tensor) -> Tensor:
    """The mean over clusters of cut weight over the smaller side's volume. Lower is better."""
    smaller_side = torch.minimum(volume, volume.sum() - volume)
    ratios = ((volume - internal) / smaller_side)[smaller_side > 0]
    return ratios.sum() / max(len(ratios), 1)


def _pair_f1(table: Tensor) -> Tensor:
    return 2 * table / (table.sum(1, keepdim=True) + table.sum(0, keepdim=True)).clamp(min=1)


def best_matching(table: Tensor) -> tuple[Tensor, Tensor]:
    # F1 breaks ties, so that renaming clusters changes no score. It sums to less than one node.
    gain = table + _pair_f1(table) / (len(table) + 1)
    rows, columns = linear_sum_assignment(gain.cpu().numpy(), maximize=True)
    return torch.from_numpy(rows), torch.from_numpy(columns)
