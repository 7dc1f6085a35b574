"""FED-PUB (Baek et al., ICML 2023)."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import linear

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes
from fedgraph.data import Graph
from fedgraph.data.graph import to_tensor, undirected
from fedgraph.errors import require
from fedgraph.losses import Batch
from fedgraph.methods.drift import flat
from fedgraph.methods.fedaux import mixing_weights
from fedgraph.methods.supervised import Classifier, GCNClassifier, SupervisedLoss, as_classifier
from fedgraph.nn import Encoder
from fedgraph.seeding import derive_seed
from fedgraph.server import Server, SingleUpload, SingleUploadAggregation, Uploads
from fedgraph.steps.aggregate.single_uploads import SiteWeights

PRUNED_BELOW = 1e-3
BLOCKS, BLOCK_SIZE, EDGE_CHANCE = 5, 100, 0.1


@lru_cache(maxsize=1)
def random_graph(num_features: int, seed: int) -> Graph:
    """Unconnected blocks with standard normal features. A seed makes the same at every site."""
    rng, size = np.random.default_rng(derive_seed(seed, "random graph")), BLOCKS * BLOCK_SIZE
    blocks = np.arange(size) // BLOCK_SIZE
    linked = np.triu(rng.random((size, size)) < EDGE_CHANCE, 1) & (blocks[:, None] == blocks)
    sources, targets = linked.nonzero()
    features = rng.standard_normal((size, num_features))
    return Graph(to_tensor(features), to_tensor(undirected(sources, targets, size)))


class MaskedGCN(GCNClassifier):
    """A GCN classifier in which each weight is multiplied by a trainable mask, the site's own."""

    def build_for_count(self, num_clusters: int) -> None:
        super().build_for_count(num_clusters)
        self.masks = nn.ParameterList([torch.ones_like(weight) for weight in self.parameters()])

    def hidden(self, graph: Graph) -> Tensor:
        pairs = zip(self.body.named_parameters(), self.masks, strict=False)  # The head's is last.
        masked = {name: self._masked(weight, mask) for (name, weight), mask in pairs}
        return self.gain * functional_call(self.body, masked, (graph,))

    def logits(self, graph: Graph) -> Tensor:
        return linear(self.hidden(graph), self._masked(self.head.weight, self.masks[-1])).float()

    def _masked(self, weight: Tensor, mask: Tensor) -> Tensor:
        return weight * (mask if self.training else mask * (mask.abs() >= PRUNED_BELOW))


class MaskedLoss(SupervisedLoss):
    """The cross-entropy of a `MaskedGCN`, with penalties on its masks and on its drift.

    Args:
        weight: The term's weight in the objective.
        sparsity: The factor on the sum of the masks' magnitudes.
        proximity: The factor, from round 2, on the squared distance from the received weights.
    """

    def __init__(
        self, weight: float = 1.0, sparsity: float = 1e-3, proximity: float = 1e-3
    ) -> None:
        super().__init__(weight)
        require(min(sparsity, proximity) >= 0, "sparsity and proximity must not be negative.")
        self.sparsity, self.proximity = sparsity, proximity

    def build(self, encoder: Encoder, in_channels: int) -> None:
        require(isinstance(encoder, MaskedGCN), "MaskedLoss needs MaskedGCN as model.encoder.")

    def on_round_start(self, batch: Batch) -> None:
        self.received = flat(batch.parameters)

    def loss(self, batch: Batch, model: Classifier, targets: Tensor) -> Tensor:
        assert isinstance(model, MaskedGCN)
        size = sum(mask.abs().sum() for mask in model.masks)
        drift = (flat(batch.parameters) - self.received).square().sum() if batch.round > 1 else 0
        return super().loss(batch, model, targets) + self.sparsity * size + self.proximity * drift


class FunctionalEmbedding(SingleUpload):
    """The mean hidden output of the site's model on a random graph, which holds no data."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        graph = random_graph(site.graph.x.shape[1], site.broadcast.seed).to(site.device)
        return {"embedding": as_classifier(site.encoder).hidden(graph).mean(0)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"embedding": broadcast.weights["encoder.head.weight"].shape[1:]}


class FunctionalAveraging(SingleUploadAggregation):
    """Give each site a mix of the models that act like its own on a random graph.

    Args:
        sharpness: How strongly like sites are preferred, tau. The paper takes 5 if sites overlap.
        private: Prefixes of parameter names that never leave a site.
    """

    each_round = (SiteWeights(), FunctionalEmbedding())

    def __init__(self, sharpness: float = 3.0, private: Sequence[str] = ("encoder.masks",)) -> None:
        super().__init__(private)
        self.sharpness = sharpness

    def on_setup(self, server: Server) -> None:
        super().on_setup(server)
        self.parameter(server, "head.weight", "shared Classifier head")

    def aggregate(self, server: Server, uploads: Uploads) -> None:
        shares = mixing_weights(uploads.extras["embedding"], self.sharpness)
        self.personalise(server, uploads, map(uploads.mean, shares))
