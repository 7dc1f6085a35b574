"""The two-stage start of the anchors, as printed (Eq. 2 and 3)."""

import torch

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.state import Settings
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.errors import require
from fedgraph.nn.kmeans import kmeans, nearest
from fedgraph.protocol.needs import ANCHORS

SAMPLE_SIZE = 8192


def sample_size(groups: int) -> int:
    """How many nodes a large site samples, to place this many groups."""
    return max(SAMPLE_SIZE, 16 * groups)


def local_groups(site: Site, count: int) -> Tensors:
    """Eq. 2: up to `count` k-means groups, without those that are too small.

    Each has its `sums` of embeddings, the sum of their `squares`, and its `counts` of nodes.
    A large site clusters a sample of its nodes, and scales the results up to stand for all.
    """
    nodes = site.sample_nodes(sample_size(count))
    h, count = site.received.h[nodes], max(1, min(count, len(nodes) // site.min_group_size))
    groups = nearest(h, kmeans(h, count, site.generator))[0]
    values = torch.cat([h, h.square().sum(1, keepdim=True)], dim=1)
    sums, sizes = site.group_sums(values, groups, count, site.graph.node_weight[nodes])
    found = {"sums": sums[:, :-1], "squares": sums[:, -1], "counts": sizes}
    return {key: value[sizes > 0] * (site.num_nodes / len(h)) for key, value in found.items()}


class Centroids(Statistic):
    """The centroids of the site's own k-means groups, from which the anchors start."""

    additive = False

    def compute(self, site: Site, request: Tensors) -> Tensors:
        groups = local_groups(site, int(request["count"]))
        return {"centroids": groups["sums"] / groups["counts"].unsqueeze(1)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"centroids": (None, broadcast.width)}


class AnchorStart(ServerCallback):
    """Start the anchors by k-means on the pool of all sites' k-means centroids.

    Args:
        num_anchors: How many to start with. The paper takes ten times the true number of classes.
    """

    on_demand = (Centroids(),)
    provides = (ANCHORS,)

    def __init__(self, num_anchors: int = 64) -> None:
        require(num_anchors > 0, f"num_anchors must be at least 1, not {num_anchors}.")
        self.num_anchors = num_anchors

    def on_setup(self, server: Server) -> None:
        require(
            server.settings.num_clusters is None,
            "AnchorStart merges its way to a count, so it cannot honour --model.num_clusters. "
            "Set its num_anchors instead.",
        )
        low, high = server.settings.min_clusters, server.settings.max_clusters
        if low > Settings.min_clusters or high < self.num_anchors:
            server.state.warnings["bounds"] = (
                "--model.min_clusters and --model.max_clusters were not used: AnchorStart takes "
                "its num_anchors, and merges from there."
            )
        pool = server.exchange(Centroids(), count=torch.tensor(self.num_anchors))["centroids"]
        count = min(self.num_anchors, len(pool))
        server.state.anchors = kmeans(pool, count, server.generator("anchors"), restarts=4)
