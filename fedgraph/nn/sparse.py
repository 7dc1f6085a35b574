"""Products with a matrix that may be sparse."""

import torch
from torch import Tensor

from fedgraph.data.graph import to_matrix


def matmul(matrix: Tensor, dense: Tensor) -> Tensor:
    """`matrix @ dense`. A sparse product runs in float32, since autocast does not support it."""
    if not matrix.is_sparse_csr:
        return matrix @ dense
    with torch.autocast(dense.device.type, enabled=False):
        dense = dense.float().contiguous()
        # The form with a reduction is several times faster, but exists on the CPU only.
        return torch.sparse.mm(matrix, dense, "sum") if dense.is_cpu else matrix @ dense


def transposed_matmul(matrix: Tensor, dense: Tensor) -> Tensor:
    """`matrix.T @ dense`, without gradient."""
    if matrix.is_sparse_csr and matrix.is_cpu:  # SciPy needs no transposed copy.
        return torch.from_numpy(to_matrix(matrix).T @ dense.numpy())
    return matmul(matrix.t().to_sparse_csr() if matrix.is_sparse_csr else matrix.T, dense)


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
    rows = torch.repeat_interleave(x.crow_indices().diff().long())
    lengths = x.values().new_zeros(x.shape[0]).index_add_(0, rows, x.values().square()).sqrt()
    x.values().div_(lengths.clamp(min=1e-12)[rows])
    return x
