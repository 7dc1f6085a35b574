"""A feature space, and what a stage of one is."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar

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
        corrects_input: Whether its result stands in for the site's data everywhere, in profiles
            and scores too. Such stages run first, and keep the user's units.
    """

    keeps_columns: ClassVar[bool] = False
    corrects_input: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        _KINDS[cls.__name__] = cls

    def apply(self, graph: Graph) -> Graph:
        """The graph after this stage. The given one must stay as it is."""
        raise NotImplementedError

    def apply_like(self, graph: Graph, shown: Graph) -> Graph:
        """`apply` for a correction that must do to a graph what it does to the one in uploads."""
        return self.apply(graph)

    def width(self, in_width: int) -> int:
        """The number of features after this stage."""
        return in_width

    def encoder(self) -> Encoder | None:
        """A fixed encoder to embed with, for a set-up that runs before there is a model."""
        return None


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """What the model is built for. Server callbacks settle it in `on_prepare`.

    Attributes:
        stages: The steps that a site applies, in order.
        count: The number of clusters, if it is fixed before the model is built, or else 0.
    """

    stages: tuple[Stage, ...] = ()
    count: int = 0

    def with_stage(self, stage: Stage) -> Self:
        """The same space with one more stage, in place of any other of its class."""
        others = (other for other in self.stages if type(other) is not type(stage))
        return replace(self, stages=(*others, stage))

    def find(self, kind: type[S]) -> S | None:
        return next((stage for stage in self.stages if isinstance(stage, kind)), None)

    def corrections(self) -> tuple[Stage, ...]:
        return tuple(stage for stage in self.stages if stage.corrects_input)

    def without_corrections(self) -> Self:
        return replace(self, stages=tuple(s for s in self.stages if not s.corrects_input))

    def up_to_mixing(self) -> Self:
        """The leading stages, after which each column still stands for one feature."""
        mixing = [not stage.keeps_columns for stage in self.stages]
        return replace(self, stages=self.stages[: [*mixing, True].index(True)])

    def apply(self, graph: Graph) -> Graph:
        for stage in (*self.corrections(), *self.without_corrections().stages):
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
        stages = [{"kind": type(stage).__name__, "fields": vars(stage)} for stage in self.stages]
        return {"stages": stages, "count": self.count}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        stages = []
        for stage in plain["stages"]:
            kind = stage["kind"]
            require(
                kind in _KINDS, f"The feature space has a stage, {kind}, that the method lacks."
            )
            stages.append(_KINDS[kind](**stage["fields"]))
        return cls(tuple(stages), plain["count"])
