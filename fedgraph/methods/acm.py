"""Adaptive channel mixing: layers that weigh a node's low-pass, high-pass and own channels."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.methods.supervised import Classifier
from fedgraph.nn.sparse import matmul


def mix_channels(channels: Sequence[Tensor], scores: Tensor, mixing: Tensor) -> Tensor:
    """The sum of c channels, each weighted by `c softmax(sigmoid(scores) mixing / c)`."""
    count = len(channels)
    shares = count * (scores.sigmoid() @ mixing / count).softmax(1)
    total = shares[:, :1] * channels[0]
    for share, channel in zip(shares[:, 1:].split(1, dim=1), channels[1:], strict=True):
        total = total.addcmul(share, channel)
    return total


def small_parameter(*shape: int) -> nn.Parameter:
    bound = shape[-1] ** -0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class ACMLayer(nn.Module):
    """Mixes `ReLU(R X W_L)`, `ReLU((I - R) X W_H)` and `ReLU(X W_S)`, with `R = D^-1 (A + I)`."""

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        # Checkpoints store the weights under these names.
        self.low, self.high, self.own = (nn.Linear(in_channels, width, bias=False) for _ in "LHS")
        self.build_scores(width)

    def build_scores(self, width: int) -> None:
        """Create the parameters that weigh the channels."""
        self.vectors, self.mixing = small_parameter(3, width), small_parameter(3, 3)

    def filtered(self, graph: Graph, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The low-pass, high-pass and own channels."""
        mean = (matmul(graph.adjacency, x) + x) / (graph.degree + 1).unsqueeze(1)
        return self.low(mean).relu(), self.high(x - mean).relu(), self.own(x).relu()

    def forward(self, graph: Graph, x: Tensor) -> Tensor:
        channels = self.filtered(graph, x)
        scores = [channel @ vector for channel, vector in zip(channels, self.vectors, strict=True)]
        return mix_channels(channels, torch.stack(scores, dim=1), self.mixing)


class ACMClassifier(Classifier):
    """Layers of adaptive channel mixing with dropout between them, and then a linear head.

    Args:
        widths: The output width of each layer.
        dropout: The share of hidden values to drop in training.
        gain: A factor on the features, as in `GCNClassifier`.
    """

    layer_class = ACMLayer

    def __init__(
        self, widths: Sequence[int] = (64, 64), dropout: float = 0.1, gain: float = 8.0
    ) -> None:
        super().__init__()
        require(widths and min(widths) > 0, "widths needs at least one number, and all positive.")
        require(0 <= dropout < 1, f"dropout must be at least 0 and below 1, not {dropout}.")
        self.widths, self.dropout, self.gain = list(widths), dropout, gain
        self.hidden_width = widths[-1]

    def build(self, in_channels: int) -> None:
        sizes = pairwise([in_channels, *self.widths])
        self.layers = nn.ModuleList(self.layer_class(*pair) for pair in sizes)

    def hidden(self, graph: Graph) -> Tensor:
        x = self.gain * graph.x.to_dense()
        for index, layer in enumerate(self.layers):
            x = layer(graph, nn.functional.dropout(x, self.dropout, self.training and index > 0))
        return x
