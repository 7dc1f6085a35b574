"""The default node loss."""

import torch
from torch import Tensor

from fedgraph.losses.base import Batch, ContrastiveLoss
from fedgraph.losses.negatives import log_mean_similarity, moments
from fedgraph.protocol.needs import MOMENTS


def node_loss(
    z: Tensor, h: Tensor, mean: Tensor, second_moment: Tensor, temperature: float
) -> Tensor:
    """Eq. 8 both ways: the mean of `-2 z . h / tau + log D(z) + log D(h)`, on unit rows."""
    repulsion = log_mean_similarity(torch.cat([z, h]), mean, second_moment, temperature)
    return (repulsion.sum() - (z * h).sum() * (2 / temperature)) / len(h)


class NodeLoss(ContrastiveLoss):
    """Make a node's two views agree, against the nodes of all sites."""

    needs = (MOMENTS,)

    def forward(self, batch: Batch) -> Tensor:
        return node_loss(
            batch.unit(batch.z), batch.unit(batch.h), *moments(batch), self.temperature
        )
