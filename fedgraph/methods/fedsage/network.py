"""FedSage+'s model: a generator of missing neighbours, and a GraphSAGE on the mended graph."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.methods.supervised import Classifier
from fedgraph.nn.sparse import matmul
from fedgraph.seeding import make_generator

MAX_NEIGHBOURS = 5


def mend(graph: Graph, counts: Tensor, features: Tensor) -> Graph:
    """The graph with new leaves, after its own nodes: each node's first `counts`, rounded down.

    Args:
        graph: The graph to mend.
        counts: How many neighbours each node lacks, shape (n,).
        features: Each node's candidates, shape (n, MAX_NEIGHBOURS, F).
    """
    used = torch.arange(1, MAX_NEIGHBOURS + 1, device=graph.device) <= counts.unsqueeze(1)
    parents = used.nonzero()[:, 0]
    size = graph.num_nodes + len(parents)
    leaves = torch.arange(graph.num_nodes, size, device=graph.device)
    added = torch.stack([parents, leaves])
    entries = torch.cat([graph.edge_index, added, added.flip(0)], dim=1)
    # A leaf's edge weighs as much as the site's own do on average.
    typical = graph.edge_weight.mean().nan_to_num(1.0)
    weights = torch.cat([graph.edge_weight, typical.expand(2 * len(parents))])
    adjacency = torch.sparse_coo_tensor(entries, weights, (size, size), check_invariants=False)
    x = torch.cat([graph.x.to_dense(), features[used].float()])
    return Graph(x, adjacency.coalesce().to_sparse_csr())


class GraphSage(nn.Module):
    """Each layer maps a node together with the mean of its neighbours."""

    def __init__(self, in_channels: int, widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        sizes = pairwise([in_channels, *widths])
        self.layers = nn.ModuleList(nn.Linear(2 * size, width, bias=False) for size, width in sizes)
        self.activation = nn.Sequential(nn.ReLU(), nn.Dropout(dropout))

    def forward(self, graph: Graph, x: Tensor) -> Tensor:
        for index, layer in enumerate(self.layers):
            x = self.activation(x) if index else x
            mean = matmul(graph.adjacency, x) / graph.degree.clamp(min=1e-12).unsqueeze(1)
            x = layer(torch.cat([x, mean], dim=1))
        return x


class NeighbourGenerator(nn.Module):
    """Says how many neighbours each node lacks, and draws their features."""

    def __init__(self, in_channels: int, widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.encoder = GraphSage(in_channels, [widths[0]] * 2, dropout=0.0)
        self.count = nn.Linear(widths[0], 1)
        nn.init.constant_(self.count.bias, 0.5)  # Past the ReLU, and short of a first leaf.
        sizes = pairwise([*widths, MAX_NEIGHBOURS * in_channels])
        self.decoder = nn.ModuleList(nn.Linear(*pair) for pair in sizes)
        self.dropout = dropout

    def forward(self, graph: Graph, x: Tensor, noise: Tensor, drop: bool) -> tuple[Tensor, Tensor]:
        embedding = self.encoder(graph, x)
        *inner, last = self.decoder
        hidden = embedding + noise
        for layer in inner:
            hidden = layer(hidden).relu()
        features = last(nn.functional.dropout(hidden, self.dropout, drop)).tanh()
        counts = self.count(embedding).relu().flatten()
        return counts.float(), features.unflatten(1, (MAX_NEIGHBOURS, -1)).float()


class MendingSage(Classifier):
    """A GraphSAGE classifier on the graph that the site's own generator has mended.

    Args:
        widths: The output width of each GraphSAGE layer of the classifier.
        generator_widths: The width of the generator's embedding, and then of its hidden layers.
        mending_rounds: The first rounds, in which the generator trains.
        hidden_share: The share of a site's nodes to hide then, for the generator to restore.
        dropout: The share of hidden values to drop in training.
        gain: A factor on the features, as in `GCNClassifier`.
    """

    def __init__(
        self,
        widths: Sequence[int] = (64, 64),
        generator_widths: Sequence[int] = (128, 256, 2048),
        mending_rounds: int = 10,
        hidden_share: float = 0.2,
        dropout: float = 0.5,
        gain: float = 8.0,
    ) -> None:
        super().__init__()
        require(
            widths and generator_widths and min(*widths, *generator_widths) > 0,
            "widths and generator_widths each need at least one number, and all positive.",
        )
        require(mending_rounds >= 0, "mending_rounds must not be negative.")
        require(
            0 < hidden_share < 1 and 0 <= dropout < 1,
            "hidden_share must be above 0, dropout at least 0, and both below 1.",
        )
        self.widths, self.generator_widths = list(widths), list(generator_widths)
        self.mending_rounds, self.hidden_share = mending_rounds, hidden_share
        self.dropout, self.gain, self.hidden_width = dropout, gain, widths[-1]

    def build(self, in_channels: int) -> None:
        self.body = GraphSage(in_channels, self.widths, self.dropout)
        self.generator = NeighbourGenerator(in_channels, self.generator_widths, self.dropout)
        self.seed = int(torch.randint(2**31, ()))  # Of the draws that are the same in every round.

    def generate(self, graph: Graph, draws: torch.Generator | None = None) -> tuple[Tensor, Tensor]:
        """Counts and features for `mend`. Without `draws`, the same generator gives the same."""
        source = make_generator(self.seed, "noise") if draws is None else draws
        noise = torch.randn(graph.num_nodes, self.generator_widths[0], generator=source)
        x = self.gain * graph.x.to_dense()
        return self.generator(graph, x, noise.to(graph.device), drop=draws is not None)

    def hidden(self, graph: Graph) -> Tensor:
        with torch.no_grad():
            generated = self.generate(graph)
        return self.hidden_when_mended(graph, *generated)

    def hidden_when_mended(self, graph: Graph, counts: Tensor, features: Tensor) -> Tensor:
        """The graph's own nodes as the head receives them, with the given leaves attached."""
        mended = mend(graph, counts, features)
        return self.body(mended, self.gain * mended.x)[: graph.num_nodes]
