"""Federated averaging (Eq. 11)."""

from collections.abc import Sequence

import torch

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Broadcast, Tensors, Totals
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.errors import require
from fedgraph.protocol.needs import AGGREGATION

NODES = "(nodes)"


class WeightSums(Statistic):
    """The trained parameters times the number of nodes, for their weighted average."""

    usable_late = True

    def compute(self, site: Site, request: Tensors) -> Tensors:
        nodes, weights = site.num_nodes, self.upload(site)
        return {name: nodes * weights[name] for name in site.broadcast.weights} | {
            NODES: torch.tensor(nodes)
        }

    def upload(self, site: Site) -> Tensors:
        """The parameters that the site puts forward."""
        return site.client.weights()

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {name: tuple(value.shape) for name, value in broadcast.weights.items()} | {NODES: ()}


def weighted_mean(sums: Tensors) -> Tensors:
    """The average that the totals of a `WeightSums` stand for."""
    return {name: (total / sums[NODES]).float() for name, total in sums.items() if name != NODES}


class FedAvg(ServerCallback):
    """Average the sites' parameters, weighted by their numbers of nodes.

    Args:
        private: Prefixes of parameter names, such as `encoder.layers.1`, that never leave a site.
    """

    each_round: tuple[Statistic, ...] = (WeightSums(),)
    provides = (AGGREGATION,)

    def __init__(self, private: Sequence[str] = ()) -> None:
        self.private = tuple(private)

    def on_setup(self, server: Server) -> None:
        weights = server.state.weights
        for prefix in self.private:
            require(
                any(name.startswith(prefix) for name in weights),
                f"FedAvg: no parameter starts with '{prefix}'. They are: {', '.join(weights)}.",
            )
        server.state.weights = {k: v for k, v in weights.items() if not k.startswith(self.private)}

    def on_round_end(self, server: Server, totals: Totals) -> None:
        server.state.weights = weighted_mean(totals[self.each_round[0].name])
