"""What an attack's scores prove."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import beta, mannwhitneyu

from fedgraph.privacy.budget import Budget

CONFIDENCE = 0.95
# A sound method fails the test of separation about once in 30,000 audits.
STANDARD_ERRORS = 4


@dataclass(frozen=True)
class Evidence:
    """How well scores tell the transcripts with a canary from those without.

    Attributes:
        auc: The chance that one with a canary scores higher. 0.5 is guessing.
        epsilon_bound: No smaller epsilon holds, with 95 % confidence.
        separation: The gap between the mean scores, in standard deviations, if they vary at all.
        separation_bound: The least that it can plausibly be.
    """

    auc: float
    epsilon_bound: float
    separation: float | None
    separation_bound: float | None

    @classmethod
    def of(cls, present: np.ndarray, absent: np.ndarray, delta: float) -> Self:
        """From equally many scores of each kind."""
        gap, least = None, None
        if np.ptp(present) or np.ptp(absent):
            spread = math.sqrt((present.var(ddof=1) + absent.var(ddof=1)) / 2)
            gap = float(present.mean() - absent.mean()) / spread
            least = gap - STANDARD_ERRORS * math.sqrt((2 + gap**2 / 4) / len(present))
        return cls(auc(present, absent), epsilon_bound(present, absent, delta), gap, least)

    def breaches(self, budget: Budget) -> list[str]:
        """How the evidence contradicts a guarantee, if it does."""
        found = []
        if self.epsilon_bound > budget.epsilon:
            found.append(f"epsilon is at least {self.epsilon_bound:.2f}")
        if self.separation_bound is None and self.auc != 0.5:
            found.append("the uploads have no noise")
        if (self.separation_bound or 0) > separation_limit(budget):
            found.append(f"the separation is at least {self.separation_bound:.2f}")
        return found


def separation_limit(budget: Budget) -> float:
    """The most that Gaussian noise of this cost lets one node move any score."""
    return math.sqrt(2 * budget.rho)


def auc(present: np.ndarray, absent: np.ndarray) -> float:
    return float(mannwhitneyu(present, absent).statistic) / (len(present) * len(absent))


def epsilon_bound(present: np.ndarray, absent: np.ndarray, delta: float) -> float:
    """ln((TPR - delta) / FPR). Half of the scores choose the threshold, and the rest measure it."""
    half = len(present) // 2
    thresholds = np.unique(present[:half])
    best = thresholds[_bounds(present[:half], absent[:half], thresholds, delta).argmax()]
    return max(float(_bounds(present[half:], absent[half:], best[None], delta)[0]), 0.0)


def _bounds(
    present: np.ndarray, absent: np.ndarray, thresholds: np.ndarray, delta: float
) -> np.ndarray:
    """For each threshold, the bound from Clopper and Pearson's limits of both rates."""
    hits, alarms = (
        len(scores) - np.searchsorted(np.sort(scores), thresholds) for scores in (present, absent)
    )
    tail = (1 - CONFIDENCE) / 2
    least_hits = np.nan_to_num(beta.ppf(tail, hits, len(present) - hits + 1), nan=0)
    most_alarms = np.nan_to_num(beta.isf(tail, alarms + 1, len(absent) - alarms), nan=1)
    return np.log((least_hits - delta).clip(min=1e-300) / most_alarms)
