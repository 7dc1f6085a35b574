"""Link the nodes that share items, with a few edges for each node and no clique for any item."""

from collections.abc import Iterable

import mmh3
import numpy as np
import scipy.sparse as sp

# A node proposes about this many holders of its items, and is linked to the few most alike.
CANDIDATES, LINKS = 32, 5
PAIRS_AT_ONCE, NODES_AT_ONCE = 2**13, 2**15
# Multiplying by it spreads the low bits of a number over the high ones.
GOLDEN_RATIO = np.uint32(0x9E3779B9)


def item_links(held: sp.csr_array, ids: np.ndarray, items: Iterable[str]) -> sp.csr_array:
    """The undirected graph that links each node to a few that share its items, by their likeness.

    Linking all who share an item would not only be too large. Popular items would tie everyone
    to everyone, and smoothing over such a graph leaves nothing but each site's mean. Every choice
    comes from hashes, so the order of the rows makes no difference.

    Args:
        held: A row for each node, with the strength of its tie to each item.
        ids: The nodes' ids.
        items: The items' ids.
    """
    count, node_hashes = len(ids), hashes(ids)
    first, second = _candidates(held, node_hashes, hashes(items))
    holders = np.bincount(held.indices, minlength=held.shape[1]).clip(min=1)
    rows = sp.csr_array(held * np.sqrt(np.log1p(count / holders), dtype=np.float32))
    rows.data /= np.sqrt(rows.power(2).sum(1)).repeat(np.diff(rows.indptr))
    alike = sp.csr_array((row_products(rows, first, second), (first, second)), (count, count))
    alike = alike + alike.T
    starts = range(0, count, NODES_AT_ONCE)
    links = sp.vstack([_best(alike[k : k + NODES_AT_ONCE], node_hashes) for k in starts], "csr")
    return sp.csr_array(links.maximum(links.T))


def neighbours_in_rings(
    groups: np.ndarray, places: np.ndarray, reach: np.ndarray | int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Pair each member of a group with the next `reach`, in a ring in the order of its `places`.

    Returns:
        The positions of the pairs' two members. `places` have 32 bits.
    """
    keys = groups.astype(np.uint64) << np.uint64(32) | places.astype(np.uint64)
    order, sizes = np.argsort(keys).astype(np.int32), np.bincount(groups).astype(np.int32)
    starts = np.cumsum(sizes, dtype=np.int32) - sizes
    steps = np.minimum(reach, sizes[groups] - 1)[order]
    ranks, pairs = np.arange(len(order), dtype=np.int32), [np.zeros((2, 0), np.int32)]
    for step in range(1, steps.max(initial=0) + 1):
        ranks = ranks[steps[ranks] >= step]
        start, size = starts[groups[order[ranks]]], sizes[groups[order[ranks]]]
        pairs.append(order[np.stack([ranks, start + (ranks - start + step) % size])])
    first, second = np.hstack(pairs)
    return first, second


def row_products(rows: sp.csr_array, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The product of each pair of rows."""
    parts = len(first) // PAIRS_AT_ONCE + 1
    blocks = zip(np.array_split(first, parts), np.array_split(second, parts), strict=True)
    return np.concatenate([(rows[left] * rows[right]).sum(1) for left, right in blocks])


def hashes(names: Iterable[str]) -> np.ndarray:
    encoded = (name.strip().encode(errors="surrogatepass") for name in names)
    return np.fromiter(map(mmh3.mmh3_32_uintdigest, encoded), np.uint32)


def _candidates(
    held: sp.csr_array, node_hashes: np.ndarray, item_hashes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of nodes that share an item, each once."""
    ties, reach = held.tocoo(), CANDIDATES / np.diff(held.indptr).clip(min=1).astype(np.float32)
    mixed = (node_hashes[ties.row] ^ item_hashes[ties.col]) * GOLDEN_RATIO
    # A node with many items proposes through some of them, and one with few through each often.
    drawn = mixed < reach[ties.row] * 2**32
    nodes, items, places = ties.row[drawn], ties.col[drawn], mixed[drawn] * GOLDEN_RATIO
    pairs = neighbours_in_rings(items, places, np.ceil(reach).astype(np.int32)[nodes])
    ends = nodes[pairs[0]], nodes[pairs[1]]
    cells = np.ones(len(ends[0]), bool), (np.minimum(*ends), np.maximum(*ends))
    distinct = sp.csr_array(cells, (held.shape[0],) * 2).tocoo()
    return distinct.row, distinct.col


def _best(alike: sp.csr_array, node_hashes: np.ndarray) -> sp.csr_array:
    """Each row's `LINKS` largest entries."""
    cells = alike.tocoo()
    order = np.lexsort((node_hashes[cells.col], -cells.data, cells.row))
    kept = order[np.arange(len(order)) - alike.indptr[cells.row] < LINKS]
    return sp.csr_array((cells.data[kept], (cells.row[kept], cells.col[kept])), alike.shape)
