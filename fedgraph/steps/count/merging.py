"""The step that merges over-complete anchors down to the count with the highest score."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Tensors
from fedgraph.core.server import Server
from fedgraph.core.state import Record
from fedgraph.core.statistic import Statistic
from fedgraph.errors import require
from fedgraph.nn.cloud import chance_margin, cloud_confidences
from fedgraph.nn.kmeans import group_means, move_to_means
from fedgraph.nn.ward import ward
from fedgraph.protocol.needs import ANCHORS
from fedgraph.steps.aggregate.moments import MomentSums
from fedgraph.steps.anchors.lloyd import ClusterSums, converge
from fedgraph.steps.count.candidates import (
    SlotSums,
    merge_into_candidates,
    over_complete,
    slot_request,
)
from fedgraph.steps.count.score import PRICE_WITH_MADE_EDGES, Candidate, Choice, choose_count
from fedgraph.steps.count.sums import (
    CandidateSums,
    EdgeAgreement,
    confidences,
    explained_shares,
    modularities,
)
from fedgraph.steps.filter.choice import ChosenFilter, links_of

# The highest count that is tried at first. It grows by a factor whenever the best count is near it.
FIRST_REACH, GROWTH, NEAR_REACH = 32, 8, 2 / 3
# Counts are tried up to this factor past the highest allowed, to tell whether that bound matters.
PAST_BOUND = 1.25
# The anchors that `CommunityMerging` trains with.
TRAINING = 16


@dataclass(frozen=True)
class ChosenCount(Choice, Record):
    """The latest choice of count.

    Attributes:
        reason: A sentence for the user.
        candidates: The anchors of every count, one set after the other, if they were kept.
    """

    key = "evidence"

    reason: str
    candidates: Tensor | None

    def anchors(self, count: int) -> Tensor:
        assert self.candidates is not None
        return self.candidates.split(self.counts)[self.counts.index(count)].clone()


class EvidenceMerging(ServerCallback):
    """Build over-complete anchors, and merge them to the count with the highest score.

    Args:
        reselect_at: The rounds that begin with a new choice. The first choice is part of set-up.
        refine_steps: Lloyd steps on each candidate before its last score, one exchange each.
    """

    on_demand: tuple[Statistic, ...] = (SlotSums(), CandidateSums(), EdgeAgreement(), MomentSums())
    provides = (ANCHORS,)
    adjustable = ("reselect_at",)

    def __init__(self, reselect_at: Sequence[int] = (25,), refine_steps: int = 2) -> None:
        self.reselect_at, self.refine_steps = reselect_at, refine_steps

    def on_setup(self, server: Server) -> None:
        select(server, self.refine_steps)

    def on_round_start(self, server: Server) -> None:
        if server.state.round in self.reselect_at:
            select(server, self.refine_steps)


class CommunityMerging(EvidenceMerging):
    """As `EvidenceMerging`, but the anchors stay over-complete until the model is trained.

    Args:
        reselect_at: The rounds that begin with a choice of count.
        refine_steps: Lloyd steps on each candidate before its last score, one exchange each.
    """

    on_demand = (*EvidenceMerging.on_demand, ClusterSums())

    def __init__(self, reselect_at: Sequence[int] = (), refine_steps: int = 2) -> None:
        super().__init__(reselect_at, refine_steps)

    def on_setup(self, server: Server) -> None:
        points, weights = _gather(server, None, FIRST_REACH)
        server.state.anchors = group_means(points, weights, ward(points, weights).cut(TRAINING))

    def on_finish(self, server: Server) -> None:
        converge(server, max_steps=1)
        select(server, self.refine_steps)


def select(server: Server, refine_steps: int) -> None:
    """Choose the anchors anew, from ever more over-complete ones while the scores ask for that."""
    state, (fewest, most) = server.state, _bounds(server)
    limit = max(int(PAST_BOUND * most) + 2, FIRST_REACH * (fewest == most))
    centres, reach = state.anchors, max(FIRST_REACH, int(PAST_BOUND * fewest))
    while True:
        points, weights = _gather(server, centres, highest := min(reach, limit))
        bounds = [bound for bound in (fewest, most) if bound <= highest]
        anchors, counts = merge_into_candidates(points, weights, highest, bounds)
        anchors, choice = _score(server, anchors, counts)
        if choice.best <= NEAR_REACH * reach or reach >= min(limit, len(points)):
            break
        centres, reach = anchors[-counts[-1] :], reach * GROWTH
    for _ in range(refine_steps - 1):
        totals = server.exchange(CandidateSums(), anchors=anchors, counts=torch.tensor(counts))
        anchors = move_to_means(anchors, totals["sums"], totals["counts"])
    if refine_steps:
        anchors, choice = _score(server, anchors, counts)

    chosen = ChosenCount(**vars(choice), reason=_reason(server, choice), candidates=anchors)
    chosen.write(state)
    state.anchors = chosen.anchors(choice.chosen)
    state.warnings.pop("count", None)
    if warning := _bound_warning(server, choice, len(points)):
        state.warnings["count"] = warning


def _gather(server: Server, centres: Tensor | None, clusters: int) -> tuple[Tensor, Tensor]:
    """Over-complete anchors for this many clusters, and the nodes that each stands for."""
    centres = torch.zeros(1, server.state.width) if centres is None else centres
    request = slot_request(centres, clusters, server.generator("slots"))
    points, weights = over_complete(server.exchange(SlotSums(), **request))
    require(len(points), "No site has a group of --model.min_group_size nodes to upload.")
    return points, weights


def _bounds(server: Server) -> tuple[int, int]:
    settings = server.settings
    given = settings.num_clusters or server.state.space.count
    # If links join unlike nodes, there are at least two kinds of node.
    kinds = min(1 + (links_of(server.state) == "unlike"), settings.max_clusters)
    return given or max(settings.min_clusters, kinds), given or settings.max_clusters


def _score(server: Server, anchors: Tensor, counts: list[int]) -> tuple[Tensor, Choice]:
    """In one exchange, score the candidates and take a Lloyd step on each."""
    request = {"anchors": anchors, "counts": torch.tensor(counts)}
    asked: dict[Statistic, Tensors] = {CandidateSums(): request, MomentSums(): {}}
    if links_of(server.state) == "alike":
        asked[EdgeAgreement()] = request
    totals = server.exchange_all(asked)
    sums, edges = totals["CandidateSums"], totals.get("EdgeAgreement")
    moments = totals["MomentSums"]
    mean, second = (moments[key] / moments["nodes"] for key in ("first", "second"))

    if edges and edges["total"] > 0:
        kind = {}
        if tested := ChosenFilter.read(server.state):
            made = {"price": PRICE_WITH_MADE_EDGES}
            kind = made if tested.made_edges else {"stand_in": tested.stand_in}
        shares = explained_shares(sums, counts, float(second.trace() - mean @ mean))
        support = [
            {"modularity": modularity, "explained": share, **kind}
            for modularity, share in zip(modularities(edges, counts), shares, strict=True)
        ]
    else:
        nodes, generator = int(sums["points"]), server.generator("cloud")
        cloud = cloud_confidences(mean, second, nodes, counts, generator)
        # Incomplete nodes count for less confidence, so the cloud's must fall too. It falls less at
        # high counts, where filling the empty cells has drawn the nodes to the many anchors.
        factor = float(sums["weights"][0] / sums["weights"][1])
        cloud = [value * factor ** (2 / count) for value, count in zip(cloud, counts, strict=True)]
        support = [
            {"cloud_confidence": value, "margin": chance_margin(value, nodes)} for value in cloud
        ]
    candidates = [
        Candidate(count, *confidence, **found)
        for count, confidence, found in zip(counts, confidences(sums, counts), support, strict=True)
    ]
    moved = move_to_means(anchors, sums["sums"], sums["counts"])
    return moved, choose_count(candidates, *_bounds(server))


def _reason(server: Server, choice: Choice) -> str:
    if server.settings.num_clusters:
        return "The count was given."
    if not max(choice.scores):
        return "At no count do clusters stand out, so the count is the lowest allowed."
    among = "all counts" if choice.chosen == choice.best else "the allowed counts"
    return f"Of {among} that were tried, {choice.chosen} has the highest score."


def _bound_warning(server: Server, choice: Choice, offered: int) -> str:
    settings, (fewest, most) = server.settings, _bounds(server)
    if offered < fewest or 1 < choice.chosen == offered < most:
        return (
            f"The sites offered only {offered} distinct groups of at least "
            f"{settings.min_group_size} nodes (--model.min_group_size), which bounds the count."
        )
    if choice.best > most > fewest:
        return (
            f"The count is held down by its bound: {choice.best} clusters score higher than any "
            f"count up to --model.max_clusters, which is {most}."
        )
    return ""
