"""A site's edges to nodes that other sites hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import mmh3
import numpy as np
import scipy.sparse as sp

from fedgraph.data.logs.events import Events
from fedgraph.data.names import value_key

# What becomes of such an edge. Only one that both sites list is used.
USED, ONE_END, UNANSWERED, OUTSIDE = range(4)
FATES = ("used", "one_end", "unanswered", "outside")


@dataclass(frozen=True)
class Route:
    """What one site and another tell each other. Both lists are in the order of the nodes' keys.

    Attributes:
        told: This site's nodes that are linked to the other.
        heard: The other's nodes that are linked to this one, as positions among the remote nodes.
    """

    told: np.ndarray
    heard: np.ndarray


@dataclass(frozen=True, eq=False)
class RemoteEdges:
    """The edges from a site's n nodes to g remote nodes, which are sorted by site and by key.

    Attributes:
        weights: Shape (n, g).
        node_keys: The `id_keys` of the site's nodes.
        sites: The names of the sites, each as its `value_key`, so that letter case does not matter.
        homes: Each remote node's position in `sites`.
        ids: Each remote node's id.
        keys: Their `id_keys`.
        events: The log's rows behind these edges. The remote nodes are numbered from n.
    """

    weights: sp.csr_array
    node_keys: np.ndarray
    sites: tuple[str, ...]
    homes: np.ndarray
    ids: np.ndarray
    keys: np.ndarray
    events: Events | None = None
    _last: dict[str, tuple[np.ndarray, Self]] = field(default_factory=dict, init=False, repr=False)

    @property
    def sources(self) -> np.ndarray:
        """The site's own end of each edge."""
        nodes = np.arange(self.weights.shape[0], dtype=np.int32)
        return nodes.repeat(np.diff(self.weights.indptr))

    @cached_property
    def by_site(self) -> dict[str, np.ndarray]:
        """The edges to each site that has any."""
        narrow = self.homes.astype(np.min_scalar_type(len(self.sites)))[self.weights.indices]
        ends = np.bincount(narrow, minlength=len(self.sites)).cumsum()
        parts = np.split(narrow.argsort(kind="stable").astype(np.int32), ends[:-1])
        return {site: edges for site, edges in zip(self.sites, parts, strict=False) if len(edges)}

    @cached_property
    def routes(self) -> dict[str, Route]:
        order, (nodes, remote) = self.node_keys.argsort(kind="stable"), self.weights.shape
        order, sources = order.astype(np.int32), self.sources
        return {
            site: Route(
                order[_marked(sources[edges], nodes)[order]],
                np.flatnonzero(_marked(self.weights.indices[edges], remote)).astype(np.int32),
            )
            for site, edges in self.by_site.items()
        }

    def edge_keys(self, here: str) -> np.ndarray:
        """A number for each edge, which the site at its other end works out too."""
        ends = self.node_keys[self.sources], self.keys[self.weights.indices]
        is_first = np.array([value_key(here) < site for site in self.sites])[self.homes][
            self.weights.indices
        ]
        return mixed(mixed(np.where(is_first, *ends)) + np.where(is_first, *ends[::-1]))

    def only(self, kept: np.ndarray) -> Self:
        """The edges that a mask marks. The remote nodes keep their numbers."""
        if kept.all():
            return self
        if not (self._last and np.array_equal(self._last["only"][0], kept)):
            weights = self.weights.copy()
            weights.data *= kept
            weights.eliminate_zeros()
            self._last["only"] = kept, replace(self, weights=weights)
        return self._last["only"][1]


class Cut:
    """One graph whose nodes lie at several sites.

    Args:
        adjacency: Its edges.
        ids: Its nodes' ids.
        events: Its log.
        parts: The nodes of each site. Each node is at one.
    """

    def __init__(
        self,
        adjacency: sp.csr_array,
        ids: np.ndarray,
        events: Events | None,
        parts: Mapping[str, np.ndarray],
    ) -> None:
        self.adjacency, self.ids, self.events = adjacency, ids, events
        self.parts = {value_key(site): nodes for site, nodes in parts.items()}
        self.sites, self.keys = tuple(sorted(self.parts)), id_keys(ids)
        self.homes = np.zeros(len(ids), np.int32)
        for position, site in enumerate(self.sites):
            self.homes[self.parts[site]] = position
        self.order = np.lexsort((self.keys, self.homes))

    def edges_of(self, site: str) -> RemoteEdges | None:
        """The edges from one site to the others, if it has any."""
        site = value_key(site)
        nodes, away = self.parts[site], self.homes != self.sites.index(site)
        rows = self.adjacency[nodes]
        remote = self.order[(_marked(rows.indices, len(away)) & away)[self.order]]
        if not len(remote):
            return None
        weights, events = rows[:, remote], None
        weights.sort_indices()
        if self.events and self.events.is_log:
            events = self.events.across(nodes, remote)
        known = self.homes[remote], self.ids[remote], self.keys[remote]
        return RemoteEdges(weights, self.keys[nodes], self.sites, *known, events)


def id_keys(ids: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each id's text. It is no secret: whoever guesses an id can check it."""
    texts = (str(node).strip().encode(errors="surrogatepass") for node in ids.tolist())
    return np.frombuffer(b"".join(map(mmh3.mmh3_x64_128_digest, texts)), "<u8")[::2].copy()


def _marked(positions: np.ndarray, length: int) -> np.ndarray:
    mask = np.zeros(length, bool)
    mask[positions] = True
    return mask


def mixed(keys: np.ndarray) -> np.ndarray:
    """The last step of SplitMix64, after which every bit depends on all."""
    keys = (keys ^ keys >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> 27) * np.uint64(0x94D049BB133111EB)
    return keys ^ keys >> 31
