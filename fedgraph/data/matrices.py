"""Features and edges as NumPy and SciPy hold them."""

from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

Matrix: TypeAlias = np.ndarray | sp.csr_array


def undirected(
    sources: np.ndarray, targets: np.ndarray, num_nodes: int, weights: np.ndarray | None = None
) -> sp.csr_array:
    """The simple undirected graph of an edge list.

    Direction, repeats and self-loops make no difference. A repeated edge keeps its largest weight.
    """
    proper = sources != targets
    low = np.minimum(sources, targets)[proper].astype(np.int32, copy=False)
    high = np.maximum(sources, targets)[proper].astype(np.int32, copy=False)
    shape = (num_nodes, num_nodes)
    if weights is None:
        upper = sp.csr_array((np.ones(len(low), bool), (low, high)), shape).astype(np.float32)
    else:
        heaviest_first = np.argsort(-weights[proper], kind="stable")
        pairs = (low.astype(np.int64) * num_nodes + high)[heaviest_first]
        kept = heaviest_first[np.unique(pairs, return_index=True)[1]]
        values = weights[proper][kept].astype(np.float32)
        upper = sp.csr_array((values, (low[kept], high[kept])), shape)
    return sp.csr_array(upper + upper.T)


def as_undirected(adjacency: sp.csr_array) -> sp.csr_array | None:
    """A square matrix with edges as `undirected` would give it, if only its types need change."""
    if adjacency.dtype.kind not in "biuf" or not adjacency.has_canonical_format:
        return None
    with np.errstate(over="ignore"):
        weights = adjacency.data.astype(np.float32, copy=False)
    lowest, highest = weights.min(), weights.max()
    if not 0 < lowest <= highest < np.inf:
        return None
    pattern = [part.astype(np.int32, copy=False) for part in (adjacency.indices, adjacency.indptr)]
    # Equal weights need no comparing, and a byte for each is quicker to transpose.
    compared = np.ones(len(weights), bool) if lowest == highest else weights
    mirror = sp.csc_array((compared, *pattern), adjacency.shape).tocsr()
    mirrored = (mirror.data, mirror.indices, mirror.indptr)
    if not all(map(np.array_equal, (compared, *pattern), mirrored)) or mirror.diagonal().any():
        return None
    return sp.csr_array((weights, *pattern), adjacency.shape)


def share_unit_weights(adjacencies: list[sp.csr_array]) -> None:
    """Have unweighted graphs store their ones only once, which nearly halves their memory."""
    unweighted = [a for a in adjacencies if a.dtype == np.float32 and (a.data == 1).all()]
    ones = max((adjacency.data for adjacency in unweighted), key=len, default=np.ones(0))
    for adjacency in unweighted:
        adjacency.data = ones[: adjacency.nnz]
