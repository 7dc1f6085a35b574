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
