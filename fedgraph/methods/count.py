"""A number of clusters for the methods that cannot find their own."""

import torch

from fedgraph.errors import require
from fedgraph.nn import SpectralEncoder
from fedgraph.server import EvidenceMerging, FeatureScaling, Server, ServerCallback, SpectralStart
from fedgraph.server.evidence import ESTIMATED_COUNT


class DefaultCount(ServerCallback):
    """Fix the count before the model is built: `num_clusters`, or else the default's estimate.

    It goes first in `model.server`.
    """

    def __init__(self) -> None:
        self.steps = (FeatureScaling(), SpectralStart(), EvidenceMerging())
        self.on_demand = tuple(statistic for step in self.steps for statistic in step.on_demand)

    def on_prepare(self, server: Server) -> None:
        if not server.settings.num_clusters:
            self._estimate(server)
        server.state.space = server.state.space | {"count": torch.tensor(cluster_count(server))}

    def _estimate(self, server: Server) -> None:
        state = server.state
        scaling, spectral, merging = self.steps
        scaling.on_prepare(server)
        spectral.on_prepare(server)
        state.width = min(SpectralEncoder().width, state.space["basis"].shape[1])
        state.space = state.space | {"probe": torch.tensor(state.width)}
        merging.on_setup(server)
        state.memory[ESTIMATED_COUNT] = len(server.anchors)
        state.space, state.anchors = {}, None


def cluster_count(server: Server) -> int:
    """The count that the user gave, or else the one that `DefaultCount` found."""
    count = server.settings.num_clusters or server.state.memory.get(ESTIMATED_COUNT, 0)
    require(count, "This method needs --model.num_clusters, or DefaultCount in model.server.")
    return count
