"""The community loss as printed (Eq. 7)."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.core.loss import Batch, ContrastiveLoss
from fedgraph.errors import require
from fedgraph.nn.kmeans import nearest, nearest_share


def paper_community_loss(
    h: Tensor, anchors: Tensor, clusters: Tensor, temperature: float
) -> Tensor:
    """Eq. 7, summed over the rows of `h`. The negatives compare a node's anchor with the others."""
    anchors = normalize(anchors)
    between = (anchors @ anchors.T / temperature).float().fill_diagonal_(-torch.inf)
    positive = (normalize(h) * anchors[clusters]).sum(1) / temperature
    return (torch.logaddexp(positive, between.logsumexp(1)[clusters]) - positive).sum()


class PaperCommunityLoss(ContrastiveLoss):
    """Pull each anchor's nearest nodes towards it. Nodes are assigned anew at every step.

    Args:
        weight: The term's weight in the objective, lambda.
        temperature: The divisor of cosines, tau.
        share: The share of each anchor's nodes that count as confident, beta.
    """

    def __init__(self, weight: float = 1.0, temperature: float = 1.0, share: float = 0.5) -> None:
        super().__init__(weight, temperature)
        require(0 < share <= 1, f"share must be above 0 and at most 1, not {share}.")
        self.share = share

    def forward(self, batch: Batch) -> Tensor:
        with torch.autocast(batch.h.device.type, enabled=False):
            clusters, distances = nearest(batch.h.detach(), batch.anchors)
        chosen = nearest_share(clusters, distances, self.share)
        return paper_community_loss(
            batch.h[chosen], batch.anchors, clusters[chosen], self.temperature
        )
