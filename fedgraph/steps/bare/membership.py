"""What a site knows of its nodes' groups and its neighbours', and the model that rests on it."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import pad

from fedgraph.core.site import Site
from fedgraph.core.space import Stage
from fedgraph.data.blur import blurred_values
from fedgraph.data.graph import UNKNOWN, Graph, to_matrix
from fedgraph.data.remote import id_keys
from fedgraph.data.votes import spread_of
from fedgraph.nn.encoders import Encoder, rows
from fedgraph.nn.kmeans import chunk_rows
from fedgraph.nn.sparse import matmul

# How far beyond the border of its cluster a node lies that most of its neighbours pull away.
MARGIN = 1e-3

_NEIGHBOURHOODS: WeakKeyDictionary[Graph, "Neighbourhood"] = WeakKeyDictionary()


def subjects(token: Tensor | int) -> tuple[str, str]:
    """Under which a site keeps its own and the remote nodes' groups, in one numbering."""
    return f"members {int(token)}", f"neighbours {int(token)}"


class Neighbourhood:
    """A site's n nodes, followed by the remote ones that it has edges to.

    Attributes:
        edges: From the n to all of them.
        degrees: The weight of the n's edges.
        spread: Their `spread_of`.
        reached: The weight of those edges at each of all.
        linked: A mask of those that have an edge.
        keys: The hash of each one's id.
    """

    def __init__(self, site: Site) -> None:
        graph, remote = site.given, site.prepared.remote
        self.edges = sp.csr_array(to_matrix(graph.adjacency))
        if remote and graph.border:
            self.edges = sp.hstack([self.edges, to_matrix(graph.border.adjacency)], format="csr")
        self.keys = np.append(remote.node_keys, remote.keys) if remote else id_keys(site.data.ids)
        self.degrees = graph.whole_degree.cpu().numpy()
        self.spread = spread_of(self.edges)
        self.reached = np.bincount(self.edges.indices, self.edges.data, len(self.keys))
        self.linked = np.append(self.degrees, self.reached[site.num_nodes :]) > 0
        # Or two uploads that differ by one node would show the weight of its edges.
        some = self.reached > 0
        self.reached[some] = blurred_values(self.reached[some], site.data.blur_below)

    @classmethod
    def of(cls, site: Site) -> "Neighbourhood":
        if site.given not in _NEIGHBOURHOODS:
            _NEIGHBOURHOODS[site.given] = cls(site)
        return _NEIGHBOURHOODS[site.given]


def groups_in(site: Site, token: Tensor) -> np.ndarray:
    """The group of each node of the `Neighbourhood`. A finished model's are recalled by id."""
    (here, there), keys = subjects(token), Neighbourhood.of(site).keys
    if here not in site.heard:
        groups = np.full(site.num_nodes, UNKNOWN, np.int16)
        if (kept := site.recall(here)) is not None and kept.numel():
            known, sought = kept[0].numpy(), keys[: site.num_nodes].view(np.int64)
            places = known.searchsorted(sought).clip(max=len(known) - 1)
            groups[:] = np.where(known[places] == sought, kept[1].numpy()[places], UNKNOWN)
        site.heard[here] = torch.from_numpy(groups)
    return np.append(site.heard[here].numpy(), site.given.remote_groups(there).cpu().numpy())


def keep_groups(site: Site, token: Tensor, groups: np.ndarray) -> None:
    parts = torch.from_numpy(groups.astype(np.int16)).tensor_split([site.num_nodes])
    site.heard.update(zip(subjects(token), parts, strict=True))


def to_recall(site: Site, stage: "KeptCommunities") -> Tensor:
    """What `Site.recall` must give later: the nodes' keys in order, and their groups."""
    keys = Neighbourhood.of(site).keys[: site.num_nodes].view(np.int64)
    groups = groups_in(site, torch.tensor(stage.token))[: site.num_nodes]
    return torch.from_numpy(np.stack([keys, groups])[:, keys.argsort()])


class AsGiven(Encoder):
    """The features are the embedding."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        return rows(graph.x, nodes)


@dataclass(frozen=True, eq=False)
class KeptCommunities(Stage):
    """Embed each node at the mean of its neighbours' anchors, but always nearest to its own.

    It holds no node. Which is in which community is known at the sites alone.

    Attributes:
        token: The numbering under which sites keep their nodes' communities.
        anchors: A point of length 1 for each community.
        unplaced: Where a node lies that is in none.
    """

    token: int
    anchors: Tensor
    unplaced: Tensor

    @property
    def subject(self) -> str:
        return subjects(self.token)[0]

    def apply(self, graph: Graph) -> Graph:
        anchors, (here, there) = self.anchors.to(graph.device), subjects(self.token)
        groups = graph.heard.get(here, torch.full((graph.num_nodes,), UNKNOWN)).to(graph.device)
        h = matmul(graph.adjacency, pad(anchors, (0, 0, 0, 1))[groups.long()])
        if graph.border:
            h += matmul(graph.border.to_groups(graph.remote_groups(there), len(anchors)), anchors)
        h /= graph.whole_degree.clamp(min=1e-30).unsqueeze(1)
        apart, size = (1 - anchors @ anchors.T).clamp(min=1e-3), chunk_rows(h, len(anchors))
        for part, inside in zip(h.split(size), groups.long().clamp(min=0).split(size), strict=True):
            fits = part @ anchors.T
            behind = (fits - fits.gather(1, inside.unsqueeze(1))) / apart[inside]
            part += (behind.amax(1, keepdim=True) + MARGIN) * anchors[inside]
        h[groups == UNKNOWN] = self.unplaced.to(graph.device)
        return replace(graph, x=h)

    def width(self, in_width: int) -> int:
        return self.anchors.shape[1]

    def encoder(self) -> Encoder:
        return AsGiven(self.anchors.shape[1])
