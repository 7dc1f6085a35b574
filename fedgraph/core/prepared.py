"""A site's graph in one schema and one feature space."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import torch

from fedgraph.core.space import FeatureSpace
from fedgraph.data.features import build_graph
from fedgraph.data.graph import Graph, to_matrix
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData, fingerprint

SMALL_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class PreparedGraph:
    """It never changes, so each form of the graph is built on first use, and then kept.

    Attributes:
        data: The site's data, without labels.
        device: Where the graphs are kept.
        schema: The agreed columns, as JSON.
        space: The feature space.
    """

    data: SiteData
    device: torch.device
    schema: str = ""
    space: FeatureSpace = field(default_factory=FeatureSpace)
    _kept: dict[str, Graph] = field(default_factory=dict, init=False, repr=False)

    def under(self, schema: str, space: FeatureSpace) -> Self:
        """The same data in another schema or space, with whatever need not be built again."""
        if schema == self.schema and space is self.space:
            return self
        other = replace(self, schema=schema, space=space)
        if schema == self.schema and "raw" in vars(self):
            vars(other)["raw"] = self.raw
            if space.up_to_mixing().stages == self.space.up_to_mixing().stages:
                other._kept.update(self._kept)
        self._kept.clear()
        return other

    @cached_property
    def raw(self) -> Graph:
        """The graph with its features as given."""
        return build_graph(self.data, Schema.from_json(self.schema)).to(self.device)

    @property
    def scaled(self) -> Graph:
        """The graph with scaled features, before any stage that mixes them."""
        scaled = self._kept.get("scaled") or self.space.up_to_mixing().apply(self.raw)
        # Beside the encoder's graph, a large one would take memory to the end of the run.
        if "graph" not in vars(self) or _is_small(scaled):
            self._kept["scaled"] = scaled
        return scaled

    @cached_property
    def graph(self) -> Graph:
        """The graph that the encoder receives."""
        scaled, mixing = self.scaled, self.space.stages[len(self.space.up_to_mixing().stages) :]
        if not _is_small(scaled):
            self._kept.clear()
        return FeatureSpace(mixing).apply(scaled).to(self.device)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(to_matrix(self.raw.x), to_matrix(self.raw.adjacency))


def _is_small(graph: Graph) -> bool:
    return (graph.x.values() if graph.x.is_sparse_csr else graph.x).numel() <= SMALL_VALUES
