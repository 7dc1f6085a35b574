"""FedGTA (Li et al., VLDB 2023)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes
from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.methods.classifier import UNKNOWN
from fedgraph.methods.pseudo_labels import training_targets
from fedgraph.methods.supervised import as_classifier
from fedgraph.nn.filter import propagate
from fedgraph.server import Server, SingleUpload, SingleUploadAggregation, Uploads
from fedgraph.steps.aggregate.single_uploads import SiteWeights

HOPS, RESTART, TEMPERATURE, ORDERS = 5, 0.5, 20.0, 10


def propagated_labels(graph: Graph, probabilities: Tensor, targets: Tensor) -> Tensor:
    """Y: the predictions of the training nodes, spread over the edges. Shape (n, C)."""
    y = start = probabilities * (targets != UNKNOWN).unsqueeze(1)
    for _ in range(HOPS):
        y = ((1 - RESTART) * propagate(graph, y) + RESTART * start).clamp(0, 1)
    return y


def soft_labels(y: Tensor, targets: Tensor) -> Tensor:
    """The softmax of each row, or a training node's own class."""
    given = one_hot(targets.clamp(min=0), y.shape[1])
    return torch.where((targets != UNKNOWN).unsqueeze(1), given, y.softmax(1))


def smoothing_confidence(q: Tensor, degree: Tensor) -> Tensor:
    """H: how far the soft labels are from uncertain, summed over nodes by degree."""
    return degree @ (1 / math.e + torch.xlogy(q, q)).sum(1)


def mixed_moments(r: Tensor) -> Tensor:
    """The raw and the central moments of each column, shape (2 * ORDERS * C,)."""
    orders = range(1, ORDERS + 1)
    return torch.cat(
        [values.pow(order).mean(0) for values in (r, r - r.mean(0)) for order in orders]
    )


def neighbour_shares(moments: Tensor, confidence: Tensor, threshold: float) -> Tensor:
    """Row k has the confidence of site k and of each site like it, and zero for the others."""
    unit = normalize(moments)
    alike = (unit @ unit.T > threshold).fill_diagonal_(True)
    return alike * confidence.clamp(min=1e-12)  # A site with no edges has none.


class LabelMoments(SingleUpload):
    """The moments of the site's propagated class predictions, and their confidence."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        graph, targets = site.graph, training_targets(site.graph)
        y = propagated_labels(graph, as_classifier(site.encoder)(graph), targets)
        return {
            "moments": mixed_moments(soft_labels(y, targets)),
            "confidence": smoothing_confidence(soft_labels(y / TEMPERATURE, targets), graph.degree),
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"moments": (2 * ORDERS * broadcast.width,), "confidence": ()}


class TopologyAwareAveraging(SingleUploadAggregation):
    """Give each site the mean, by confidence, of the sites whose label moments are like its own.

    Args:
        threshold: The cosine of two sites' moments above which they are alike.
        private: Prefixes of parameter names that never leave a site.
    """

    each_round = (SiteWeights(), LabelMoments())

    def __init__(self, threshold: float = 0.5, private: Sequence[str] = ()) -> None:
        super().__init__(private)
        require(-1 <= threshold <= 1, f"threshold is a cosine, from -1 to 1, not {threshold}.")
        self.threshold = threshold

    def aggregate(self, server: Server, uploads: Uploads) -> None:
        extras = uploads.extras
        shares = neighbour_shares(extras["moments"], extras["confidence"], self.threshold)
        self.personalise(server, uploads, map(uploads.mean, shares))
