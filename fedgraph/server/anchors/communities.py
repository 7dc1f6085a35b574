"""Choose the count so that small communities are found, and one community is an answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fedgraph.nn.kmeans import nearest
from fedgraph.server.aggregation.moments import MomentSums
from fedgraph.server.anchors.candidates import group_anchors
from fedgraph.server.anchors.cells import (
    CellLinks,
    clear_communities,
    group_means,
    parts_that_stand_apart,
)
from fedgraph.server.anchors.evidence import EvidenceMerging
from fedgraph.server.anchors.gap import choose_by_features
from fedgraph.server.features.filter_choice import ChosenFilter
from fedgraph.server.server import Server
from fedgraph.server.state import Record

MAX_CELLS, NODES_PER_CELL = 48, 20
# The table of links is used if sites did not withhold more of their nodes than this.
MAX_WITHHELD = 0.4
# With a lower mean degree, two groups often have no edge between them by chance.
MIN_CLEAR_DEGREE = 1.0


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
        reselect_at: The rounds that begin with a new choice. The first choice is part of set-up.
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
        reselect_at: Sequence[int] = (25,),
        num_anchors: int = 128,
        refine_steps: int = 3,
        plateau: float = 0.98,
        clear: bool = True,
        split: bool = True,
    ) -> None:
        super().__init__(reselect_at, num_anchors, refine_steps, plateau)
        self.clear, self.split = clear, split

    def on_finish(self, server: Server) -> None:
        if _edges_count(server):
            self.select(server, final=True)

    def select(self, server: Server, final: bool = False) -> None:
        """Choose the anchors anew or, for the `final` model, correct those that it has."""
        anchors, weights, counts = self.offer(server)
        # A cell spread over all sites must still be large enough at each to be uploaded.
        per_cell = max(NODES_PER_CELL, 1.5 * len(server.sites) * server.settings.min_group_size)
        size = min(len(anchors), MAX_CELLS, max(int(weights.sum() / per_cell), 2))
        tried = [size] if final else [*counts, size]
        *candidates, cells = group_anchors(server, anchors, weights, tried, self.refine_steps)
        sizes = weights.new_ones(size).index_add_(0, nearest(anchors, cells)[0], weights)
        owners = None
        if not _edges_count(server):
            reason = self._by_features(server, candidates)
        else:
            if not final:
                self.settle(server, candidates, weights)
            reason, owners = self._by_links(server, cells, sizes, counts, final)
        reason = "The count was given." if len(counts) == 1 else reason
        ChosenCount(reason, cells, sizes, owners).write(server.state)

    def _by_links(
        self, server: Server, cells: Tensor, sizes: Tensor, counts: list[int], final: bool
    ) -> tuple[str, Tensor | None]:
        state, totals = server.state, server.exchange(CellLinks(), cells=cells)
        usable = bool(totals["sizes"].sum() >= (1 - MAX_WITHHELD) * sizes.sum())
        owners = None
        if (
            self.clear
            and usable
            and totals["links"].sum() >= MIN_CLEAR_DEGREE * totals["sizes"].sum()
        ):
            owners = clear_communities(totals["links"], cells, sizes)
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


def _edges_count(server: Server) -> bool:
    """Whether linked nodes are alike, as far as the method has tested that."""
    chosen = ChosenFilter.read(server.state)
    return not chosen or chosen.links == "alike"
