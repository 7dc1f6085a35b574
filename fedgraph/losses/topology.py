"""The default topology loss."""

import math

from torch import Tensor
from torch.nn.functional import softplus

from fedgraph.core.loss import Batch, ContrastiveLoss
from fedgraph.errors import require
from fedgraph.losses.negatives import log_mean_similarity, moments
from fedgraph.nn.walks import draw_walks, follow, random_walks
from fedgraph.protocol.needs import MOMENTS


def topology_terms(h: Tensor, positives: Tensor, log_d_h: Tensor, temperature: float) -> Tensor:
    """`-log(P / (P + r D(h)))` for each unit row; `positives` has shape (..., r, n, d)."""
    similarities = (positives * h.unsqueeze(-3)).sum(-1) / temperature
    return softplus(math.log(positives.shape[-3]) + log_d_h - similarities.logsumexp(-2))


def topology_loss(
    h: Tensor, positives: Tensor, mean: Tensor, second_moment: Tensor, temperature: float
) -> Tensor:
    """The mean of `topology_terms`; `positives` has shape (n, r, d)."""
    log_d_h = log_mean_similarity(h, mean, second_moment, temperature)
    return topology_terms(h, positives.transpose(0, 1), log_d_h, temperature).mean()


class WalkLoss(ContrastiveLoss):
    """A loss whose positives are the nodes on random walks.

    Args:
        weight: The term's weight in the objective, lambda.
        temperature: The divisor of cosines, tau.
        num_walks: Walks from each node.
        walk_length: Steps in a walk.
    """

    def __init__(
        self,
        weight: float = 1.0,
        temperature: float = 1.0,
        num_walks: int = 2,
        walk_length: int = 2,
    ) -> None:
        super().__init__(weight, temperature)
        require(min(num_walks, walk_length) > 0, "num_walks and walk_length must be at least 1.")
        self.num_walks, self.walk_length = num_walks, walk_length

    def walk(self, batch: Batch) -> Tensor:
        return random_walks(
            batch.graph, batch.nodes, self.num_walks, self.walk_length, batch.generator
        )


class TopologyLoss(WalkLoss):
    """Pull a node towards those on its walks, against all sites'."""

    needs = (MOMENTS,)

    def forward(self, batch: Batch) -> Tensor:
        graph, sizes = batch.graph.extended, (self.num_walks, self.walk_length)
        draws = draw_walks(batch.graph, batch.nodes, *sizes, batch.generator)
        visited = follow(graph, batch.nodes, draws)
        if graph is batch.graph:
            positives = batch.unit(batch.embed(visited))
        else:
            rows = batch.encoder(graph, visited.flatten()).float()
            positives = batch.unit(rows.unflatten(0, visited.shape))
        return topology_loss(batch.unit(batch.h), positives, *moments(batch), self.temperature)
