"""Pseudo-labels, on which a supervised method trains when it is asked to cluster."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fedgraph.core.space import Stage
from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.methods.classifier import UNKNOWN, LabelledGraph
from fedgraph.methods.count import EmbedUntrained, LeadingDirections
from fedgraph.nn.embedding import Embedding, require_anchors
from fedgraph.nn.kmeans import kmeans
from fedgraph.protocol.needs import ANCHORS, FIXED_COUNT, PROJECTION
from fedgraph.seeding import make_generator
from fedgraph.server import EvidenceMerging, LloydStep, Server, ServerCallback
from fedgraph.steps.anchors.start import SAMPLE_SIZE
from fedgraph.steps.count.merging import ChosenCount

CHANNEL = "pseudo_labels"


def training_targets(graph: Graph) -> Tensor:
    """Each node's class or `UNKNOWN`: training labels in `classify`, and else pseudo-labels."""
    if isinstance(graph, LabelledGraph):
        return graph.targets
    require(CHANNEL in graph.channels, "A supervised method needs PseudoLabels in model.server.")
    return graph.channels[CHANNEL]


@dataclass(frozen=True, eq=False)
class PseudoLabelling(Stage):
    """Add a channel with the nearest centre of each confident node, and `UNKNOWN` elsewhere.

    Attributes:
        centres: The federation's centres, in the leading directions of the filtered features.
        aligned: Whether to use them. If not, a site finds as many of its own, by k-means.
        share: The share of each cluster, nearest its centre, that counts as confident.
        seed: The seed of a site's k-means.
    """

    centres: Tensor
    aligned: bool
    share: float
    seed: int

    @torch.no_grad()
    def apply(self, graph: Graph) -> Graph:
        h = LeadingDirections(graph.x.shape[1]).encoder().to(graph.device)(graph)
        nodes = Embedding(h, self.centres.to(h.device) if self.aligned else self._local_centres(h))
        labels = torch.where(nodes.confident(self.share), nodes.clusters, UNKNOWN)
        return replace(graph, channels={**graph.channels, CHANNEL: labels})

    def _local_centres(self, h: Tensor) -> Tensor:
        generator = make_generator(self.seed, "pseudo-labels")
        sample = h[torch.randperm(len(h), generator=generator)[:SAMPLE_SIZE]]
        return kmeans(sample, min(len(self.centres), len(h)), generator, restarts=4)


class PseudoLabels(ServerCallback):
    """Label nodes once by k-means on their filtered features, for a `Classifier` to learn.

    It also fixes the count, as `DefaultCount` does. Its anchors are the one-hot vectors, so the
    anchor nearest to a node's class probabilities is its likeliest class.

    Args:
        aligned: Whether all sites label by the same centres. False is the literal reading of the
            AdaFGC paper: each site runs its own k-means, so that a number means another thing at
            each.
        share: The share of each cluster at a site, nearest its centre, that gets a label.
    """

    needs = after = (PROJECTION,)
    provides = (FIXED_COUNT, ANCHORS)

    def __init__(self, aligned: bool = True, share: float = 0.5) -> None:
        require(0 < share <= 1, f"PseudoLabels' share must be above 0 and at most 1, not {share}.")
        self.aligned, self.share = aligned, share
        self.steps = (EmbedUntrained(), EvidenceMerging(), LloydStep())
        self.on_demand = tuple(statistic for step in self.steps for statistic in step.on_demand)

    def on_prepare(self, server: Server) -> None:
        state = server.state
        found = server.probe(self.steps, state.space)
        if chosen := ChosenCount.read(found):
            chosen.write(state)
        centres = require_anchors(found.anchors)
        stage = PseudoLabelling(centres, self.aligned, self.share, server.settings.seed)
        state.space = replace(state.space.with_stage(stage), count=len(centres))

    def on_setup(self, server: Server) -> None:
        count = server.state.space.count
        require(
            server.state.width == count,
            "PseudoLabels needs a Classifier as model.encoder, such as "
            "fedgraph.methods.supervised.GCNClassifier.",
        )
        server.state.anchors = torch.eye(count)
