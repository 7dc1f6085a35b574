"""Cluster the sites' small groups again and again, in place of fitting with other seeds."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.core.messages import Tensors
from fedgraph.core.server import Server
from fedgraph.nn.embedding import Embedding
from fedgraph.nn.kmeans import group_sums, kmeans, move_to_means, nearest
from fedgraph.nn.levels import Tree
from fedgraph.results.stability.measure import Alternatives, Clustering
from fedgraph.steps.count.candidates import NUM_SLOTS
from fedgraph.steps.count.communities import ChosenCount
from fedgraph.steps.count.evidence import Evidence

NUM_ALTERNATIVES, RESTARTS, GROUPS_PER_SITE = 12, 2, 64
# About how often another seed splits off the same part. k-means alone would not find it.
SPLIT_AGAIN = 0.75
# Another seed may find a count that is this factor away, if it has this share of the evidence.
COUNT_FACTOR, AS_GOOD = 2.0, 0.97


def slot_request(server: Server) -> Tensors:
    """The arguments of the `SlotSums` that `alternatives` needs."""
    slots = torch.randn(
        NUM_SLOTS, server.state.width, generator=server.generator("stability slots")
    )
    count = max(GROUPS_PER_SITE, len(server.anchors))
    return {"slots": normalize(slots), "count": torch.tensor(count)}


def alternatives(server: Server, slots: Tensors) -> Alternatives | None:
    """Other clusterings, each of the groups under random weights. None if the groups are few."""
    anchors, state, used = server.anchors, server.state, slots["counts"] > 0
    weights = slots["counts"][used].float()
    points = slots["sums"][used].float() / weights.unsqueeze(1)
    if len(points) <= len(anchors):
        return None
    generator, chosen = server.generator("stability"), ChosenCount.read(state)
    evidence = Evidence.read(state)
    # The anchors past the count that the evidence chose were split off by their links.
    by_distance = min(evidence.chosen, len(anchors)) if evidence else len(anchors)
    counts, apart, others = plausible_counts(by_distance, evidence), anchors[by_distance:], []
    for share in torch.linspace(0, 1, NUM_ALTERNATIVES).tolist():
        drawn = weights * torch.empty_like(weights).exponential_(generator=generator)
        if chosen and chosen.owners is not None:
            # Clear communities need not be round or alike in size, so only borders are redrawn.
            others.append(_moved(chosen.cells, chosen.owners, points, drawn))
        else:
            count = min(counts[round(share * (len(counts) - 1))], len(points))
            found = apart[torch.rand(len(apart), generator=generator) < SPLIT_AGAIN]
            centres = torch.cat([kmeans(points, count, generator, drawn, RESTARTS), found])
            others.append(_moved(centres, torch.arange(len(centres)), points, drawn))
    clusters = Embedding(points, anchors, Tree.of(anchors, state.shared)).clusters
    # Its own anchor stands in for a cluster that is too small to have a group.
    return Alternatives.compare(
        others,
        torch.cat([points, anchors]),
        torch.cat([weights, torch.ones(len(anchors))]),
        torch.cat([clusters, torch.arange(len(anchors))]),
    )


def plausible_counts(count: int, evidence: Evidence | None) -> list[int]:
    """The counts near the given one that the edges support about as well."""
    if not evidence:
        return [count]
    scores = zip(evidence.counts, evidence.agree, evidence.chance, strict=True)
    curve = {size: agree - chance for size, agree, chance in scores}
    near = range(round(count / COUNT_FACTOR), round(count * COUNT_FACTOR) + 1)
    enough = AS_GOOD * curve.get(count, -math.inf)
    return [size for size in near if size == count or curve.get(size, -math.inf) > enough]


def _moved(cells: Tensor, owners: Tensor, points: Tensor, weights: Tensor) -> Clustering:
    """A clustering after one Lloyd step."""
    found = nearest(points, cells)[0]
    sums = group_sums(points * weights.unsqueeze(1), found, len(cells))
    return move_to_means(cells, sums, group_sums(weights, found, len(cells))), owners
