"""A site's graph in one schema and one feature space."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import torch

from fedgraph.data.features import build_graph
from fedgraph.data.graph import Graph, to_matrix
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData, fingerprint
from fedgraph.space import FeatureSpace


@dataclass(frozen=True, eq=False)
class PreparedGraph:
    """It never changes, so each form of the graph is built at most once, on first use.

    Attributes:
        data: The site's data, without labels.
        device: Where the graphs are kept.
        schema: The agreed columns, as JSON.
        space: The feature space.
        built: Forms that were built before, under the names `raw` and `graph`.
    """

    data: SiteData
    device: torch.device
    schema: str = ""
    space: FeatureSpace = field(default_factory=FeatureSpace)
    built: Mapping[str, Graph] = field(default_factory=dict)

    def under(self, schema: str, space: FeatureSpace) -> Self:
        """The same data in another schema or space, with whatever need not be built again."""
        if schema == self.schema and space is self.space:
            return self
        raw = vars(self).get("raw", self.built.get("raw")) if schema == self.schema else None
        return replace(self, schema=schema, space=space, built={"raw": raw} if raw else {})

    @cached_property
    def raw(self) -> Graph:
        """The graph with its features as given."""
        graph = self.built.get("raw") or build_graph(self.data, Schema.from_json(self.schema))
        return graph.to(self.device)

    @cached_property
    def scaled(self) -> Graph:
        """The graph with scaled features, before any stage that mixes them."""
        return self.space.up_to_mixing().apply(self.raw)

    @cached_property
    def graph(self) -> Graph:
        """The graph that the encoder receives."""
        # Not built from `scaled`, which would then take memory throughout the rounds.
        return (self.built.get("graph") or self.space.apply(self.raw)).to(self.device)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(to_matrix(self.raw.x), to_matrix(self.raw.adjacency))
