"""Candidate sets of anchors, one for each count, grouped from an over-complete set.

All candidates travel together: one tensor of anchors, and the size of each set.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.nn.kmeans import group_sums, kmeans, move_to_means, nearest, nearest_in_sets
from fedgraph.nn.sparse import sums_in_sets
from fedgraph.steps.anchors.lloyd import anchor_shapes
from fedgraph.steps.anchors.start import SAMPLE_SIZE, local_groups

NUM_SLOTS = 1024
RESTARTS = 8
NODES_PER_LOCAL_GROUP = 8


class SlotSums(Statistic):
    """The site's k-means groups, each added to the nearest of many slots, to start the anchors.

    This is Eq. 2 as a sum. The slots are random directions, so groups that share one are alike.
    """

    def compute(self, site: Site, request: Tensors) -> Tensors:
        count = min(int(request["count"]), site.num_nodes // NODES_PER_LOCAL_GROUP)
        sums, sizes = local_groups(site, count)
        slots = (sums @ request["slots"].T).argmax(1)
        return {
            "sums": group_sums(sums, slots, NUM_SLOTS),
            "counts": group_sums(sizes, slots, NUM_SLOTS),
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return anchor_shapes(request["slots"])


class CandidateSums(Statistic):
    """Each cluster's sum of embeddings and its size under every candidate count, to refine them."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        h = site.received.h[site.sample_nodes(SAMPLE_SIZE)]
        groups = nearest_in_sets(h, request["anchors"], request["sizes"].tolist())
        total = len(request["anchors"])
        factors = site.large_enough(groups.flatten(), total) * (site.num_nodes / len(h))
        return {
            "sums": sums_in_sets(h, groups, total) * factors.unsqueeze(1),
            "counts": groups.flatten().bincount(minlength=total) * factors,
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return anchor_shapes(request["anchors"])


def over_complete(server: Server, count: int) -> tuple[Tensor, Tensor]:
    """At most `count` anchors that cover all sites' nodes, and the nodes that each stands for."""
    generator = server.generator("over-complete")
    slots = normalize(torch.randn(NUM_SLOTS, server.state.width, generator=generator))
    totals = server.exchange(SlotSums(), slots=slots, count=torch.tensor(count // 2))
    used = totals["counts"] > 0
    sums, counts = totals["sums"][used].float(), totals["counts"][used].float()
    points = sums / counts.unsqueeze(1)
    if len(points) <= count:
        return points, counts
    anchors = kmeans(points, count, generator, counts)
    counts = group_sums(counts, nearest(points, anchors)[0], count)
    return anchors[counts > 0], counts[counts > 0]


def group_anchors(
    server: Server, anchors: Tensor, weights: Tensor, sizes: list[int], steps: int
) -> list[Tensor]:
    """One set of each size: weighted k-means on the anchors, then Lloyd steps on the nodes."""
    generator = server.generator("candidates")
    candidates = [kmeans(anchors, size, generator, weights, RESTARTS) for size in sizes]
    return refine(server, candidates, steps)


def refine(server: Server, candidates: list[Tensor], steps: int) -> list[Tensor]:
    """Lloyd steps on the nodes, each one exchange for all candidates."""
    joined, sizes = torch.cat(candidates), [len(candidate) for candidate in candidates]
    for _ in range(steps):
        totals = server.exchange(CandidateSums(), anchors=joined, sizes=torch.tensor(sizes))
        joined = move_to_means(joined, **totals)
    return [candidate.clone() for candidate in joined.split(sizes)]
