"""FedSPA (Tan et al., CVPR 2025): channels by the kind of edge, and averaging by agreement."""

from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes
from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.methods.acm import ACMClassifier, ACMLayer, mix_channels, small_parameter
from fedgraph.methods.classifier import UNKNOWN, known_cross_entropy
from fedgraph.methods.pseudo_labels import training_targets
from fedgraph.methods.supervised import as_classifier
from fedgraph.nn.sparse import matmul
from fedgraph.server import Server, SingleUpload, SingleUploadAggregation, SiteWeights, Uploads

KINDS = ("same", "different")
COLUMN_SHARE = 0.2

# Every layer of every step asks for a graph's edges by kind. An entry lasts as long as its graph.
_BY_KIND: WeakKeyDictionary[Graph, list[Tensor]] = WeakKeyDictionary()


def edges_by_kind(graph: Graph) -> list[Tensor]:
    """The parts of `D^-1 A` whose ends have the same target, different ones, or an unknown one."""
    if graph not in _BY_KIND:
        (sources, targets, weights), classes = graph.edges(), training_targets(graph)
        first, second = classes[sources], classes[targets]
        known, weights = (
            (first != UNKNOWN) & (second != UNKNOWN),
            weights / (graph.degree + 1)[sources],
        )
        _BY_KIND[graph] = [
            graph.with_edges(sources[kind], targets[kind], weights[kind]).adjacency
            for kind in (known & (first == second), known & (first != second), ~known)
        ]
    return _BY_KIND[graph]


def roughness(graph: Graph, columns: Tensor) -> Tensor:
    """S: the mean over the given feature columns x of `x^T (D - A) x / x^T x`."""
    x = graph.x.to_dense()[:, columns]
    laplacian_x = graph.degree.unsqueeze(1) * x - matmul(graph.adjacency, x)
    return ((x * laplacian_x).sum(0) / x.square().sum(0).clamp(min=1e-12)).mean()


def agreement_shares(distances: Tensor) -> Tensor:
    """`softmax(-minmax(d))`. Equal distances give equal shares."""
    above = distances - distances.min()
    return (-above / above.max().clamp(min=1e-30)).softmax(0)


class EdgeKindLayer(ACMLayer):
    """Mixes seven channels: low and high pass over each kind of edge, and a node's own."""

    def build_scores(self, width: int) -> None:
        # Each has a row for the low pass, and one for the high.
        self.same, self.different, self.gate = (small_parameter(2, width) for _ in range(3))
        self.own_vector, self.mixing = small_parameter(width), small_parameter(7, 7)

    def forward(self, graph: Graph, x: Tensor) -> Tensor:
        *passes, unfiltered = self.filtered(graph, x)
        channels, scores = [], []
        for band, values in enumerate(passes):
            same, different, unknown = (matmul(edges, values) for edges in edges_by_kind(graph))
            vectors = torch.stack([self.same[band], self.different[band], self.gate[band]], dim=1)
            as_same, as_different, gate = (unknown @ vectors).unbind(1)
            blended = as_same.lerp(as_different, gate.sigmoid())
            channels += [same, different, unknown]
            scores += [same @ self.same[band], different @ self.different[band], blended]
        scores.append(unfiltered @ self.own_vector)
        return mix_channels([*channels, unfiltered], torch.stack(scores, dim=1), self.mixing)


class EdgeKindClassifier(ACMClassifier):
    """An `ACMClassifier` whose layers tell edges apart by the training targets at their ends."""

    layer_class = EdgeKindLayer


def _vectors_of(kind: str, weights: Tensors) -> list[str]:
    return [name for name in weights if name.endswith(f".{kind}")]


class Homophily(SingleUpload):
    """How rough the features are over the edges, and the squared gradient of the score vectors."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        graph, width = site.graph, site.graph.x.shape[1]
        columns = torch.randperm(width, generator=site.generator)[
            : max(1, round(COLUMN_SHARE * width))
        ]
        names = [name for kind in KINDS for name in _vectors_of(kind, site.broadcast.weights)]
        with torch.enable_grad():
            logits = as_classifier(site.encoder).logits(graph)
            loss = known_cross_entropy(logits, training_targets(graph))
            gradients = torch.autograd.grad(loss, [site.client.get_parameter(n) for n in names])
        fisher = (
            torch.cat([gradient.flatten() for gradient in gradients]).square().view(len(KINDS), -1)
        )
        return {"fisher": fisher, "roughness": roughness(graph, columns.to(graph.device))}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        weights = broadcast.weights
        size = sum(weights[name].numel() for name in _vectors_of(KINDS[0], weights))
        return {"fisher": (len(KINDS), size), "roughness": ()}


class HomophilyAveraging(SingleUploadAggregation):
    """Average with more weight on the sites that are like the others.

    For the score vectors of each kind of edge, that means alike in their squared gradients. For all
    other parameters, it means alike in the roughness of their features.
    """

    each_round = (SiteWeights(), Homophily())

    def __init__(self) -> None:  # It takes no `private`: the rule needs every score vector.
        super().__init__()

    def on_setup(self, server: Server) -> None:
        require(
            _vectors_of(KINDS[0], server.state.weights),
            "HomophilyAveraging needs EdgeKindClassifier as model.encoder.",
        )

    def aggregate(self, server: Server, uploads: Uploads) -> None:
        roughness = uploads.extras["roughness"]
        usual = roughness @ uploads.nodes / uploads.nodes.sum()
        weights = uploads.mean(agreement_shares((roughness - usual).abs()))
        for kind, fisher in zip(KINDS, uploads.extras["fisher"].unbind(1), strict=True):
            mean = uploads.mean(agreement_shares((fisher - fisher.mean(0)).abs().sum(1)))
            weights |= {name: mean[name] for name in _vectors_of(kind, weights)}
        server.state.weights = weights
