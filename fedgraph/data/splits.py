"""Seeded ways to deal one graph's nodes out to simulated sites."""

import re
from collections import deque
from collections.abc import Callable
from typing import Literal

import numpy as np
import scipy.sparse as sp

from fedgraph.data.columns.column import Column
from fedgraph.data.names import value_key
from fedgraph.data.votes import VOTES, members, spread_of, to_groups, voted_groups
from fedgraph.errors import require

SplitName = Literal["louvain", "votes", "metis", "metis_overlapping", "random"]
Parts = list[np.ndarray]

NO_SITE = "(no site)"
SIZE_SLACK = 20
CLIENTS_PER_PART = 5
# With more edges than this, Louvain's method takes a large share of a fit's time and memory.
MOST_LOUVAIN_EDGES = 5_000_000
VOTED_GROUPS = 1024


def default_split(num_edges: int) -> SplitName:
    return "louvain" if num_edges <= MOST_LOUVAIN_EDGES else "votes"


def split_nodes(adjacency: sp.csr_array, num_clients: int, method: SplitName, seed: int) -> Parts:
    """The sorted node numbers of each client."""
    num_nodes = adjacency.shape[0]
    require(
        num_nodes >= 2 * num_clients,
        f"{num_nodes} nodes are too few to split into {num_clients} clients; "
        "lower --data.num_clients.",
    )
    parts = _METHODS[method](adjacency, num_clients, seed)
    require(
        all(len(part) for part in parts),
        f"The {method} split left a client with no nodes; lower --data.num_clients.",
    )
    return [np.sort(part) for part in parts]


def largest_component(adjacency: sp.csr_array) -> np.ndarray:
    """The node numbers of the largest connected component."""
    from scipy.sparse.csgraph import connected_components

    return max(_groups(connected_components(adjacency, directed=False)[1]), key=len)


def cut_share(adjacency: sp.csr_array, parts: Parts) -> float:
    """The share of the edges that no client holds."""
    sources = np.repeat(np.arange(adjacency.shape[0], dtype=np.int32), np.diff(adjacency.indptr))
    held = np.zeros(adjacency.nnz, bool)
    # A bit per client, so that one pass over the edges serves eight clients that may overlap.
    for start in range(0, len(parts), 8):
        clients = np.zeros(adjacency.shape[0], np.uint8)
        for bit, part in enumerate(parts[start : start + 8]):
            clients[part] |= 1 << bit
        held |= (clients[sources] & clients[adjacency.indices]) > 0
    return float(1 - held.mean()) if adjacency.nnz else 0.0


def balance(communities: Parts, num_clients: int, slack: int) -> Parts:
    """Pack communities into clients of about equal size, as FedTAD and OpenFGL do.

    A community that is too large for a client is cut in the order of its node numbers.
    """
    quota = sum(map(len, communities)) // num_clients
    waiting, pieces = deque(communities), []
    while waiting:
        piece = waiting.popleft()
        pieces.append(piece[: quota - slack])
        if len(piece) > quota - slack:
            waiting.append(piece[quota - slack :])

    held: list[Parts] = [[np.zeros(0, int)] for _ in range(num_clients)]
    sizes = [0] * num_clients
    open_clients = deque(range(num_clients))  # The first is the one at the cursor.
    for piece in sorted(pieces, key=len, reverse=True):
        while len(open_clients) > 1 and sizes[open_clients[0]] >= quota:
            open_clients.popleft()
        with_room = (k for k in open_clients if sizes[k] + len(piece) < quota + slack)
        client = next(with_room, None)
        if client is None:
            client = min(open_clients, key=sizes.__getitem__)
        open_clients.rotate(-open_clients.index(client))
        held[client].append(piece)
        sizes[client] += len(piece)
    return [np.concatenate(client_pieces) for client_pieces in held]


def _groups(membership: np.ndarray, count: int = 0) -> Parts:
    order = np.argsort(membership, kind="stable")
    return np.split(order, np.cumsum(np.bincount(membership, minlength=count))[:-1])


def louvain_communities(adjacency: sp.csr_array, seed: int, resolution: float = 1.0) -> np.ndarray:
    """Each node's community, numbered from 0."""
    from sknetwork.clustering import Louvain  # Slow, and many runs do not need it.

    if not (graph := sp.csr_matrix(adjacency)).nnz:
        return np.arange(graph.shape[0])
    settings = {"shuffle_nodes": True, "return_probs": False, "return_aggregate": False}
    return Louvain(resolution, "newman", random_state=seed, **settings).fit_predict(graph)


def _louvain(adjacency: sp.csr_array, num_clients: int, seed: int) -> Parts:
    return _packed(louvain_communities(adjacency, seed), num_clients)


def _votes(adjacency: sp.csr_array, num_clients: int, seed: int) -> Parts:
    """As `_louvain`, but it merges the groups that votes have formed, and not single nodes."""
    count, degrees, spread = adjacency.shape[0], adjacency.sum(1), spread_of(adjacency)
    groups = np.random.default_rng(seed).integers(VOTED_GROUPS, size=count)
    earlier = np.full(count, -1)
    for _ in range(VOTES):
        volumes = np.bincount(groups, degrees, VOTED_GROUPS)
        groups, earlier = voted_groups(adjacency, spread, groups, earlier, volumes), groups
    groups = np.unique(groups, return_inverse=True)[1].astype(np.int32)
    used = int(groups.max()) + 1
    links = members(groups, used).T.tocsr() @ to_groups(adjacency, groups, used)
    return _packed(louvain_communities(links, seed)[groups], num_clients)


def _packed(membership: np.ndarray, num_clients: int) -> Parts:
    communities = sorted(_groups(membership), key=lambda nodes: nodes[0])
    slack = min(SIZE_SLACK, len(membership) // num_clients // 2)
    parts = balance(communities, num_clients, slack)
    # With small clients, the first ones can use up the last one's share.
    while slack and not all(len(part) for part in parts):
        slack //= 2
        parts = balance(communities, num_clients, slack)
    return parts


def _metis(adjacency: sp.csr_array, num_clients: int, seed: int) -> Parts:
    import pymetis

    graph = pymetis.CSRAdjacency(adjacency.indptr, adjacency.indices)
    options = pymetis.Options(seed=seed % 2**31)
    membership = pymetis.part_graph(num_clients, graph, options=options).vertex_part
    return _groups(np.asarray(membership), num_clients)


def _metis_overlapping(adjacency: sp.csr_array, num_clients: int, seed: int) -> Parts:
    require(
        num_clients % CLIENTS_PER_PART == 0,
        f"The metis_overlapping split draws {CLIENTS_PER_PART} clients from each part, so "
        f"--data.num_clients must be a multiple of {CLIENTS_PER_PART}, not {num_clients}.",
    )
    rng = np.random.default_rng(seed)
    return [
        rng.choice(part, len(part) // 2, replace=False)
        for part in _metis(adjacency, num_clients // CLIENTS_PER_PART, seed)
        for _ in range(CLIENTS_PER_PART)
    ]


def _random(adjacency: sp.csr_array, num_clients: int, seed: int) -> Parts:
    return np.array_split(np.random.default_rng(seed).permutation(adjacency.shape[0]), num_clients)


_METHODS: dict[str, Callable[[sp.csr_array, int, int], Parts]] = {
    "louvain": _louvain,
    "votes": _votes,
    "metis": _metis,
    "metis_overlapping": _metis_overlapping,
    "random": _random,
}


def split_by_column(homes: Column) -> dict[str, np.ndarray]:
    """The node numbers of each site that a column names, under its commonest spelling."""
    keys = [value_key(text) for text in homes.texts]
    spelling = {keys[code]: homes.texts[code] for code in np.argsort(homes.counts, kind="stable")}
    # A site's name also names its files.
    names = [re.sub(r"[/\\\0]|^\.", "_", spelling[key]) or NO_SITE for key in keys]
    sites, positions = np.unique(names, return_inverse=True)
    parts = zip(sites.tolist(), _groups(positions[homes.codes], len(sites)), strict=True)
    return {site: nodes for site, nodes in parts if len(nodes)}
