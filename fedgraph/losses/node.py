"""The default node loss."""

import torch
from torch import Tensor

from fedgraph.core.loss import Batch, ContrastiveLoss
from fedgraph.losses.negatives import log_mean_similarity, moments
from fedgraph.protocol.needs import MOMENTS


def node_terms(
    z: Tensor, h: Tensor, log_d_z: Tensor, log_d_h: Tensor, temperature: float
) -> Tensor:
    """Eq. 8 both ways: `-2 z . h / tau + log D(z) + log D(h)` for each unit row."""
    return log_d_z + log_d_h - (z * h).sum(-1) * (2 / temperature)


def node_loss(
    z: Tensor, h: Tensor, mean: Tensor, second_moment: Tensor, temperature: float
) -> Tensor:
    """The mean of `node_terms`."""
    log_d_z, log_d_h = log_mean_similarity(torch.stack([z, h]), mean, second_moment, temperature)
    return node_terms(z, h, log_d_z, log_d_h, temperature).mean()


class NodeLoss(ContrastiveLoss):
    """Make a node's two views agree, against the nodes of all sites."""

    needs = (MOMENTS,)

    def forward(self, batch: Batch) -> Tensor:
        return node_loss(
            batch.unit(batch.z), batch.unit(batch.h), *moments(batch), self.temperature
        )
