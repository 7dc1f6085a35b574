"""Over-complete anchors, and the candidate clusterings that they merge into."""

import math
from collections.abc import Collection

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.nn.kmeans import group_means, group_sums, lloyd_in_sets, nearest
from fedgraph.nn.ward import Merges, ward
from fedgraph.steps.anchors.start import local_groups

# A site makes groups of at least `PER_GROUP` nodes on average.
PER_GROUP, FEWEST_GROUPS, SLOTS_PER_GROUP = 8, 64, 16
# Every count up to the first is tried. Above it, one is tried in each band of the second's ratio.
EVERY_COUNT, BAND = 16, 1.15


class SlotSums(Statistic):
    """The site's k-means groups, each added to one of many slots, to make over-complete anchors.

    This is Eq. 2 as a sum. A group's slot is its nearest centre and, among random directions, the
    one in which it lies from there. So groups that share a slot are alike.
    """

    def compute(self, site: Site, request: Tensors) -> Tensors:
        centres, directions = request["centres"], request["directions"]
        groups = local_groups(site, min(int(request["count"]), site.num_nodes // PER_GROUP))
        means = groups["sums"] / groups["counts"].unsqueeze(1)
        nearby = nearest(means, centres)[0]
        slots = nearby * len(directions) + nearest(means - centres[nearby], directions)[0]
        total = len(centres) * len(directions)
        return {key: group_sums(value, slots, total) for key, value in groups.items()}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        total = len(request["centres"]) * len(request["directions"])
        return {"sums": (total, broadcast.width), "squares": (total,), "counts": (total,)}


def slot_request(centres: Tensor, clusters: int, generator: torch.Generator) -> Tensors:
    """The arguments of `SlotSums`, for anchors that can tell this many clusters apart."""
    groups = max(2 * clusters, FEWEST_GROUPS)
    shape = (max(SLOTS_PER_GROUP * groups // len(centres), 1), centres.shape[1])
    directions = normalize(torch.randn(shape, generator=generator))
    return {"centres": centres, "directions": directions, "count": torch.tensor(groups)}


def over_complete(totals: Tensors) -> tuple[Tensor, Tensor]:
    """From the totals of `SlotSums`, the anchors and the nodes that each stands for."""
    used = totals["counts"] > 0
    sums, counts = totals["sums"][used], totals["counts"][used]
    return (sums / counts.unsqueeze(1)).float(), counts.float()


def counts_to_try(merges: Merges, highest: int) -> set[int]:
    """All low counts and, of each band above them, the one at which merging gets dearest."""
    counts, start = set(range(1, min(highest, EVERY_COUNT) + 1)), EVERY_COUNT + 1
    while start <= highest:
        end = min(math.ceil(start * BAND), highest + 1)
        counts.add(max(range(start, end), key=merges.jump))
        start = end
    return counts


def merge_into_candidates(
    anchors: Tensor, weights: Tensor, highest: int, also: Collection[int] = ()
) -> tuple[Tensor, list[int]]:
    """A set of anchors for each count that is tried, one after the other, and those counts."""
    merges = ward(anchors, weights)
    tried = {*counts_to_try(merges, highest), *also}
    counts = sorted({min(count, len(anchors)) for count in tried})
    merged = torch.cat([group_means(anchors, weights, merges.cut(count)) for count in counts])
    return lloyd_in_sets(anchors, weights, merged, counts), counts
