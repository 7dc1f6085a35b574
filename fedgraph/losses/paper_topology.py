"""The topology loss as printed (Eq. 9)."""

import torch
from torch import Tensor
from torch.nn.functional import embedding, normalize, softplus

from fedgraph.core.loss import Batch
from fedgraph.losses.topology import WalkLoss
from fedgraph.nn.walks import sample_outside


def paper_topology_loss(
    h: Tensor, nodes: Tensor, positives: Tensor, negatives: Tensor, temperature: float
) -> Tensor:
    """Eq. 9, summed over `nodes`, shape (b,). They and the other two, (b, r), are rows of `h`."""
    h = normalize(h)
    others = embedding(torch.cat([positives, negatives], dim=1), h)
    logits = (embedding(nodes, h).unsqueeze(1) @ others.mT).squeeze(1).float() / temperature
    positive, negative = logits.chunk(2, dim=1)
    return softplus(negative.logsumexp(1) - positive.logsumexp(1)).sum()


class PaperTopologyLoss(WalkLoss):
    """Pull a node towards those on its random walks, against as many others from the same site."""

    def forward(self, batch: Batch) -> Tensor:
        num_nodes, positives = batch.graph.num_nodes, self.walk(batch)
        negatives = sample_outside(positives, num_nodes, batch.generator)
        usable = negatives[:, 0] >= 0
        h = batch.embed(torch.arange(num_nodes, device=batch.graph.device))
        return paper_topology_loss(
            h, batch.nodes[usable], positives[usable], negatives[usable], self.temperature
        )
