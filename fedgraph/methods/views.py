"""Random views of a graph, for the methods that compare them."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fedgraph.data import Graph
from fedgraph.errors import require


@dataclass(frozen=True)
class RandomView:
    """Drops a share of the edges, and sets a share of the feature entries to zero."""

    drop: float
    mask: float

    def __post_init__(self) -> None:
        require(0 <= self.drop <= 1 and 0 <= self.mask <= 1, "drop and mask must be from 0 to 1.")

    def __call__(self, graph: Graph, generator: torch.Generator) -> Graph:
        def spared(like: Tensor, share: float) -> Tensor:
            return (torch.rand(like.shape, generator=generator) >= share).to(like.device)

        def masked(x: Tensor) -> Tensor:
            x = x.clone()
            values = x.values() if x.is_sparse_csr else x
            values *= spared(values, self.mask)
            return x

        sources, targets, weights = graph.edges()
        kept = (sources < targets) & spared(weights, self.drop)
        ends = torch.stack([sources[kept], targets[kept]])
        view = graph.with_edges(ends.flatten(), ends.flip(0).flatten(), weights[kept].repeat(2))
        channels = {name: masked(channel) for name, channel in graph.channels.items()}
        return replace(view, x=masked(graph.x), channels=channels)
