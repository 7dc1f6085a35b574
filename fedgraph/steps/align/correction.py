"""The correction that lays a site's rows on the reference. It never leaves the site."""

from dataclasses import dataclass, replace

import numpy as np

from fedgraph.steps.align.pattern import Pattern, Reference, weighted_mean
from fedgraph.steps.align.rule import Move, distances, reach

# A column is left as it is unless it is off by this many deviations.
NOTICEABLE = 0.3
# A community gets a shift of its own if the site has this many sampled nodes of it.
FEWEST_NODES = 10
STEPS = 3
# How far the amounts in a mostly zero column may be scaled.
MOST_FACTOR = 5


@dataclass(frozen=True)
class Correction:
    """A row becomes `row * factors[c] + offsets[c]`, for its nearest centre c.

    Attributes:
        centres: The site's communities as it measures them, shape (C, d). C is 1 if all of them
            get the same correction.
        noise: The deviations in which nearness is measured, shape (d,).
        factors: Shape (C, d).
        offsets: Shape (C, d).
        places: Each centre's group in the reference, or -1.
    """

    centres: np.ndarray
    noise: np.ndarray
    factors: np.ndarray
    offsets: np.ndarray
    places: np.ndarray

    def centres_of(self, values: np.ndarray) -> np.ndarray:
        return nearest_centres(values, self.centres, self.noise)

    def apply(self, values: np.ndarray) -> np.ndarray:
        nearest = self.centres_of(values)
        return values * self.factors[nearest] + self.offsets[nearest]


def nearest_centres(values: np.ndarray, centres: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Each row's nearest centre, in the columns that the row has."""
    origin = weighted_mean(centres, np.ones(len(centres)))
    rows, scaled = (values - origin) / noise, np.nan_to_num((centres - origin) / noise)
    return (~np.isnan(rows) @ scaled.T**2 - 2 * np.nan_to_num(rows) @ scaled.T).argmin(1)


def refilled(values: np.ndarray, reference: Reference) -> np.ndarray:
    """Empty cells take the means of the row's nearest group, so that a site's gaps do not show."""
    overall, noise = (weighted_mean(a, reference.sizes) for a in (reference.means, reference.noise))
    means = np.where(np.isnan(reference.means), overall, reference.means)
    typical = means[nearest_centres(values, means, noise)]
    typical[np.isnan(values).all(1)] = overall
    return np.where(np.isnan(values), typical, values)


def fit_correction(
    values: np.ndarray,
    pattern: Pattern,
    reference: Reference,
    move: Move,
    mostly_zero: np.ndarray,
) -> Correction:
    """The plainest correction that fits: of a few columns if that does, or else by community."""
    factors, offsets = move.factors, move.offsets
    shifts = np.abs(offsets + (factors - 1) * pattern.centre) / (pattern.noise * factors)
    noticed = (factors != 1) | (shifts > max(NOTICEABLE, 5.5 / np.sqrt(pattern.sizes.sum())))
    few = replace(move, offsets=offsets * noticed).applied_to(pattern)
    matched = np.flatnonzero(move.targets >= 0)
    left = distances(few, reference)[matched, move.targets[matched]]
    if (left < reach(pattern.gaps[matched] / 3)).all():
        centres, by_centre, places = pattern.centre[None], (offsets * noticed)[None], np.array([-1])
    else:
        centres, by_centre, places = _by_community(values, pattern, reference, move)
    # An offset would turn zeros into amounts, so there a factor brings the mean to its place.
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = np.nan_to_num((centres * factors + by_centre) / centres, nan=1.0)
    ratios = ratios.clip(factors / MOST_FACTOR, factors * MOST_FACTOR)
    by_centre = np.where(mostly_zero, 0, by_centre)
    return Correction(
        centres, pattern.noise, np.where(mostly_zero, ratios, factors), by_centre, places
    )


def _by_community(
    values: np.ndarray, pattern: Pattern, reference: Reference, move: Move
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centres, their offsets and their places, as in Harmony: one shift for each shared group.

    A group that only this site has keeps the site's offset, so that it stays a community.
    """
    factors, offsets = move.factors, move.offsets
    least_support = reference.support[move.targets[move.targets >= 0]].min()
    places = np.flatnonzero(reference.support >= least_support)
    unmatched = pattern.means[move.targets < 0]
    start = np.vstack([(reference.means[places] - offsets) / factors, unmatched])
    centres = start.copy()
    for _ in range(STEPS):
        nearest = nearest_centres(values, centres, pattern.noise)
        for index, place in enumerate(places):
            rows = values[nearest == index]
            mean = weighted_mean(rows, np.ones(len(rows)))
            pull = np.sqrt(np.nansum(((mean - start[index]) / pattern.noise) ** 2))
            gap = max(reference.gaps[place], pattern.gaps.max())
            trusted = len(rows) >= FEWEST_NODES and pull < gap
            centres[index] = np.where(trusted & ~np.isnan(mean), mean, start[index])
    by_centre = offsets + np.nan_to_num(start - centres) * factors
    return centres, by_centre, np.concatenate([places, np.full(len(unmatched), -1)])
