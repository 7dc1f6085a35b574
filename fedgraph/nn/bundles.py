"""Tie points that lie close together into small bundles."""

import numpy as np
import torch
from torch import Tensor

from fedgraph.nn.kmeans import group_sums

# A larger site has larger bundles, which bounds the time.
MOST_BUNDLES = 2048
STEPS = 3


def bundles_of(points: Tensor, least: int) -> Tensor:
    """Each point's bundle. A bundle has at least `least` points, if there are as many.

    It halves the points by 2-means again and again, and draws nothing at random.
    """
    rows = points.float().cpu().numpy()
    size = max(least, len(rows) // MOST_BUNDLES)
    bundles, count, waiting = np.zeros(len(rows), np.int64), 0, [np.arange(len(rows))]
    while waiting:
        members = waiting.pop()
        if len(members) < 2 * size:
            bundles[members], count = count, count + 1
        else:
            order, cut = _halves(rows.take(members, 0), size)
            waiting += members[order[:cut]], members[order[cut:]]
    return torch.from_numpy(bundles).to(points.device)


def bundle_means(points: Tensor, bundles: Tensor) -> Tensor:
    """For each point, the mean of its bundle."""
    sizes = bundles.bincount()
    return (group_sums(points, bundles, len(sizes)) / sizes.unsqueeze(1))[bundles]


def _halves(rows: np.ndarray, size: int) -> tuple[np.ndarray, int]:
    """An order of the rows, and the place at which to cut it, with `size` or more on each side."""
    # Most calls have a few dozen rows, and there `dot` costs far less than `mean` or `@`.
    count = len(rows)
    rows -= np.ones(count, np.float32).dot(rows) / count
    along = rows.dot(rows[np.vecdot(rows, rows).argmax()])
    for _ in range(STEPS):
        along = rows.dot(np.sign(along).dot(rows))
    order = along.argsort(kind="stable")
    # Neither side is so small that peeling it off would take many rounds.
    margin = max(size, count // 16)
    cuts = np.arange(margin, count - margin + 1)
    before = along[order].cumsum(dtype=np.float64)[margin - 1 : count - margin]
    return order, margin + int((before * before / (cuts * (count - cuts))).argmax())
