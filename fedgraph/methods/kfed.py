"""k-FED (Dennis, Li and Smith, ICML 2021): federated k-means in one exchange."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data import Graph
from fedgraph.methods.count import cluster_count
from fedgraph.nn import Encoder
from fedgraph.nn.encoders import rows
from fedgraph.nn.filter import propagate
from fedgraph.nn.kmeans import group_sums, kmeans, move_to_means, nearest, squared_distances
from fedgraph.protocol.needs import ANCHORS
from fedgraph.server import Server, ServerCallback

LLOYD_STEPS = 30


class SmoothedFeatures(Encoder):
    """The features after a few hops, at length 1. Nothing is learned.

    Args:
        hops: The number of hops.
    """

    unit_length = True

    def __init__(self, hops: int = 2) -> None:
        super().__init__()
        self.hops = hops

    def build(self, in_channels: int) -> None:
        self.width = in_channels

    def forward(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        x = graph.x.to_dense()
        for _ in range(self.hops):
            x = propagate(graph, x)
        return normalize(rows(x, nodes))


def lloyd(points: Tensor, centres: Tensor) -> Tensor:
    for _ in range(LLOYD_STEPS):
        groups = nearest(points, centres)[0]
        counts = groups.bincount(minlength=len(centres))
        centres = move_to_means(centres, group_sums(points, groups, len(centres)), counts)
    return centres


def local_centres(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Seed in the top singular directions, average the clear members, then run Lloyd steps."""
    directions = torch.linalg.svd(points, full_matrices=False).Vh[:count]
    projected = points @ directions.T
    centres = kmeans(projected, count, generator, restarts=4, steps=0)
    if count > 1:
        closest = squared_distances(projected, centres).topk(2, largest=False)
        clear = 3**2 * closest.values[:, 0] <= closest.values[:, 1]
        groups = closest.indices[clear, 0]
        sums = group_sums(projected[clear], groups, count)
        centres = move_to_means(centres, sums, groups.bincount(minlength=count))
    return lloyd(points, centres @ directions)


def farthest_first(pool: Tensor, start: Tensor, count: int) -> Tensor:
    """Add to `start` the point of the pool farthest from those chosen, until there are `count`."""
    chosen = start[:count]
    while len(chosen) < min(count, len(pool)):
        chosen = torch.cat([chosen, pool[nearest(pool, chosen)[1].argmax()].unsqueeze(0)])
    return chosen


class LocalCentres(Statistic):
    """The centres of the site's own few clusters, for the server to cluster again."""

    additive = False

    def compute(self, site: Site, request: Tensors) -> Tensors:
        h = site.received.h
        count = min(int(request["count"]), len(h) // site.min_group_size)
        groups = nearest(h, local_centres(h, count, site.generator))[0]
        sums, sizes = site.group_sums(h, groups, count)
        centres = sums[sizes > 0] / sizes[sizes > 0].unsqueeze(1)
        return {"centres": centres, "counts_by_site": torch.tensor([len(centres)])}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"centres": (None, broadcast.width), "counts_by_site": (1,)}


class KFed(ServerCallback):
    """Cluster the sites' own centres, once.

    Args:
        local_clusters: Clusters at each site, k'. By default the square root of the count, rounded
            up, or as many more as the sites need to offer the count between them.
    """

    on_demand = (LocalCentres(),)
    provides = (ANCHORS,)

    def __init__(self, local_clusters: int | None = None) -> None:
        self.local_clusters = local_clusters

    def on_setup(self, server: Server) -> None:
        count = cluster_count(server)
        enough = max(math.ceil(math.sqrt(count)), count // len(server.sites) + 1)
        local = torch.tensor(self.local_clusters or min(enough, count))
        replies = server.exchange(LocalCentres(), count=local)
        pool = replies["centres"]
        first_site = pool[: int(replies["counts_by_site"][0])]
        server.state.anchors = lloyd(pool, farthest_first(pool, first_site, count))
