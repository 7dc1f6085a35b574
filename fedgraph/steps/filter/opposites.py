"""The stage for graphs whose links join unlike nodes."""

from dataclasses import dataclass, replace

from torch import Tensor

from fedgraph.core.space import Stage
from fedgraph.data.graph import SMOOTHED, Graph
from fedgraph.nn.sparse import matmul


@dataclass(frozen=True, eq=False)
class Opposites(Stage):
    """In some directions, mix a node's value with the opposite of its neighbours' mean.

    Attributes:
        directions: Orthonormal columns, shape (rank, r).
        own: The weight of the node's own value in each, shape (r,).
        neighbours: The weight of its neighbours' mean, which is negative, shape (r,).
    """

    directions: Tensor
    own: Tensor
    neighbours: Tensor

    def apply(self, graph: Graph) -> Graph:
        directions, kept, neighbours = (part.to(graph.device) for part in vars(self).values())
        values = graph.x @ directions
        around, degree = matmul(graph.adjacency, values), graph.degree
        if (border := graph.border) and border.nearest is not None:
            rows = graph.extended.x @ directions
            around += matmul(border.to_groups(border.nearest, len(rows)), rows)
            degree = graph.whole_degree
        around /= degree.clamp(min=1e-12).unsqueeze(1)
        mixed = graph.x + ((kept - 1) * values + neighbours * around) @ directions.T
        return replace(graph, channels={**graph.channels, SMOOTHED: mixed})
