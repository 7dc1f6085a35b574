"""Cluster the sites' small groups again and again, in place of fitting with other seeds."""

import torch
from torch import Tensor

from fedgraph.core.messages import Tensors
from fedgraph.core.server import Server
from fedgraph.nn.embedding import Embedding
from fedgraph.nn.kmeans import group_means, lloyd_in_sets, nearest
from fedgraph.nn.levels import Tree
from fedgraph.nn.ward import ward
from fedgraph.results.stability.measure import Alternatives
from fedgraph.steps.count.candidates import over_complete
from fedgraph.steps.count.merging import ChosenCount

# Of many clusters, fewer alternatives are made, so that they have about this many centres in all.
MOST_ALTERNATIVES, FEWEST_ALTERNATIVES, CENTRES = 16, 4, 1024
STAND_INS = 4096
# What another seed does: the deviation of a count's log score, and how far the groups and the
# clusters' centres move, as shares of a node's distance from its group's mean.
SCORE_NOISE, GROUP_NOISE, CENTRE_NOISE = 0.03, 0.25, 0.2


class Scatter:
    """Draws that spread as the nodes of each small group do.

    Only the groups' mean squared distances are known, so the directions are taken from how the
    groups themselves lie around their clusters' anchors.
    """

    def __init__(self, slots: Tensors, anchors: Tensor, generator: torch.Generator) -> None:
        points, weights = over_complete(slots)
        squares = slots["squares"][slots["counts"] > 0].float() / weights
        self.radii = (squares - points.square().sum(1)).clamp(min=0).sqrt().unsqueeze(1)
        offsets = points - anchors[nearest(points, anchors)[0]]
        self.shape = torch.linalg.qr(offsets / offsets.norm().clamp(min=1e-12), mode="r").R
        self.generator = generator

    def around(self, groups: Tensor) -> Tensor:
        """An offset from the mean of each of the given groups."""
        draws = torch.randn(len(groups), len(self.shape), generator=self.generator)
        return draws @ self.shape * self.radii[groups]


def alternatives(server: Server, slots: Tensors) -> Alternatives | None:
    """Other clusterings, from the totals of `SlotSums`. None if the groups are too few."""
    anchors, (points, weights) = server.anchors, over_complete(slots)
    if len(points) < len(anchors):
        return None
    generator, others = server.generator("stability"), []
    scatter = Scatter(slots, anchors, generator)
    for count in _counts(server, generator):
        moved = points + GROUP_NOISE * scatter.around(torch.arange(len(points)))
        centres = group_means(moved, weights, ward(moved, weights).cut(count))
        centres = lloyd_in_sets(points, weights, centres, [len(centres)])
        others.append(centres + CENTRE_NOISE * scatter.around(nearest(centres, points)[0]))

    # Made-up nodes stand in for the real ones, since whole groups would seldom cross a border.
    copies = (weights * STAND_INS / weights.sum()).ceil().long()
    groups = torch.arange(len(points)).repeat_interleave(copies)
    nodes = points[groups] + scatter.around(groups)
    clusters = Embedding(nodes, anchors, Tree.of(anchors, server.state.shared)).clusters
    # Its anchor stands in for a cluster that is too small to have a group.
    return Alternatives.compare(
        others,
        torch.cat([nodes, anchors]),
        torch.cat([(weights / copies)[groups], torch.ones(len(anchors))]),
        torch.cat([clusters, torch.arange(len(anchors))]),
    )


def _counts(server: Server, generator: torch.Generator) -> list[int]:
    """The count of each alternative: the one that wins once noise is added to the scores."""
    settings, count, chosen = server.settings, len(server.anchors), ChosenCount.read(server.state)
    draws = min(max(CENTRES // count, FEWEST_ALTERNATIVES), MOST_ALTERNATIVES)
    if not chosen or not chosen.counts or settings.num_clusters or server.state.space.count:
        return [count] * draws
    counts, scores = torch.tensor(chosen.counts), torch.tensor(chosen.scores)
    allowed = (counts >= settings.min_clusters) & (counts <= settings.max_clusters)
    noisy = scores * (SCORE_NOISE * torch.randn(draws, len(scores), generator=generator)).exp()
    winners = counts[noisy.masked_fill(~allowed, -1).argmax(1)]
    return winners.masked_fill(winners == chosen.chosen, count).tolist()
