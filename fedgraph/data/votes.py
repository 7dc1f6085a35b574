"""Majority votes among neighbours, which find the large communities of a graph."""

import numpy as np
import scipy.sparse as sp

VOTES = 12
CHUNK_ROWS = 2**13
# Among random votes, a node tips its neighbours by about this times the root of its degree.
ECHO = 0.7


def members(groups: np.ndarray, count: int) -> sp.csr_array:
    """A 1 in each node's group, shape (n, count). A node of the unknown group, -1, has none."""
    known = groups >= 0
    offsets = np.concatenate([[0], known.cumsum()], dtype=np.int32)
    cells = np.ones(offsets[-1], np.float32), groups[known].astype(np.int32), offsets
    return sp.csr_array(cells, (len(groups), count))


def to_groups(edges: sp.csr_array, groups: np.ndarray, count: int) -> sp.csr_array:
    """The same edges, each leading to the group of its far end. A row may repeat a column."""
    return sp.csr_array((edges.data, groups[edges.indices], edges.indptr), (edges.shape[0], count))


def spread_of(edges: sp.csr_array) -> np.ndarray:
    """The deviation of each node's sum of random votes. Without weights, the root of its degree."""
    squares = sp.csr_array((edges.data**2, edges.indices, edges.indptr), edges.shape)
    return np.sqrt(squares @ np.ones(edges.shape[1], np.float32))


def voted_groups(
    edges: sp.csr_array,
    spread: np.ndarray,
    groups: np.ndarray,
    earlier: np.ndarray,
    volumes: np.ndarray,
) -> np.ndarray:
    """For each node, the group whose number has each binary digit as most of its neighbours do.

    Repeated from random groups, every digit becomes another cut between communities, as a random
    vector does under power iteration. Modularity alone gets stuck in sparse graphs, because each
    node is held in place by the neighbours that copied it. A vote subtracts that echo.

    Args:
        edges: From the n nodes to all that have `groups`.
        spread: Their `spread_of`.
        groups: Numbers below `len(volumes)`, which is a power of 2, or -1 for an unknown group.
        earlier: The n nodes' groups one vote before.
        volumes: Each group's total degree.
    """
    places = 1 << np.arange(len(volumes).bit_length() - 1)
    signs = np.where(np.arange(len(volumes))[:, None] & places, 1.0, -1.0)
    # Without the mean, the commoner digit would win everywhere. An unknown group has no say.
    votes, echoes = (
        np.pad(table, ((0, 1), (0, 0))).astype(np.float32)
        for table in (signs - volumes @ signs / max(volumes.sum(), 1e-30), ECHO * signs)
    )
    ends, voted = (groups % len(votes)).astype(np.int16), []
    for start in range(0, edges.shape[0], CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        # Edges that lead to groups in place of nodes read a table that fits in the cache.
        totals = to_groups(edges[rows], ends, len(votes)) @ votes
        voted.append((totals > spread[rows, None] * echoes[earlier[rows]]) @ places)
    return np.concatenate(voted)
