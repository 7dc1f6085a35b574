"""Modularity: the moves of single nodes at a site, and the merging of groups at the server."""

import numpy as np
import scipy.sparse as sp

from fedgraph.data.graph import UNKNOWN
from fedgraph.data.splits import louvain_communities
from fedgraph.data.votes import members

RESTARTS = 8
# The resolution of a cautious merge, over the number of equally large communities.
CAUTION = 0.5
# If more communities are asked for than modularity gives, its resolution grows by this factor.
FINER, MOST_STEPS = 1.2, 40
# As a share of a node's degree, what staying gains, and what decides between equal groups.
INERTIA, TIE = 1e-6, 1e-11


def within_families(links: sp.csr_array, current: np.ndarray, families: np.ndarray) -> sp.csr_array:
    """Each node's links to the groups of its own group's family. A node in none keeps them all."""
    home = current.repeat(np.diff(links.indptr))
    kept = links.copy()
    kept.data *= (home == UNKNOWN) | (families[links.indices] == families[home])
    kept.eliminate_zeros()
    return kept


def best_groups(
    links: sp.csr_array, current: np.ndarray, degrees: np.ndarray, prices: np.ndarray, unit: float
) -> np.ndarray:
    """For each node, the neighbouring group in which it adds most to modularity.

    Args:
        links: Each node's edge weight to each group.
        current: Its group. A node with no edge to any group keeps it.
        degrees: Its total edge weight.
        prices: Each group's volume times `unit`.
        unit: The resolution over the volume of the whole graph.
    """
    lengths = np.diff(links.indptr)
    stays, degree = links.indices == current.repeat(lengths), degrees.repeat(lengths)
    others = (prices[links.indices] - stays * degree * unit).clip(min=0)
    gains = links.data / degree - others + INERTIA * stays - TIE * links.indices
    linked, best = lengths > 0, current.copy()
    if linked.any():
        highest = np.maximum.reduceat(gains, links.indptr[:-1][linked]).repeat(lengths[linked])
        entries = np.flatnonzero(gains == highest)
        best[links.indptr.searchsorted(entries, "right") - 1] = links.indices[entries]
    return best


def modularity(table: np.ndarray, communities: np.ndarray, resolution: float = 1.0) -> float:
    """That of the communities of groups between which `table` has the edge weight."""
    shares = _joined(table, communities) / table.sum()
    return float(shares.trace() - resolution * np.square(shares.sum(1)).sum())


def merge_groups(
    table: np.ndarray, fewest: int, most: int, seed: int, cautious: bool = False
) -> tuple[np.ndarray, float]:
    """Each group's community by Louvain's method, and the resolution that gave enough of them.

    A few groups with nodes of two communities would tie those together for good. So a `cautious`
    merge leaves apart all but closely linked groups, until the nodes have moved again.
    """
    resolution = 1.0
    for _ in range(MOST_STEPS):
        communities = _louvain(table, resolution, seed, 1 if cautious else RESTARTS)
        if communities.max() + 1 >= min(fewest, len(table)):
            break
        resolution *= FINER
    if cautious:
        shares = np.bincount(communities, table.sum(1)) / table.sum()
        communities = _louvain(table, max(CAUTION / (shares @ shares), resolution), seed, 1)
    return _at_most(table, communities, most), resolution


def _louvain(table: np.ndarray, resolution: float, seed: int, restarts: int) -> np.ndarray:
    graph = sp.csr_array(table / table.sum())
    found = [louvain_communities(graph, (seed + k) % 2**32, resolution) for k in range(restarts)]
    return max(found, key=lambda communities: round(modularity(table, communities, resolution), 6))


def _at_most(table: np.ndarray, communities: np.ndarray, most: int) -> np.ndarray:
    """Merge the pair that costs the least modularity, until there are few enough."""
    shares = _joined(table, communities) / table.sum()
    while len(shares) > most:
        gains = shares - np.outer(shares.sum(1), shares.sum(1))
        np.fill_diagonal(gains, -np.inf)
        kept, gone = sorted(divmod(int(gains.argmax()), len(gains)))
        renumbered = np.insert(np.arange(len(gains) - 1), gone, kept)
        communities, shares = renumbered[communities], _joined(shares, renumbered)
    return communities


def _joined(table: np.ndarray, communities: np.ndarray) -> np.ndarray:
    joining = members(communities, int(communities.max()) + 1).T
    return joining @ (joining @ table).T
