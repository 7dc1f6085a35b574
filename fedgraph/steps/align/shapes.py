"""Lay the shape of a site's groups on other groups, and tell how often chance does as well."""

import numpy as np

from fedgraph.steps.align.pattern import Pattern

# A group can be the same community as another within this share of the gap to its neighbours.
NEAR = 0.5
# The share of a site's nodes that a match must cover.
COVERED = 0.4
# A match that agrees in this many numbers is beyond chance. Others are tried in so many turns.
RICH, TURNS = 30, 400


def best_match(pattern: Pattern, others: np.ndarray, sizes: np.ndarray) -> tuple[float, np.ndarray]:
    """The best fit with one group near the origin of `others`, and each group's match or -1."""
    fits, matches = _lay(pattern.shape - pattern.shape[:, None], pattern, others, sizes)
    return float(fits.max()), matches[fits.argmax()]


def chance_of(
    fit: float, pattern: Pattern, matches: np.ndarray, others: np.ndarray, sizes: np.ndarray
) -> float:
    """The share of random turns of the shape that fit as well somewhere among the `others`."""
    if (len(set(matches) - {-1}) - 1) * pattern.width >= RICH:
        return 0.0
    known = np.isfinite(pattern.noise)
    draws = np.random.default_rng(0).standard_normal((TURNS, pattern.width, pattern.width))
    turned, as_good = pattern.shape[:, known] @ np.linalg.qr(draws).Q, np.zeros(TURNS, bool)
    for group in range(len(pattern.sizes)):
        for anchor in others[:, known]:
            laid = turned - turned[:, [group]] + anchor
            as_good |= _lay(laid, pattern, others[:, known], sizes)[0] >= fit - 1e-9
    return float(as_good.mean())


def _lay(
    tries: np.ndarray, pattern: Pattern, others: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Nudge each try, shape (T, J, d), towards its nearest `others`, and judge it.

    Returns:
        Each try's fit: the share of the nodes whose groups have a match, less for distance. It is
        0 unless two groups have different matches. And the matches, shape (T, J).
    """
    sampling, shares = pattern.sampling(sizes), pattern.sizes / pattern.sizes.sum()
    for limit in (1.5 * NEAR, NEAR):
        squares = (tries**2).sum(2, keepdims=True) - 2 * tries @ others.T + (others**2).sum(1)
        matches, lengths = squares.argmin(2), np.sqrt((squares - sampling).min(2).clip(0))
        near = lengths < limit * pattern.gaps
        weights = near * shares / (near @ shares).clip(1e-9)[:, None]
        tries = tries + weights[:, None] @ (others[matches] - tries)
    several = np.where(near, matches, len(others)).min(1) < np.where(near, matches, -1).max(1)
    fits = (1 - lengths / (NEAR * pattern.gaps)).clip(0) @ shares
    return fits * several * (near @ shares >= COVERED), np.where(near, matches, -1)
