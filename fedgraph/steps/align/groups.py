"""Find the groups that stand apart within one site. They do not depend on its units."""

from itertools import combinations

import numpy as np
import torch

from fedgraph.nn.kmeans import kmeans, nearest
from fedgraph.steps.align.pattern import weighted_mean

MOST_CELLS, MOST_DIRECTIONS = 24, 16
NODES_PER_CELL = 6
# The width of the densest third of a Gaussian, and how far a column can be stressed by that.
DENSEST_THIRD, MOST_STRESS = 0.7, 3
# Two groups stand apart if the nodes between them are fewer by this many standard errors.
APART = 2.0


def local_deviations(values: np.ndarray) -> np.ndarray:
    """Each column's deviation where its values lie densest. NaN stands for a constant column.

    The overall deviation would shrink just those columns in which groups lie far apart.
    """
    ordered = np.sort(np.where(values == 0, np.nan, values), axis=0)
    known, everyone = (~np.isnan(ordered)).sum(0), np.ones(len(values))
    ends = (np.arange(len(values))[:, None] + np.ceil(known / 3).astype(int)).clip(
        max=len(values) - 1
    )
    widths = np.where(ends < known, np.take_along_axis(ordered, ends, 0) - ordered, np.inf)
    widths[len(values) - np.ceil(len(values) / 3).astype(int) :] = np.inf
    centre = weighted_mean(values, everyone)
    overall = np.sqrt(weighted_mean((values - centre) ** 2, everyone))
    overall[~(overall > 1e-6 * np.abs(centre))] = np.nan
    return (widths.min(0) / DENSEST_THIRD).clip(overall / MOST_STRESS, overall)


def leading_directions(standardised: np.ndarray) -> np.ndarray:
    """The principal directions of centred rows, as columns. Few rows support only a few."""
    rows, width = standardised.shape
    count = max(min(MOST_DIRECTIONS, rows // NODES_PER_CELL), 1)
    if width <= count:
        return np.eye(width)
    from sklearn.utils.extmath import randomized_svd  # It takes a second to load.

    return randomized_svd(standardised, count, random_state=0)[2].T


def dip(first: np.ndarray, second: np.ndarray) -> float:
    """By how many standard errors the rows thin out on the line between two groups' means."""
    start, line = first.mean(0), second.mean(0) - first.mean(0)
    along = (np.vstack([first, second]) - start) @ line / max(line @ line, 1e-30)
    # Windows of one width. The gap is nearer to the smaller group, or to the tighter one.
    counts = (np.abs(along[:, None] - [0, 1, 0.35, 0.5, 0.65]) < 0.2).sum(0)
    peak, valley = counts[:2].min(), counts[2:].min()
    return float((peak - valley) / np.sqrt(max(peak + valley, 1)))


def separate_groups(points: np.ndarray, least: int) -> np.ndarray:
    """Each row's group, among those of at least `least` rows that have a gap between them.

    It cuts the rows into many cells, and joins the two with the least gap until all stand apart.
    A single cloud of any shape therefore stays one group.
    """
    count = min(MOST_CELLS, len(points) // max(NODES_PER_CELL, least))
    if count < 2:
        return np.zeros(len(points), int)
    rows = torch.from_numpy(points)
    cells = nearest(rows, kmeans(rows, count, torch.Generator().manual_seed(0), restarts=2))[0]
    groups = {int(cell): points[(cells == cell).numpy()] for cell in cells.unique()}
    dips: dict[tuple[int, int], float] = {}
    while len(groups) > 1:
        names = list(groups)
        centres = np.stack([group.mean(0) for group in groups.values()])
        squares = ((centres[:, None] - centres) ** 2).sum(2)
        # Only neighbours are compared: two parts of one cloud have its other parts between them.
        between = (squares[:, None] + squares).min(2) < squares - 1e-12
        joinable = []
        for i, j in combinations(range(len(names)), 2):
            if between[i, j]:
                continue
            pair = names[i], names[j]
            if pair not in dips:
                dips[pair] = dip(groups[pair[0]], groups[pair[1]])
            if dips[pair] < APART or min(len(groups[name]) for name in pair) < least:
                joinable.append((squares[i, j], pair))
        if not joinable:
            break
        first, second = min(joinable)[1]
        groups[max(names) + 1] = np.vstack([groups.pop(first), groups.pop(second)])
    centres = np.stack([group.mean(0) for group in groups.values()])
    found = nearest(rows, torch.from_numpy(centres))[0].numpy()
    return np.unique(found, return_inverse=True)[1]
