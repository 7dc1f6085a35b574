"""The pre-trained network as a site's encoder."""

from pathlib import Path

from torch import Tensor

from fedgraph.data import Graph
from fedgraph.methods.ofag.network import filter_responses, read_network
from fedgraph.nn import Encoder
from fedgraph.nn.encoders import rows

# Users' checkpoints depend on this file, so better weights must take another name.
SHIPPED_WEIGHTS = Path(__file__).with_name("weights.json")


class FrozenFilterEncoder(Encoder):
    """A network that has seen synthetic graphs only. It is frozen, so no weights travel.

    Args:
        weights: A file from `fedgraph pretrain`, in place of the shipped one.
        trained: If false, take the same network with random weights, as a reference.
    """

    unit_length = True

    def __init__(self, weights: str | None = None, trained: bool = True) -> None:
        super().__init__()
        self.path, self.trained = Path(weights or SHIPPED_WEIGHTS), trained

    def build(self, in_channels: int) -> None:
        self.width = in_channels
        self.network = read_network(self.path, self.trained).requires_grad_(False)

    def forward(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        return self.network(rows(filter_responses(graph, self.network.order), nodes))
