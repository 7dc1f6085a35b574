"""HYPERION's client: several prototypes a class on the unit sphere, learned from trusted nodes."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fedgraph.errors import require
from fedgraph.losses import Batch
from fedgraph.methods.classifier import UNKNOWN, ClassifierLoss, known_cross_entropy
from fedgraph.methods.views import RandomView
from fedgraph.nn import Encoder
from fedgraph.nn.kmeans import nearest_share

MEANS, PRECISIONS = "prototype_means", "prototype_precisions"
TEMPERATURE = 0.07
VIEWS = 2


def class_logits(z: Tensor, prototypes: Tensor, temperature: float) -> Tensor:
    """Logits under a von Mises-Fisher mixture for each class. `prototypes` is (C, J, d)."""
    return (torch.einsum("nd,cjd->ncj", z, prototypes) / temperature).logsumexp(2)


def structure_loss(prototypes: Tensor, temperature: float) -> Tensor:
    """Minus the log of the share of each prototype's similarity that goes to its own class."""
    classes, per_class = prototypes.shape[:2]
    if per_class == 1:
        return prototypes.new_zeros(())
    flat, places = prototypes.flatten(0, 1), torch.arange(classes * per_class).to(prototypes.device)
    logits = (flat @ flat.T / temperature).masked_fill(places[:, None] == places, -torch.inf)
    same_class = logits.masked_fill(places[:, None] // per_class != places // per_class, -torch.inf)
    return (logits.logsumexp(1) - same_class.logsumexp(1)).mean()


def mahalanobis(z: Tensor, classes: Tensor, means: Tensor, precisions: Tensor) -> Tensor:
    """Each node's squared Mahalanobis distance from its class's prototypes."""
    distances = z.new_zeros(len(z))
    for label in classes.unique():
        offsets = z[classes == label] - means[label]
        distances[classes == label] = (offsets @ precisions[label] * offsets).sum(1)
    return distances


def trusted(targets: Tensor, votes: Tensor, distances: Tensor, prune: float) -> Tensor:
    """The nodes that every view's vote puts at their target, less the `prune` farthest of all.

    Each class keeps its nearest node. One that the model overlooks could otherwise never return.
    """
    near = nearest_share(torch.zeros_like(targets), distances, 1 - prune)
    nearest_of_class = nearest_share(targets, distances, 1 / (len(targets) + 1))
    return (votes == targets).all(0) & near | nearest_of_class


class OnSphere(nn.Module):
    """Scales embeddings to the length at which their entries are about 1."""

    def forward(self, h: Tensor) -> Tensor:
        return normalize(h) * h.shape[1] ** 0.5


class PrototypeLoss(ClassifierLoss):
    """Classify by a head and by prototypes, on trusted nodes. Needs `Purification`.

    A node is trusted if it falls into its target's class in random views too, and not far out.

    Args:
        weight: The term's weight in the objective.
        per_class: Prototypes of each class, J.
        structure: The weight of the loss among prototypes, alpha.
        semantic: The weight of the loss of nodes against prototypes, beta.
        drop: The share of the edges that a view lacks.
        mask: The share of the feature entries that a view lacks.
        prune: The share of a site's training nodes that counts as too far.
        warm_up: The rounds in which all nodes are trusted.
    """

    def __init__(
        self,
        weight: float = 1.0,
        per_class: int = 3,
        structure: float = 0.5,
        semantic: float = 0.5,
        drop: float = 0.2,
        mask: float = 0.2,
        prune: float = 0.1,
        warm_up: int = 10,
    ) -> None:
        super().__init__(weight)
        require(per_class > 0, f"per_class must be at least 1, not {per_class}.")
        require(0 <= prune < 1, f"prune must be at least 0 and below 1, not {prune}.")
        self.per_class, self.structure, self.semantic = per_class, structure, semantic
        self.view, self.prune, self.warm_up = RandomView(drop, mask), prune, warm_up

    def build(self, encoder: Encoder, in_channels: int) -> None:
        super().build(encoder, in_channels)
        width = encoder.width
        self.head = nn.Sequential(OnSphere(), nn.Linear(width, width), nn.ReLU(), self.head)
        start = torch.randn(self.num_clusters, self.per_class, width)
        self.prototypes = nn.Parameter(normalize(start, dim=2))

    def on_round_start(self, batch: Batch) -> None:
        super().on_round_start(batch)
        known = (self.targets != UNKNOWN).nonzero().flatten()
        if batch.round <= self.warm_up or self.idle:
            return
        views = [batch.encoder(self.view(batch.graph, batch.generator)) for _ in range(VIEWS)]
        votes = torch.stack([self._logits(h[known]).argmax(1) for h in (batch.received.h, *views)])
        z, classes = normalize(batch.received.h[known]), self.targets[known]
        spread = (batch.need(key, "Purification") for key in (MEANS, PRECISIONS))
        kept = trusted(classes, votes, mahalanobis(z, classes, *spread), self.prune)
        self.targets[known[~kept]] = UNKNOWN

    def loss(self, batch: Batch) -> Tensor:
        semantic = known_cross_entropy(self._logits(batch.h), self.targets[batch.nodes])
        structure = structure_loss(normalize(self.prototypes, dim=2), TEMPERATURE)
        return super().loss(batch) + self.structure * structure + self.semantic * semantic

    def _logits(self, h: Tensor) -> Tensor:
        return class_logits(normalize(h), normalize(self.prototypes, dim=2), TEMPERATURE)
