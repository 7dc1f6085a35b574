"""A classifier on the embeddings. It trains on pseudo-labels, except in `fedgraph classify`."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.losses import Batch, Loss
from fedgraph.nn import Encoder
from fedgraph.protocol.needs import FIXED_COUNT

UNKNOWN = -1
CONFIDENT_SHARE = 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelledGraph(Graph):
    """A graph with the classes of its training nodes. Only `fedgraph classify` makes one."""

    targets: Tensor


def targets_of(batch: Batch) -> Tensor:
    """All nodes' classes, or `UNKNOWN`. In clustering, they are the confident nodes' clusters."""
    if isinstance(batch.graph, LabelledGraph):
        return batch.graph.targets
    return torch.where(batch.received.confident(CONFIDENT_SHARE), batch.received.clusters, UNKNOWN)


def known_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean cross-entropy of the nodes with a target, or 0 if none has one."""
    total = cross_entropy(logits, targets, ignore_index=UNKNOWN, reduction="sum")
    return total / (targets != UNKNOWN).sum().clamp(min=1)


class ClassifierLoss(Loss):
    """The cross-entropy of a linear head. Needs `DefaultCount`, for its number of outputs."""

    head: nn.Module
    needs = (FIXED_COUNT,)

    def build(self, encoder: Encoder, in_channels: int) -> None:
        require(self.num_clusters, f"{type(self).__name__} needs DefaultCount in model.server.")
        self.head = nn.Linear(encoder.width, self.num_clusters)

    def on_round_start(self, batch: Batch) -> None:
        self.targets = targets_of(batch).clone()
        self.idle = bool((self.targets == UNKNOWN).all())

    def forward(self, batch: Batch) -> Tensor:
        # With no gradient there is no step, in which weight decay alone would shrink the model.
        return torch.zeros((), device=batch.graph.device) if self.idle else self.loss(batch)

    def loss(self, batch: Batch) -> Tensor:
        """The loss at a site that has targets."""
        return known_cross_entropy(self.head(batch.h), self.targets[batch.nodes])
