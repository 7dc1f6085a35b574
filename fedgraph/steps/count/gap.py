"""A count from the features alone, by the gap statistic (Tibshirani, Walther and Hastie 2001)."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.core.server import Server
from fedgraph.nn.kmeans import kmeans, move_to_means, nearest
from fedgraph.steps.aggregate.moments import MomentSums
from fedgraph.steps.count.candidates import CandidateSums

MAX_REFERENCE_NODES = 2000
# A gap below this, plus a term for the noise of few nodes, is no evidence of any cluster.
MIN_GAP, NOISE = 0.025, 0.4
# Gaps this near the widest are as good.
PLATEAU = 0.015


def scatter(sums: Tensor, counts: Tensor) -> float:
    """The mean squared distance of unit vectors from their group's mean."""
    explained = (sums.square().sum(1) / counts.clamp(min=1e-12)).sum() / counts.sum().clamp(min=1)
    return max(1 - float(explained), 1e-6)


def single_cloud(moments: Tensor, size: int, generator: torch.Generator) -> Tensor:
    """Gaussian points that, once they have length 1, have the given second moment on each axis."""
    cloud = torch.randn(size, len(moments), generator=generator) * moments.sqrt()
    for _ in range(10):
        cloud = normalize(cloud)
        cloud *= (moments / cloud.square().mean(0).clamp(min=1e-12)).sqrt()
    return normalize(cloud)


def reference_scatter(
    moments: Tensor, nodes: int, counts: list[int], generator: torch.Generator
) -> Tensor:
    """The scatter that k-means leaves in a single cloud of the data's shape, for each count."""
    size = min(nodes, MAX_REFERENCE_NODES)
    fitted, fresh = single_cloud(moments, 2 * size, generator).chunk(2)
    # On a sample, k-means fits noise that it cannot fit in all of the data.
    unseen = (1 - size / nodes) / 2
    found = []
    for count in counts:
        centres = kmeans(fitted, min(count, size), generator, restarts=2, steps=15)
        found.append(
            nearest(fitted, centres)[1].mean().lerp(nearest(fresh, centres)[1].mean(), unseen)
        )
    return torch.stack(found).clamp(min=1e-6)


def choose_by_gap(gaps: Tensor, counts: list[int], nodes: int) -> tuple[int, bool]:
    """The index of the best of the counts, which ascend, and whether the gap rose to the last."""
    least = MIN_GAP + NOISE / nodes**0.5
    if gaps.max() < least:
        return 0, False
    best = int(gaps.argmax())
    if 2 * counts[best] <= counts[-1] or gaps[-1] < gaps[best] - least:
        # Past the natural count the gap is flat, so take the start of its plateau.
        return int((gaps >= gaps[best] - PLATEAU).nonzero()[0]), False
    # There are groups within groups at every scale. Take the count that has half of the gain.
    return int((gaps >= gaps[best] / 2).nonzero()[0]), True


def choose_by_features(server: Server, candidates: list[Tensor]) -> tuple[Tensor, bool]:
    """The best of the candidate sets of anchors, and whether more than the most might be better."""
    sizes = [len(candidate) for candidate in candidates]
    totals = server.exchange(
        CandidateSums(), anchors=torch.cat(candidates), sizes=torch.tensor(sizes)
    )
    parts = list(zip(totals["sums"].split(sizes), totals["counts"].split(sizes), strict=True))
    nodes = max(2, *(round(float(counts.sum())) for _, counts in parts))
    # The scatter of a count is not known once sites withhold much of it as too small.
    known = [0, *(k for k in range(1, len(parts)) if parts[k][1].sum() >= 0.9 * nodes)]
    counts = [sizes[k] for k in known]
    second = server.exchange(MomentSums())["second"]
    moments = (torch.linalg.eigvalsh(second).clamp(min=0) / second.trace()).float()
    # One small cloud is too noisy a reference.
    generator, clouds = server.generator("gap"), min(max(MAX_REFERENCE_NODES // nodes, 1), 8)
    reference = (
        sum(reference_scatter(moments, nodes, counts, generator) for _ in range(clouds)) / clouds
    )
    gaps = (reference / torch.tensor([scatter(*parts[k]) for k in known])).log()
    index, rising = choose_by_gap(gaps, counts, nodes)
    best = known[index]
    return move_to_means(candidates[best], *parts[best]), rising and counts[-1] == sizes[-1]
