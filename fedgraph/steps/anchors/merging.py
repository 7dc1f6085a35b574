"""Anchor merging, as printed (Eq. 14)."""

import torch
from torch import Tensor

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Totals
from fedgraph.core.server import Server
from fedgraph.protocol.needs import ANCHORS
from fedgraph.steps.anchors.evolution import anchor_distances


def merge_close(anchors: Tensor, threshold: float) -> Tensor:
    """Replace the closest pair by its midpoint, for as long as it is closer than `threshold`."""
    anchors = anchors.clone()
    while len(anchors) > 1:
        distances = anchor_distances(anchors).fill_diagonal_(torch.inf)
        first, second = sorted(divmod(int(distances.argmin()), len(anchors)))
        if distances[first, second] >= threshold:
            break
        anchors[first] = (anchors[first] + anchors[second]) / 2
        anchors = torch.cat([anchors[:second], anchors[second + 1 :]])
    return anchors


class AnchorMerging(ServerCallback):
    """Merge anchors that have come close together.

    Args:
        merge_threshold: The distance below which two anchors become one, epsilon.
    """

    needs = (ANCHORS,)

    def __init__(self, merge_threshold: float = 1e-4) -> None:
        self.merge_threshold = merge_threshold

    def on_round_end(self, server: Server, totals: Totals) -> None:
        server.state.anchors = merge_close(server.anchors, self.merge_threshold)

    def on_finish(self, server: Server) -> None:
        started, left = server.state.history[0]["anchors"], len(server.anchors)
        settings = (
            f"AnchorMerging's merge_threshold ({self.merge_threshold}) or AnchorEvolution's step"
        )
        if left == 1:
            server.state.warnings["merging"] = f"All anchors merged into one. Lower {settings}."
        elif left == started:
            server.state.warnings["merging"] = (
                f"No anchors merged, so {left} is only the starting count. Raise {settings}."
            )
