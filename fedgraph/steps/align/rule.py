"""Decide from a site's groups whether it measures differently, and by how much.

Distances are in the site's own deviations within groups, so that no unit matters.
"""

from dataclasses import dataclass, replace

import numpy as np

from fedgraph.steps.align.pattern import Pattern, Reference, weighted_mean
from fedgraph.steps.align.shapes import COVERED, NEAR, best_match, chance_of

# A group lies on another within this share of the gap to its neighbours, or within one deviation.
ON = 0.2
# Deviations that differ by this factor suggest another unit.
STRETCH = 1.4
# How seldom unrelated communities may look like the evidence for a move.
CHANCE = 0.005
# Real features vary in about this many independent ways, however many columns there are.
FREEDOM = 10


@dataclass(frozen=True)
class Move:
    """What lays a site on the reference: each value times a factor, plus an offset.

    Attributes:
        evidence: `shape`, `columns` or `nearness`.
        factors: Shape (d,).
        offsets: Shape (d,).
        targets: Each group's place in the reference, or -1 if it has none.
    """

    evidence: str
    factors: np.ndarray
    offsets: np.ndarray
    targets: np.ndarray

    def applied_to(self, pattern: Pattern) -> Pattern:
        means = pattern.means * self.factors + self.offsets
        return Pattern(means, pattern.sizes, pattern.noise * self.factors)


def distances(pattern: Pattern, reference: Reference) -> np.ndarray:
    """From each group to each of the reference, as they lie, less what sampling can add."""
    squares = np.stack(
        [np.nansum(((reference.means - row) / pattern.noise) ** 2, 1) for row in pattern.means]
    )
    most = pattern.sampling(reference.sizes) * (1 + 2 * np.sqrt(2 / max(pattern.width, 1)))
    return np.sqrt(np.maximum(squares - most, 0))


def reach(gaps: np.ndarray) -> np.ndarray:
    return np.maximum(ON * gaps, 1)


def resting_places(pattern: Pattern, reference: Reference) -> np.ndarray:
    """For each group, the best supported one of the reference that it lies on, or -1."""
    on = distances(pattern, reference) < reach(pattern.gaps)[:, None]
    return np.where(on.any(1), (on * reference.support).argmax(1), -1)


def find_move(pattern: Pattern, reference: Reference, others_moved: bool) -> Move | None:
    """A move, if there is evidence that better supported sites hold this site's communities.

    Once the others have moved, a site of one community also yields to smaller sites of several,
    since they cannot come to it with only a part of their nodes.
    """
    places = resting_places(pattern, reference)
    supports = np.where(places >= 0, reference.support[places], 0)
    support = np.quantile(supports, 1 - COVERED, weights=pattern.sizes, method="inverted_cdf")
    stronger = reference.support > support
    is_alone = others_moved and len(places) == 1 and not reference.gaps[places[0]]
    beside = stronger | (is_alone & (reference.gaps > 0))
    for find, among in ((by_shape, stronger), (by_columns, stronger), (by_nearness, beside)):
        better = np.flatnonzero(among)
        if len(better) and (move := find(pattern, reference.select(better))):
            return replace(move, targets=np.where(move.targets >= 0, better[move.targets], -1))
    return None


def by_shape(pattern: Pattern, reference: Reference) -> Move | None:
    """Several groups lie to each other as those of other sites do, after one offset and unit."""
    if len(pattern.sizes) < 2:
        return None
    best, found, may_stretch = 0.0, None, not _nearly_in_place(pattern, reference)
    for anchor, support in enumerate(reference.support):
        stretch = _stretch(pattern, reference.noise[anchor], support)
        for factors in [np.ones_like(stretch), stretch][: 1 + (may_stretch and any(stretch != 1))]:
            others = (reference.means - reference.means[anchor]) / (pattern.noise * factors)
            fit, targets = best_match(pattern, np.nan_to_num(others), reference.sizes)
            # Copies of one shape fit about equally well, and the best supported one wins.
            if fit * support > best:
                best, found = fit * support, (fit, factors, targets, np.nan_to_num(others))
    if not found:
        return None
    fit, factors, targets, others = found
    move = _onto("shape", pattern, reference, targets, factors)
    before, after = (distances(p, reference).min(1) for p in (pattern, move.applied_to(pattern)))
    if (after * (targets >= 0)) @ pattern.sizes > (before * (targets >= 0)) @ pattern.sizes / 2:
        return None  # The site fits nearly as well where it is.
    if _is_a_unit(move.factors, move.offsets):
        return move
    if _along_the_groups(pattern, move):
        return None
    # In few columns, loose likenesses are common, as between the towns of two continents.
    closely = (targets >= 0) & (after < ON / 2 * pattern.gaps)
    if pattern.width < FREEDOM and closely @ pattern.sizes < COVERED * pattern.sizes.sum():
        return None
    return move if chance_of(fit, pattern, targets, others, reference.sizes) < CHANCE else None


def by_columns(pattern: Pattern, reference: Reference) -> Move | None:
    """The site equals the others but for a few columns, as another community would not.

    That is so if those columns are in another unit, or if the rest hold its groups.
    """
    if _nearly_in_place(pattern, reference):
        return None
    noise = weighted_mean(reference.noise, reference.sizes)
    candidates = [Pattern(reference.means, reference.sizes, noise)]
    if len(pattern.sizes) == 1:
        candidates += map(reference.pattern, np.argsort(-reference.support))
    for others in candidates:
        ours, theirs, nodes = pattern.as_one(), others.as_one(), others.sizes.sum()
        factors = _stretch(ours, theirs.noise, nodes)
        shifts = np.abs(theirs.centre - ours.centre) / np.fmin(ours.noise, theirs.noise)
        differ, alike = shifts > 2, (shifts < 0.6) & (factors == 1)
        if not 0 < differ.sum() <= alike.sum() or (differ | alike).sum() < 0.9 * pattern.width:
            continue
        # A site with fewer communities also varies less, but not within its groups.
        within = _stretch(pattern, others.noise, nodes)
        stretched = (factors != 1) & (np.abs(np.log(within / factors)) < np.log(STRETCH))
        holds_groups = (
            alike.sum() >= 3 and np.linalg.norm(pattern.shape[:, alike], axis=1).max() > 1.5
        )
        factors, offsets = _plain(np.where(differ, factors, 1), theirs.centre, ours.centre, ours)
        is_a_unit = stretched[differ].all() and _is_a_unit(factors, offsets)
        if is_a_unit or (holds_groups and (factors == 1).all()):
            return Move("columns", factors, offsets * differ, np.full(len(pattern.sizes), -1))
    return None


def by_nearness(pattern: Pattern, reference: Reference) -> Move | None:
    """Every group is off one of other sites, but by far less than communities are apart."""
    apart = distances(pattern, reference)
    nearest, targets = apart.min(1), apart.argmin(1)
    shares = nearest / np.maximum(pattern.gaps, reference.gaps[targets]).clip(1e-9)
    # With few columns, a new community often comes that near to an old one.
    chance = len(reference.sizes) * shares.clip(max=1) ** min(pattern.width, FREEDOM)
    if (
        (nearest > 2) & (nearest > reach(pattern.gaps)) & (shares < NEAR) & (chance < CHANCE)
    ).all():
        return _onto("nearness", pattern, reference, targets, np.ones(len(pattern.noise)))
    return None


def _nearly_in_place(pattern: Pattern, reference: Reference) -> bool:
    near = distances(pattern, reference).min(1) < NEAR * pattern.gaps
    return bool(near @ pattern.sizes >= COVERED * pattern.sizes.sum())


def _stretch(pattern: Pattern, noise: np.ndarray, nodes: float) -> np.ndarray:
    """The factors that would give the site these deviations, where that is clearly not 1."""
    ratios = np.nan_to_num(noise / pattern.noise, nan=1.0)
    error = np.sqrt(0.5 / pattern.sizes.sum() + 0.5 / nodes)
    return np.where(np.abs(np.log(ratios)) > np.log(STRETCH) + 3 * error, ratios, 1)


def _onto(
    evidence: str, pattern: Pattern, reference: Reference, targets: np.ndarray, factors: np.ndarray
) -> Move:
    """The move that lays the matched groups on their targets, on average."""
    matched = targets >= 0
    theirs, ours = reference.means[targets[matched]], pattern.means[matched]
    both, sizes = ~np.isnan(theirs + ours), pattern.sizes[matched]
    wanted, held = (weighted_mean(np.where(both, means, np.nan), sizes) for means in (theirs, ours))
    return Move(evidence, *_plain(factors, wanted, held, pattern), targets)


def _plain(
    factors: np.ndarray, wanted: np.ndarray, held: np.ndarray, pattern: Pattern
) -> tuple[np.ndarray, np.ndarray]:
    """Factors and offsets that take `held` to `wanted`.

    Most units differ by a factor alone, which the means tell more exactly than the deviations.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        agree = np.abs(np.log(wanted / held / factors)) < 3 / np.sqrt(pattern.sizes.sum())
    alone = agree & (factors != 1)
    factors = np.where(alone, wanted / np.where(alone, held, 1), factors)
    return factors, np.where(alone, 0, np.nan_to_num(wanted - factors * held))


def _is_a_unit(factors: np.ndarray, offsets: np.ndarray) -> bool:
    """Whether factors alone, with no offset, bring both mean and spread to the others'.

    A factor with an offset is no evidence, since one always exists.
    """
    scaled = factors != 1
    return bool(scaled.any() and not offsets[scaled].any())


def _along_the_groups(pattern: Pattern, move: Move) -> bool:
    """Whether groups and move lie on one line, as when a site holds the older of graded groups."""
    line, shape = np.nan_to_num(move.offsets / pattern.noise), pattern.shape[move.targets >= 0]
    shape = shape - shape.mean(0)
    return bool(((shape @ line) ** 2).sum() > 0.9 * (line @ line) * (shape**2).sum())
