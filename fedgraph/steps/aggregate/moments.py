"""The moments of all sites' embeddings, which stand in for negatives."""

import torch

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Broadcast, Tensors, Totals
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.losses.negatives import MEAN, SECOND_MOMENT
from fedgraph.protocol.needs import MOMENTS


class MomentSums(Statistic):
    """The sum of the unit embeddings and of their outer products, which stand in for negatives."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        h = torch.nn.functional.normalize(site.unbundled.h)
        return {"first": h.sum(0), "second": h.T @ h, "nodes": torch.tensor(len(h))}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"first": (broadcast.width,), "second": (broadcast.width,) * 2, "nodes": ()}


class EmbeddingMoments(ServerCallback):
    """Broadcast the federation's mean and second moment, for `NodeLoss` and `TopologyLoss`."""

    each_round = on_demand = (MomentSums(),)
    provides = (MOMENTS,)

    def on_setup(self, server: Server) -> None:
        self._share(server, server.exchange(MomentSums()))

    def on_round_end(self, server: Server, totals: Totals) -> None:
        self._share(server, totals["MomentSums"])

    def _share(self, server: Server, sums: Tensors) -> None:
        means = {MEAN: sums["first"], SECOND_MOMENT: sums["second"]}
        server.state.shared = server.state.shared | {
            key: (total / sums["nodes"]).float() for key, total in means.items()
        }
