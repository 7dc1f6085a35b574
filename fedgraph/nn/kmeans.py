"""Nearest-anchor assignment (Eq. 4 to 6) and weighted k-means."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from fedgraph.nn.sparse import sums_in_sets

CHUNK_ROWS = 2**15
# The values to compute at a time. On a CPU they should stay in the cache.
CHUNK_CELLS = {"cpu": 2**19, "cuda": 2**26}
# The points that k-means++ tries for each centre.
TRIALS = 4


def chunk_rows(like: Tensor, width: int = 128) -> int:
    """How many rows of the given width to compute at a time, on a tensor's device."""
    return max(CHUNK_CELLS[like.device.type] // width, 1)


def nearest(points: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 4: each point's nearest anchor and its squared distance, both of shape (n,)."""
    norms, indices, distances = anchors.square().sum(1), [], []
    for chunk in points.split(chunk_rows(points, max(anchors.shape))):
        costs = torch.addmm(norms, chunk, anchors.T, alpha=-2)
        indices.append(lowest(costs))
        distances.append(costs.gather(1, indices[-1][:, None])[:, 0] + chunk.square().sum(1))
    return torch.cat(indices), torch.cat(distances).clamp(min=0)


def lowest(costs: Tensor) -> Tensor:
    """The column of each row's lowest value. On long rows, NumPy takes a tenth of torch's time."""
    if costs.is_cpu and costs.dtype == torch.float32:
        return torch.from_numpy(costs.detach().numpy().argmin(1))
    return costs.min(1).indices


def nearest_in_sets(points: Tensor, anchors: Tensor, sizes: list[int]) -> Tensor:
    """Each point's nearest row of `anchors` in each of its consecutive sets, shape (n, sets)."""
    starts = torch.tensor([0, *accumulate(sizes[:-1])], device=points.device)
    norms, found = anchors.square().sum(1), []
    for chunk in points.split(chunk_rows(points, len(anchors))):
        costs = torch.addmm(norms, chunk, anchors.T, alpha=-2)
        found.append(torch.stack([lowest(part) for part in costs.split(sizes, 1)], dim=1))
    return torch.cat(found) + starts


def confidence_in_sets(points: Tensor, anchors: Tensor, sizes: list[int]) -> tuple[Tensor, Tensor]:
    """As `nearest_in_sets`, with each point's `confidence` in each set."""
    starts = torch.tensor([0, *accumulate(sizes[:-1])], device=points.device)
    groups, ratios = [], []
    for chunk in points.split(chunk_rows(points, len(anchors))):
        sets = (distances := squared_distances(chunk, anchors)).split(sizes, dim=1)
        groups.append(torch.stack([lowest(part) for part in sets], dim=1) + starts)
        first = distances.gather(1, groups[-1])
        distances.scatter_(1, groups[-1], torch.inf)
        second = torch.stack([part.amin(1) for part in sets], dim=1)
        ratios.append(torch.where(second.isfinite() & (second > 0), first / second, 1))
    return torch.cat(groups), 1 - torch.cat(ratios).sqrt()


def lloyd_in_sets(
    points: Tensor, weights: Tensor, anchors: Tensor, sizes: list[int], steps: int = 4
) -> Tensor:
    """Lloyd steps on weighted points, for each of the consecutive sets of anchors."""
    weighted = torch.cat([points, torch.ones_like(points[:, :1])], 1) * weights.unsqueeze(1)
    for _ in range(steps):
        sums = sums_in_sets(weighted, nearest_in_sets(points, anchors, sizes), len(anchors))
        anchors = move_to_means(anchors, sums[:, :-1], sums[:, -1])
    return anchors


def confidence(points: Tensor, anchors: Tensor) -> Tensor:
    """One minus the distance to the nearest anchor over the distance to the next.

    It is 1 on an anchor and 0 on the border between two. With a single anchor it is 0.
    """
    if len(anchors) < 2:
        return points.new_zeros(len(points))
    chunks = (squared_distances(chunk, anchors) for chunk in points.split(chunk_rows(points)))
    closest = torch.cat([chunk.topk(2, largest=False).values for chunk in chunks]).sqrt()
    return (1 - closest[:, 0] / closest[:, 1]).nan_to_num(0.0)


def squared_distances(points: Tensor, anchors: Tensor) -> Tensor:
    """All squared Euclidean distances, shape (n, k)."""
    distances = torch.addmm(anchors.square().sum(1), points, anchors.T, alpha=-2)
    return distances.add_(points.square().sum(1, keepdim=True)).clamp_(min=0)


def group_sums(values: Tensor, groups: Tensor, num_groups: int) -> Tensor:
    """The sum of the rows of `values` in each group."""
    return values.new_zeros(num_groups, *values.shape[1:]).index_add_(0, groups, values)


def group_means(points: Tensor, weights: Tensor, groups: Tensor) -> Tensor:
    """The weighted mean of each group's points."""
    count = int(groups.max()) + 1
    totals = group_sums(weights, groups, count).clamp(min=1e-12).unsqueeze(1)
    return group_sums(points * weights.unsqueeze(1), groups, count) / totals


def move_to_means(anchors: Tensor, sums: Tensor, counts: Tensor) -> Tensor:
    """Eq. 6: each group's mean. An anchor with no members stays where it is."""
    counts = counts.unsqueeze(-1)
    return torch.where(counts > 0, sums / counts, anchors).to(anchors.dtype)


def nearest_share(groups: Tensor, distances: Tensor, share: float) -> Tensor:
    """Mark the given share of each group, rounded up, that is nearest its anchor."""
    # One sort serves both keys: the bits of floats that are not negative are in their order.
    order = (groups << 32 | distances.float().abs().view(torch.int32)).argsort(stable=True)
    counts = groups.bincount()
    ranks = torch.empty_like(order)
    ranks[order] = torch.arange(len(order), device=order.device)
    return ranks - (counts.cumsum(0) - counts)[groups] < share * counts[groups]


def kmeans(
    points: Tensor,
    k: int,
    generator: torch.Generator,
    weights: Tensor | None = None,
    restarts: int = 1,
    steps: int = 10,
) -> Tensor:
    """The best centres, shape (k, d), of several runs of greedy k-means++ and Lloyd's algorithm.

    All restarts advance together, at a cost of `restarts * len(points) * k` memory.
    """
    return kmeans_for_each(points, [k], generator, weights, restarts, steps)[0]


def kmeans_for_each(
    points: Tensor,
    counts: Sequence[int],
    generator: torch.Generator,
    weights: Tensor | None = None,
    restarts: int = 1,
    steps: int = 10,
) -> list[Tensor]:
    """As `kmeans` for each count. They share their seeding, which adds one centre at a time."""
    # The arrays are mostly tiny, and then NumPy's calls cost a fraction of torch's.
    mass = torch.ones(len(points)) if weights is None else weights.float().cpu()
    first = torch.multinomial(mass, restarts, replacement=True, generator=generator)
    draws = torch.rand(max(counts) - 1, restarts, TRIALS, generator=generator, dtype=torch.float64)
    cloud = _Cloud(points.detach().cpu().numpy(), mass.numpy())
    seeds = cloud.points[cloud.spread_out(first.numpy(), draws.numpy())]
    return [torch.from_numpy(cloud.settle(seeds[:, :k], steps)).to(points.device) for k in counts]


class _Cloud:
    """Weighted points, and the two phases of k-means on them, for r restarts at once."""

    def __init__(self, points: np.ndarray, weights: np.ndarray) -> None:
        self.points, self.weights = points, weights
        self.norms = np.einsum("nd,nd->n", points, points)

    def spread_out(self, first: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Greedy k-means++: the rows, shape (r, k), that uniform draws (k - 1, r, trials) pick."""
        runs, chosen, gaps = np.arange(len(first)), [first], self._gaps_to(first)
        for draw in draws:
            running = (gaps * self.weights + 1e-12).cumsum(1)
            targets = draw * running[:, -1:]
            trials = np.array([running[run].searchsorted(targets[run]) for run in runs])
            trial_gaps = np.minimum(self._gaps_to(trials), gaps[:, None])
            best = (trial_gaps @ self.weights).argmin(1)
            chosen.append(trials[runs, best])
            gaps = trial_gaps[runs, best]
        return np.stack(chosen, axis=1)

    def settle(self, centres: np.ndarray, steps: int) -> np.ndarray:
        """Lloyd steps from centres of shape (r, k, d). Returns the best restart's."""
        restarts, k, _ = centres.shape
        cells, before = (np.arange(restarts)[:, None], np.arange(len(self.points))), None
        for step in range(steps + 1):
            # A point's own norm is the same for every centre, so it is left out.
            costs = self.points @ (-2 * centres).transpose(0, 2, 1)
            costs += np.einsum("rkd,rkd->rk", centres, centres)[:, None]
            groups = costs.argmin(2)
            if step == steps or (before is not None and np.array_equal(groups, before)):
                break
            members, before = np.zeros((restarts, k, len(self.points)), centres.dtype), groups
            members[cells[0], groups, cells[1]] = self.weights
            sizes = members.sum(2, keepdims=True)
            centres = np.divide(members @ self.points, sizes, out=centres.copy(), where=sizes > 0)
        gaps = np.maximum(costs[*cells, groups] + self.norms, 0)
        return centres[(gaps @ self.weights).argmin()].copy()

    def _gaps_to(self, rows: np.ndarray) -> np.ndarray:
        """The squared distance from each of the given points to all, shape (*rows.shape, n)."""
        gaps = (-2 * self.points[rows]) @ self.points.T
        gaps += self.norms
        gaps += self.norms[rows][..., None]
        return np.maximum(gaps, 0, out=gaps)
