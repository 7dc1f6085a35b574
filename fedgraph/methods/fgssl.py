"""FGSSL (Huang et al., IJCAI 2023): the received model guides the classes and the structure."""

import torch
from torch import Tensor

from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.losses import Batch
from fedgraph.methods.classifier import UNKNOWN, known_cross_entropy
from fedgraph.methods.supervised import Classifier, SupervisedLoss, as_classifier, at_most, cosines
from fedgraph.methods.views import RandomView
from fedgraph.nn.kmeans import group_sums

WEAK, STRONG = RandomView(drop=0.3, mask=0.3), RandomView(drop=0.8, mask=0.5)


def semantic_contrast(
    local: Tensor, received: Tensor, classes: Tensor, temperature: float
) -> Tensor:
    """L_sem: a node under the local model should pick its class's nodes under the received one."""
    log_shares = (cosines(local, received) / temperature).log_softmax(1)
    alike = classes.unsqueeze(1) == classes
    return -((log_shares * alike).sum(1) / alike.sum(1)).mean()


def neighbour_log_shares(graph: Graph, logits: Tensor, temperature: float) -> Tensor:
    """For each stored edge (i, j), the log-softmax over i's neighbours of their products with i."""
    sources, targets = graph.edge_index
    scores = (logits.index_select(0, sources) * logits.index_select(0, targets)).sum(1)
    scores = scores / temperature
    highest = scores.new_zeros(graph.num_nodes)
    highest.scatter_reduce_(0, sources, scores.detach(), "amax", include_self=False)
    scores = scores - highest[sources]
    return scores - group_sums(scores.exp(), sources, graph.num_nodes)[sources].log()


def structure_divergence(local: Tensor, received: Tensor, num_nodes: int) -> Tensor:
    """L_str: the mean over nodes of KL(received ‖ local), from two `neighbour_log_shares`."""
    return (received.exp() * (received - local)).sum() / num_nodes


class CalibrationLoss(SupervisedLoss):
    """Cross-entropy, and two terms that tie a strong view to the received model's weak view.

    Args:
        weight: The weight of the whole loss.
        semantic: The weight of the contrast by class, lambda_C.
        structural: The weight of the divergence over neighbours, lambda_D.
        temperature: The divisor of cosines in the contrast.
        omega: The divisor of the products of neighbours' logits.
        max_nodes: The most training nodes that one step contrasts.
    """

    def __init__(
        self,
        weight: float = 1.0,
        semantic: float = 1.0,
        structural: float = 1.0,
        temperature: float = 0.1,
        omega: float = 5.0,
        max_nodes: int = 512,
    ) -> None:
        super().__init__(weight)
        require(
            min(temperature, omega, max_nodes) > 0,
            "CalibrationLoss needs a positive temperature, omega and max_nodes.",
        )
        self.semantic, self.structural, self.max_nodes = semantic, structural, max_nodes
        self.temperature, self.omega = temperature, omega

    def on_round_start(self, batch: Batch) -> None:
        model = as_classifier(batch.encoder)
        self.received = model.hidden(_view(WEAK, batch))
        logits = model.head(self.received)
        self.received_shares = neighbour_log_shares(batch.graph, logits, self.omega)

    def loss(self, batch: Batch, model: Classifier, targets: Tensor) -> Tensor:
        graph, hidden = batch.graph, model.hidden(_view(STRONG, batch))
        known = at_most(self.max_nodes, torch.where(targets != UNKNOWN)[0], batch.generator)
        pair = hidden[known], self.received[known]
        shares = neighbour_log_shares(graph, model.head(hidden).float(), self.omega)
        return (
            known_cross_entropy(model.logits(graph), targets)
            + self.semantic * semantic_contrast(*pair, targets[known], self.temperature)
            + self.structural * structure_divergence(shares, self.received_shares, graph.num_nodes)
        )


def _view(view: RandomView, batch: Batch) -> Graph:
    return view(Graph(batch.graph.x, batch.graph.adjacency), batch.generator)
