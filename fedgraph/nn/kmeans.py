"""Nearest-anchor assignment (Eq. 4 to 6) and weighted k-means."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

CHUNK_ROWS = 2**15


def nearest(points: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 4: each point's nearest anchor and its squared distance, both of shape (n,)."""
    found = [squared_distances(chunk, anchors).min(1) for chunk in points.split(CHUNK_ROWS)]
    return torch.cat([f.indices for f in found]), torch.cat([f.values for f in found])


def confidence(points: Tensor, anchors: Tensor) -> Tensor:
    """One minus the distance to the nearest anchor over the distance to the next.

    It is 1 on an anchor and 0 on the border between two. With a single anchor it is 0.
    """
    if len(anchors) < 2:
        return points.new_zeros(len(points))
    chunks = (squared_distances(chunk, anchors) for chunk in points.split(CHUNK_ROWS))
    closest = torch.cat([chunk.topk(2, largest=False).values for chunk in chunks]).sqrt()
    return (1 - closest[:, 0] / closest[:, 1]).nan_to_num(0.0)


def squared_distances(points: Tensor, anchors: Tensor) -> Tensor:
    """All squared Euclidean distances, shape (n, k)."""
    distances = torch.addmm(anchors.square().sum(1), points, anchors.T, alpha=-2)
    return distances.add_(points.square().sum(1, keepdim=True)).clamp_(min=0)


def group_sums(values: Tensor, groups: Tensor, num_groups: int) -> Tensor:
    """The sum of the rows of `values` in each group."""
    return values.new_zeros(num_groups, *values.shape[1:]).index_add_(0, groups, values)


def move_to_means(anchors: Tensor, sums: Tensor, counts: Tensor) -> Tensor:
    """Eq. 6: each group's mean. An anchor with no members stays where it is."""
    counts = counts.unsqueeze(-1)
    return torch.where(counts > 0, sums / counts, anchors).to(anchors.dtype)


def nearest_share(groups: Tensor, distances: Tensor, share: float) -> Tensor:
    """Mark the given share of each group, rounded up, that is nearest its anchor."""
    order = distances.argsort(stable=True)
    order = order[groups[order].argsort(stable=True)]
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
    device, points = points.device, points.cpu()
    weights = torch.ones(len(points)) if weights is None else weights.float().cpu()
    centres = points[_spread_out(points, k, generator, weights, restarts)]
    for _ in range(steps):
        members = one_hot(_distances(points, centres).argmin(2), k).mT * weights
        centres = move_to_means(centres, members @ points, members.sum(2))
    return centres[(_distances(points, centres).amin(2) @ weights).argmin()].to(device)


def _distances(points: Tensor, centres: Tensor) -> Tensor:
    """Squared distances to the centres of each restart, shape (restarts, n, k)."""
    flat = squared_distances(points, centres.flatten(0, 1))
    return flat.view(len(points), *centres.shape[:2]).transpose(0, 1)


def _spread_out(
    points: Tensor, k: int, generator: torch.Generator, weights: Tensor, restarts: int
) -> Tensor:
    runs = torch.arange(restarts)
    chosen = [torch.multinomial(weights, restarts, replacement=True, generator=generator)]
    gaps = squared_distances(points[chosen[0]], points)
    for _ in range(k - 1):
        trials = torch.multinomial(gaps * weights + 1e-12, 4, replacement=True, generator=generator)
        trial_gaps = squared_distances(points[trials.flatten()], points).view(restarts, 4, -1)
        trial_gaps = trial_gaps.minimum(gaps.unsqueeze(1))
        best = (trial_gaps @ weights).argmin(1)
        chosen.append(trials[runs, best])
        gaps = trial_gaps[runs, best]
    return torch.stack(chosen, dim=1)
