"""The server's last step under any method: describe the final clusters from totals."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from fedgraph.metrics.functional import conductance, edge_totals, modularity
from fedgraph.nn.embedding import require_anchors
from fedgraph.nn.sparse import transposed_matmul
from fedgraph.protocol.messages import Broadcast, Tensors
from fedgraph.protocol.statistic import Shapes, Statistic
from fedgraph.server.callback import ServerCallback
from fedgraph.server.closing.diagnostics import (
    NeighbourSimilarity,
    diagnose,
    entropy,
    neighbour_similarity,
)
from fedgraph.server.server import Server
from fedgraph.server.state import Record
from fedgraph.site import Site
from fedgraph.space import Scaling

MAX_PROFILE_CELLS = 2**22
FEATURES_PER_CLUSTER = 8


@dataclass(frozen=True)
class ClusterSummary(Record):
    """The final clusters, as far as totals describe them.

    Attributes:
        sizes: Each cluster's nodes, without the groups that sites withheld.
        scores: Modularity and conductance.
        site_sizes: The sizes at each site, unless aggregation is secure.
        features: For each cluster, pairs of a column and its difference from everyone's mean.
        neighbour_similarity: The result of the test for structure.
    """

    key = "summary"

    sizes: list[int] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    site_sizes: dict[str, list[int]] = field(default_factory=dict)
    features: list[list[list[float]]] = field(default_factory=list)
    neighbour_similarity: float | None = None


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
        count = (len(require_anchors(broadcast.anchors)),)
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
        return {"sums": (len(require_anchors(broadcast.anchors)), int(request["width"]))}


class SiteSizes(Statistic):
    """The site's own cluster sizes, for the report's table of clusters by site."""

    additive = False

    def compute(self, site: Site, request: Tensors) -> Tensors:
        clusters, count = site.received.clusters, len(site.received.anchors)
        return {"sizes": clusters.bincount(minlength=count) * site.large_enough(clusters, count)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"sizes": (len(require_anchors(broadcast.anchors)),)}

    def combine(self, replies: dict[str, Tensors]) -> Tensors:
        return {site: reply["sizes"] for site, reply in replies.items()}


def distinctive_features(sums: Tensor, sizes: Tensor, columns: Tensor) -> list[list[list[float]]]:
    """For each cluster, the columns whose mean differs most from everyone's, and by how much."""
    differences = sums / sizes.clamp(min=1).unsqueeze(1) - sums.sum(0) / sizes.sum().clamp(min=1)
    top = differences.abs().topk(min(FEATURES_PER_CLUSTER, len(columns))).indices
    return torch.stack([columns[top].double(), differences.gather(1, top)], dim=2).tolist()


class Summary(ServerCallback):
    """Drop the anchors that no group of nodes chose, and leave a `ClusterSummary`."""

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
        by_site = server.exchange(SiteSizes()) if self.by_site else {}
        site_sizes = {site: own.tolist() for site, own in by_site.items()}

        width = state.space.up_to_mixing().width(server.schema.width)
        features, similarity = [], None
        if len(sizes) * width <= MAX_PROFILE_CELLS and used.any():
            sums = server.exchange(FeatureSums(), width=torch.tensor(width))["sums"]
            scaling = state.space.find(Scaling)
            columns = scaling.columns if scaling else torch.arange(width)
            features = distinctive_features(sums, sizes, columns)
            similarity = neighbour_similarity(server, sums.sum(0) / sizes.sum())
        ClusterSummary(sizes.long().tolist(), scores, site_sizes, features, similarity).write(state)
        diagnose(server, totals, similarity)
