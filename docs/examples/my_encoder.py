from torch import Tensor
from torch.nn.functional import normalize
from torch_geometric.nn import GCNConv

from fedgraph import Graph
from fedgraph.nn import Encoder


class ConvEncoder(Encoder):
    unit_length = True

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.width = width

    def build(self, in_channels: int) -> None:
        self.conv = GCNConv(in_channels, self.width, bias=False)

    def forward(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        h = normalize(self.conv(graph.x.to_dense(), graph.edge_index, graph.edge_weight))
        return h if nodes is None else h[nodes]
