"""FedTAD (Zhu et al., IJCAI 2024): the server distils the sites' models on a generated graph."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes
from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.methods.classifier import UNKNOWN
from fedgraph.methods.pseudo_labels import training_targets
from fedgraph.methods.supervised import Classifier, as_classifier, cosine_links
from fedgraph.nn.sparse import matmul
from fedgraph.nn.walks import random_walks
from fedgraph.seeding import seeded
from fedgraph.server import Record, Server, SingleUpload, SingleUploadAggregation, Uploads

NUM_WALKS, WALK_LENGTH, NODES_AT_A_TIME = 32, 5, 2**14
NUM_GENERATED, NOISE_WIDTH, NEIGHBOURS = 100, 32, 4


def return_probabilities(graph: Graph, generator: torch.Generator) -> Tensor:
    """For each node, the share of its random walks that are back after 1 to 5 steps."""
    shares = []
    for nodes in torch.arange(graph.num_nodes, device=graph.device).split(NODES_AT_A_TIME):
        back = random_walks(graph, nodes, NUM_WALKS, WALK_LENGTH, generator) == nodes.unsqueeze(1)
        shares.append(back.unflatten(1, (NUM_WALKS, WALK_LENGTH)).float().mean(1))
    return torch.cat(shares)


def node_reliability(graph: Graph, descriptions: Tensor) -> Tensor:
    """Each node's mean cosine with itself and its neighbours. Edges count by their weight."""
    unit = normalize(descriptions)
    return (1 + (unit * matmul(graph.adjacency, unit)).sum(1)) / (1 + graph.degree)


def node_shares(reliabilities: Tensor, classes: Tensor) -> Tensor:
    """The weight of each site on each generated node, shape (K, n), from phi, shape (K, C).

    The sites' weights on all nodes of a class add up to 1, unless no site knows that class.
    """
    phi = normalize(reliabilities.clamp(min=0), p=1, dim=0)
    return phi[:, classes] / classes.bincount()[classes]


def semantic_loss(local_logits: Tensor, classes: Tensor, shares: Tensor) -> Tensor:
    """L_sem: the sites' cross-entropy on the generated nodes, from logits of shape (K, n, C)."""
    return -(shares * local_logits.log_softmax(2)[:, torch.arange(len(classes)), classes]).sum()


def gap_loss(global_logits: Tensor, local_logits: Tensor, shares: Tensor) -> Tensor:
    """L_gap: how far the global model's logits are from those of the reliable sites."""
    return (shares * (global_logits - local_logits).abs().mean(2)).sum()


def diversity_loss(noise: Tensor, features: Tensor) -> Tensor:
    """L_div: it is small if noise vectors that are far apart give features that are."""
    noise_gaps = torch.cdist(noise, noise).square() / noise.shape[1]
    return (-(noise_gaps * torch.cdist(features, features, p=1)).mean() / features.shape[1]).exp()


class FeatureGenerator(nn.Module):
    """Makes a node's features from its class and noise. They have length 1, as the sites' do."""

    def __init__(self, num_classes: int, num_features: int) -> None:
        super().__init__()
        self.classes = nn.Embedding(num_classes, num_classes)
        sizes = pairwise([num_classes + NOISE_WIDTH, 64, 128, 256])
        hidden = (part for pair in sizes for part in (nn.Linear(*pair), nn.Tanh()))
        self.layers = nn.Sequential(*hidden, nn.Linear(256, num_features))

    def forward(self, classes: Tensor, noise: Tensor) -> Tensor:
        return normalize(self.layers(torch.cat([self.classes(classes), noise], dim=1)))


class ClassReliability(SingleUpload):
    """For each class, how alike its training nodes are to their neighbours, summed over them."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        graph, targets = site.graph, training_targets(site.graph)
        described = torch.cat([graph.x.to_dense(), return_probabilities(graph, site.generator)], 1)
        known, reliability = targets != UNKNOWN, node_reliability(graph, described).unsqueeze(1)
        return {
            "phi": site.group_sums(reliability[known], targets[known], site.space.count)[
                0
            ].flatten()
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"phi": (broadcast.width,)}


@dataclass(frozen=True)
class Distilling(Record):
    """Each site's reliabilities, and the states of the generator and of the two optimisers."""

    key = "distilling"

    reliabilities: Tensors
    states: list[dict[str, Any]]


class Distillation(SingleUploadAggregation):
    """Average the weights, and then pull them towards each class's reliable sites.

    Args:
        graphs: The graphs to generate in a round. The generator takes one step on each.
        steps: The global model's steps on each graph.
        semantic: The weight of the generator's cross-entropy, lambda_1.
        diversity: The weight of its diversity, lambda_2.
        lr: The rate of both Adam optimisers. The authors' 1e-3 undoes what our sites learn.
    """

    on_demand = (ClassReliability(),)
    adjustable = ("graphs", "steps", "semantic", "diversity", "lr")

    def __init__(
        self,
        graphs: int = 5,
        steps: int = 5,
        semantic: float = 1.0,
        diversity: float = 1.0,
        lr: float = 1e-4,
    ) -> None:
        super().__init__()
        require(min(graphs, steps, lr) > 0, "Distillation needs positive graphs, steps and lr.")
        self.graphs, self.steps, self.lr = graphs, steps, lr
        self.semantic, self.diversity = semantic, diversity

    def on_setup(self, server: Server) -> None:
        as_classifier(server.model().encoder)
        sent = server.exchange(ClassReliability())
        by_site = dict(zip(ClassReliability.senders(sent), sent["phi"], strict=True))
        Distilling(by_site, []).write(server.state)

    @torch.enable_grad()
    def aggregate(self, server: Server, uploads: Uploads) -> None:
        kept, (num_features, count) = Distilling.read(server.state), server.model_sizes
        assert kept
        model = server.model(uploads.mean(uploads.nodes))
        teachers = [
            server.model({name: by_site[index] for name, by_site in uploads.weights.items()})
            for index in range(len(uploads.sites))
        ]
        with seeded(torch.device("cpu"), server.settings.seed, "generator"):
            generator = FeatureGenerator(count, num_features)
        optimizers = [
            torch.optim.Adam(module.parameters()) for module in (generator, model.encoder)
        ]
        parts: list[nn.Module | torch.optim.Optimizer] = [generator, *optimizers]
        for part, state in zip(parts, deepcopy(kept.states), strict=False):
            part.load_state_dict(state)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = self.lr

        # A site that missed the set-up has no reliabilities. It is averaged, and does not teach.
        phi = torch.stack([kept.reliabilities.get(s, torch.zeros(count)) for s in uploads.sites])
        frozen = [as_classifier(teacher.encoder.requires_grad_(False)) for teacher in teachers]
        draws = server.generator("distillation")
        for _ in range(self.graphs):
            self._distil(as_classifier(model.encoder), frozen, generator, optimizers, phi, draws)

        server.state.weights = model.weights()
        Distilling(kept.reliabilities, [part.state_dict() for part in parts]).write(server.state)

    def _distil(
        self,
        student: Classifier,
        teachers: Sequence[Classifier],
        generator: FeatureGenerator,
        optimizers: Sequence[torch.optim.Optimizer],
        reliabilities: Tensor,
        draws: torch.Generator,
    ) -> None:
        """One step of the generator towards where the models differ, and the student's reply."""
        classes = torch.arange(max(NUM_GENERATED, student.width)) % student.width
        noise = torch.randn(len(classes), NOISE_WIDTH, generator=draws)
        features, shares = generator(classes, noise), node_shares(reliabilities, classes)
        graph = Graph(features, cosine_links(features, NEIGHBOURS).float().to_sparse_csr())
        local_logits = torch.stack([teacher.logits(graph) for teacher in teachers])
        _descend(
            optimizers[0],
            self.semantic * semantic_loss(local_logits, classes, shares)
            - gap_loss(student.logits(graph), local_logits, shares)
            + self.diversity * diversity_loss(noise, features),
        )
        graph = Graph(features.detach(), graph.adjacency)
        for _ in range(self.steps):
            _descend(optimizers[1], gap_loss(student.logits(graph), local_logits.detach(), shares))


def _descend(optimizer: torch.optim.Optimizer, objective: Tensor) -> None:
    optimizer.zero_grad()
    objective.backward()
    optimizer.step()
