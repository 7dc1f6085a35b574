"""The stage that links a site's rows, and the server step that adds it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from fedgraph.core.callback import ServerCallback
from fedgraph.core.server import Server
from fedgraph.core.space import FeatureSpace, Stage
from fedgraph.data.graph import Graph, to_matrix, to_tensor, undirected
from fedgraph.errors import require
from fedgraph.protocol.needs import SCALING
from fedgraph.steps.neighbours.search import nearest_rows, reduced, shared_counts

# A small table gets fewer neighbours, or its links would join everything.
NODES_PER_NEIGHBOUR = 6


@dataclass(frozen=True, eq=False)
class NeighbourEdges(Stage):
    """If the site has no edges, link each node to its nearest in the shared feature space.

    Attributes:
        count: The neighbours of each node.
        scaling: The stages that put the columns on one scale, as plain data.
    """

    keeps_columns = corrects_input = True

    count: int
    scaling: dict[str, Any]

    def neighbours(self, graph: Graph) -> int:
        """How many each node of a graph as given will get."""
        if graph.edge_weight.numel() or graph.border:
            return 0
        return min(self.count, graph.num_nodes // NODES_PER_NEIGHBOUR)

    def apply(self, graph: Graph) -> Graph:
        if not (count := self.neighbours(graph)):
            return graph
        scaled = FeatureSpace.from_plain(self.scaling).apply(graph)
        order = graph.in_order(torch.arange(graph.num_nodes)).cpu().numpy()
        rows, complete = (
            reduced(to_matrix(scaled.x)[order]),
            scaled.node_weight.cpu().numpy()[order],
        )
        del scaled
        # Nodes that lack the same cells must not find each other, so only fuller ones are sought.
        sought = np.flatnonzero(complete >= np.median(complete))
        found = nearest_rows(rows, rows if len(sought) == len(rows) else rows[sought], count + 1)
        real, nearest = (found >= 0) & rows.any(1, keepdims=True), sought.astype(np.int32)[found]
        # A link across a thin border joins nodes that have few neighbours in common.
        weights = shared_counts(nearest)[real].clip(1).astype(np.float32) ** 2
        sources, targets = order.repeat(real.sum(1)), order[nearest[real]]
        adjacency = undirected(sources, targets, graph.num_nodes, weights)
        adjacency.data /= adjacency.data.sum() / max(adjacency.nnz, 1)
        return replace(graph, adjacency=to_tensor(adjacency).to(graph.device))


class NearestNeighbours(ServerCallback):
    """Have each site that has no edges link its nodes to their nearest. It costs no exchange.

    Args:
        count: The neighbours of each node.
    """

    needs = after = (SCALING,)

    def __init__(self, count: int = 15) -> None:
        require(count > 0, f"NearestNeighbours needs a positive count, not {count}.")
        self.count = count

    def on_prepare(self, server: Server) -> None:
        space = server.state.space
        scaling = space.without_corrections().up_to_mixing().to_plain()
        server.state.space = space.with_stage(NeighbourEdges(self.count, scaling))
