"""FedIIH's encoder: each edge passes on the factors in which its two nodes agree."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import dropout, leaky_relu, normalize

from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.methods.supervised import Classifier
from fedgraph.nn.encoders import Linear
from fedgraph.nn.sparse import matmul, transposed_matmul, with_values


def route(graph: Graph, x: Tensor, iterations: int) -> Tensor:
    """One routing layer. It has no parameters, and `x` has shape (factors, n, d)."""
    u = x = normalize(x.float(), dim=2).contiguous()
    for _ in range(iterations):
        agreement = [_EdgeProducts.apply(graph.adjacency, *pair) for pair in zip(u, x, strict=True)]
        shares = torch.stack(agreement).softmax(0) * graph.edge_weight
        sums = [_EdgeSums.apply(graph.adjacency, *pair) for pair in zip(shares, x, strict=True)]
        u = normalize(x + torch.stack(sums), dim=2)
    return u


class FactorClassifier(Classifier):
    """A linear map to several factors, routing layers, and a linear head on all factors.

    Args:
        factors: The number of factors, J.
        factor_width: The width of each, d.
        layers: The routing layers before the head. As many more give a node's posterior.
        iterations: The routing steps in a layer.
        dropout: The share of values to drop after each layer in training.
    """

    def __init__(
        self,
        factors: int = 2,
        factor_width: int = 128,
        layers: int = 2,
        iterations: int = 6,
        dropout: float = 0.3,
    ) -> None:
        super().__init__()
        require(
            min(factors, factor_width, layers, iterations) > 0 and 0 <= dropout < 1,
            "FactorClassifier needs positive sizes, and a dropout of at least 0 and below 1.",
        )
        self.factors, self.factor_width, self.layers = factors, factor_width, layers
        self.iterations, self.dropout = iterations, dropout
        self.hidden_width = factors * factor_width

    def build(self, in_channels: int) -> None:
        self.input = Linear(in_channels, self.hidden_width, bias=False)

    def hidden(self, graph: Graph) -> Tensor:
        return self.routed(graph, self.input(graph.x))

    def routed(self, graph: Graph, x: Tensor) -> Tensor:
        """A stack of routing layers, from and to shape (n, factors * d)."""
        x = x.unflatten(1, (self.factors, -1)).transpose(0, 1)
        for _ in range(self.layers):
            x = dropout(leaky_relu(route(graph, x, self.iterations)), self.dropout, self.training)
        return x.transpose(0, 1).flatten(1)


# Gathering a row for each edge would say the same in one line, at five times the cost.
def _edge_products(adjacency: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return torch.sparse.sampled_addmm(adjacency, a, b.T, beta=0).values()


class _EdgeProducts(torch.autograd.Function):
    """The product of a_i and b_j for each stored edge (i, j)."""

    @staticmethod
    def forward(ctx: Any, adjacency: Tensor, a: Tensor, b: Tensor) -> Tensor:
        ctx.adjacency = adjacency
        ctx.save_for_backward(a, b)
        return _edge_products(adjacency, a, b)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        a, b = (saved.detach() for saved in ctx.saved_tensors)
        edges = with_values(ctx.adjacency, gradient.contiguous())
        return None, matmul(edges, b), transposed_matmul(edges, a)


class _EdgeSums(torch.autograd.Function):
    """For each node i, the sum over its edges (i, j) of the edge's share times x_j."""

    @staticmethod
    def forward(ctx: Any, adjacency: Tensor, shares: Tensor, x: Tensor) -> Tensor:
        ctx.edges = with_values(adjacency, shares.detach())
        ctx.save_for_backward(x)
        return matmul(ctx.edges, x.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        (x,) = ctx.saved_tensors
        return None, _edge_products(ctx.edges, gradient, x), transposed_matmul(ctx.edges, gradient)
