"""All that ever crosses between a site and the server: names, numbers and CPU tensors."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from fedgraph.core.space import FeatureSpace, Stage

Tensors = dict[str, Tensor]
# Each statistic's tensors, by its name.
Totals = dict[str, Tensors]


@dataclass(frozen=True)
class Broadcast:
    """What the server sends to one site.

    Attributes:
        round: The training round, counted from 1; 0 during set-up.
        seed: The run's seed, from which a site derives its own draws.
        schema: The agreed feature columns, as JSON; empty until the sites have named theirs.
        space: How to prepare the features, or None if the site already holds it.
        weights: The model's shared parameters; empty until the feature space is settled.
        width: The embedding width, d.
        anchors: One row per cluster, shape (k, d).
        shared: Federation-wide values that losses read.
        train: Whether to run the local steps before computing the statistics.
        deliver: Whether this is the final model, with which a site assigns its nodes.
        requests: The statistics to compute, by name, each with its arguments.
        letters: Whether some of them are `Letters`, which the sites must first send each other.
    """

    round: int = 0
    seed: int = 0
    schema: str = ""
    space: FeatureSpace | None = None
    weights: Tensors = field(default_factory=dict)
    width: int = 0
    anchors: Tensor | None = None
    shared: Tensors = field(default_factory=dict)
    train: bool = False
    deliver: bool = False
    requests: dict[str, Tensors] = field(default_factory=dict)
    letters: bool = False

    def to_plain(self) -> dict[str, Any]:
        return vars(self) | {"space": None if self.space is None else self.space.to_plain()}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return replace(
            cls(**plain), space=plain["space"] and FeatureSpace.from_plain(plain["space"])
        )


@dataclass(frozen=True)
class Update:
    """What a site sends back.

    Attributes:
        site: The site's name.
        values: The requested statistics, by name. Empty if the site is too small to upload.
        error: Why there is no answer, if there is none.
    """

    site: str
    values: Totals = field(default_factory=dict)
    error: str = ""


def count_bytes(payload: object) -> int:
    """The bytes of all tensors in a message, or in a nested dictionary."""
    if isinstance(payload, Tensor):
        return payload.nbytes
    if payload is None or isinstance(payload, int | str):
        return 0
    if isinstance(payload, Broadcast | Update | FeatureSpace | Stage):
        payload = vars(payload)
    if isinstance(payload, Mapping):
        return sum(map(count_bytes, payload.values()))
    return sum(map(count_bytes, payload)) if isinstance(payload, tuple) else 0


def json_to_tensor(value: object) -> Tensor:
    """Plain data as a tensor of UTF-8 bytes."""
    return torch.frombuffer(bytearray(json.dumps(value).encode()), dtype=torch.uint8)


def tensor_to_json(tensor: Tensor) -> Any:
    """The inverse of `json_to_tensor`."""
    return json.loads(tensor.cpu().numpy().tobytes())


def pack(value: object) -> bytes:
    """Serialise plain data and tensors."""
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


def packed(value: object) -> Tensor:
    """`pack` as a tensor of bytes."""
    return torch.frombuffer(bytearray(pack(value)), dtype=torch.uint8)


def unpack(payload: bytes) -> Any:
    """The inverse of `pack`. It builds tensors and plain data only, never other objects."""
    return torch.load(io.BytesIO(payload), map_location="cpu", weights_only=True)
