"""The low-pass graph filter of Eq. 1."""

from typing import Any

import torch
from torch import Tensor

from fedgraph.data.graph import Graph
from fedgraph.nn.sparse import matmul


def propagate(graph: Graph, x: Tensor) -> Tensor:
    """One hop: `Â x`, where `Â = D^-1/2 (A + I) D^-1/2` and `x` has shape (n, d)."""
    return _Propagate.apply(x.float(), graph)


def low_pass(graph: Graph, x: Tensor, alpha: float, depth: int) -> Tensor:
    """Eq. 1: the sum over l from 0 to `depth` of `(alpha / (alpha + 1) Â)^l x / (alpha + 1)`."""
    total = x = x.float()
    for _ in range(depth):
        total = propagate(graph, total).mul_(alpha / (alpha + 1)).add_(x)
    return total / (alpha + 1)


class _Propagate(torch.autograd.Function):
    """`Â` is symmetric, so the gradient is one more hop, and no activation needs keeping."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, graph: Graph) -> Tensor:
        ctx.graph = graph
        scale = (graph.degree + 1).rsqrt().unsqueeze(1)
        scaled = x * scale
        return matmul(graph.adjacency, scaled).add_(scaled).mul_(scale)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return propagate(ctx.graph, gradient), None
