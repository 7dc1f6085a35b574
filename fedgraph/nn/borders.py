"""Borders between clusters that the nearest anchor cannot draw."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from fedgraph.nn.kmeans import chunk_rows, squared_distances


@dataclass(frozen=True)
class Borders:
    """A few choices, one after the other. In each, a node takes the nearest of some points.

    Every node starts with choice 1. A point leads to a cluster, or to a later choice. So clusters
    can be joined, and one can be divided, while all other nodes stay where they are.

    Attributes:
        points: Shape (p, d).
        choices: The choice that offers each point, counted from 1.
        targets: Each point's cluster or, if negative, minus the choice to which it leads.
    """

    points: Tensor
    choices: Tensor
    targets: Tensor

    @classmethod
    def nearest_of(cls, points: Tensor, clusters: Tensor) -> Self:
        return cls(points, torch.ones_like(clusters), clusters)

    def renumbered(self, clusters: Tensor) -> Self:
        """With `clusters[k]` in the place of each cluster k."""
        renumbered = clusters[self.targets.clamp(min=0)]
        return replace(self, targets=torch.where(self.targets < 0, self.targets, renumbered))

    def divided(self, cluster: int, points: Tensor, parts: Tensor) -> Self:
        """With a further choice, which takes the nodes of one cluster to `parts`."""
        choice = int(self.choices.max()) + 1
        return type(self)(
            torch.cat([self.points, points]),
            torch.cat([self.choices, torch.full_like(parts, choice)]),
            torch.cat([self.targets.masked_fill(self.targets == cluster, -choice), parts]),
        )

    def assign(self, h: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's cluster, its squared distance to its last point, and its confidence.

        That is `1 - d1 / d2` in its closest choice, for the nearest point with another target.
        """
        found = torch.full((len(h),), -1, device=h.device)
        distances, confidence = h.new_zeros(len(h)), h.new_ones(len(h))
        for choice in self.choices.unique():
            points, targets = (part[self.choices == choice] for part in (self.points, self.targets))
            for rows in (found == -choice).nonzero().flatten().split(chunk_rows(h)):
                table = squared_distances(h[rows], points)
                distances[rows], nearest = table.min(1)
                found[rows] = targets[nearest]
                others = table.masked_fill_(found[rows, None] == targets, torch.inf).amin(1)
                sure = (1 - (distances[rows] / others).sqrt()).nan_to_num(0.0)
                confidence[rows] = confidence[rows].minimum(sure)
        return found, distances, confidence
