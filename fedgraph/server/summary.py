"""The server's last step under any method: describe the final clusters from totals."""

import torch
from torch import Tensor

from fedgraph.data.schema import Schema
from fedgraph.messages import Broadcast, Tensors
from fedgraph.metrics.functional import conductance, edge_totals, modularity
from fedgraph.nn.embedding import existing
from fedgraph.nn.space import scaled_width
from fedgraph.nn.sparse import transposed_matmul
from fedgraph.server.base import ServerCallback
from fedgraph.server.coordinator import Server
from fedgraph.server.diagnostics import NeighbourSimilarity, diagnose, entropy
from fedgraph.site import Site
from fedgraph.statistic import Shapes, Statistic

MAX_PROFILE_CELLS = 2**22
FEATURES_PER_CLUSTER = 8


class ClusterTotals(Statistic):
    """Each cluster's size and edge weights, and how mixed the site is, for scores and warnings."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        clusters, count = site.received.clusters, len(site.received.anchors)
        allowed = site.large_enough(clusters, count)
        sizes = clusters.bincount(minlength=count).double() * allowed
        internal, volume = (t * allowed for t in edge_totals(clusters, site.raw.adjacency, count))
        return {
            "sizes": sizes,
            "internal": internal,
            "volume": volume,
            "own_modularity": modularity(internal, volume) * volume.sum(),
            "own_entropy": entropy(sizes) * sizes.sum(),
            "size_entropy": torch.special.entr(sizes.sum()),
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        count = (len(existing(broadcast.anchors)),)
        shapes: Shapes = dict.fromkeys(["sizes", "internal", "volume"], count)
        return shapes | dict.fromkeys(["own_modularity", "own_entropy", "size_entropy"], ())


class FeatureSums(Statistic):
    """Each cluster's sum of scaled features, to name what sets it apart."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        clusters, count = site.received.clusters, len(site.received.anchors)
        members = torch.eye(count, device=site.device)[clusters] * site.large_enough(
            clusters, count
        )
        return {"sums": transposed_matmul(site.scaled.x, members).T}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"sums": (len(existing(broadcast.anchors)), int(request["width"]))}


class SiteSizes(Statistic):
    """The site's own cluster sizes, for the report's table of clusters by site."""

    additive = False

    def compute(self, site: Site, request: Tensors) -> Tensors:
        clusters, count = site.received.clusters, len(site.received.anchors)
        return {"sizes": clusters.bincount(minlength=count) * site.large_enough(clusters, count)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"sizes": (len(existing(broadcast.anchors)),)}

    def combine(self, replies: dict[str, Tensors]) -> Tensors:
        return {site: reply["sizes"] for site, reply in replies.items()}


def distinctive_features(sums: Tensor, sizes: Tensor, columns: Tensor) -> list[list[list[float]]]:
    """For each cluster, the columns whose mean differs most from everyone's, and by how much."""
    differences = sums / sizes.clamp(min=1).unsqueeze(1) - sums.sum(0) / sizes.sum().clamp(min=1)
    top = differences.abs().topk(min(FEATURES_PER_CLUSTER, len(columns))).indices
    return torch.stack([columns[top].double(), differences.gather(1, top)], dim=2).tolist()


class Summary(ServerCallback):
    """Drop the anchors that no group of nodes chose, and put `summary` into the server's memory."""

    def __init__(self, by_site: bool) -> None:
        self.by_site = by_site
        self.on_demand = (ClusterTotals(), FeatureSums(), NeighbourSimilarity())
        if by_site:
            self.on_demand = (*self.on_demand, SiteSizes())

    def on_finish(self, server: Server) -> None:
        state = server.state
        totals = server.exchange(ClusterTotals())
        used = totals["sizes"] > 0
        if used.any() and not used.all():
            state.anchors = server.anchors[used]
            totals = server.exchange(ClusterTotals())
        sizes, edges = totals["sizes"], (totals["internal"], totals["volume"])
        scores = {
            "modularity": float(modularity(*edges)),
            "conductance": float(conductance(*edges)),
        }
        summary = state.memory["summary"] = {"sizes": sizes.long().tolist(), "scores": scores}
        if self.by_site:
            by_site = server.exchange(SiteSizes())
            summary["site_sizes"] = {site: own.tolist() for site, own in by_site.items()}

        width = scaled_width(state.space, Schema.from_json(state.schema).width)
        feature_mean = None
        if len(sizes) * width <= MAX_PROFILE_CELLS and used.any():
            sums = server.exchange(FeatureSums(), width=torch.tensor(width))["sums"]
            columns = state.space.get("columns", torch.arange(width))
            summary["features"] = distinctive_features(sums, sizes, columns)
            feature_mean = sums.sum(0) / sizes.sum()
        diagnose(server, totals, feature_mean)
