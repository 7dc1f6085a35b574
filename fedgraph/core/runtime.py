"""What carries messages between the server and the sites."""

import math
from collections.abc import Mapping
from typing import Protocol

from torch import Tensor

from fedgraph.core.messages import Broadcast, Update
from fedgraph.core.statistic import Shapes

Expected = dict[str, Shapes]


class Runtime(Protocol):
    """One process, several processes or a network: the server cannot tell which."""

    def site_names(self) -> list[str]:
        """The sites of the federation, sorted."""

    def exchange(self, broadcasts: Mapping[str, Broadcast], expected: Expected) -> list[Update]:
        """Deliver each site its broadcast, and return the updates that came back, in any order."""


def fault(update: Update | None, expected: Expected) -> str | None:
    """Why an update cannot be used, if it cannot."""
    if update is None:
        return "it did not answer"
    if update.error:
        return update.error
    if update.values.keys() != expected.keys():
        return "it sent other statistics than were asked for"
    for name, shapes in expected.items():
        if update.values[name].keys() != shapes.keys():
            return f"its {name} has the wrong parts"
        for key, value in update.values[name].items():
            sizes = zip(value.shape, shapes[key], strict=False)
            if value.ndim != len(shapes[key]) or any(
                want not in (None, got) for got, want in sizes
            ):
                return f"its {name}.{key} has shape {tuple(value.shape)}, not {shapes[key]}"
            if not _finite(value):
                return f"its {name}.{key} holds NaN or inf"
    return None


def _finite(value: Tensor) -> bool:
    """A finite sum proves it, at a fraction of the cost. One that is not may have overflowed."""
    return math.isfinite(value.sum()) or bool(value.isfinite().all())
