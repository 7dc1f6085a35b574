"""Numbers as fixed-point digits, which SecAgg+ can sum without clipping or rounding them.

SecAgg+ clips every value to a fixed range, in silence. So each number is sent as a few whole
digits that fit the range exactly, and a number too large for its digits is refused.
"""

import math
from collections.abc import Collection

import numpy as np
import torch

from fedgraph.errors import require
from fedgraph.protocol.messages import Tensors
from fedgraph.protocol.runtime import Expected

BASE = 2**21
# Four digits hold magnitudes up to 2^41 in steps of 2^-42; eight, up to 2^83 in steps of 2^-84.
DIGITS, ANY_SCALE_DIGITS = 4, 8


def encode(values: dict[str, Tensors], any_scale: Collection[str]) -> list[np.ndarray]:
    """One array of digits for each statistic, in the order of their names."""
    arrays = []
    for name in sorted(values):
        places = _places(name in any_scale)
        rest = np.concatenate(
            [values[name][k].double().numpy().ravel() for k in sorted(values[name])]
        )
        require(
            (np.abs(rest) < places[0] * BASE / 2).all(),
            f"{name} holds NaN, or a value too large for secure aggregation. Rescale the features.",
        )
        digits = np.empty((len(places), len(rest)), np.float32)
        for row, place in zip(digits, places, strict=True):
            row[:] = np.round(rest / place)
            rest -= row * place
        arrays.append(digits)
    return arrays


def decode(
    sums: list[np.ndarray], expected: Expected, any_scale: Collection[str]
) -> dict[str, Tensors]:
    """The totals, from the sums over sites of what `encode` returns."""
    totals = {}
    for name, digits in zip(sorted(expected), sums, strict=True):
        shapes = {key: [n or 0 for n in expected[name][key]] for key in sorted(expected[name])}
        flat = torch.from_numpy(_places(name in any_scale) @ digits)
        parts = flat.split([math.prod(shape) for shape in shapes.values()])
        totals[name] = {
            key: part.view(shapes[key]) for key, part in zip(shapes, parts, strict=True)
        }
    return totals


def _places(any_scale: bool) -> np.ndarray:
    half = (ANY_SCALE_DIGITS if any_scale else DIGITS) // 2
    return float(BASE) ** np.arange(half - 1, -half - 1, -1)
