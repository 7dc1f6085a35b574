"""What sites say about the candidate clusterings, which all travel in one request."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.nn.kmeans import confidence_in_sets, group_sums, nearest_in_sets
from fedgraph.nn.sparse import sums_in_sets
from fedgraph.steps.anchors.lloyd import anchor_shapes
from fedgraph.steps.anchors.start import sample_size
from fedgraph.steps.between.links import sample_edges

EDGE_SAMPLE_SIZE = 20_000


class CandidateSums(Statistic):
    """Each candidate cluster's size and its sums of embeddings and confidence, to score it."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        anchors, counts = request["anchors"], request["counts"].tolist()
        nodes = site.sample_nodes(sample_size(max(counts)))
        h, weights = site.received.h[nodes], site.graph.node_weight[nodes].unsqueeze(1)
        groups, confidence = confidence_in_sets(h, anchors, counts)
        if site.unbundled is not site.received:  # Bundles look like clusters where there are none.
            confidence = confidence_in_sets(site.unbundled.h[nodes], anchors, counts)[1]
        sums = sums_in_sets(torch.cat([h * weights, weights], 1), groups, len(anchors))
        # Weighed twice, so that a cluster of incomplete nodes alone is weak, however tight it is.
        confidence = group_sums((confidence * weights**2).flatten(), groups.flatten(), len(anchors))
        factors = site.large_enough(groups.flatten(), len(anchors)) * (site.num_nodes / len(h))
        return {
            "sums": sums[:, :-1] * factors.unsqueeze(1),
            "counts": sums[:, -1] * factors,
            "confidence": confidence * factors,
            "points": torch.tensor(_distinct_points(site)),
            "weights": torch.stack([weights.square().mean(), weights.mean()]) * site.num_nodes,
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        anchors = request["anchors"]
        return anchor_shapes(anchors) | {
            "confidence": (len(anchors),),
            "points": (),
            "weights": (2,),
        }


def _distinct_points(site: Site) -> int:
    """The site's nodes, less those that only the rounding of its numbers may have made equal."""
    if not (least := site.data.blur_below):
        return site.num_nodes
    h = site.unbundled.h
    return max(len((h * h.std(0)).sum(1).unique()), site.num_nodes // least)


class EdgeAgreement(Statistic):
    """For every candidate count, the weight of edges within clusters and each cluster's volume.

    Nodes are assigned by their unfiltered view: the filter would make any neighbours agree.
    """

    def compute(self, site: Site, request: Tensors) -> Tensors:
        sources, targets, weights = sample_edges(site, EDGE_SAMPLE_SIZE)
        graph = site.graph.extended
        weights = weights * graph.node_weight[sources].minimum(graph.node_weight[targets])
        nodes, ends = torch.stack([sources, targets]).unique(return_inverse=True)
        degree = group_sums(weights.repeat(2), ends.flatten(), len(nodes))
        # Among anchors of length 1, the nearest has the highest cosine.
        z, anchors = site.encoder.unfiltered(graph, nodes), normalize(request["anchors"])
        groups = nearest_in_sets(z, anchors, request["counts"].tolist())
        first, second = (groups.int().index_select(0, end) for end in ends)
        volumes = sums_in_sets(degree.unsqueeze(1), groups, len(anchors)).flatten()
        allowed = site.large_enough(groups[nodes < site.num_nodes].flatten(), len(anchors))
        return {
            "within": weights @ (first == second).float(),
            "volumes": volumes * allowed,
            "total": weights.sum(),
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {
            "within": (len(request["counts"]),),
            "volumes": (len(request["anchors"]),),
            "total": (),
        }


def confidences(totals: Tensors, counts: list[int]) -> list[tuple[float, float]]:
    """From `CandidateSums`, each candidate's mean confidence and that of its weakest cluster.

    Nodes in groups that sites withheld count as having none.
    """
    sizes, sums = totals["counts"].split(counts), totals["confidence"].split(counts)
    nodes = max(1e-12, *(float(size.sum()) for size in sizes))
    return [
        (float(total.sum()) / nodes, min((total / size)[size > 0].tolist(), default=0.0))
        for total, size in zip(sums, sizes, strict=True)
    ]


def explained_shares(totals: Tensors, counts: list[int], variance: float) -> list[float]:
    """From `CandidateSums`, the share of the variance that lies between each one's clusters."""
    shares = []
    for sums, sizes in zip(*(totals[key].split(counts) for key in ("sums", "counts")), strict=True):
        nodes = sizes.sum().clamp(min=1e-12)
        offsets = sums / sizes.clamp(min=1e-12).unsqueeze(1) - sums.sum(0) / nodes
        shares.append(float(sizes @ offsets.square().sum(1) / nodes) / max(variance, 1e-12))
    return shares


def modularities(totals: Tensors, counts: list[int]) -> list[float]:
    """From `EdgeAgreement`, each candidate's modularity."""
    shares = (totals["volumes"] / (2 * totals["total"])).split(counts)
    chance = torch.stack([_chance_agreement(share) for share in shares])
    return (totals["within"] / totals["total"] - chance).tolist()


def _chance_agreement(shares: Tensor) -> Tensor:
    """The sum of squared shares of the volume. What sites withheld is spread evenly."""
    return (shares + (1 - shares.sum()) / len(shares)).square().sum()
