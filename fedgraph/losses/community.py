"""The default community loss."""

from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from fedgraph.errors import require
from fedgraph.losses.base import Batch, ContrastiveLoss


def community_loss(
    h: Tensor, anchors: Tensor, clusters: Tensor, confident: Tensor, temperature: float
) -> Tensor:
    """Cross-entropy over unit `h`'s cosines to the anchors, 0 where not `confident`; the mean."""
    logits = h @ (normalize(anchors).T / temperature)
    return (cross_entropy(logits, clusters, reduction="none") * confident).mean()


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
