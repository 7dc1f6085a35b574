"""Coarser and finer levels around the final clusters, at the counts that score best."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.state import Record, ServerState
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.nn.kmeans import group_means, group_sums, nearest
from fedgraph.nn.levels import Tree, nearest_leaves
from fedgraph.nn.ward import ward
from fedgraph.protocol.needs import ANCHORS
from fedgraph.steps.count.merging import ChosenCount

# A level's count is a peak of the score, or is at least this factor from the level beside it.
STEP = 1.5
# A peak scores higher than both counts beside it, or this factor higher than their mean.
CORNER = 1.1
# A finer level needs this share of the highest score. Cutting up clear communities scores less.
MIN_SHARE = 0.25


@dataclass(frozen=True)
class Levels(Record):
    """Each level's count and score, from coarse to fine, as `summary.json` lists them."""

    key = "levels"

    levels: list[dict[str, Any]]


class LeafSizes(Statistic):
    """The sizes of the final clusters and of their parts, to nest them."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        nodes, count = site.received, len(request["leaves"])
        leaves = nearest_leaves(nodes.h, nodes.clusters, request["leaves"], request["parents"])
        clusters, anchors = nodes.clusters, len(nodes.anchors)
        return {
            "sizes": leaves.bincount(minlength=count) * site.large_enough(leaves, count),
            "whole": clusters.bincount(minlength=anchors) * site.large_enough(clusters, anchors),
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"sizes": (len(request["leaves"]),), "whole": (int(request["parents"].max()) + 1,)}


def level_counts(scores: dict[int, float], main: int) -> tuple[list[int], list[int]]:
    """The counts of the coarser and of the finer levels. Each is the best one beyond the last."""
    counts, values = list(scores), [0.0, *scores.values(), torch.inf]
    peaks = {
        count
        for count, below, above in zip(counts, values, values[2:], strict=False)
        if scores[count] > min(max(below, above), CORNER * (below + above) / 2)
    }

    def outwards(rest: list[int], last: int) -> list[int]:
        apart = [k for k in rest if k in peaks or max(k, last) >= STEP * min(k, last)]
        if not apart:
            return []
        best = max(apart, key=scores.__getitem__)
        return [best, *outwards(rest[rest.index(best) + 1 :], best)]

    least = MIN_SHARE * max(scores.values(), default=0)
    coarser = [k for k in counts[::-1] if 1 < k < main]
    finer = [k for k in counts if k > main and scores[k] > least]
    return outwards(coarser, main), outwards(finer, main)


def nest(leaves: Tensor, parents: Tensor, sizes: Tensor, counts: Sequence[int]) -> list[Tensor]:
    """Each leaf's group for each count. Leaves merge into their clusters, and then those merge."""
    main = int(parents.max()) + 1
    within = ward(leaves, sizes, parents)
    among = ward(group_means(leaves, sizes, parents), group_sums(sizes, parents, main))
    return [among.cut(count)[parents] if count <= main else within.cut(count) for count in counts]


class Hierarchy(ServerCallback):
    """Join the final clusters into coarser levels, and divide them into finer ones.

    It goes after every callback that moves the anchors.
    """

    on_demand = (LeafSizes(),)
    needs = after = (ANCHORS,)

    def on_finish(self, server: Server) -> None:
        state, anchors, chosen = server.state, server.anchors, ChosenCount.read(server.state)
        finer = level_counts(_scores(state), len(anchors))[1]
        parts = (
            chosen.anchors(finer[-1])
            if chosen and chosen.candidates is not None and finer
            else anchors
        )
        parents = nearest(parts, anchors)[0]
        undivided = parents.bincount(minlength=len(anchors)).eq(0).nonzero().flatten()
        leaves, parents = torch.cat([parts, anchors[undivided]]), torch.cat([parents, undivided])
        totals = server.exchange(LeafSizes(), leaves=leaves, parents=parents)

        # Clusters and parts that no group of nodes chose go. A cluster keeps its largest part.
        sizes, used = totals["sizes"].float(), (totals["whole"] > 0) | ~totals["whole"].any()
        kept = sizes > 0
        for cluster in used.nonzero():
            kept[((sizes + 1) * (parents == cluster)).argmax()] = True
        # The largest comes first, so that runs which find the same clusters give the same ids.
        order = totals["whole"].argsort(descending=True, stable=True)
        state.anchors = anchors[order[: int(used.sum())]]
        _grow(state, leaves[kept], order.argsort()[parents[kept]], sizes[kept], assigns=False)


def regrow(server: Server, leaves: Tensor, parents: Tensor) -> None:
    """Give levels to a model whose leaves assign the nodes, so that every leaf must stay."""
    sizes = server.exchange(LeafSizes(), leaves=leaves, parents=parents)["sizes"].float()
    _grow(server.state, leaves, parents, sizes, assigns=True)


def write_levels(
    state: ServerState, leaves: Tensor, parents: Tensor, levels: list[Tensor], assigns: bool = False
) -> None:
    """Add a tree to the model. `levels` has each leaf's group at every level, coarsest first."""
    assert state.anchors is not None
    state.anchors = state.anchors.clone()  # New anchors tell a site to assign anew.
    tree = Tree(state.anchors, leaves, parents, torch.stack(levels, dim=1), torch.tensor(assigns))
    state.shared = state.shared | tree.to_shared()
    scores, main = _scores(state), len(state.anchors)
    rows = [
        {"level": level, "clusters": count, "main": count == main, "score": scores.get(count)}
        for level, count in enumerate((int(groups.max()) + 1 for groups in levels), 1)
    ]
    Levels(rows).write(state)


def _grow(
    state: ServerState, leaves: Tensor, parents: Tensor, sizes: Tensor, assigns: bool
) -> None:
    main = int(parents.max()) + 1
    coarser, finer = level_counts(_scores(state), main)
    counts = sorted({*coarser, main, *(min(count, len(leaves)) for count in finer)})
    write_levels(state, leaves, parents, nest(leaves, parents, sizes.clamp(min=1), counts), assigns)


def _scores(state: ServerState) -> dict[int, float]:
    chosen = ChosenCount.read(state)
    return dict(zip(chosen.counts, chosen.scores, strict=True)) if chosen else {}
