"""A hierarchy of clusters, and each node's place in it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor

from fedgraph.errors import require
from fedgraph.nn.kmeans import chunk_rows, squared_distances


@dataclass(frozen=True)
class Tree:
    """It travels among a model's shared values.

    Attributes:
        anchors: The anchors that it was made for.
        leaves: The anchors of the finest parts of the clusters, shape (m, d).
        parents: Each leaf's cluster, shape (m,).
        paths: Each leaf's group at every level, from coarse to fine, shape (m, levels).
        assigns: Whether a node's cluster is that of its nearest leaf, and not its nearest anchor.
    """

    anchors: Tensor
    leaves: Tensor
    parents: Tensor
    paths: Tensor
    assigns: Tensor

    def to_shared(self) -> dict[str, Tensor]:
        return {f"hierarchy_{name}": value for name, value in vars(self).items()}

    @classmethod
    def of(
        cls,
        anchors: Tensor | None,
        shared: Mapping[str, Tensor],
        device: torch.device | str = "cpu",
    ) -> Self | None:
        """A model's tree, unless it has none, or a later step has moved its anchors."""
        made_for = shared.get("hierarchy_anchors")
        if anchors is None or made_for is None or not torch.equal(made_for, anchors):
            return None
        return cls(*(shared[f"hierarchy_{item.name}"].to(device) for item in fields(cls)))

    def confidence(self, h: Tensor, clusters: Tensor) -> Tensor:
        """As for anchors, from the nearest leaf of a node's cluster and of any other."""
        found = []
        for rows, own in zip(h.split(chunk_rows(h)), clusters.split(chunk_rows(h)), strict=True):
            distances = squared_distances(rows, self.leaves)
            others = distances.masked_fill(own.unsqueeze(1) == self.parents, torch.inf)
            found.append(1 - (distances.amin(1) / others.amin(1)).sqrt())
        return torch.cat(found).nan_to_num(0.0)


def nearest_leaves(h: Tensor, clusters: Tensor, leaves: Tensor, parents: Tensor) -> Tensor:
    """For each row of `h`, the nearest of the leaves whose parent is its cluster."""
    chunks = zip(h.split(chunk_rows(h)), clusters.split(chunk_rows(h)), strict=True)
    return torch.cat(
        [
            squared_distances(rows, leaves)
            .masked_fill_(own.unsqueeze(1) != parents, torch.inf)
            .argmin(1)
            for rows, own in chunks
        ]
    )


def level_column(levels: Tensor, level: int) -> Tensor:
    """The clusters of one level, counted from 1."""
    require(
        1 <= level <= levels.shape[1],
        f"The level must be from 1 to {levels.shape[1]} for this model.",
    )
    return levels[:, level - 1]
