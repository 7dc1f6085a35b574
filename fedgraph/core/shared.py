"""Typed parts of a model that travel among its shared values."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import ClassVar, Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Shared:
    """Its fields are tensors, which `shared` holds under their names with the `prefix`."""

    prefix: ClassVar[str]

    def to_shared(self) -> dict[str, Tensor]:
        return {f"{self.prefix}_{name}": value for name, value in vars(self).items()}

    @classmethod
    def of(cls, shared: Mapping[str, Tensor]) -> Self | None:
        """A model's part, unless it has none."""
        keys = {item.name: f"{cls.prefix}_{item.name}" for item in fields(cls)}
        found = {name: shared[key] for name, key in keys.items() if key in shared}
        return cls(**found) if next(iter(keys)) in found else None


@dataclass(frozen=True)
class ClusterIds(Shared):
    """The ids that users see. They differ from the anchors' positions after a warm start.

    Attributes:
        ids: The id of each anchor.
        unused: The lowest id that neither this model nor any before it has given out.
    """

    prefix = "cluster"

    ids: Tensor
    unused: Tensor

    @classmethod
    def of_model(cls, anchors: Tensor, shared: Mapping[str, Tensor]) -> Self:
        return cls.of(shared) or cls(torch.arange(len(anchors)), torch.tensor(len(anchors)))
