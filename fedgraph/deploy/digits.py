"""Numbers as wide fixed-point integers, which a secure sum adds without clipping or rounding.

A column of an array is one integer, written in digits from -2^31 to 2^31 - 1, highest first. A site
carries between the digits before it sends them, so a total shows no sum of single digits.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import torch

from fedgraph.core.messages import Tensors
from fedgraph.core.runtime import Expected
from fedgraph.core.statistic import Statistic
from fedgraph.errors import require

BITS = 32
# The spare bits of both widths hold the sum of this many sites.
MAX_SITES = 2**11


class Width(NamedTuple):
    """An integer of `digits` digits holds magnitudes below 2^(point - 1), in steps of 2^-point."""

    digits: int
    point: int

    @property
    def places(self) -> np.ndarray:
        return 2.0 ** (BITS * np.arange(self.digits - 1, -1, -1) - self.point)


USUAL, ANY_SCALE = Width(3, 42), Width(6, 84)


def any_scale_names(statistics: Iterable[Statistic]) -> set[str]:
    """The statistics that take the wider integers. The sites and the coordinator must agree."""
    return {statistic.name for statistic in statistics if statistic.any_scale}


def encode(values: Mapping[str, Tensors], any_scale: Collection[str]) -> list[np.ndarray]:
    """One array of integers for each statistic, in the order of their names."""
    arrays = []
    for name in sorted(values):
        width = _width(name, any_scale)
        rest = np.concatenate(
            [values[name][k].double().numpy().ravel() for k in sorted(values[name])]
        )
        require(
            (np.abs(rest) < 2.0 ** (width.point - 1)).all(),
            f"{name} holds NaN, or a value too large for secure aggregation. Rescale the features.",
        )
        digits = np.empty((width.digits, len(rest)), np.int64)
        for row, place in zip(digits, width.places, strict=True):
            row[:] = np.round(rest / place)
            rest -= row * place
        arrays.append(digits)
    return arrays


def carried(digits: np.ndarray) -> np.ndarray:
    """The same integers, modulo their range, with every digit in 32 bits."""
    result, carry = np.empty(digits.shape, "<i4"), np.zeros(digits.shape[1], np.int64)
    for place in reversed(range(len(digits))):
        total = digits[place] + carry
        carry = (total + 2 ** (BITS - 1)) >> BITS
        result[place] = total - (carry << BITS)
    return result


def decode(
    sums: list[np.ndarray], expected: Expected, any_scale: Collection[str]
) -> dict[str, Tensors]:
    """The totals, from the sums over sites of what `encode` returns."""
    totals = {}
    for name, digits in zip(sorted(expected), sums, strict=True):
        parts = _parts(expected, name)
        flat = torch.from_numpy(_width(name, any_scale).places @ carried(digits))
        pieces = flat.split([math.prod(shape) for shape in parts.values()])
        totals[name] = {
            key: piece.view(parts[key]) for key, piece in zip(parts, pieces, strict=True)
        }
    return totals


def shapes(expected: Expected, any_scale: Collection[str]) -> list[tuple[int, int]]:
    """The shapes of what `encode` returns for a valid reply."""
    return [
        (_width(name, any_scale).digits, sum(map(math.prod, _parts(expected, name).values())))
        for name in sorted(expected)
    ]


def _parts(expected: Expected, name: str) -> dict[str, list[int]]:
    return {key: [n or 0 for n in expected[name][key]] for key in sorted(expected[name])}


def _width(name: str, any_scale: Collection[str]) -> Width:
    return ANY_SCALE if name in any_scale else USUAL
