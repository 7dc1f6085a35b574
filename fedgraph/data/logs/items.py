"""Link the nodes that share an item, with one edge for each holder and not one for each two."""

from collections.abc import Iterable

import mmh3
import numpy as np
import scipy.sparse as sp

# Multiplying by it spreads the low bits of a number over the high ones.
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def item_links(held: sp.csr_array, ids: np.ndarray, items: Iterable[str]) -> sp.csr_array:
    """The undirected graph in which each item's holders form a ring.

    A step along an edge is then a step from a node to one of its items, and on to another holder
    of it, as in the clique that the ring stands for. The order around a ring is as good as random,
    but comes from hashes, so that the order of the rows makes no difference.

    Args:
        held: A row for each node, with the strength of its tie to each item.
        ids: The nodes' ids.
        items: The items' ids.
    """
    ties = held.tocoo()
    shuffle = (hashes(ids)[ties.row] ^ hashes(items)[ties.col]) * GOLDEN_RATIO
    first, second = rings(ties.col, shuffle >> np.uint64(32))
    weights = np.sqrt(ties.data[first] * ties.data[second])
    links = sp.csr_array((weights, (ties.row[first], ties.row[second])), (len(ids), len(ids)))
    return sp.csr_array(links + links.T)


def rings(groups: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each member of a group of several, and the one after it in the order of 32-bit `places`."""
    order = np.argsort(groups.astype(np.uint64) << np.uint64(32) | places.astype(np.uint64))
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    following = np.roll(order, -1)
    following[np.roll(starts, -1) - 1] = order[starts]
    return order[order != following], following[order != following]


def hashes(names: Iterable[str]) -> np.ndarray:
    encoded = (name.strip().encode(errors="surrogatepass") for name in names)
    return np.fromiter(map(mmh3.mmh3_32_uintdigest, encoded), np.uint64)
