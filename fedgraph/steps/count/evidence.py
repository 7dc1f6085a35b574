"""Choose the number of clusters by how well the features alone predict the edges."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Broadcast, Tensors, Totals
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.state import Record
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.errors import require
from fedgraph.nn.kmeans import group_sums, nearest_in_sets
from fedgraph.nn.sparse import sums_in_sets
from fedgraph.protocol.needs import ANCHORS
from fedgraph.steps.count.candidates import CandidateSums, SlotSums, group_anchors, over_complete

EDGE_SAMPLE_SIZE = 20_000
# Neighbouring counts differ by little more than noise. So a choice this near the bound is at it,
# unless the evidence at the bound has fallen below this share of the chosen count's.
NEAR_BOUND, STILL_HIGH = 0.7, 0.93


@dataclass(frozen=True)
class Evidence(Record):
    """The latest choice of count: its round, and each candidate's agreement and chance."""

    key = "evidence"

    round: int
    counts: list[int]
    agree: list[float]
    chance: list[float]
    chosen: int

    def peak(self) -> float:
        """The highest agreement above chance."""
        return max(own - chance for own, chance in zip(self.agree, self.chance, strict=True))

    def at_bound(self, bound: int) -> bool:
        """Whether a higher bound might well have given a higher count."""
        curve = torch.tensor(self.agree) - torch.tensor(self.chance)
        chosen = curve[self.counts.index(self.chosen)]
        return self.chosen >= NEAR_BOUND * bound and bool(curve[-1] >= STILL_HIGH * chosen)


class EdgeAgreement(Statistic):
    """For every candidate count, the weight of edges within clusters and each cluster's volume.

    Nodes are assigned by their unfiltered view: the filter would make any neighbours agree.
    """

    def compute(self, site: Site, request: Tensors) -> Tensors:
        sources, targets, weights = site.sample_edges(EDGE_SAMPLE_SIZE)
        nodes, ends = torch.stack([sources, targets]).unique(return_inverse=True)
        degree = group_sums(weights.repeat(2), ends.flatten(), len(nodes))
        # Among anchors of length 1, the nearest has the highest cosine.
        z, anchors = site.encoder.unfiltered(site.graph, nodes), normalize(request["anchors"])
        groups = nearest_in_sets(z, anchors, request["sizes"].tolist())
        first, second = (groups.int().index_select(0, own) for own in ends)
        volumes = sums_in_sets(degree.unsqueeze(1), groups, len(anchors)).flatten()
        return {
            "within": weights @ (first == second).float(),
            "volumes": volumes * site.large_enough(groups.flatten(), len(anchors)),
            "total": weights.sum(),
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {
            "within": (len(request["sizes"]),),
            "volumes": (len(request["anchors"]),),
            "total": (),
        }


def chance_agreement(volumes: Tensor, total_weight: Tensor) -> Tensor:
    """The sum of squared degree shares. Volume that sites withheld is spread evenly."""
    shares = volumes / (2 * total_weight)
    return (shares + (1 - shares.sum()) / len(shares)).square().sum()


def choose(agree: Tensor, chance: Tensor, plateau: float) -> int:
    """The index of the best of candidates that are ordered by count.

    From the first whose `agree - chance` nears the peak, take the best `agree - chance / 2`.
    """
    evidence = agree - chance
    first = int((evidence >= evidence.max() - (1 - plateau) * evidence.max().abs()).nonzero()[0])
    return first + int((agree - chance / 2)[first:].argmax())


def weighing(candidates: list[Tensor]) -> dict[Statistic, Tensors]:
    """What to ask the sites, to choose among candidates. A single one needs nothing."""
    sizes = torch.tensor([len(candidate) for candidate in candidates])
    request = {"anchors": torch.cat(candidates), "sizes": sizes}
    return {EdgeAgreement(): request} if len(candidates) > 1 else {}


def _bounds(server: Server) -> tuple[int, int]:
    settings = server.settings
    given = settings.num_clusters or server.state.space.count
    return given or settings.min_clusters, given or settings.max_clusters


class EvidenceMerging(ServerCallback):
    """Build over-complete anchors, and merge them to the count that the edges support.

    Args:
        reselect_at: The rounds that begin with a new choice. The first choice is part of set-up.
        num_anchors: The size of the over-complete set; it grows to twice the largest count.
        refine_steps: Lloyd steps on each candidate before it is scored.
        plateau: The share of the peak evidence that a count must reach.
    """

    on_demand: tuple[Statistic, ...] = (SlotSums(), CandidateSums(), EdgeAgreement())
    provides = (ANCHORS,)
    adjustable: tuple[str, ...] = ("reselect_at",)

    def __init__(
        self,
        reselect_at: Sequence[int] = (25,),
        num_anchors: int = 128,
        refine_steps: int = 3,
        plateau: float = 0.98,
    ) -> None:
        require(0 < plateau <= 1, f"plateau must be above 0 and at most 1, not {plateau}.")
        self.reselect_at, self.num_anchors = reselect_at, num_anchors
        self.refine_steps, self.plateau = refine_steps, plateau

    def on_setup(self, server: Server) -> None:
        self.select(server)

    def on_round_start(self, server: Server) -> None:
        if server.state.round in self.reselect_at:
            self.select(server)

    def offer(self, server: Server) -> tuple[Tensor, Tensor, list[int]]:
        """Over-complete anchors, the nodes that each stands for, and the counts to try."""
        low, high = _bounds(server)
        anchors, weights = over_complete(server, max(self.num_anchors, 2 * high))
        return anchors, weights, list(range(min(low, len(anchors)), min(high, len(anchors)) + 1))

    def settle(
        self, server: Server, candidates: list[Tensor], weights: Tensor, totals: Totals
    ) -> None:
        """Take the best candidate by the totals of `weighing`, and warn if something bounds it."""
        state, least, (low, high) = server.state, server.settings.min_group_size, _bounds(server)
        evidence = self._weigh(server, candidates, totals) if len(candidates) > 1 else None
        state.anchors = candidates[evidence.counts.index(evidence.chosen) if evidence else 0]

        state.warnings.pop("count", None)
        offered, too_few_nodes = len(weights), weights.mean() < 4 * least
        if offered < low or (too_few_nodes and len(state.anchors) == offered < high):
            state.warnings["count"] = (
                f"The sites offered only {offered} distinct groups of at least "
                f"{least} nodes (--model.min_group_size), which bounds the count."
            )
        elif evidence and evidence.at_bound(high):
            self.warn_of_bound(server)

    def warn_of_bound(self, server: Server) -> None:
        server.state.warnings["count"] = (
            f"The count is at its bound, max_clusters = {server.settings.max_clusters}: there may "
            "be more communities. Raise --model.max_clusters."
        )

    def select(self, server: Server) -> None:
        """Choose the anchors anew."""
        anchors, weights, sizes = self.offer(server)
        candidates = group_anchors(server, anchors, weights, sizes, self.refine_steps)
        requests = weighing(candidates)
        self.settle(server, candidates, weights, server.exchange_all(requests) if requests else {})

    def _weigh(self, server: Server, candidates: list[Tensor], found: Totals) -> Evidence:
        sizes, totals = [len(candidate) for candidate in candidates], found["EdgeAgreement"]
        total = totals["total"]
        require(
            total > 0,
            "No site has an edge, so there is no evidence for a number of communities. "
            "Give one with --model.num_clusters.",
        )
        agree = totals["within"] / total
        chance = torch.stack([chance_agreement(v, total) for v in totals["volumes"].split(sizes)])
        chosen = sizes[choose(agree, chance, self.plateau)]
        evidence = Evidence(server.state.round, sizes, agree.tolist(), chance.tolist(), chosen)
        evidence.write(server.state)
        return evidence
