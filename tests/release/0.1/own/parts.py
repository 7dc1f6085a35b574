"""A user's own components, written for release 0.1 and upgraded as the changelog says."""

import torch

from fedgraph import Broadcast, ContrastiveLoss, Graph, Shapes, Site, Statistic, Tensors, Totals
from fedgraph.losses import Batch
from fedgraph.nn import Encoder
from fedgraph.server import Server, ServerCallback
from fedgraph.space import Projection


class OneHop(Encoder):
    def __init__(self, width: int = 6) -> None:
        super().__init__()
        self.width = width

    def build(self, in_channels: int) -> None:
        self.weight = torch.nn.Parameter(torch.eye(in_channels, self.width))

    def forward(self, graph: Graph, nodes: torch.Tensor | None = None) -> torch.Tensor:
        h = torch.nn.functional.normalize((graph.x + graph.adjacency @ graph.x) @ self.weight)
        return h if nodes is None else h[nodes]


class Centring(ContrastiveLoss):
    def build(self, encoder: Encoder, in_channels: int) -> None:
        self.offset = torch.nn.Parameter(torch.zeros(encoder.width))

    def forward(self, batch: Batch) -> torch.Tensor:
        gap = batch.h.mean(0) - batch.shared["centre"] - self.offset
        return gap.square().sum() / (self.temperature + self.memory.get("rounds", 0))

    def on_round_end(self, batch: Batch) -> None:
        self.memory["rounds"] = self.memory.get("rounds", torch.tensor(0.0)) + 1


class Centre(Statistic):
    """Each cluster's sum of embeddings, and the length of the filtered features."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        nodes = site.received
        sums, counts = site.group_sums(nodes.h, nodes.clusters, len(nodes.anchors))
        length = site.graph.smoothed.norm(dim=1).sum() * site.broadcast.shared["stretch"]
        return {"sum": sums.sum(0), "nodes": counts.sum(), "length": length}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"sum": (broadcast.width,), "nodes": (), "length": ()}


class ShareCentre(ServerCallback):
    each_round = on_demand = (Centre(),)

    def on_prepare(self, server: Server) -> None:
        rank = server.state.space.find(Projection).basis.shape[1]
        server.state.shared = server.state.shared | {"stretch": torch.tensor(1 / rank)}

    def on_setup(self, server: Server) -> None:
        self.on_round_end(server, {"Centre": server.exchange(Centre())})

    def on_round_end(self, server: Server, totals: Totals) -> None:
        state, centre = server.state, totals["Centre"]
        state.shared = state.shared | {"centre": (centre["sum"] / centre["nodes"]).float()}
        state.memory["lengths"] = [*state.memory.get("lengths", []), float(centre["length"])]

    def on_finish(self, server: Server) -> None:
        memory = server.state.memory
        server.state.warnings["own"] = (
            f"{len(memory['lengths'])} lengths near {memory['lengths'][-1]:.1f}, "
            f"{memory['evidence']['chosen']} clusters."
        )
