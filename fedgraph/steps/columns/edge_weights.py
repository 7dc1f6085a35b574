"""The stage that keeps a few huge edge weights from drowning out all others."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fedgraph.core.space import Stage
from fedgraph.data.graph import Graph
from fedgraph.nn.sparse import with_values

HEAVIEST = 20


def weight_cap(weights: Tensor) -> float:
    """The lowest cap that is `HEAVIEST` times the mean of the capped weights, and above most."""
    if not len(weights) or weights.max() <= HEAVIEST * weights.min():
        return torch.inf
    cap = HEAVIEST * float(weights.median())
    for _ in range(50):
        before, cap = cap, HEAVIEST * float(weights.clamp(max=cap).mean())
        if abs(cap - before) <= 1e-3 * cap or cap >= weights.max():
            break
    return cap


@dataclass(frozen=True, eq=False)
class CappedWeights(Stage):
    """Cap the edge weights, and give them a mean of 1 again."""

    keeps_columns = True

    def apply(self, graph: Graph) -> Graph:
        weights, border = graph.edge_weight, graph.border
        if border:
            weights = torch.cat([weights, border.adjacency.values()])
        if (cap := weight_cap(weights)) == torch.inf:
            return graph
        capped = weights.clamp(max=cap)
        inner, outer = (capped / capped.mean()).tensor_split([len(graph.edge_weight)])
        border = border and replace(border, adjacency=with_values(border.adjacency, outer))
        return replace(graph, adjacency=with_values(graph.adjacency, inner), border=border)
