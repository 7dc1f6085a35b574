"""A site's graph as training sees it: features and edges, and no labels."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from fedgraph.data.matrices import Matrix, undirected

__all__ = [
    "SMOOTHED",
    "UNKNOWN",
    "Border",
    "Graph",
    "Matrix",
    "as_stored",
    "to_matrix",
    "to_tensor",
    "undirected",
]

SMOOTHED = "smoothed"
# The group of a remote node of which nothing was heard.
UNKNOWN = -1

warnings.filterwarnings("ignore", message="Sparse CSR tensor support is in beta")


@dataclass(frozen=True, eq=False)
class Border:
    """A site's edges to g nodes of other sites, and what it knows of those nodes.

    Attributes:
        adjacency: Sparse CSR weights, shape (n, g).
        extended: Once the features are projected, the site's graph with anchors as further nodes.
            Its edges lead to those of the filtered view.
        nearest: The node of `extended` that stands in for each remote node's own features.
    """

    adjacency: Tensor
    extended: "Graph | None" = None
    nearest: Tensor | None = None

    def to_groups(self, groups: Tensor, count: int) -> Tensor:
        """The edges to the remote nodes' groups, shape (n, count). A row may repeat a column."""
        offsets, weights = self.adjacency.crow_indices(), self.adjacency.values()
        columns = groups.to(offsets.dtype).index_select(0, self.adjacency.col_indices())
        if (groups == UNKNOWN).any():
            weights, columns = weights * (columns != UNKNOWN), columns.clamp(min=0)
        shape = (len(offsets) - 1, count)
        return torch.sparse_csr_tensor(
            offsets, columns, weights, shape, device=weights.device, check_invariants=False
        )


@dataclass(frozen=True, eq=False)
class Graph:
    """An undirected, weighted graph with node features.

    Attributes:
        x: Features, dense or sparse CSR, shape (n, F).
        adjacency: Symmetric sparse CSR weights with an empty diagonal, shape (n, n).
        channels: What the feature space computed from the edges, by name. Each is dense, with a
            row for each node. `smoothed` is short for the view of `x` that `SpectralStart` adds.
        order: The nodes in an order that does not depend on that of the rows, if it is known.
        gaps: If any cell of the node table was empty, a mask of those: a column for each measured
            feature, and then one for each column of words or categories. After a `Scaling`, it has
            one for each standardised feature.
        completeness: If so, how much each node counts when clusters are formed, from 0 to 1.
        border: The edges to other sites, if any are used. All else is about those within the site.
        heard: What the site knows of its nodes' and its neighbours' groups, by subject.
    """

    x: Tensor
    adjacency: Tensor
    channels: Mapping[str, Tensor] = field(default_factory=dict)
    order: Tensor | None = field(default=None, kw_only=True)
    gaps: Tensor | None = field(default=None, kw_only=True)
    completeness: Tensor | None = field(default=None, kw_only=True)
    border: Border | None = field(default=None, kw_only=True)
    heard: Mapping[str, Tensor] = field(default_factory=dict, kw_only=True)

    def remote_groups(self, subject: str) -> Tensor:
        """The group of each remote node, as its site told it."""
        if subject in self.heard:
            return self.heard[subject].to(self.device)
        count = self.border.adjacency.shape[1] if self.border else 0
        return torch.full((count,), UNKNOWN, device=self.device)

    @property
    def extended(self) -> "Graph":
        """The graph to walk on. After its own nodes come any that stand in for remote ones."""
        return (self.border and self.border.extended) or self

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
    def node_weight(self) -> Tensor:
        """The `completeness` of each node, shape (n,)."""
        if self.completeness is None:
            return torch.ones(self.num_nodes, device=self.device)
        return self.completeness

    def in_order(self, positions: Tensor) -> Tensor:
        """The nodes at the given positions of `order`. Random draws of nodes go through this."""
        positions = positions.to(self.device)
        return positions if self.order is None else self.order[positions]

    @cached_property
    def ranks(self) -> Tensor:
        """Each node's position in `order`."""
        return self.in_order(torch.arange(self.num_nodes)).argsort()

    @cached_property
    def neighbours(self) -> tuple[Tensor, Tensor]:
        """The targets and weights of the stored entries, with each node's sorted by `order`."""
        if self.order is None:
            return self.adjacency.col_indices(), self.edge_weight
        return self._in_rank_order(sp.csr_array(to_matrix(self.adjacency)))

    def for_walks(self) -> Self:
        """The same graph with `neighbours` as its entries, so that they are not stored twice."""
        targets, weights = self.neighbours
        if self.is_unweighted:  # One value serves for all.
            weights = weights[:1].clone().expand(len(weights))
        entries = self.adjacency.crow_indices(), targets, weights
        adjacency = torch.sparse_csr_tensor(
            *entries, self.adjacency.shape, device=self.device, check_invariants=False
        )
        return replace(self, adjacency=adjacency, order=None)

    def _in_rank_order(self, stored: sp.csr_array) -> tuple[Tensor, Tensor]:
        """The `neighbours` of some rows of the adjacency."""
        order = self.in_order(torch.arange(self.num_nodes)).cpu().numpy()
        ranks = self.ranks.cpu().numpy().astype(stored.indices.dtype)
        weights = stored.data if self.is_unweighted else stored.data.copy()
        ranked = sp.csr_array((weights, ranks[stored.indices], stored.indptr), stored.shape)
        ranked.sort_indices()
        targets = torch.from_numpy(order.astype(ranks.dtype)[ranked.indices])
        return targets.to(self.device), torch.from_numpy(ranked.data).to(self.device)

    @cached_property
    def is_unweighted(self) -> bool:
        weights = self.edge_weight
        return not weights.numel() or bool(weights.min() == weights.max())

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
        return _row_sums(self.adjacency)

    @cached_property
    def whole_degree(self) -> Tensor:
        """The same with the edges to other sites."""
        return self.degree + _row_sums(self.border.adjacency) if self.border else self.degree

    @cached_property
    def cumulative_weight(self) -> Tensor | None:
        """The running total of the weights of `neighbours`, from 0; None if all are equal."""
        if self.is_unweighted:
            return None
        # On the CPU, since a running sum of floats has no deterministic form on CUDA.
        running = self.neighbours[1].cpu().cumsum(0, dtype=torch.float64)
        return torch.nn.functional.pad(running, (1, 0)).to(self.device)

    def sample_edges(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Each edge once or, of more, `count` of them, weighted to stand for all."""
        if (stored := self.edge_weight.numel()) <= 2 * count:
            sources, targets, weights = self.edges()
            once = sources < targets
            return sources[once], targets[once], weights[once]
        offsets, nodes = self.adjacency.crow_indices(), self.in_order(torch.arange(self.num_nodes))
        ends = offsets.diff()[nodes].cumsum(0)
        drawn = torch.randint(stored, (count,), generator=generator).to(self.device)
        positions = torch.searchsorted(ends, drawn, right=True)
        reached, row = nodes[positions].unique(return_inverse=True)
        rows = sp.csr_array(to_matrix(self.adjacency))[reached.cpu().numpy()]
        entries = torch.from_numpy(rows.indptr[1:]).to(self.device)[row] - (ends[positions] - drawn)
        targets, weights = (part[entries] for part in self._in_rank_order(rows))
        return nodes[positions], targets.long(), weights * (stored / 2 / count)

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
        return replace(self.with_edges(*none), channels=channels, border=None)

    def to(self, device: torch.device) -> Self:
        """The same graph on another device."""
        tensors: dict[str, Any] = {
            name: value.to(device)
            for name in ("x", "adjacency", "order", "gaps", "completeness")
            if (value := getattr(self, name)) is not None
        }
        channels = {name: channel.to(device) for name, channel in self.channels.items()}
        border = self.border and replace(self.border, adjacency=self.border.adjacency.to(device))
        return replace(self, **tensors, channels=channels, border=border)


def _row_sums(matrix: Tensor) -> Tensor:
    if not matrix.values().numel():
        return torch.zeros(matrix.shape[0], device=matrix.device)
    return torch.segment_reduce(matrix.values(), "sum", offsets=matrix.crow_indices().long())


def to_tensor(matrix: Matrix) -> Tensor:
    """A float32 tensor that is sparse if the matrix is, sharing its memory where possible."""
    if isinstance(matrix, np.ndarray):
        return torch.from_numpy(np.require(matrix, np.float32, ["C", "W"]))
    matrix.sum_duplicates()
    return as_stored(matrix)


def as_stored(matrix: sp.csr_array) -> Tensor:
    """A sparse tensor with the same entries in the same order, repeated ones too."""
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
