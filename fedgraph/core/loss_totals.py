"""The one statistic that the server itself asks for: the losses of a round."""

import torch

from fedgraph.core.messages import Broadcast, Tensors, Totals
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic


class LossTotals(Statistic):
    """The mean of each loss over the round's steps, times the number of nodes, for the logs."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def compute(self, site: Site, request: Tensors) -> Tensors:
        means = torch.tensor([float(site.losses.get(name, 0.0)) for name in self.names])
        return {"sums": means * site.num_nodes, "nodes": torch.tensor(site.num_nodes)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"sums": (len(self.names),), "nodes": ()}

    def means(self, totals: Totals) -> dict[str, float]:
        """Each loss's mean over all nodes, under its name in the logs."""
        if not self.names:
            return {}
        means = totals[self.name]["sums"] / totals[self.name]["nodes"]
        return {f"loss/{name}": float(mean) for name, mean in zip(self.names, means, strict=True)}
