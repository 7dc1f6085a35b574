"""The default community loss."""

from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.core.loss import Batch, ContrastiveLoss
from fedgraph.errors import require


def community_terms(
    h: Tensor, anchors: Tensor, clusters: Tensor, confident: Tensor, temperature: float
) -> Tensor:
    """Cross-entropy over each unit row's cosines to the anchors, or 0 where not `confident`."""
    # With the nodes last, the softmax runs over many of them at once.
    logits = (normalize(anchors, dim=-1) / temperature) @ h.mT
    log_likelihood = logits.float().log_softmax(-2).gather(-2, clusters.unsqueeze(-2)).squeeze(-2)
    return -log_likelihood * confident


def community_loss(
    h: Tensor, anchors: Tensor, clusters: Tensor, confident: Tensor, temperature: float
) -> Tensor:
    """The mean of `community_terms`."""
    return community_terms(h, anchors, clusters, confident, temperature).mean()


class CommunityLoss(ContrastiveLoss):
    """Pull confident nodes towards their anchor, and push them from the other anchors.

    Args:
        weight: The term's weight in the objective, lambda.
        temperature: The divisor of cosines, tau.
        share: The share of each anchor's nodes that count as confident, chosen once a round.
    """

    def __init__(self, weight: float = 1.0, temperature: float = 1.0, share: float = 0.5) -> None:
        super().__init__(weight, temperature)
        require(0 < share <= 1, f"share must be above 0 and at most 1, not {share}.")
        self.share = share

    def on_round_start(self, batch: Batch) -> None:
        # Assigning here keeps it out of autocast.
        batch.received.confident(self.share)

    def forward(self, batch: Batch) -> Tensor:
        clusters = batch.received.clusters[batch.nodes]
        confident = batch.received.confident(self.share)[batch.nodes]
        return community_loss(
            batch.unit(batch.h), batch.anchors, clusters, confident, self.temperature
        )
