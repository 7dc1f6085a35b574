"""The one score that chooses the number of clusters."""

from collections.abc import Sequence
from dataclasses import dataclass

# A count is sharp if the next one weakens the weakest cluster by a factor in this range.
SHARP, SHARPEST = 2.0, 3.5
# The power of the count that divides the score. Without edges, only this price stops a count from
# following every clump of equal rows.
PRICE_WITH_EDGES, PRICE_WITHOUT = 0.25, 0.5
# Nearest neighbours seldom cross a real border, so their modularity needs little help to stop.
PRICE_WITH_MADE_EDGES = 0.1


@dataclass(frozen=True)
class Candidate:
    """What the sites' sums say about one way to cluster the nodes.

    Attributes:
        count: The number of clusters.
        confidence: The nodes' mean of `1 - d1 / d2`, for the distances to the two nearest anchors.
        weakest: The lowest such mean of any one cluster.
        modularity: That of the edges, if they join alike nodes.
        stand_in: The share of a node's signal that its neighbours could tell, kappa.
        explained: The share of the embeddings' variance that lies between the clusters.
        cloud_confidence: Without such edges, the confidence of as many clusters in one Gaussian.
        margin: By how much chance alone can raise the confidence above that.
        price: The power of the count that divides the modularity.
    """

    count: int
    confidence: float
    weakest: float
    modularity: float | None = None
    stand_in: float = 1.0
    explained: float = 0.0
    cloud_confidence: float = 0.0
    margin: float = 0.0
    price: float = PRICE_WITH_EDGES


@dataclass(frozen=True)
class Choice:
    """The scores of the candidates, and which won.

    Attributes:
        counts: The candidates' counts, which ascend.
        scores: The score of each.
        best: The count with the highest score.
        chosen: The same among the counts that are allowed.
    """

    counts: list[int]
    scores: list[float]
    best: int
    chosen: int


def score(candidate: Candidate, finer: Candidate) -> float:
    """How well a candidate fits the data. `finer` is the one with the next higher count.

    A count is sharp if one more cluster can only come from cutting a uniform one in two, so that
    the weakest cluster gets much weaker. That finds small communities, which move no mean.
    """
    drop = candidate.weakest / max(finer.weakest, 1e-6)
    bonus = min(max(drop, SHARP), SHARPEST) / SHARP
    if candidate.modularity is None:
        excess = candidate.confidence - candidate.cloud_confidence
        return bonus * excess / candidate.count**PRICE_WITHOUT if excess > candidate.margin else 0.0
    by_edges = max(candidate.modularity, 0) / candidate.count**candidate.price
    by_features = candidate.explained / candidate.count**PRICE_WITHOUT
    # The edges judge only as much of the signal as they carry.
    fit = by_edges**candidate.stand_in * by_features ** (1 - candidate.stand_in)
    return bonus * candidate.confidence * fit


def choose_count(candidates: Sequence[Candidate], fewest: int, most: int) -> Choice:
    """Score candidates whose counts ascend. Of equal scores, the lowest count wins.

    If no count is from `fewest` to `most`, the highest is chosen.
    """
    finer = [*candidates[1:], candidates[-1]]
    scores = {pair[0].count: score(*pair) for pair in zip(candidates, finer, strict=True)}
    allowed = [count for count in scores if fewest <= count <= most] or [max(scores)]
    best, chosen = (max(counts, key=scores.__getitem__) for counts in (scores, allowed))
    return Choice(list(scores), list(scores.values()), best, chosen)
