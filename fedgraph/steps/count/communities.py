"""Choose the count so that small communities are found, and one community is an answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fedgraph.core.messages import Tensors
from fedgraph.core.server import Server
from fedgraph.core.state import Record
from fedgraph.nn.kmeans import kmeans_for_each, nearest
from fedgraph.steps.aggregate.moments import MomentSums
from fedgraph.steps.count.candidates import RESTARTS, refine
from fedgraph.steps.count.cells import (
    CellLinks,
    Groups,
    clear_communities,
    group_means,
    parts_that_stand_apart,
)
from fedgraph.steps.count.evidence import Evidence, EvidenceMerging, weighing
from fedgraph.steps.count.gap import choose_by_features
from fedgraph.steps.filter.choice import ChosenFilter

MAX_CELLS, NODES_PER_CELL = 48, 20
# The table of links is used if sites did not withhold more of their nodes than this.
MAX_WITHHELD = 0.4
# With a lower mean degree, two groups often have no edge between them by chance.
MIN_CLEAR_DEGREE = 2.0
# Clear communities may have this much less agreement above chance than the best count has.
MAX_SHORTFALL = 0.05
# Every count within this factor of the present one is tried, and others at steps of this factor.
NEAR, SPARSE_STEP = 1.5, 1.2


@dataclass(frozen=True)
class ChosenCount(Record):
    """How the count came about.

    Attributes:
        reason: A sentence for the user.
        cells: The anchors of small groups, from which finer levels can be made.
        owners: Each cell's community, if the cells form clear ones.
        sizes: About how many nodes each cell has.
    """

    key = "count"

    reason: str
    cells: Tensor
    sizes: Tensor
    owners: Tensor | None = None


class CommunityMerging(EvidenceMerging):
    """As `EvidenceMerging`, whose rule favours equal sizes, with rules that do not.

    Args:
        reselect_at: The rounds that begin with a new choice. A rough one is part of set-up, and
            the last is made for the final model.
        num_anchors: The size of the over-complete set; it grows to twice the largest count.
        refine_steps: Lloyd steps on each candidate before it is scored.
        plateau: The share of the peak evidence that a count must reach.
        clear: Whether to take the communities that small groups merge into, if they are clear.
        split: Whether, otherwise, to split off the parts of the final clusters that stand apart.
    """

    on_demand = (*EvidenceMerging.on_demand, CellLinks(), MomentSums())
    adjustable = ("reselect_at", "split")

    def __init__(
        self,
        reselect_at: Sequence[int] = (),
        num_anchors: int = 128,
        refine_steps: int = 3,
        plateau: float = 0.98,
        clear: bool = True,
        split: bool = True,
    ) -> None:
        super().__init__(reselect_at, num_anchors, refine_steps, plateau)
        self.clear, self.split = clear, split

    def on_setup(self, server: Server) -> None:
        # Without alike links there are no rounds, so the first choice is the last.
        self.select(server, rough=_edges_count(server))

    def on_finish(self, server: Server) -> None:
        if _edges_count(server):
            self.select(server, final=True)

    def select(self, server: Server, final: bool = False, rough: bool = False) -> None:
        """Choose the anchors anew. A `rough` choice only has to guide the rounds."""
        anchors, weights, counts = self.offer(server)
        # A cell spread over all sites must still be large enough at each to be uploaded.
        per_cell = max(NODES_PER_CELL, 1.5 * len(server.sites) * server.settings.min_group_size)
        size = min(len(anchors), MAX_CELLS, max(int(weights.sum() / per_cell), 2))
        tried = counts
        if _edges_count(server):
            tried = thinned(counts, 0 if rough else len(server.anchors))
        tried = [*tried, size]
        grouped = kmeans_for_each(anchors, tried, server.generator("candidates"), weights, RESTARTS)
        steps = min(self.refine_steps, 1) if rough else self.refine_steps
        *candidates, cells = refine(server, grouped, steps)
        sizes = weights.new_ones(size).index_add_(0, nearest(anchors, cells)[0], weights)
        owners = None
        if not _edges_count(server):
            reason = self._by_features(server, candidates)
        else:
            totals = server.exchange_all(weighing(candidates) | {CellLinks(): {"cells": cells}})
            self.settle(server, candidates, weights, totals)
            links = totals["CellLinks"]
            reason, owners = self._by_links(server, links, cells, sizes, counts, final)
        reason = "The count was given." if len(counts) == 1 else reason
        ChosenCount(reason, cells, sizes, owners).write(server.state)

    def _by_links(
        self,
        server: Server,
        totals: Tensors,
        cells: Tensor,
        sizes: Tensor,
        counts: list[int],
        final: bool,
    ) -> tuple[str, Tensor | None]:
        state = server.state
        usable = bool(totals["sizes"].sum() >= (1 - MAX_WITHHELD) * sizes.sum())
        owners = None
        if (
            self.clear
            and usable
            and totals["links"].sum() >= MIN_CLEAR_DEGREE * totals["sizes"].sum()
        ):
            owners = clear_communities(totals["links"], cells, sizes)
        if owners is not None and len(counts) > 1 and (evidence := Evidence.read(state)):
            # In a dense graph, true communities can link so much that they merge into a few.
            shortfall = evidence.peak() - Groups(owners, totals["links"]).modularity()
            owners = owners if shortfall <= MAX_SHORTFALL else None
        if owners is not None and int(owners.max()) + 1 in counts:
            state.anchors = group_means(cells, sizes, owners)
            state.warnings.pop("count", None)
            reason = "Small groups of nodes merge into communities that clearly keep to themselves."
            return reason, owners
        if (
            owners is not None
            and int(owners.max()) >= server.settings.max_clusters
            and len(counts) > 1
        ):
            self.warn_of_bound(server)

        count, parents = len(server.anchors), nearest(cells, server.anchors)[0]
        reason = f"With {count} clusters, linked nodes agree most above chance."
        parts = parts_that_stand_apart(totals, cells, sizes, parents)
        added = int(parts.max()) + 1
        if not (final and self.split and usable and added and count + added in counts):
            return reason, None
        # A cluster that lost a part starts again from the cells that it has left.
        means = group_means(cells, sizes, torch.where(parts < 0, parents, count + parts))
        changed = torch.isin(torch.arange(count), parents[parts >= 0]).unsqueeze(1)
        state.anchors = torch.cat(
            [torch.where(changed, means[:count], server.anchors), means[count:]]
        )
        return f"{reason} {added} more were split off, since they keep to themselves.", None

    def _by_features(self, server: Server, candidates: list[Tensor]) -> str:
        state, chosen = server.state, ChosenFilter.read(server.state)
        silent = bool(chosen and chosen.links == "silent")
        # If links join unlike nodes, there are at least two kinds of node.
        if not silent and len(candidates[0]) == 1 < len(candidates):
            candidates = candidates[1:]
        state.anchors, rising = choose_by_features(server, candidates)
        count = len(state.anchors)
        if rising and len(candidates[0]) < len(candidates[-1]) == server.settings.max_clusters:
            self.warn_of_bound(server)
        if silent:
            rest = "The clusters come from the features alone."
            if count == 1:
                rest = "The features show no clusters either, so all nodes form one community."
            state.warnings["structure"] = (
                "No community structure was found in the edges: they say too little about which "
                f"nodes are alike. {rest}"
            )
        if count == 1:
            return "At no count are the features tighter than a single cloud of points would be."
        return f"With {count} clusters, the features are clearly tighter than a single cloud."


def thinned(counts: list[int], near: int) -> list[int]:
    """Of ascending counts, all around `near`, and a few others from the first to the last."""
    kept = counts[:1]
    for count in counts[1:]:
        if near / NEAR <= count <= near * NEAR or count >= SPARSE_STEP * kept[-1]:
            kept.append(count)
    return sorted({*kept, counts[-1]})


def _edges_count(server: Server) -> bool:
    """Whether linked nodes are alike, as far as the method has tested that."""
    chosen = ChosenFilter.read(server.state)
    return not chosen or chosen.links == "alike"
