"""A site's groups and the federation's, as the rule compares them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist


@dataclass(frozen=True)
class Pattern:
    """The J groups of one site, in d columns. NaN stands for a column that the site lacks.

    Attributes:
        means: Each group's means in the user's units, shape (J, d).
        sizes: Each group's nodes, shape (J,).
        noise: Each column's deviation within the groups, shape (d,).
    """

    means: np.ndarray
    sizes: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, groups: np.ndarray, least: int) -> Self:
        """From rows with NaN for what is missing. A mean of fewer than `least` values is NaN."""
        known = ~np.isnan(values)
        members = (np.arange(groups.max() + 1)[:, None] == groups).astype(float)
        counts, filled = members @ known, np.where(known, values, 0)
        with np.errstate(invalid="ignore", divide="ignore"):
            means = np.where(counts >= least, members @ filled / counts, np.nan)
            scatter = members @ (known * (filled - members.T @ np.nan_to_num(means)) ** 2)
            enough = counts >= least
            noise = np.sqrt((scatter * enough).sum(0) / ((counts - 1) * enough).sum(0))
        usable = noise > 1e-6 * np.abs(np.nan_to_num(means)).max(0, initial=0)
        return cls(np.where(usable, means, np.nan), members.sum(1), np.where(usable, noise, np.nan))

    def as_one(self) -> Self:
        """All the groups as one."""
        between = weighted_mean((self.means - self.centre) ** 2, self.sizes)
        noise = np.sqrt(self.noise**2 + between)
        return type(self)(self.centre[None], self.sizes.sum(keepdims=True), noise)

    def sampling(self, sizes: np.ndarray) -> np.ndarray:
        """What chance adds to each group's squared distance from groups of the given sizes."""
        return self.width * (1 / self.sizes[:, None] + 1 / sizes)

    @property
    def width(self) -> int:
        """The number of columns that the site has."""
        return int(np.isfinite(self.noise).sum())

    @cached_property
    def centre(self) -> np.ndarray:
        """The mean of each column."""
        return weighted_mean(self.means, self.sizes)

    @cached_property
    def shape(self) -> np.ndarray:
        """The groups around the site's centre, in deviations. No offset or unit changes it."""
        return np.nan_to_num((self.means - self.centre) / self.noise)

    @cached_property
    def gaps(self) -> np.ndarray:
        """Each group's distance to the nearest other, in deviations. It is 0 for a lone group."""
        if len(self.sizes) < 2:
            return np.zeros(len(self.sizes))
        return np.sort(cdist(self.shape, self.shape), axis=1)[:, 1]


@dataclass(frozen=True)
class Reference:
    """The K groups of the federation. Sites that lie on each other share one.

    Attributes:
        means: As in a `Pattern`, shape (K, d).
        sizes: The nodes of each, shape (K,).
        noise: The geometric mean of its sites' deviations, shape (K, d).
        gaps: The mean gap at its sites of several groups, or else 0, shape (K,).
        support: All the nodes of its sites. Of two sets of sites, the smaller one moves.
    """

    means: np.ndarray
    sizes: np.ndarray
    noise: np.ndarray
    gaps: np.ndarray
    support: np.ndarray

    def select(self, groups: np.ndarray) -> Self:
        return type(self)(**{name: values[groups] for name, values in vars(self).items()})

    def pattern(self, group: int) -> Pattern:
        """One of its groups, as if a site held it alone."""
        return Pattern(self.means[[group]], self.sizes[[group]], self.noise[group])


def weighted_mean(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each column's mean over the rows that have a value, or else NaN."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return weights @ np.nan_to_num(rows) / (weights @ ~np.isnan(rows))
