"""A hierarchy of clusters, and each node's place in it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from torch import Tensor

from fedgraph.errors import require
from fedgraph.nn.borders import Borders
from fedgraph.nn.kmeans import chunk_rows, lowest, squared_distances


@dataclass(frozen=True)
class Tree:
    """It travels among a model's shared values.

    Attributes:
        anchors: The anchors that it was made for.
        leaves: The anchors of the finest parts of the clusters, shape (m, d).
        parents: Each leaf's cluster, shape (m,).
        paths: Each leaf's group at every level, from coarse to fine, shape (m, levels).
        assigns: Whether a node's cluster is that of its nearest leaf, and not its nearest anchor.
        edited: The borders, if a person has merged or split clusters. They go before both.
    """

    anchors: Tensor
    leaves: Tensor
    parents: Tensor
    paths: Tensor
    assigns: Tensor
    edited: Borders | None = None

    def to_shared(self) -> dict[str, Tensor]:
        parts = {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}
        parts |= vars(self.edited) if self.edited else {}
        return {f"hierarchy_{name}": value for name, value in parts.items()}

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

        def stored(kind: type) -> list[Any]:
            keys = (f"hierarchy_{item.name}" for item in fields(kind))
            return [shared[key].to(device) for key in keys if key in shared]

        tree, edited = cls(*stored(cls)), stored(Borders)
        return replace(tree, edited=Borders(*edited)) if edited else tree

    @property
    def borders(self) -> Borders | None:
        """What assigns the nodes, if the anchors do not."""
        by_leaves = Borders.nearest_of(self.leaves, self.parents) if self.assigns else None
        return self.edited or by_leaves


def nearest_leaves(h: Tensor, clusters: Tensor, leaves: Tensor, parents: Tensor) -> Tensor:
    """For each row of `h`, the nearest of the leaves whose parent is its cluster."""
    chunks = zip(h.split(chunk_rows(h)), clusters.split(chunk_rows(h)), strict=True)
    costs = (
        squared_distances(rows, leaves).masked_fill_(held.unsqueeze(1) != parents, torch.inf)
        for rows, held in chunks
    )
    return torch.cat([lowest(part) for part in costs])


def level_column(levels: Tensor, level: int) -> Tensor:
    """The clusters of one level, counted from 1."""
    require(
        1 <= level <= levels.shape[1],
        f"The level must be from 1 to {levels.shape[1]} for this model.",
    )
    return levels[:, level - 1]
