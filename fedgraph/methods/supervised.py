"""What the supervised baselines share: a classifier as the encoder, and a base for their losses."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.losses import Batch, Loss
from fedgraph.methods.classifier import UNKNOWN, known_cross_entropy
from fedgraph.methods.networks import GCNEncoder
from fedgraph.methods.pseudo_labels import training_targets
from fedgraph.nn import Encoder
from fedgraph.nn.encoders import rows
from fedgraph.protocol.needs import FIXED_COUNT


class Classifier(Encoder):
    """An encoder whose embedding is a node's class probabilities. Write `build` and `hidden`.

    Attributes:
        hidden_width: The number of columns of `hidden`, once `build` has run.
        head: The linear map from `hidden` to the logits.
    """

    hidden_width: int
    needs = (FIXED_COUNT,)

    def build_for_count(self, num_clusters: int) -> None:
        name = type(self).__name__
        require(num_clusters, f"{name} needs PseudoLabels or DefaultCount in model.server.")
        # A bias would learn each site's class shares first, and their average picks one class.
        self.head = nn.Linear(self.hidden_width, num_clusters, bias=False)
        self.width = num_clusters

    def hidden(self, graph: Graph) -> Tensor:
        """All nodes as the head receives them, shape (n, hidden_width)."""
        raise NotImplementedError

    def logits(self, graph: Graph) -> Tensor:
        """All nodes' logits, shape (n, classes)."""
        return self.head(self.hidden(graph)).float()

    def forward(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        return rows(self.logits(graph), nodes).softmax(1)


class GCNClassifier(Classifier):
    """Graph convolutions, with ReLU and dropout between them, and then a linear head.

    Args:
        widths: The output width of each convolution.
        dropout: The share of hidden values to drop in training.
        gain: A factor on the features. They arrive with length 1, and the start assumes entries of
            about that size.
    """

    def __init__(
        self, widths: Sequence[int] = (64, 64), dropout: float = 0.5, gain: float = 8.0
    ) -> None:
        super().__init__()
        self.body = GCNEncoder(widths, unit_length=False, dropout=dropout, he_start=True)
        self.widths, self.dropout, self.gain = list(widths), dropout, gain
        self.hidden_width = widths[-1]

    def build(self, in_channels: int) -> None:
        self.body.build(in_channels)

    def hidden(self, graph: Graph) -> Tensor:
        return self.gain * self.body(graph)  # With no biases, the factor can come last.


class SupervisedLoss(Loss):
    """The cross-entropy of a `Classifier` on the training targets. A method overrides `loss`."""

    def build(self, encoder: Encoder, in_channels: int) -> None:
        as_classifier(encoder)

    def forward(self, batch: Batch) -> Tensor:
        everyone = training_targets(batch.graph)
        targets = torch.full_like(everyone, UNKNOWN)
        targets[batch.nodes] = everyone[batch.nodes]
        # With no gradient there is no step, in which weight decay alone would shrink the model.
        if (targets == UNKNOWN).all():
            return torch.zeros((), device=batch.graph.device)
        return self.loss(batch, as_classifier(batch.encoder), targets)

    def loss(self, batch: Batch, model: Classifier, targets: Tensor) -> Tensor:
        """One step's loss. `targets` has a row for every node, and at least one is known."""
        return known_cross_entropy(model.logits(batch.graph), targets)


def as_classifier(encoder: Encoder) -> Classifier:
    """The encoder, or an error if it is no classifier."""
    require(
        isinstance(encoder, Classifier),
        "This method needs a Classifier as model.encoder, such as "
        "fedgraph.methods.supervised.GCNClassifier.",
    )
    assert isinstance(encoder, Classifier)
    return encoder


def believed_classes(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Each node's class and the confidence in it: its target and 1, or else the prediction."""
    probabilities, predicted = logits.detach().softmax(1).max(1)
    known = targets != UNKNOWN
    return torch.where(known, targets, predicted), torch.where(known, 1.0, probabilities)


def at_most(count: int, nodes: Tensor, generator: torch.Generator) -> Tensor:
    """The nodes or, of more, a random `count` of them. It bounds the terms that pair all nodes."""
    if len(nodes) <= count:
        return nodes
    return nodes[torch.randperm(len(nodes), generator=generator)[:count].to(nodes.device)]


def cosines(first: Tensor, second: Tensor) -> Tensor:
    """The cosine of each row of `first` with each row of `second`."""
    return (normalize(first) @ normalize(second).T).float()


def cosine_links(points: Tensor, count: int) -> Tensor:
    """A symmetric mask, shape (n, n), that links each point to the `count` others most like it."""
    similarity = cosines(points, points).detach().fill_diagonal_(-torch.inf)
    closest = similarity.topk(min(count, len(points) - 1)).indices
    links = torch.zeros_like(similarity, dtype=torch.bool).scatter_(1, closest, True)
    return links | links.T
