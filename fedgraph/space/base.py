"""A feature space, and what a stage of one is."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self, TypeVar

import torch
from torch import Tensor

from fedgraph.data.graph import Graph
from fedgraph.errors import require
from fedgraph.nn.encoders import Encoder

S = TypeVar("S", bound="Stage")

# Messages and checkpoints name a stage by its class name. They can never cause an import.
_KINDS: dict[str, type["Stage"]] = {}


@dataclass(frozen=True, eq=False)
class Stage:
    """One step from raw features to the encoder's. Its fields are CPU tensors and plain data.

    Attributes:
        keeps_columns: Whether each output column still stands for one of the user's features.
    """

    keeps_columns: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        _KINDS[cls.__name__] = cls

    def apply(self, graph: Graph) -> Graph:
        """The graph after this stage. The given one must stay as it is."""
        raise NotImplementedError

    def width(self, in_width: int) -> int:
        """The number of features after this stage."""
        return in_width

    def encoder(self) -> Encoder | None:
        """A fixed encoder to embed with, for a set-up that runs before there is a model."""
        return None


@dataclass(frozen=True, eq=False)
class FeatureSpace(Mapping[str, Tensor]):
    """What the model is built for. Server callbacks settle it in `on_prepare`.

    It also reads as a dictionary of its stages' fields, and `|` sets them by name. That is the
    form in which release 0.1 gave it to callbacks, and stored it.

    Attributes:
        stages: The steps that a site applies, in order.
        count: The number of clusters, if it is fixed before the model is built, or else 0.
        extras: Tensors that a callback added under names of its own.
    """

    stages: tuple[Stage, ...] = ()
    count: int = 0
    extras: Mapping[str, Tensor] = field(default_factory=dict)

    def with_stage(self, stage: Stage) -> Self:
        """The same space with one more stage, in place of any other of its class."""
        others = (own for own in self.stages if type(own) is not type(stage))
        return replace(self, stages=(*others, stage))

    def find(self, kind: type[S]) -> S | None:
        return next((stage for stage in self.stages if isinstance(stage, kind)), None)

    def up_to_mixing(self) -> Self:
        """The leading stages, after which each column still stands for one feature."""
        mixing = [not stage.keeps_columns for stage in self.stages]
        return replace(self, stages=self.stages[: [*mixing, True].index(True)])

    def apply(self, graph: Graph) -> Graph:
        for stage in self.stages:
            graph = stage.apply(graph)
        return graph

    def width(self, num_features: int) -> int:
        """The number of features after the last stage."""
        for stage in self.stages:
            num_features = stage.width(num_features)
        return num_features

    def encoder(self) -> Encoder | None:
        """The last stage's fixed encoder, if it has one."""
        return self.stages[-1].encoder() if self.stages else None

    def to_plain(self) -> dict[str, Any]:
        stages = [{"kind": type(own).__name__, "fields": vars(own)} for own in self.stages]
        return {"stages": stages, "count": self.count, "extras": dict(self.extras)}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        for kind in (own["kind"] for own in plain["stages"]):
            require(
                kind in _KINDS, f"The feature space has a stage, {kind}, that the method lacks."
            )
        stages = tuple(_KINDS[own["kind"]](**own["fields"]) for own in plain["stages"])
        return cls(stages, plain["count"], plain["extras"])

    def __getitem__(self, key: str) -> Tensor:
        return torch.as_tensor(self._by_name()[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name())

    def __len__(self) -> int:
        return len(self._by_name())

    def __or__(self, changes: Mapping[str, Tensor]) -> Self:
        given = {key: value if value.ndim else value.item() for key, value in changes.items()}
        known, stages, taken = self._by_name() | given, [], {"count"}
        for kind in dict.fromkeys(
            [*map(type, self.stages), _KINDS["Scaling"], _KINDS["Projection"]]
        ):
            names = {item.name for item in fields(kind)}
            if names <= known.keys():
                own = vars(self.find(kind)) | given if self.find(kind) else known
                stages.append(kind(**{name: own[name] for name in names}))
                taken |= names
        extras = {**self.extras, **{k: v for k, v in changes.items() if k not in taken}}
        return replace(self, stages=tuple(stages), count=int(known.get("count", 0)), extras=extras)

    def _by_name(self) -> dict[str, Any]:
        named = {key: value for stage in self.stages for key, value in vars(stage).items()}
        return {**self.extras, **named} | ({"count": self.count} if self.count else {})
