"""S2FGL (Tan et al., ICML 2025): keep the received model's view of the classes and its spectrum."""

import math

import torch
from torch import Tensor

from fedgraph.core.messages import Broadcast, Tensors, Totals
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes
from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.losses import Batch
from fedgraph.methods.classifier import UNKNOWN, known_cross_entropy
from fedgraph.methods.pseudo_labels import training_targets
from fedgraph.methods.supervised import (
    Classifier,
    SupervisedLoss,
    as_classifier,
    believed_classes,
    cosine_links,
    cosines,
)
from fedgraph.nn.sparse import matmul
from fedgraph.server import Server, ServerCallback, SingleUpload

BANK = "prototype_bank"
# After this many hops, what is left of the series for Pi is below 1e-5.
DECAY, HOPS = 0.15, 6
NEIGHBOURS, FREQUENCIES = 3, 10
BANK_DRAWS, SITE_SHARE = 4, 0.7


def node_scores(graph: Graph, known: Tensor) -> Tensor:
    """`max_j Pi_ij + 0.85 sum_j Pi_ij` over training nodes j, with `Pi = (I - 0.15 D^-1 A)^-1`.

    Pi is never formed. The maximum is that of its first two terms, which is within 0.03.
    """
    step, start = DECAY / graph.degree.clamp(min=1e-12), known.float()
    total = start
    for _ in range(HOPS):
        total = start + step * matmul(graph.adjacency, total.unsqueeze(1)).flatten()
    sources, targets, weights = graph.edges()
    highest = start.scatter_reduce(0, sources, step[sources] * weights * start[targets], "amax")
    return highest + (1 - DECAY) * total


def leading_nodes(graph: Graph, share: float) -> Tensor:
    """The given share of the nodes with the highest scores, best first."""
    scores = node_scores(graph, training_targets(graph) != UNKNOWN)
    return scores.argsort(descending=True, stable=True)[: math.ceil(share * graph.num_nodes)]


def bank_divergence(local: Tensor, received: Tensor, bank: Tensor) -> Tensor:
    """L_sem: the mean KL(received ‖ local) of the softmax over a node's cosines with the bank."""
    ours, theirs = (cosines(hidden, bank).log_softmax(1) for hidden in (local, received))
    return (theirs.exp() * (theirs - ours)).sum(1).mean()


def frequency_parts(hidden: Tensor) -> Tensor:
    """`u u^T H` for the lowest and highest eigenvectors u of the rows' graph, shape (m, n, d)."""
    with torch.no_grad():
        weights = cosines(hidden, hidden).nan_to_num() * cosine_links(hidden, NEIGHBOURS)
        vectors = torch.linalg.eigh(weights.sum(1).diag() - weights).eigenvectors.T
        if len(vectors) > 2 * FREQUENCIES:
            vectors = torch.cat([vectors[:FREQUENCIES], vectors[-FREQUENCIES:]])
    return vectors.unsqueeze(2) * (vectors @ hidden).unsqueeze(1)


def frequency_gap(local: Tensor, received: Tensor) -> Tensor:
    """L_freq: the sum over frequencies of the mean squared gap between two `frequency_parts`."""
    return (local - received).square().mean((1, 2)).sum()


class AlignmentLoss(SupervisedLoss):
    """Cross-entropy and, once `PrototypeBank` has a bank, two terms that follow the received model.

    Args:
        weight: The weight of the whole loss.
        semantic: The weight of the divergence over the bank.
        spectral: The weight of the gap between frequencies.
        max_nodes: The most nodes, of the leading fifth, whose graph is decomposed in each step.
    """

    def __init__(
        self,
        weight: float = 1.0,
        semantic: float = 5.0,
        spectral: float = 1.0,
        max_nodes: int = 128,
    ) -> None:
        super().__init__(weight)
        require(max_nodes > 0, f"AlignmentLoss needs a positive max_nodes, not {max_nodes}.")
        self.semantic, self.spectral, self.max_nodes = semantic, spectral, max_nodes

    def on_round_start(self, batch: Batch) -> None:
        self.nodes = leading_nodes(batch.graph, 1 / 5)[: self.max_nodes]
        self.received = as_classifier(batch.encoder).hidden(batch.graph)
        self.received_parts = frequency_parts(self.received[self.nodes])

    def loss(self, batch: Batch, model: Classifier, targets: Tensor) -> Tensor:
        hidden, bank = model.hidden(batch.graph).float(), batch.need(BANK, "PrototypeBank")
        total = known_cross_entropy(model.head(hidden).float(), targets)
        if not len(bank):
            return total
        gap = frequency_gap(frequency_parts(hidden[self.nodes]), self.received_parts)
        divergence = bank_divergence(hidden, self.received, bank)
        return total + self.semantic * divergence + self.spectral * gap


class LeadingClassSums(SingleUpload):
    """Each class's sum of hidden vectors and its size, over the third of nodes that score best."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        model, nodes = as_classifier(site.encoder), leading_nodes(site.graph, 1 / 3)
        hidden = model.hidden(site.graph)[nodes]
        classes = believed_classes(model.head(hidden), training_targets(site.graph)[nodes])[0]
        sums, counts = site.group_sums(hidden, classes, model.width)
        return {"sums": sums, "counts": counts}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        count = broadcast.width
        return {"sums": (count, broadcast.shared[BANK].shape[1]), "counts": (count,)}


class PrototypeBank(ServerCallback):
    """Four times, draw 70% of the sites and take their class means. All sites receive the lot."""

    each_round = (LeadingClassSums(),)

    def on_setup(self, server: Server) -> None:
        width = as_classifier(server.model().encoder).hidden_width
        server.state.shared = server.state.shared | {BANK: torch.zeros(0, width)}

    def on_round_end(self, server: Server, totals: Totals) -> None:
        sent, generator, bank = totals["LeadingClassSums"], server.generator("bank"), []
        num_sites = len(sent["sums"])
        for _ in range(BANK_DRAWS):
            drawn = torch.randperm(num_sites, generator=generator)[: round(SITE_SHARE * num_sites)]
            sums, counts = sent["sums"][drawn].sum(0), sent["counts"][drawn].sum(0)
            bank.append(sums[counts > 0] / counts[counts > 0].unsqueeze(1))
        server.state.shared = server.state.shared | {BANK: torch.cat(bank)}
