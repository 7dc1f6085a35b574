"""Encoders: they turn a graph into two views of each node."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fedgraph.data.graph import Graph
from fedgraph.errors import require
from fedgraph.nn.filter import low_pass
from fedgraph.nn.sparse import DENSE_SHARE, matmul
from fedgraph.protocol.needs import PROJECTION, Need


class Encoder(nn.Module):
    """Base class. Store settings in `__init__`, and create parameters in `build`.

    Attributes:
        width: The number of embedding columns, once built.
        unit_length: Whether every embedding has length 1, which saves losses from scaling it.
        needs: What the method must have for the encoder to work.
        shares_buffers: Whether its floating-point buffers travel with its parameters.
    """

    width: int
    unit_length = False
    needs: tuple[Need, ...] = ()
    shares_buffers = False

    def build(self, in_channels: int) -> None:
        """Create the parameters, now that the number of features is known."""

    def build_for_count(self, num_clusters: int) -> None:
        """After `build`, create what depends on the number of clusters. It is 0 if still open."""

    def forward(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        """The topology view H of the given nodes, or of all. Clustering uses this view."""
        raise NotImplementedError

    def unfiltered(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        """The feature view Z: what the encoder makes of each node without its edges."""
        return self(graph.without_edges(), nodes)

    def views(self, graph: Graph, nodes: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """H and, if it arises on the way to H, Z. Override it to spare a step the second pass."""
        return self(graph, nodes), None


def rows(matrix: Tensor, nodes: Tensor | None) -> Tensor:
    """The given rows of a dense matrix, or all of it."""
    return matrix if nodes is None else matrix.index_select(0, nodes)


class Linear(nn.Module):
    """A linear layer whose input may be sparse."""

    def __init__(self, in_channels: int, out_channels: int, bias: bool = True) -> None:
        super().__init__()
        bound = in_channels**-0.5
        self.weight = nn.Parameter(torch.empty(in_channels, out_channels).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(out_channels)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        if x.is_sparse_csr and x.values().numel() > DENSE_SHARE * x.numel():
            x = x.to_dense()
        product = matmul(x, self.weight)
        return product if self.bias is None else product + self.bias


class FilterEncoder(Encoder):
    """Eq. 1 as printed: one linear layer, then the low-pass filter, at every step.

    Args:
        width: The embedding width, d.
        alpha: The smoothing strength.
        depth: The number of hops, L.
        unit_length: Whether to scale embeddings to length 1. The paper does not.
    """

    def __init__(
        self, width: int = 500, alpha: float = 10.0, depth: int = 4, unit_length: bool = False
    ) -> None:
        super().__init__()
        require(width > 0 and alpha > 0, "FilterEncoder needs a positive width and alpha.")
        self.width, self.alpha, self.depth, self.unit_length = width, alpha, depth, unit_length

    def build(self, in_channels: int) -> None:
        self.linear = Linear(in_channels, self.width)

    def forward(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        return self.views(graph, nodes)[0]

    def views(self, graph: Graph, nodes: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        z = self.linear(graph.x)
        h = low_pass(graph, z, self.alpha, self.depth)
        return self._finish(h, nodes), self._finish(z, nodes)

    def unfiltered(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        return self._finish(self.linear(graph.x), nodes)

    def _finish(self, embedding: Tensor, nodes: Tensor | None) -> Tensor:
        return normalize(rows(embedding, nodes)) if self.unit_length else rows(embedding, nodes)


class SpectralEncoder(Encoder):
    """A linear map of features that `SpectralStart` has projected and filtered once.

    It starts as the leading principal directions, and its embeddings have length 1. A step reads
    only the rows of its batch, so its cost does not depend on the size of the graph.

    Args:
        width: The embedding width, capped at the number of projected features.
    """

    unit_length = True
    needs = (PROJECTION,)

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        require(width > 0, f"SpectralEncoder needs a positive width, not {width}.")
        self.width = width

    def build(self, in_channels: int) -> None:
        self.width = min(self.width, in_channels)
        self.weight = nn.Parameter(torch.eye(in_channels, self.width))

    def forward(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        require(graph.smoothed is not None, "SpectralEncoder needs SpectralStart in model.server.")
        assert graph.smoothed is not None
        return normalize(rows(graph.smoothed, nodes) @ self.weight)

    def unfiltered(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        return normalize(rows(graph.x, nodes) @ self.weight)


class MixingEncoder(SpectralEncoder):
    """A `SpectralEncoder` that adds two things to a node's filtered features, for clustering.

    One is its unfiltered features. The other is a constant last coordinate, which keeps the nodes
    near the federation's mean together, where length 1 alone would scatter them. The losses see
    neither: they would find such views alike with no help from the edges. So `own_weight` and
    `constant` get no gradient, and `FilterChoice` sets them.
    """

    def build(self, in_channels: int) -> None:
        super().build(in_channels)
        self.own_weight = nn.Parameter(torch.zeros(()))
        self.constant = nn.Parameter(torch.zeros(()))

    def forward(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        if self.training or graph.smoothed is None:
            return super().forward(graph, nodes)
        filtered, plain = (rows(view, nodes) @ self.weight for view in (graph.smoothed, graph.x))
        return self._with_constant(filtered + self.own_weight * plain)

    def unfiltered(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        if self.training:
            return super().unfiltered(graph, nodes)
        return self._with_constant(rows(graph.x, nodes) @ self.weight)

    def _with_constant(self, embedding: Tensor) -> Tensor:
        embedding[:, -1] += self.constant
        return normalize(embedding)
