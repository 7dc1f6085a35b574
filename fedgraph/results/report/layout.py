"""Lay out embeddings in the plane: exact t-SNE on a few landmarks, and the rest among them."""

import numpy as np

LANDMARKS = 400
# With fewer landmarks than a few for each cluster, unrelated clusters would share a spot.
LANDMARKS_EACH, MOST_LANDMARKS = 3, 1500
NEIGHBOURS = 8
PERPLEXITY = 25
STEPS, EARLY_STEPS = 130, 50
# As a share of the map's width, so that a tight cluster does not shrink to one dot.
MIN_SCATTER = 0.007


def lay_out(points: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Positions (n, 2) in the unit square for points (n, d) that come in random order.

    The clusters only make sure that each of them has landmarks; they move no point.
    """
    points = np.nan_to_num(points.astype(np.float32), posinf=0, neginf=0)
    points -= points.mean(0)
    points /= np.abs(points).max() or 1
    chosen = _landmarks(clusters)
    placed = fixed = _lengthwise(_tsne(points[chosen]))
    if len(chosen) < len(points):
        placed = _among(_squared_distances(points, points[chosen]), fixed)
        placed[chosen] = fixed
    placed -= placed.min(0)
    return placed / (placed.max() or 1)


def _landmarks(clusters: np.ndarray) -> np.ndarray:
    """The rows of the first point of each cluster, and then of the first points of all."""
    later = np.ones(len(clusters), bool)
    later[np.unique(clusters, return_index=True)[1]] = False
    count = np.clip(LANDMARKS_EACH * np.sum(~later), LANDMARKS, MOST_LANDMARKS)
    return np.sort(np.argsort(later, kind="stable")[:count])


def _squared_distances(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """|r|² - 2 r·c + |c|², as one product of matrices."""
    left = np.column_stack([rows, np.square(rows).sum(1), np.ones_like(rows[:, 0])])
    right = np.column_stack([-2 * columns, np.ones_like(columns[:, 0]), np.square(columns).sum(1)])
    distances = left @ right.T
    return np.maximum(distances, 0, out=distances)


def _affinities(distances: np.ndarray, perplexity: float) -> np.ndarray:
    """For each row, Gaussian weights that sum to 1, with the width that gives the perplexity."""
    gaps = distances - distances.min(1, keepdims=True)
    gaps /= gaps.mean(1, keepdims=True) + 1e-12
    log_precision = np.zeros((len(gaps), 1), np.float32)
    for step in 0.5 ** np.arange(-2, 7, dtype=np.float32):
        scaled = np.minimum(gaps * np.exp(log_precision), 30)
        weights = np.exp(-scaled)
        total = weights.sum(1, keepdims=True)
        entropy = np.log(total) + (weights * scaled).sum(1, keepdims=True) / total
        log_precision += np.where(entropy > np.log(perplexity), step, -step)
    return weights / total


def _tsne(points: np.ndarray) -> np.ndarray:
    count = len(points)
    others = ~np.eye(count, dtype=bool)
    distances = _squared_distances(points, points)[others].reshape(count, -1)
    wanted = np.zeros((count, count), np.float32)
    wanted[others] = _affinities(distances, min(PERPLEXITY, count / 3)).ravel()
    wanted = (wanted + wanted.T) / (2 * count)

    placed = np.random.default_rng(0).normal(0, 0.01, (count, 2)).astype(np.float32)
    velocity, ones = np.zeros_like(placed), np.ones((count, 1), np.float32)
    for step in range(STEPS):
        exaggeration = 4 if step < EARLY_STEPS else 1
        kernel = _squared_distances(placed, placed)
        kernel += 1
        np.fill_diagonal(np.reciprocal(kernel, out=kernel), 0)
        # (wanted - kernel / total) * kernel, in place. Products sum faster than `sum` does.
        pull = kernel / -(exaggeration * (kernel @ ones).sum())
        pull += wanted
        pull *= kernel
        gradient = (pull @ ones) * placed - pull @ placed
        velocity = 0.8 * velocity - count * gradient
        placed += velocity
    return placed


def _lengthwise(placed: np.ndarray) -> np.ndarray:
    """Turn the layout so that its longest side lies across the page."""
    centred = placed - placed.mean(0)
    return centred @ np.linalg.svd(centred, full_matrices=False)[2].T


def _among(distances: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Place each point among its nearest landmarks, given its squared distances to all of them."""
    nearest = np.argpartition(distances, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    weights = _affinities(np.take_along_axis(distances, nearest, 1), NEIGHBOURS / 2)
    around = landmarks[nearest]
    placed = around[np.arange(len(around)), weights.argmax(1)]
    # Landmarks far across the map count less, or the point would land in the gap between groups.
    for _ in range(3):
        near = weights / (1 + np.square(around - placed[:, None]).sum(2) / 4)
        placed = (near[..., None] * around).sum(1) / near.sum(1, keepdims=True)
    # Scatter by about the landmarks' spacing, so that points with the same neighbours stay apart.
    spacing = np.median(np.sqrt(np.sort(_squared_distances(landmarks, landmarks))[:, 1]))
    scatter = max(0.6 * spacing, MIN_SCATTER * np.ptp(landmarks))
    return placed + np.random.default_rng(0).normal(0, scatter, placed.shape)
