"""Products with a matrix that may be sparse."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

# Above this share of non-zero values, a dense product is the faster one, if it is wide.
DENSE_SHARE, WIDE = 0.1, 64
CHUNK_EDGES = 2**16


def matmul(matrix: Tensor, dense: Tensor) -> Tensor:
    """`matrix @ dense`. A sparse product runs in float32, since autocast does not support it."""
    if not matrix.is_sparse_csr:
        return matrix @ dense
    with torch.autocast(dense.device.type, enabled=False):
        dense = dense.float().contiguous()
        if not dense.is_cpu:
            return matrix @ dense
        if dense.requires_grad or matrix.requires_grad or not dense.numel():
            return torch.sparse.mm(matrix, dense, "sum")  # Several times faster than `@`.
        # The same sum of weighted rows, by a kernel that fetches them ahead.
        return embedding_bag(
            matrix.col_indices(),
            dense,
            matrix.crow_indices(),
            mode="sum",
            per_sample_weights=matrix.values(),
            include_last_offset=True,
        )


def transposed_matmul(matrix: Tensor, dense: Tensor) -> Tensor:
    """`matrix.T @ dense`, without gradient."""
    if matrix.is_sparse_csr and matrix.is_cpu:  # SciPy needs no transposed copy.
        parts = (matrix.values(), matrix.col_indices(), matrix.crow_indices())
        transposed = sp.csc_array(tuple(part.numpy() for part in parts), matrix.shape[::-1])
        if dense.shape[1] >= WIDE and transposed.nnz > DENSE_SHARE * matrix.numel():
            return torch.from_numpy(transposed.toarray()) @ dense
        return torch.from_numpy(transposed @ dense.numpy())
    return matmul(matrix.t().to_sparse_csr() if matrix.is_sparse_csr else matrix.T, dense)


def squared(matrix: Tensor) -> Tensor:
    """Each entry's square."""
    return (
        with_values(matrix, matrix.values().square()) if matrix.is_sparse_csr else matrix.square()
    )


def with_values(matrix: Tensor, values: Tensor) -> Tensor:
    """A sparse CSR matrix with other values in the same places."""
    parts = (matrix.crow_indices(), matrix.col_indices(), values)
    return torch.sparse_csr_tensor(
        *parts, matrix.shape, device=matrix.device, check_invariants=False
    )


def link_table(groups: Tensor, adjacency: Tensor, count: int, ends: Tensor | None = None) -> Tensor:
    """The edge weight from each of `count` groups of nodes to each other, in float64.

    If the columns are other nodes than the rows, `ends` has their groups.
    """
    ends = groups if ends is None else ends
    offsets, targets, weights = (
        adjacency.crow_indices(),
        adjacency.col_indices(),
        adjacency.values(),
    )
    if not adjacency.is_cpu:
        pairs = (groups * count).repeat_interleave(offsets.diff()) + ends[targets]
        # Not a weighted `bincount`, which has no deterministic form on CUDA.
        totals = torch.zeros(count**2, dtype=torch.float64, device=adjacency.device)
        return totals.index_add_(0, pairs, weights.double()).view(count, count)
    # NumPy is several times faster at this, and a chunk of edges at a time stays in the cache.
    table, by_row, starts = np.zeros(count**2), groups.numpy(), offsets.numpy()
    small = ends.numpy().astype(np.min_scalar_type(count))
    rows = max(len(by_row) * max(CHUNK_EDGES, count**2) // max(len(targets), 1), 1)
    for first in range(0, len(by_row), rows):
        bounds = starts[first : first + rows + 1]
        edges = slice(bounds[0], bounds[-1])
        cells = (by_row[first : first + rows] * count).repeat(np.diff(bounds))
        cells += small.take(targets.numpy()[edges])
        table += np.bincount(cells, weights.numpy()[edges], count**2)
    return torch.from_numpy(table).view(count, count)


def sums_in_sets(values: Tensor, groups: Tensor, num_groups: int) -> Tensor:
    """Each group's sum of rows, where a row is in one group for each column of `groups`."""
    offsets = torch.arange(len(groups) + 1, device=groups.device) * groups.shape[1]
    members = torch.sparse_csr_tensor(
        offsets,
        groups.flatten(),
        values.new_ones(groups.numel()),
        (len(groups), num_groups),
        device=groups.device,
        check_invariants=False,
    )
    return transposed_matmul(members, values)


def unit_rows_(x: Tensor) -> Tensor:
    """Give each row length 1, in place."""
    if not x.is_sparse_csr:
        return torch.nn.functional.normalize(x, out=x)
    offsets, ones = x.crow_indices(), torch.ones(x.shape[1], 1, device=x.device)
    lengths = matmul(squared(x), ones).flatten().sqrt().clamp(min=1e-12)
    x.values().div_(lengths.repeat_interleave(offsets.diff()))
    return x
