"""What a model says about each node of one site."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from fedgraph.data.site_data import SiteData
from fedgraph.nn.embedding import Embedding
from fedgraph.nn.levels import level_column


@dataclass(frozen=True)
class Assignment:
    """One site's nodes.

    Attributes:
        site: The site's name.
        ids: The user's id of each node.
        clusters: Each node's cluster.
        confidence: From 0 on the border between two clusters to 1 on an anchor.
        embeddings: Each node's embedding, if they were asked for.
        levels: Each node's cluster at every level, shape (n, levels).
        stability: From 0 to 1, if the model has alternatives to compare with.
        novelty: Above 1 for a node that is unlike the training nodes, if the model knows those.
        captions: What to call each node, for the few that a report shows.
        labels: Their labels, if the site has any. A node without one has None.
    """

    site: str
    ids: list[Any]
    clusters: Tensor
    confidence: Tensor
    embeddings: Tensor | None = None
    levels: Tensor | None = None
    stability: Tensor | None = None
    novelty: Tensor | None = None
    captions: list[str] | None = None
    labels: list[str | None] | None = None

    @classmethod
    def of(cls, site: SiteData, nodes: Embedding, with_embeddings: bool = False) -> "Assignment":
        h = nodes.h.cpu() if with_embeddings else None
        found = (nodes.clusters.cpu(), nodes.confidence.cpu(), h, nodes.levels.cpu())
        return cls(site.name, site.ids.tolist(), *found)

    def at_level(self, level: int) -> Self:
        """The same nodes with the clusters of another level. The rest stays the main level's."""
        assert self.levels is not None
        return replace(self, clusters=level_column(self.levels, level))

    def with_ids(self, ids: Tensor, main_level: int) -> Self:
        """The same nodes, with the main level's clusters under their ids, not their positions."""
        assert self.levels is not None
        if torch.equal(ids, torch.arange(len(ids))):  # Spare a large graph the copies.
            return self
        levels = self.levels.clone()
        levels[:, main_level - 1] = ids[self.clusters]
        return replace(self, clusters=ids[self.clusters], levels=levels)

    def rows(self, nodes: Tensor) -> Self:
        tensors = {k: v[nodes] for k, v in vars(self).items() if isinstance(v, torch.Tensor)}
        return replace(self, ids=[self.ids[node] for node in nodes.tolist()], **tensors)  # type: ignore[arg-type]
