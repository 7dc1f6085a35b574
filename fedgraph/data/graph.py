"""A site's graph as training sees it: features and edges, and no labels."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from fedgraph.data.matrices import Matrix, undirected

__all__ = ["SMOOTHED", "Graph", "Matrix", "to_matrix", "to_tensor", "undirected"]

SMOOTHED = "smoothed"

warnings.filterwarnings("ignore", message="Sparse CSR tensor support is in beta")


@dataclass(frozen=True, eq=False)
class Graph:
    """An undirected, weighted graph with node features.

    Attributes:
        x: Features, dense or sparse CSR, shape (n, F).
        adjacency: Symmetric sparse CSR weights with an empty diagonal, shape (n, n).
        channels: What the feature space computed from the edges, by name. Each is dense, with a
            row for each node. `smoothed` is short for the view of `x` that `SpectralStart` adds.
    """

    x: Tensor
    adjacency: Tensor
    channels: Mapping[str, Tensor] = field(default_factory=dict)

    @property
    def smoothed(self) -> Tensor | None:
        return self.channels.get(SMOOTHED)

    @property
    def num_nodes(self) -> int:
        return self.x.shape[0]

    @property
    def device(self) -> torch.device:
        return self.x.device

    @cached_property
    def edge_index(self) -> Tensor:
        """Every edge in both directions, shape (2, m), as PyG's layers take them."""
        return torch.stack(self.edges()[:2])

    @property
    def edge_weight(self) -> Tensor:
        """The weight of each column of `edge_index`, shape (m,)."""
        return self.adjacency.values()

    @cached_property
    def degree(self) -> Tensor:
        """Each node's total edge weight, shape (n,)."""
        if not self.adjacency.values().numel():
            return torch.zeros(self.num_nodes, device=self.device)
        offsets = self.adjacency.crow_indices().long()
        return torch.segment_reduce(self.adjacency.values(), "sum", offsets=offsets)

    @cached_property
    def cumulative_weight(self) -> Tensor | None:
        """The running total of the stored weights, from 0; None if all weights are equal."""
        weights = self.adjacency.values()
        if not weights.numel() or weights.min() == weights.max():
            return None
        return torch.nn.functional.pad(weights.cumsum(0, dtype=torch.float64), (1, 0))

    def edges(self, entries: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Source, target and weight of the given stored entries; by default, of all.

        Each undirected edge is stored twice, once in each direction.
        """
        offsets, targets = self.adjacency.crow_indices(), self.adjacency.col_indices()
        if entries is None:
            sources = torch.repeat_interleave(offsets.diff().long())
            return sources, targets.long(), self.adjacency.values()
        sources = torch.searchsorted(offsets.long(), entries, right=True) - 1
        return sources, targets[entries].long(), self.adjacency.values()[entries]

    def with_edges(self, sources: Tensor, targets: Tensor, weights: Tensor) -> Self:
        """The same nodes with other edges, each listed in both directions. Channels are kept."""
        entries = torch.stack([sources, targets])
        adjacency = torch.sparse_coo_tensor(
            entries, weights, self.adjacency.shape, check_invariants=False
        )
        return replace(self, adjacency=adjacency.coalesce().to_sparse_csr())

    def without_edges(self) -> Self:
        """The same nodes, all isolated. With no edges to filter by, every view of `x` is `x`."""
        none = self.edges(torch.zeros(0, dtype=torch.long, device=self.device))
        channels = {name: self.x if rows.ndim > 1 else rows for name, rows in self.channels.items()}
        return replace(self.with_edges(*none), channels=channels)

    def to(self, device: torch.device) -> Self:
        """The same graph on another device."""
        x, adjacency = self.x.to(device), self.adjacency.to(device)
        channels = {name: channel.to(device) for name, channel in self.channels.items()}
        return replace(self, x=x, adjacency=adjacency, channels=channels)


def to_tensor(matrix: Matrix) -> Tensor:
    """A float32 tensor that is sparse if the matrix is, sharing its memory where possible."""
    if isinstance(matrix, np.ndarray):
        return torch.from_numpy(np.require(matrix, np.float32, ["C", "W"]))
    matrix.sum_duplicates()
    return torch.sparse_csr_tensor(
        torch.from_numpy(matrix.indptr),
        torch.from_numpy(matrix.indices),
        torch.from_numpy(matrix.data.astype(np.float32, copy=False)),
        matrix.shape,
        check_invariants=False,
    )


def to_matrix(tensor: Tensor) -> Matrix:
    """The inverse of `to_tensor`."""
    tensor = tensor.cpu()
    if not tensor.is_sparse_csr:
        return tensor.numpy()
    parts = (tensor.values(), tensor.col_indices(), tensor.crow_indices())
    return sp.csr_array(tuple(part.numpy() for part in parts), shape=tuple(tensor.shape))
