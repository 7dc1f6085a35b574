"""What sites upload to compare the earlier model with the fresh one, and to carry its borders."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from fedgraph.core.messages import Broadcast, Tensors, unpack
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.nn.embedding import Embedding, require_anchors
from fedgraph.nn.kmeans import CHUNK_ROWS, squared_distances
from fedgraph.nn.levels import nearest_leaves
from fedgraph.nn.sparse import link_table

# Several exchanges in a row need the same, and it takes a pass over all of a site's features.
_EARLIER: WeakKeyDictionary[Site, tuple[Tensor, Embedding]] = WeakKeyDictionary()


def unpacked(model: Tensor) -> Broadcast:
    return Broadcast.from_plain(unpack(model.cpu().numpy().tobytes()))


def _under_earlier(site: Site, model: Tensor) -> Embedding:
    if site not in _EARLIER or not torch.equal(_EARLIER[site][0], model):
        _EARLIER[site] = model, site.embed_anew(unpacked(model))
    return _EARLIER[site][1]


def _leaves(nodes: Embedding) -> Tensor:
    """Each node's leaf or, under a model without a hierarchy, its cluster."""
    if not nodes.tree:
        return nodes.clusters
    return nearest_leaves(nodes.h, nodes.clusters, nodes.tree.leaves, nodes.tree.parents)


class CrossTotals(Statistic):
    """Sizes, sums and edge weights under the earlier clusters and the fresh ones, to match them."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        earlier, fresh = _under_earlier(site, request["model"]), site.received
        shape = (len(earlier.anchors), len(fresh.anchors))
        pairs = earlier.clusters * shape[1] + fresh.clusters
        sums, table = site.group_sums(earlier.h, pairs, shape[0] * shape[1])
        reply = {"table": table.view(shape), "pair_sums": sums.view(*shape, -1)}
        for name, clusters, count in zip(
            ("old", "new"), (earlier.clusters, fresh.clusters), shape, strict=True
        ):
            sums, sizes = site.group_sums(earlier.h, clusters, count)
            links = link_table(clusters, site.raw.adjacency, count)
            reply[f"{name}_links"] = links * (sizes > 0) * (sizes > 0).unsqueeze(1)
            reply[f"{name}_sums"], reply[f"{name}_sizes"] = sums, sizes
        return reply

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        (old, width), new = request["shape"].tolist(), len(require_anchors(broadcast.anchors))
        shapes: Shapes = {"table": (old, new), "pair_sums": (old, new, width)}
        for name, count in (("old", old), ("new", new)):
            shapes |= {f"{name}_links": (count, count), f"{name}_sums": (count, width)}
            shapes[f"{name}_sizes"] = (count,)
        return shapes


@dataclass(frozen=True)
class _Carried:
    """A site's fresh embedding, with the leaf and the cluster that each node is meant to have."""

    h: Tensor
    leaves: Tensor
    clusters: Tensor

    @classmethod
    def of(cls, site: Site, request: Tensors) -> "_Carried":
        earlier, fresh = _under_earlier(site, request["model"]), site.received
        redrawn = request["redrawn"][earlier.clusters, fresh.clusters]
        leaves = torch.where(redrawn, request["first_fresh"] + _leaves(fresh), _leaves(earlier))
        return cls(fresh.h, leaves, request["owners"][leaves])


class CarriedSums(Statistic):
    """The sums of the fresh embedding in the earlier clusters and their parts, to place them."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        nodes, owners = _Carried.of(site, request), request["owners"]
        sums, counts = site.group_sums(nodes.h, nodes.leaves, len(owners))
        whole, sizes = site.group_sums(nodes.h, nodes.clusters, int(owners.max()) + 1)
        squares = nodes.h.square().sum(1)[sizes[nodes.clusters] > 0].sum()
        return {"sums": sums, "counts": counts, "whole": whole, "sizes": sizes, "squares": squares}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        leaves, count = len(request["owners"]), int(request["owners"].max()) + 1
        by_leaf: Shapes = {"sums": (leaves, broadcast.width), "counts": (leaves,)}
        return by_leaf | {"whole": (count, broadcast.width), "sizes": (count,), "squares": ()}


def border_pulls(
    h: Tensor, clusters: Tensor, leaves: Tensor, parents: Tensor, softness: float
) -> tuple[Tensor, Tensor]:
    """Where each leaf should move so that nodes are nearest a leaf of their own cluster.

    This is the gradient of the log of that probability under a softmax of the negative squared
    distances over `softness`, times half of `softness`. Also returns the nodes that each leaf has.
    """
    pulls, masses = torch.zeros_like(leaves), leaves.new_zeros(len(leaves))
    known = torch.isin(clusters, parents)
    for rows, wanted_parents in zip(
        h[known].split(CHUNK_ROWS), clusters[known].split(CHUNK_ROWS), strict=True
    ):
        nearness = -squared_distances(rows, leaves) / softness
        wanted = nearness.masked_fill(wanted_parents.unsqueeze(1) != parents, -torch.inf).softmax(1)
        error = wanted - nearness.softmax(1)
        pulls += error.T @ rows - error.sum(0).unsqueeze(1) * leaves
        masses += wanted.sum(0)
    return pulls, masses


class BorderPulls(Statistic):
    """A gradient that moves the borders between clusters to where the earlier model had them."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        nodes, leaves = _Carried.of(site, request), (request["leaves"], request["parents"])
        pulls, masses = border_pulls(nodes.h, nodes.clusters, *leaves, float(request["softness"]))
        allowed = masses >= site.min_group_size
        return {"pulls": pulls * allowed.unsqueeze(1), "masses": masses * allowed}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"pulls": tuple(request["leaves"].shape), "masses": (len(request["leaves"]),)}
