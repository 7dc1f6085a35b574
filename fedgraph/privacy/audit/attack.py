"""The attack: fix a run's broadcasts, and score a site's replies along what a canary would add."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from fedgraph.core.messages import Broadcast
from fedgraph.core.site import Site
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require
from fedgraph.privacy.audit.evidence import Evidence, auc
from fedgraph.privacy.budget import DELTA, Budget, epsilon_of
from fedgraph.privacy.guard import NoiseGuard

# All of one site's uploads in a run, by exchange, statistic and part.
Transcript = dict[tuple[int, str, str], np.ndarray]

MIN_TRIALS = 20
# Beside the trials, this share of their number estimates how much each value varies.
TUNING_SHARE = 0.2


@dataclass(frozen=True)
class Audit:
    """The settings of an audit.

    Args:
        trials: The number of transcripts with a canary, and of those without.
        canaries: The number of canaries. A transcript has one at most.
        site: The site to attack. By default, the smallest.
        unknown: The share of the site's nodes that each transcript leaves out at random, for an
            attacker who does not know all the others. At 0 the attacker knows them.
        noise: The share of its noise that a private method keeps, to see the audit fail.
    """

    trials: int = 500
    canaries: int = 4
    site: str | None = None
    unknown: float = 0.0
    noise: float = 1.0

    def __post_init__(self) -> None:
        require(self.trials >= MIN_TRIALS, f"--trials must be at least {MIN_TRIALS}.")
        require(1 <= self.canaries <= self.trials // 2, "--canaries must be from 1 to trials / 2.")
        require(0 <= self.unknown <= 0.5, "--unknown must be from 0 to 0.5.")
        require(0.1 <= self.noise <= 1, "--noise must be from 0.1 to 1.")


@dataclass(frozen=True)
class Target:
    """A site that answers the same broadcasts again and again, each time as if for the first.

    Attributes:
        make_site: Builds a site that runs the method.
        budget: The guarantee that the method states, if any.
        data: Its nodes, and then the canaries.
        broadcasts: What it received in one run.
        audit: The settings.
    """

    make_site: Callable[[SiteData], Site]
    budget: Budget | None
    data: SiteData
    broadcasts: list[Broadcast]
    audit: Audit

    @property
    def size(self) -> int:
        return self.data.num_nodes - self.audit.canaries

    def draw(self, canary: int | None, rng: np.random.Generator) -> Transcript:
        """What the coordinator would receive."""
        return self._replay(
            np.flatnonzero(rng.random(self.size) >= self.audit.unknown), canary, True
        )

    def known(self, canary: int | None) -> Transcript:
        """What the attacker works out: the uploads of all the nodes, before any noise."""
        return self._replay(np.arange(self.size), canary, False)

    def _replay(self, nodes: np.ndarray, canary: int | None, noisy: bool) -> Transcript:
        nodes = nodes if canary is None else np.append(nodes, self.size + canary)
        site = self.make_site(self.data.subgraph(self.data.name, nodes))
        if not noisy and site.guard:
            site.guard, site.min_group_size = None, 1
        if isinstance(site.guard, NoiseGuard) and self.audit.noise < 1:
            rho = site.guard.budget.rho / self.audit.noise**2
            site.guard.budget = Budget(epsilon_of(rho, DELTA))
        return {
            (index, name, key): value.flatten().to(torch.float64).numpy()
            for index, broadcast in enumerate(self.broadcasts)
            for name, reply in site.answer(broadcast).values.items()
            for key, value in reply.items()
        }


def attack(target: Target, rng: np.random.Generator) -> dict[str, Any]:
    """Attack the uploads of a site, and return the findings."""
    present, absent, names, repeatable = _scores(target, rng)
    budget = target.budget
    evidence = Evidence.of(present.sum(1), absent.sum(1), budget.delta if budget else DELTA)
    return vars(evidence) | {
        "site": target.data.name,
        "nodes": target.size,
        "settings": vars(target.audit),
        "repeatable": repeatable,
        "auc_by_upload": {name: auc(present[:, k], absent[:, k]) for k, name in enumerate(names)},
        "stated": budget and vars(budget),
        "breaches": evidence.breaches(budget) if budget else [],
    }


def _scores(
    target: Target, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, list[str], bool]:
    """Each trial's score by statistic, with and without a canary, and whether no trial varied.

    A score is the log-likelihood ratio that would be exact for independent Gaussian noise.
    """
    audit, known = target.audit, [target.known(canary) for canary in range(target.audit.canaries)]
    layout = {key: len(value) for key, value in known[0].items()}
    names = list(dict.fromkeys(name for _, name, _ in layout))
    statistics = np.repeat([names.index(name) for _, name, _ in layout], list(layout.values()))
    base = _vector(target.known(None), layout)
    shifts = np.stack([_vector(uploads, layout) - base for uploads in known])

    def draw(canary: int | None) -> np.ndarray:
        return _vector(target.draw(canary, rng), layout) - base

    # Without noise every trial gives the same transcript, so one for each canary stands for all.
    repeatable = not audit.unknown and not any(draw(None).any() for _ in range(2))
    tuning = 0 if repeatable else max(round(TUNING_SHARE * audit.trials), MIN_TRIALS)
    mean, squares = np.zeros_like(base), np.zeros_like(base)
    for _ in range(tuning):
        values = draw(None)
        mean, squares = mean + values / tuning, squares + values**2 / tuning
    # A value that never varied is the best evidence of all, but one must not outweigh the rest.
    variances = np.maximum(squares - mean**2, 1e-4 * shifts**2 + 1e-300)
    mean *= bool(audit.unknown)  # Otherwise it is known to be 0.

    def score(trial: int, present: bool) -> np.ndarray:
        canary = trial % audit.canaries
        beyond = draw(canary if present else None) - mean - shifts[canary] / 2
        return np.bincount(statistics, beyond * shifts[canary] / variances[canary], len(names))

    trials = range(audit.canaries if repeatable else audit.trials)
    bar = tqdm(trials, "Trials", unit="trial", mininterval=1, leave=False, disable=None)
    found = np.array([(score(trial, True), score(trial, False)) for trial in bar])
    found = found[np.arange(audit.trials) % len(found)]
    return found[:, 0], found[:, 1], names, repeatable


def _vector(transcript: Transcript, layout: Mapping[tuple[int, str, str], int]) -> np.ndarray:
    """All values in a row. An upload of another length is cut or padded with zeros."""
    parts = ((transcript.get(key, np.zeros(0))[:size], size) for key, size in layout.items())
    return np.concatenate([np.pad(part, (0, size - len(part))) for part, size in parts])
