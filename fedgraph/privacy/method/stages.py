"""How a site assigns its own nodes under the private model. Nothing here is uploaded."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from fedgraph.core.messages import Tensors
from fedgraph.core.space import Stage
from fedgraph.data.graph import Graph, to_matrix, to_tensor
from fedgraph.errors import require
from fedgraph.nn import Encoder
from fedgraph.nn.encoders import rows
from fedgraph.nn.filter import low_pass
from fedgraph.nn.sparse import matmul
from fedgraph.privacy.method.rows import scaled_rows
from fedgraph.protocol.needs import Need
from fedgraph.steps.columns.scaled import Scaling

MEMBERSHIPS = Need("each node's memberships", "add PrivateClustering to model.server")
# The factor of a cosine, before the softmax over the cells.
SHARPNESS = 10.0


@dataclass(frozen=True, eq=False)
class BoundedScaling(Scaling):
    """A `Scaling` that first clips the standardised columns, and maps them to [-1, 1].

    Attributes:
        low: The lowest value of each of them.
        high: The highest.
    """

    low: Tensor
    high: Tensor

    @classmethod
    def of(cls, request: Tensors) -> Self:
        columns = torch.cat([request["numbers"], request["words"]])
        shift = torch.cat([request["shift"], torch.zeros_like(request["weights"])])
        scale = torch.cat([request["scale"], request["weights"]])
        count = len(request["numbers"])
        return cls(columns, shift, scale, count, False, request["low"], request["high"])

    def apply(self, graph: Graph) -> Graph:
        first, rest = slice(self.standardised), slice(self.standardised, None)
        numbers = (self.columns[first], self.low, self.high, self.shift[first], self.scale[first])
        arguments = (part.numpy() for part in (*numbers, self.columns[rest], self.scale[rest]))
        scaled = scaled_rows(to_matrix(graph.x), *arguments)
        return replace(graph, x=to_tensor(scaled).to(graph.device))


@dataclass(frozen=True, eq=False)
class Memberships(Stage):
    """How much more a node's own features place it in each cluster than those of all nodes do.

    Attributes:
        basis: The principal directions, shape (F, r).
        centre: The mean row in that basis.
        cells: Each cell's direction, shape (m, r).
        groups: Each cell's cluster, shape (m,).
        shares: Each cluster's share of all nodes.
    """

    basis: Tensor
    centre: Tensor
    cells: Tensor
    groups: Tensor
    shares: Tensor

    def apply(self, graph: Graph) -> Graph:
        parts = (self.basis, self.centre, self.cells, one_hot(self.groups), self.shares)
        basis, centre, cells, members, shares = (part.float().to(graph.device) for part in parts)
        cosines = normalize(matmul(graph.x, basis) - centre) @ cells.T
        return replace(graph, x=(SHARPNESS * cosines).softmax(1) @ members - shares)

    def width(self, in_width: int) -> int:
        return len(self.shares)


class FilteredMemberships(Encoder):
    """The memberships of a node and of those around it. The largest is the node's cluster.

    Args:
        alpha: The smoothing strength.
        depth: The number of hops.
    """

    unit_length = True
    needs = (MEMBERSHIPS,)

    def __init__(self, alpha: float = 30.0, depth: int = 4) -> None:
        super().__init__()
        require(alpha > 0 and depth >= 0, "FilteredMemberships needs a positive alpha and depth.")
        self.alpha, self.depth = alpha, depth

    def build(self, in_channels: int) -> None:
        self.width = in_channels

    def forward(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        return normalize(rows(low_pass(graph, graph.x, self.alpha, self.depth), nodes))
