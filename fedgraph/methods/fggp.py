"""FGGP (Wan et al., AAAI 2024): class prototypes that hold across two views, and across sites."""

import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn.functional import softplus

from fedgraph.core.messages import Broadcast, Tensors, Totals
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes
from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.losses import Batch
from fedgraph.methods.classifier import known_cross_entropy
from fedgraph.methods.pseudo_labels import training_targets
from fedgraph.methods.supervised import (
    Classifier,
    GCNClassifier,
    SupervisedLoss,
    as_classifier,
    at_most,
    believed_classes,
    cosine_links,
    cosines,
)
from fedgraph.nn.encoders import rows
from fedgraph.nn.kmeans import group_sums
from fedgraph.protocol.needs import AGGREGATION
from fedgraph.server import Server, ServerCallback, SingleUpload

PROTOTYPES = "encoder.prototypes"
PROTOTYPES_PER_CLASS, NEIGHBOURS = 8, 3
# Turns cosines into probabilities. It changes the reported confidence, and no node's class.
SHARPNESS = 10.0
FAINTEST_EDGE = 1e-3


def class_prototypes(hidden: Tensor, logits: Tensor, targets: Tensor) -> Tensor:
    """Each class's mean of `hidden`, weighted by confidence. It is zero for an empty class."""
    classes, confidence = believed_classes(logits, targets)
    confidence, count = confidence.unsqueeze(1), logits.shape[1]
    sums = group_sums(hidden * confidence, classes, count)
    return sums / group_sums(confidence, classes, count).clamp(min=1e-12)


def prototype_contrast(second: Tensor, first: Tensor, temperature: float) -> Tensor:
    """InfoNCE that pairs the two views' prototypes of a class, over the classes that both have."""
    both = first.any(1) & second.any(1)
    logits = cosines(second[both], first[both]) / temperature
    return known_cross_entropy(logits, torch.arange(len(logits), device=logits.device))


def balanced_edge_loss(logits: Tensor, linked: Tensor) -> Tensor:
    """Binary cross-entropy in which the links and the other pairs each weigh a half."""
    links, others = softplus(-logits) * linked, softplus(logits) * ~linked
    return (links.sum() / linked.sum() + others.sum() / (~linked).sum().clamp(min=1)) / 2


def sampled_adjacency(logits: Tensor, temperature: float, generator: torch.Generator) -> Tensor:
    """Symmetric sparse edge weights, from a Gumbel-softmax over each row of the logits."""
    gumbel = -torch.rand(logits.shape, generator=generator).clamp(min=1e-12).log().neg().log()
    shares = ((logits.detach() + gumbel.to(logits.device)) / temperature).softmax(1)
    weights = ((shares + shares.T) / 2).fill_diagonal_(0)
    return (weights * (weights >= FAINTEST_EDGE)).to_sparse_csr()


def finch(points: Tensor) -> Tensor:
    """The group means at FINCH's last level with several groups, or its first. Largest first."""

    def linked_groups(means: Tensor) -> Tensor:
        links = cosine_links(means, 1).numpy()
        return torch.from_numpy(connected_components(links, directed=False)[1]).long()

    groups = linked_groups(points)
    while True:
        sizes = groups.bincount()
        means = group_sums(points, groups, len(sizes)) / sizes.unsqueeze(1)
        coarser = linked_groups(means)
        if not coarser.any():
            return means[sizes.argsort(descending=True, stable=True)]
        groups = coarser[groups]


class PrototypeClassifier(GCNClassifier):
    """A `GCNClassifier` that trains its head, and predicts by the server's nearest prototype.

    Until `PrototypeClustering` has stored one, it predicts by its head.
    """

    shares_buffers = True
    prototypes: Tensor

    def build_for_count(self, num_clusters: int) -> None:
        super().build_for_count(num_clusters)
        shape = (num_clusters, PROTOTYPES_PER_CLASS, self.hidden_width)
        self.register_buffer("prototypes", torch.zeros(shape))

    def forward(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        stored = self.prototypes.any(2)
        if not stored.any():
            return super().forward(graph, nodes)
        similarity = cosines(rows(self.hidden(graph), nodes), self.prototypes.flatten(0, 1))
        similarity = similarity.unflatten(1, stored.shape).masked_fill(~stored, -torch.inf)
        return (SHARPNESS * similarity.amax(2)).softmax(1)


class TwoViewLoss(SupervisedLoss):
    """Cross-entropy on the graph and on a sampled one, an edge loss, and a prototype contrast.

    Args:
        weight: The weight of the whole loss.
        temperature: The divisor in the sampling of edges, and in the contrast.
        max_nodes: The most nodes in a round's second view, which pairs each with all.
    """

    def __init__(self, weight: float = 1.0, temperature: float = 0.5, max_nodes: int = 256) -> None:
        super().__init__(weight)
        require(
            min(temperature, max_nodes) > 0,
            "TwoViewLoss needs a positive temperature and max_nodes.",
        )
        self.temperature, self.max_nodes = temperature, max_nodes

    def on_round_start(self, batch: Batch) -> None:
        graph = batch.graph
        self.nodes = at_most(self.max_nodes, batch.nodes, batch.generator)
        self.features = graph.x.to_dense()[self.nodes]
        # The target graph A*: the received model's neighbours, self-loops and the site's edges.
        self.linked = cosine_links(
            as_classifier(batch.encoder).hidden(graph)[self.nodes], NEIGHBOURS
        )
        self.linked.fill_diagonal_(True)
        places = torch.full_like(batch.nodes, -1)
        places[self.nodes] = batch.nodes[: len(self.nodes)]
        ends = places[graph.edge_index]
        sources, targets = ends[:, (ends >= 0).all(0)]
        self.linked[sources, targets] = True

    def loss(self, batch: Batch, model: Classifier, targets: Tensor) -> Tensor:
        hidden = model.hidden(batch.graph).float()
        edge_logits = (hidden[self.nodes] @ hidden[self.nodes].T).float()
        view = Graph(
            self.features, sampled_adjacency(edge_logits, self.temperature, batch.generator)
        )
        # At full size, these logits would push the unlinked nodes of one class apart.
        total, prototypes = balanced_edge_loss(edge_logits / model.hidden_width, self.linked), []
        for seen, known in ((model.hidden(view).float(), targets[self.nodes]), (hidden, targets)):
            logits = model.head(seen).float()
            total = total + known_cross_entropy(logits, known)
            prototypes.append(class_prototypes(seen, logits, known))
        return total + prototype_contrast(prototypes[0], prototypes[1], self.temperature)


class ClassPrototypes(SingleUpload):
    """The site's mean hidden vector of each class, for the server to cluster and predict by."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        model, targets = as_classifier(site.encoder), training_targets(site.graph)
        hidden = model.hidden(site.graph)
        logits = model.head(hidden)
        allowed = site.large_enough(believed_classes(logits, targets)[0], model.width)
        return {"prototypes": class_prototypes(hidden, logits, targets) * allowed.unsqueeze(1)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        count, _, width = broadcast.weights[PROTOTYPES].shape
        return {"prototypes": (count, width)}


class PrototypeClustering(ServerCallback):
    """Cluster each class's prototypes with FINCH, and store the means in the model.

    A class that no site sent keeps those that it had.
    """

    each_round = (ClassPrototypes(),)
    needs = after = (AGGREGATION,)

    def on_setup(self, server: Server) -> None:
        require(
            PROTOTYPES in server.state.weights,
            "PrototypeClustering needs PrototypeClassifier as model.encoder.",
        )

    def on_round_end(self, server: Server, totals: Totals) -> None:
        stored = server.state.weights[PROTOTYPES].clone()
        for slots, sent in zip(
            stored, totals["ClassPrototypes"]["prototypes"].unbind(1), strict=True
        ):
            if sent.any():
                means = finch(sent[sent.any(1)])[: len(slots)]
                slots.zero_()[: len(means)] = means
        server.state.weights = server.state.weights | {PROTOTYPES: stored}
