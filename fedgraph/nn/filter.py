"""The low-pass graph filter of Eq. 1."""

from typing import Any

import torch
from torch import Tensor

from fedgraph.data.graph import Graph
from fedgraph.nn.sparse import matmul

# A hop reads rows at random. Of a large matrix, a few columns at a time keep more of them cached.
LARGE, BLOCK_COLUMNS = 2**21, 32


def propagate(graph: Graph, x: Tensor) -> Tensor:
    """One hop: `Â x`, where `Â = D^-1/2 (A + I) D^-1/2` and `x` has shape (n, d)."""
    return _Propagate.apply(x.float(), graph)


def low_pass(graph: Graph, x: Tensor, alpha: float, depth: int) -> Tensor:
    """Eq. 1: the sum over l from 0 to `depth` of `(alpha / (alpha + 1) Â)^l x / (alpha + 1)`."""
    return _LowPass.apply(x.float(), graph, alpha, depth)


class _LowPass(torch.autograd.Function):
    """The filter is symmetric, so its gradient is the filter, and no activation needs keeping."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, graph: Graph, alpha: float, depth: int) -> Tensor:
        ctx.arguments = (graph, alpha, depth)
        # Between hops, rows stay scaled by D^-1/2, which saves two passes over them for each.
        scale = (graph.degree + 1).rsqrt().unsqueeze(1)
        decay, result = scale.square() * (alpha / (alpha + 1)), torch.empty_like(x)
        large = x.is_cpu and x.numel() > LARGE
        for start in range(0, x.shape[1], width := BLOCK_COLUMNS if large else x.shape[1]):
            total = first = x[:, start : start + width] * scale
            for _ in range(depth):
                summed = matmul(graph.adjacency, total).add_(total)
                total = torch.addcmul(first, summed, decay, out=summed)
            torch.div(total, scale * (alpha + 1), out=result[:, start : start + width])
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        graph, alpha, depth = ctx.arguments
        return low_pass(graph, gradient, alpha, depth), None, None, None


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
