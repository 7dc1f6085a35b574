"""SimCLR, SimSiam and BYOL on two random views of a graph, in their standard forms."""

from typing import Literal

import torch
from torch import Tensor, cosine_similarity, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy, normalize

from fedgraph.losses import Batch, Loss
from fedgraph.methods.views import RandomView
from fedgraph.nn import Encoder

Objective = Literal["simclr", "simsiam", "byol"]

TEMPERATURE = 0.5
TARGET_MOMENTUM = 0.99


def info_nce(views: Tensor, temperature: float) -> Tensor:
    """Pick out each node's other view among all nodes', both ways. `views` has shape (2, b, d)."""
    first, second = normalize(views, dim=2)
    logits, partners = first @ second.T / temperature, torch.arange(len(first), device=first.device)
    return (cross_entropy(logits, partners) + cross_entropy(logits.T, partners)) / 2


def prediction_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """Minus the mean cosine of each view's prediction to the other view's fixed target."""
    return -cosine_similarity(predictions, targets.detach().flip(0), dim=2).mean()


class Agreement(nn.Module):
    """An objective on embeddings of one width, with the predictor that it needs."""

    def __init__(self, objective: Objective, width: int) -> None:
        super().__init__()
        layers = (nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.predictor = None if objective == "simclr" else nn.Sequential(*layers)

    def forward(self, views: Tensor, targets: Tensor) -> Tensor:
        if self.predictor is None:
            return info_nce(views, TEMPERATURE)
        return prediction_loss(self.predictor(views), targets)


class SelfSupervisedLoss(Loss):
    """Make a node's embeddings in two random views agree.

    Args:
        weight: The term's weight in the objective.
        objective: How agreement is measured.
        drop: The share of the edges that a view lacks.
        mask: The share of the feature entries that a view lacks.
    """

    def __init__(
        self,
        weight: float = 1.0,
        objective: Objective = "simclr",
        drop: float = 0.2,
        mask: float = 0.2,
    ) -> None:
        super().__init__(weight)
        self.objective, self.view = objective, RandomView(drop, mask)

    def build(self, encoder: Encoder, in_channels: int) -> None:
        self.agreement = Agreement(self.objective, encoder.width)

    def forward(self, batch: Batch) -> Tensor:
        views, targets = self.encode(batch)
        return self.agreement(views[:, batch.nodes], targets[:, batch.nodes])

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """All nodes in both views, and their targets, each of shape (2, n, d)."""
        graphs = [self.view(batch.graph, batch.generator) for _ in range(2)]
        views = torch.stack([batch.encoder(graph) for graph in graphs]).float()
        if self.objective != "byol":
            return views, views
        with torch.no_grad():
            self.memory = {
                name: weight.lerp(self.memory.get(name, weight), TARGET_MOMENTUM)
                for name, weight in batch.encoder.named_parameters()
            }
            targets = [functional_call(batch.encoder, self.memory, (graph,)) for graph in graphs]
        return views, torch.stack(targets).float()
