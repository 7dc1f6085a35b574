"""FedPAM's client: align each site's embeddings with shared, trainable anchors."""

import numpy as np
import ot
import torch
from scipy.special import softmax
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fedgraph.data.graph import to_matrix
from fedgraph.errors import require
from fedgraph.losses import Batch
from fedgraph.methods.fedpam.self_supervised import Agreement, Objective, SelfSupervisedLoss
from fedgraph.nn import Encoder

STRUCTURE_SHARE, ENTROPY = 0.5, 1.0
OUTER_STEPS, SINKHORN_STEPS = 5, 20


def transport_plan(scores: Tensor, adjacency: Tensor) -> Tensor:
    """The entropic fused Gromov-Wasserstein plan from nodes to anchors, shape (n, M).

    POT's own solver for it needs the adjacency dense, so only its Sinkhorn step is used. Terms of
    the cost that are constant along a row or a column do not change a plan, and are left out.

    Args:
        scores: The product of each node with each anchor.
        adjacency: The site's edges.
    """
    # POT's steps on matrices this small are several times faster in NumPy.
    products, edges = scores.detach().cpu().double().numpy(), to_matrix(adjacency)
    members = softmax(products, axis=1)
    anchor_graph = members.T @ members
    nodes, anchors = (np.full(size, 1 / size) for size in scores.shape)
    plan = np.outer(nodes, anchors)
    for _ in range(OUTER_STEPS):
        cost = -(1 - STRUCTURE_SHARE) * products - 4 * STRUCTURE_SHARE * edges @ plan @ anchor_graph
        # With a zero in every row and column, no row or column of exp(-cost) underflows.
        cost -= cost.min(1, keepdims=True)
        cost -= cost.min(0)
        plan = ot.sinkhorn(nodes, anchors, cost, ENTROPY, numItermax=SINKHORN_STEPS, warn=False)
    return torch.from_numpy(plan).to(scores)


def alignment_loss(scores: Tensor, adjacency: Tensor) -> Tensor:
    """The cross-entropy from each node's row of the plan to its softmax over the anchors."""
    plan = transport_plan(scores, adjacency)
    return cross_entropy(scores, plan / plan.sum(1, keepdim=True))


class AnchorAlignmentLoss(SelfSupervisedLoss):
    """Agreement of two views, also of their products with the anchors, and a transport plan's lead.

    These anchors are parameters that align the sites. They are not the clusters' anchors.

    Args:
        weight: The term's weight in the objective.
        objective: How agreement is measured.
        drop: The share of the edges that a view lacks.
        mask: The share of the feature entries that a view lacks.
        num_anchors: M.
        alignment: The weight of the cross-entropy to the plan, lambda.
    """

    def __init__(
        self,
        weight: float = 1.0,
        objective: Objective = "simclr",
        drop: float = 0.2,
        mask: float = 0.2,
        num_anchors: int = 100,
        alignment: float = 5.0,
    ) -> None:
        super().__init__(weight, objective, drop, mask)
        require(num_anchors > 0, f"num_anchors must be at least 1, not {num_anchors}.")
        self.num_anchors, self.alignment = num_anchors, alignment

    def build(self, encoder: Encoder, in_channels: int) -> None:
        super().build(encoder, in_channels)
        self.anchors = nn.Parameter(
            torch.randn(self.num_anchors, encoder.width) / encoder.width**0.5
        )
        self.anchor_agreement = Agreement(self.objective, self.num_anchors)

    def forward(self, batch: Batch) -> Tensor:
        views, targets = self.encode(batch)
        scores, nodes = (views @ self.anchors.T).float(), batch.nodes
        return (
            self.agreement(views[:, nodes], targets[:, nodes])
            + self.anchor_agreement(scores[:, nodes], targets[:, nodes] @ self.anchors.T)
            + self.alignment * sum(alignment_loss(score, batch.graph.adjacency) for score in scores)
        )
