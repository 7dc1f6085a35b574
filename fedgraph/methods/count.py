"""A number of clusters for the methods that cannot find their own."""

from dataclasses import dataclass, replace

from fedgraph.core.space import Stage
from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.nn import Encoder, SpectralEncoder
from fedgraph.nn.embedding import require_anchors
from fedgraph.protocol.needs import FIXED_COUNT
from fedgraph.server import EvidenceMerging, FeatureScaling, Server, ServerCallback, SpectralStart
from fedgraph.steps.count.merging import ChosenCount


@dataclass(frozen=True, eq=False)
class LeadingDirections(Stage):
    """Embed with an untrained `SpectralEncoder` of `rank` features."""

    rank: int

    def apply(self, graph: Graph) -> Graph:
        return graph

    def encoder(self) -> Encoder:
        encoder = SpectralEncoder()
        encoder.build(self.rank)
        return encoder


class EmbedUntrained(ServerCallback):
    """In a probe, embed nodes by the leading directions of their filtered features."""

    def on_prepare(self, server: Server) -> None:
        server.state.space = server.state.space.with_stage(LeadingDirections(server.model_sizes[0]))


class DefaultCount(ServerCallback):
    """Fix the count before the model is built: `num_clusters`, or else an estimate.

    The estimate is the count that the set-up of `default-0.1` finds.
    """

    provides = (FIXED_COUNT,)

    def __init__(self) -> None:
        self.steps = (FeatureScaling(), SpectralStart(), EmbedUntrained(), EvidenceMerging())
        self.on_demand = tuple(statistic for step in self.steps for statistic in step.on_demand)

    def on_prepare(self, server: Server) -> None:
        count = server.settings.num_clusters
        if not count:
            found = server.probe(self.steps)
            count = len(require_anchors(found.anchors))
            if chosen := ChosenCount.read(found):
                chosen.write(server.state)
        server.state.space = replace(server.state.space, count=count)


def cluster_count(server: Server) -> int:
    """The count that the user gave, or else the one that `DefaultCount` found."""
    count = server.settings.num_clusters or server.state.space.count
    require(count, "This method needs --model.num_clusters, or DefaultCount in model.server.")
    return count
