"""The topology loss as printed (Eq. 9)."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from fedgraph.losses.base import Batch
from fedgraph.losses.topology import WalkLoss
from fedgraph.nn.walks import sample_outside


def paper_topology_loss(
    h: Tensor, positives: Tensor, negatives: Tensor, temperature: float
) -> Tensor:
    """Eq. 9, summed over nodes. `h` has shape (n, d), and the other two (n, r, d)."""
    queries = normalize(h).unsqueeze(1) / temperature
    positive, negative = (
        ((queries * others).sum(2) / torch.linalg.vector_norm(others, dim=2).clamp(min=1e-12))
        for others in (positives, negatives)
    )
    return softplus(negative.logsumexp(1) - positive.logsumexp(1)).sum()


class PaperTopologyLoss(WalkLoss):
    """Pull a node towards those on its random walks, against as many others from the same site."""

    def forward(self, batch: Batch) -> Tensor:
        positives = self.walk(batch)
        negatives = sample_outside(positives, batch.graph.num_nodes, batch.generator)
        usable = negatives[:, 0] >= 0
        return paper_topology_loss(
            batch.h[usable],
            batch.embed(positives[usable]),
            batch.embed(negatives[usable]),
            self.temperature,
        )
