"""Anchor evolution, as printed (Eq. 12 and 13)."""

import torch
from torch import Tensor

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Broadcast, Tensors, Totals
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.errors import require
from fedgraph.nn.kmeans import move_to_means
from fedgraph.protocol.needs import ANCHORS
from fedgraph.steps.anchors.lloyd import anchor_shapes


def anchor_distances(anchors: Tensor) -> Tensor:
    """Distances between anchors, by subtraction: the faster form cannot resolve small ones."""
    return torch.cdist(anchors, anchors, compute_mode="donot_use_mm_for_euclid_dist")


def covering_sums(anchors: Tensor, sums: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """One site's terms of the numerator and denominator of Eq. 13, from its per-anchor sums."""
    radii = (move_to_means(anchors, sums, counts) - anchors).norm(dim=1)
    covered_by = (anchor_distances(anchors) <= radii).to(
        sums.dtype
    )  # Eq. 12, one column a centroid.
    return covered_by @ sums, covered_by @ counts.to(sums.dtype)


class CoveringSums(Statistic):
    """For each anchor, the sum and number of the nodes whose centroids cover it, to move it."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        nodes = site.trained
        local = site.group_sums(nodes.h, nodes.clusters, len(nodes.anchors))
        return dict(zip(("sums", "counts"), covering_sums(nodes.anchors, *local), strict=True))

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return anchor_shapes(broadcast.anchors)


class AnchorEvolution(ServerCallback):
    """Move each anchor towards the mean of the local centroids that cover it.

    Args:
        step: The share of the way that an anchor moves in a round, eta.
    """

    each_round = (CoveringSums(),)
    needs = (ANCHORS,)

    def __init__(self, step: float = 0.1) -> None:
        require(0 <= step <= 1, f"AnchorEvolution's step must be from 0 to 1, not {step}.")
        self.step = step

    def on_round_end(self, server: Server, totals: Totals) -> None:
        targets = move_to_means(server.anchors, **totals["CoveringSums"])
        server.state.anchors = server.anchors.lerp(targets, self.step)
