"""Layered encoders, and the decoder that trains them to reconstruct features."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn.functional import normalize

from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.losses import Batch, Loss
from fedgraph.nn import Encoder
from fedgraph.nn.encoders import Linear, rows
from fedgraph.nn.filter import propagate


class MLPEncoder(Encoder):
    """Linear layers with ReLU between them. It never looks at an edge.

    Args:
        widths: The output width of each layer.
        unit_length: Whether to scale embeddings to length 1.
        dropout: The share of hidden values to drop in training.
        he_start: Take He's larger start and no biases, which would drown features of length 1.
    """

    def __init__(
        self,
        widths: Sequence[int] = (128, 32),
        unit_length: bool = True,
        dropout: float = 0.0,
        he_start: bool = False,
    ) -> None:
        super().__init__()
        require(widths and min(widths) > 0, "widths needs at least one number, and all positive.")
        require(0 <= dropout < 1, f"dropout must be at least 0 and below 1, not {dropout}.")
        self.he_start = he_start
        self.activation = nn.Sequential(nn.ReLU(), nn.Dropout(dropout))
        self.widths, self.width, self.unit_length = list(widths), widths[-1], unit_length

    def build(self, in_channels: int) -> None:
        sizes = pairwise([in_channels, *self.widths])
        self.layers = nn.ModuleList(Linear(*pair, bias=not self.he_start) for pair in sizes)
        if self.he_start:
            for weight in self.layers.parameters():
                nn.init.kaiming_uniform_(weight.T, nonlinearity="relu")

    def forward(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        x = graph.x
        if nodes is not None and not x.is_sparse_csr:
            x, nodes = x[nodes], None
        for index, layer in enumerate(self.layers):
            x = layer(self.activation(x) if index else x)
        return self._finish(x, nodes)

    def _finish(self, x: Tensor, nodes: Tensor | None) -> Tensor:
        return normalize(rows(x, nodes)) if self.unit_length else rows(x, nodes)


class GCNEncoder(MLPEncoder):
    """A graph convolutional network: each linear layer is followed by one hop."""

    def forward(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        return self._finish(self.convolve(graph), nodes)

    def convolve(self, graph: Graph) -> Tensor:
        """The last layer's output for all nodes, at its own length."""
        x = graph.x
        for index, layer in enumerate(self.layers):
            x = propagate(graph, layer(self.activation(x) if index else x))
        return x


class ReconstructionLoss(Loss):
    """The squared error, summed over features, of a linear decoder on the embeddings."""

    def build(self, encoder: Encoder, in_channels: int) -> None:
        self.decoder = Linear(encoder.width, in_channels)

    def forward(self, batch: Batch) -> Tensor:
        features = batch.graph.x.to_dense()[batch.nodes]
        return (self.decoder(batch.h) - features).square().sum(1).mean()
