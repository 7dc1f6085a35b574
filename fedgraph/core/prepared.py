"""A site's graph in one schema and one feature space."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, Self

import torch

from fedgraph.core.space import FeatureSpace, Stage
from fedgraph.data.features import build_graph, far_numbers
from fedgraph.data.graph import Graph, to_matrix
from fedgraph.data.remote import USED, RemoteEdges
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData, fingerprint

SMALL_VALUES = 2**20
# What a site has heard of each of its edges to other sites, and the mean weight at all those.
EDGE_FATES, WEIGHT_UNIT = "edges", "unit"


@dataclass(frozen=True, eq=False)
class PreparedGraph:
    """It never changes, so each form of the graph is built on first use, and then kept.

    Attributes:
        data: The site's data, without labels.
        device: Where the graphs are kept.
        schema: The agreed columns, as JSON.
        space: The feature space.
        shown: The same nodes as the site's uploads see them, if it keeps anything out of those.
        heard: What other sites have told this one. All its prepared graphs share it.
    """

    data: SiteData
    device: torch.device
    schema: str = ""
    space: FeatureSpace = field(default_factory=FeatureSpace)
    shown: "PreparedGraph | None" = None
    heard: dict[str, torch.Tensor] = field(default_factory=dict, kw_only=True)
    _kept: dict[str, Graph] = field(default_factory=dict, init=False, repr=False)
    _corrected: list[Graph] = field(default_factory=list, init=False, repr=False)

    def under(self, schema: str, space: FeatureSpace, shown: Self | None = None) -> Self:
        """The same data in another schema or space, with whatever need not be built again."""
        if schema == self.schema and space is self.space:
            return self
        other = replace(self, schema=schema, space=space, shown=shown)
        if schema == self.schema and "given" in vars(self):
            vars(other)["given"] = self.given
            pairs = zip(self.space.corrections(), space.corrections(), strict=False)
            shared = len(list(takewhile(lambda pair: are_equal(*pair), pairs)))
            other._corrected.extend(self._corrected[:shared])
            if are_equal(space.up_to_mixing().stages, self.space.up_to_mixing().stages):
                other._kept.update(self._kept)
        self._kept.clear()
        return other

    @cached_property
    def remote(self) -> RemoteEdges | None:
        """The edges to other sites that those list too, if there are any."""
        if not (self.data.remote and EDGE_FATES in self.heard):
            return None
        used = self.heard[EDGE_FATES].numpy() == USED
        return self.data.remote.only(used) if used.any() else None

    @cached_property
    def given(self) -> Graph:
        """The graph as the site's files give it."""
        unit = float(self.heard.get(WEIGHT_UNIT, 0))
        graph = build_graph(self.data, Schema.from_json(self.schema), self.remote, unit)
        return replace(graph.to(self.device), heard=self.heard)

    @property
    def raw(self) -> Graph:
        """The graph in the user's units, after any stages that correct the input."""
        for stage in self.space.corrections()[len(self._corrected) :]:
            graph = [self.given, *self._corrected][-1]
            like = self.shown and self.shown.given
            self._corrected.append(stage.apply_like(graph, like) if like else stage.apply(graph))
        return [self.given, *self._corrected][-1]

    @property
    def scaled(self) -> Graph:
        """The graph with scaled features, before any stage that mixes them."""
        scaling = self.space.without_corrections().up_to_mixing()
        scaled = self._kept.get("scaled") or scaling.apply(self.raw)
        # Beside the encoder's graph, a large one would take memory to the end of the run.
        if "graph" not in vars(self) or _is_small(scaled):
            self._kept["scaled"] = scaled
        return scaled

    @cached_property
    def graph(self) -> Graph:
        """The graph that the encoder receives."""
        space = self.space.without_corrections()
        scaled, mixing = self.scaled, space.stages[len(space.up_to_mixing().stages) :]
        if not _is_small(scaled):
            self._kept.clear()
        return FeatureSpace(mixing).apply(scaled).to(self.device)

    @cached_property
    def far(self) -> dict[int, int]:
        """The `far_numbers` that this graph lacks."""
        return far_numbers(self.data, Schema.from_json(self.schema))

    @cached_property
    def fingerprint(self) -> str:
        graph = self.given
        across = [graph.border.adjacency] if graph.border else []
        return fingerprint(*map(to_matrix, [graph.x, graph.adjacency, *across]))


def are_equal(first: Any, second: Any) -> bool:
    """Whether stages or weights hold equal values. A deployed site receives them anew."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, torch.Tensor):
        return torch.equal(first, second)
    if isinstance(first, Stage):
        return are_equal(vars(first), vars(second))
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(are_equal(first[k], second[k]) for k in first)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(are_equal, first, second))
    return bool(first == second)


def _is_small(graph: Graph) -> bool:
    return (graph.x.values() if graph.x.is_sparse_csr else graph.x).numel() <= SMALL_VALUES
