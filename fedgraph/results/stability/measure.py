"""Stability: how well a cluster holds together in other clusterings that are about as good."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from fedgraph.core.shared import Shared
from fedgraph.nn.kmeans import CHUNK_ROWS, group_sums, nearest, nearest_in_sets


def jaccard(first: Tensor, second: Tensor, weights: Tensor, shape: tuple[int, int]) -> Tensor:
    """For each pair of groups of two clusterings, the weight in both over the weight in either."""
    both = group_sums(weights, first * shape[1] + second, shape[0] * shape[1]).view(shape)
    either = both.sum(1, keepdim=True) + both.sum(0) - both
    return both / either.clamp(min=1e-12)


@dataclass(frozen=True)
class Alternatives(Shared):
    """Other clusterings of the model's embedding, one after the other.

    Attributes:
        centres: The centres of all of them, shape (m, d).
        sizes: How many centres each has.
        overlap: The Jaccard index of each final cluster with each centre's cluster, shape (k, m).
        of_clusters: The stability of each final cluster, shape (k,).
    """

    prefix = "stability"

    centres: Tensor
    sizes: Tensor
    overlap: Tensor
    of_clusters: Tensor

    @classmethod
    def compare(
        cls, others: Sequence[Tensor], points: Tensor, weights: Tensor, clusters: Tensor
    ) -> Self:
        """Measure each set of centres' overlaps, on weighted points that cover all `clusters`."""
        count, overlaps, kept = int(clusters.max()) + 1, [], torch.zeros_like(weights)
        for centres in others:
            found = nearest(points, centres)[0]
            overlap = jaccard(clusters, found, weights, (count, len(centres)))
            overlaps.append(overlap)
            kept += overlap[clusters, found] / len(others)
        means = group_sums(kept * weights, clusters, count) / group_sums(weights, clusters, count)
        sizes = torch.tensor([len(centres) for centres in others])
        return cls(torch.cat([*others]), sizes, torch.cat(overlaps, dim=1), means)

    def of_nodes(self, h: Tensor, clusters: Tensor) -> Tensor:
        """For each node, the mean overlap of its cluster with the one that it would be in."""
        centres, overlap = self.centres.to(h.device), self.overlap.to(h.device)
        chunks = zip(h.split(CHUNK_ROWS), clusters.split(CHUNK_ROWS), strict=True)
        found = [
            overlap[part.unsqueeze(1), nearest_in_sets(rows, centres, self.sizes.tolist())].mean(1)
            for rows, part in chunks
        ]
        return torch.cat(found)
