"""An order of a site's nodes that follows from what they hold, and not from the order of rows."""

import numpy as np
import scipy.sparse as sp

from fedgraph.data.matrices import Matrix

CHUNK_ROWS, HOPS = 2**15, 3


def node_order(x: Matrix, adjacency: sp.csr_array) -> np.ndarray:
    """The rows, sorted by their features and then by their neighbours'.

    Random draws go through this order, so that shuffled files give the same clusters. Nodes that
    still tie are alike for three hops, and can stand in for each other.
    """
    # The first key does not depend on the order of the columns either.
    filled = np.asarray((x != 0).sum(0)).ravel()
    factors = np.sqrt(np.column_stack([filled, np.arange(x.shape[1])]) + 2.0)
    chunks = [x[start : start + CHUNK_ROWS] @ factors for start in range(0, x.shape[0], CHUNK_ROWS)]
    content, by_position = np.vstack(chunks).astype(np.float32).T  # Rounding hides the sum's order.
    keys = np.unique(content, return_inverse=True)[1]
    for _ in range(HOPS if keys.max() + 1 < len(keys) else 0):
        marks = keys**2 % 1_000_003 + 1
        running = np.concatenate([[0], marks[adjacency.indices].cumsum()])
        around = np.diff(running[adjacency.indptr]) % 2**31
        keys = np.unique(keys * 2**31 + around, return_inverse=True)[1]
    return np.lexsort((by_position, keys))
