"""Federated k-means steps on the anchors."""

import torch
from torch import Tensor

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Broadcast, Tensors, Totals
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.nn.kmeans import move_to_means
from fedgraph.protocol.needs import ANCHORS

# Anchors have converged when none moves by more than this share of their mean length.
TOLERANCE = 2e-3


def anchor_shapes(anchors: Tensor | None) -> Shapes:
    """The shapes of a reply with a sum and a count for each anchor."""
    shape = (0, 0) if anchors is None else tuple(anchors.shape)
    return {"sums": shape, "counts": shape[:1]}


class ClusterSums(Statistic):
    """Each cluster's sum of embeddings and its size, to move its anchor."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        nodes, weights = site.received, site.graph.completeness
        sums, counts = site.group_sums(nodes.h, nodes.clusters, len(nodes.anchors), weights)
        return {"sums": sums, "counts": counts.float()}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return anchor_shapes(broadcast.anchors)


class LloydStep(ServerCallback):
    """Move each anchor to the mean of its nodes: once a round, and until they settle at both ends.

    Args:
        setup_steps: The most steps before round 1. Each is an exchange.
        final_steps: The most steps before the final assignment.
    """

    each_round = on_demand = (ClusterSums(),)
    needs = (ANCHORS,)
    adjustable = ("final_steps",)

    def __init__(self, setup_steps: int = 8, final_steps: int = 20) -> None:
        self.setup_steps, self.final_steps = setup_steps, final_steps
        self.after = (ANCHORS,) if setup_steps else ()

    def on_setup(self, server: Server) -> None:
        converge(server, self.setup_steps)

    def on_round_end(self, server: Server, totals: Totals) -> None:
        server.state.anchors = move_to_means(server.anchors, **totals["ClusterSums"])

    def on_finish(self, server: Server) -> None:
        converge(server, self.final_steps)


def converge(server: Server, max_steps: int) -> None:
    """Run Lloyd steps, one exchange each, until the anchors settle."""
    for _ in range(max_steps):
        before = server.anchors
        server.state.anchors = move_to_means(before, **server.exchange(ClusterSums()))
        moved = torch.linalg.vector_norm(server.anchors - before, dim=1).max()
        if moved <= TOLERANCE * before.norm(dim=1).mean():
            break
