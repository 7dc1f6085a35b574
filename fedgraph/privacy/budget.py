"""A privacy budget, and the noise that spends it. Both come from OpenDP.

Costs are counted in zero-concentrated differential privacy, whose parameter rho adds up.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import brentq

from fedgraph.errors import FedGraphError, require

DELTA = 1e-5
# Noise is added to whole multiples of this, since floating-point noise can reveal what it hides.
GRID = 2.0**-20
MIN_EPSILON, MAX_EPSILON = 0.01, 1000


@dataclass(frozen=True)
class Budget:
    """An (epsilon, delta) guarantee against adding or removing one node with all its edges."""

    epsilon: float
    delta: float = DELTA

    def __post_init__(self) -> None:
        require(
            MIN_EPSILON <= self.epsilon <= MAX_EPSILON,
            f"epsilon must be from {MIN_EPSILON} to {MAX_EPSILON}, not {self.epsilon}.",
        )
        require(1e-15 <= self.delta <= 0.01, f"delta must be from 1e-15 to 0.01, not {self.delta}.")

    @property
    def rho(self) -> float:
        """The largest cost that keeps the guarantee."""
        return _largest_rho(self.epsilon, self.delta)

    def deviation(self, share: float, sites: int = 1) -> float:
        """That of the noise in the sites' total, for a release of sensitivity 1 with this share."""
        return math.sqrt(sites / (2 * self.rho * share))


def epsilon_of(rho: float, delta: float) -> float:
    """The guarantee that a cost amounts to."""
    if rho <= 0:
        return 0.0
    converted = _opendp().combinators.make_zCDP_to_approxDP(_gaussian((2 * rho) ** -0.5))
    return converted.map(1.0).epsilon(delta)


def add_noise(values: np.ndarray, sensitivity: float, rho: float) -> np.ndarray:
    """A vector with discrete Gaussian noise from the system's secure source. It costs `rho`."""
    # Two data sets' values can each be off by half a step in rounding, and as much in summing.
    steps = sensitivity / GRID + 2 * math.sqrt(len(values))
    measurement = _gaussian(steps / math.sqrt(2 * rho) * (1 + 1e-9))
    require(measurement.map(steps) <= rho, "OpenDP finds that the noise is too little.")
    return np.array(measurement(np.rint(values / GRID).astype(np.int64))) * GRID


@cache
def _largest_rho(epsilon: float, delta: float) -> float:
    exponent = brentq(lambda x: epsilon_of(math.exp(x), delta) - epsilon, -20, math.log(epsilon))
    return math.exp(exponent) * (1 - 1e-6)  # Room for rounding, here and in the sum of the shares.


def _gaussian(scale: float) -> Any:
    dp = _opendp()
    integers = dp.domains.vector_domain(dp.domains.atom_domain(T="i64"))
    return dp.measurements.make_gaussian(integers, dp.metrics.l2_distance(T=float), scale)


def _opendp() -> Any:
    try:  # Not its prelude, which takes seconds to load.
        import opendp.combinators
        import opendp.domains
        import opendp.measurements
        import opendp.metrics
    except ImportError as error:
        raise FedGraphError(
            'Differential privacy needs the private extra: run pip install ".[private]" in the '
            "fedgraph checkout, or add [private] to the wheel's name."
        ) from error
    opendp.mod.enable_features("contrib")
    return opendp
