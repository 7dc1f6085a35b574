"""FedSage+'s two phases: the generators learn to restore hidden nodes, then the classifier."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from fedgraph.core.messages import Broadcast, Tensors, json_to_tensor, tensor_to_json
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.losses import Batch, Loss
from fedgraph.methods.classifier import UNKNOWN, known_cross_entropy
from fedgraph.methods.fedsage.network import MAX_NEIGHBOURS, MendingSage
from fedgraph.methods.pseudo_labels import training_targets
from fedgraph.methods.supervised import SupervisedLoss
from fedgraph.nn import Encoder
from fedgraph.seeding import make_generator
from fedgraph.server import Server, SingleUpload, SingleUploadAggregation, Uploads

# How many nodes of a site, and how many sites in a round, send what they generate to the others.
SENT_NODES, SENDING_SITES = 32, 20
MATCHES, MATCHING_SITES = "closest_neighbours", "matching_sites"
NOBODY = -1


def first_neighbours(sources: Tensor, targets: Tensor, num_nodes: int) -> Tensor:
    """Up to `MAX_NEIGHBOURS` targets of each source, and then `NOBODY`. `sources` are sorted."""
    places = torch.arange(len(sources), device=sources.device) - torch.searchsorted(
        sources, sources
    )
    table, fits = sources.new_full((num_nodes, MAX_NEIGHBOURS), NOBODY), places < MAX_NEIGHBOURS
    return table.index_put((sources[fits], places[fits]), targets[fits])


@torch.no_grad()
def closest(generated: Tensor, x: Tensor, neighbours: Tensor) -> Tensor:
    """For each generated vector, the features of the closest neighbour in its row.

    Args:
        generated: Shape (b, MAX_NEIGHBOURS, F), like the result.
        x: All nodes' features.
        neighbours: Rows of `first_neighbours`, shape (b, MAX_NEIGHBOURS). None may be empty.
    """
    distances = torch.cdist(generated, x[neighbours])
    places = distances.masked_fill((neighbours == NOBODY).unsqueeze(1), torch.inf).argmin(2)
    return x[neighbours.gather(1, places)]


@dataclass(frozen=True)
class Impaired:
    """A site's graph with some nodes hidden. It is the same in every round.

    Attributes:
        graph: The graph without the hidden nodes' edges.
        remains: A mask of the other nodes.
        lost_counts: How many neighbours each of those lost.
        lost: Who they were, as `first_neighbours` lists them.
        sent: The `SENT_NODES` whose generated neighbours go to the other sites.
    """

    graph: Graph
    remains: Tensor
    lost_counts: Tensor
    lost: Tensor
    sent: Tensor


def impair(graph: Graph, share: float, seed: int) -> Impaired:
    """Hide a random share of the nodes, taking those with no target first."""
    size, generator = graph.num_nodes, make_generator(seed, "hidden nodes")
    draws = torch.rand(size, generator=generator).to(graph.device)
    remains = (draws + (training_targets(graph) != UNKNOWN)).argsort().argsort() >= int(
        share * size
    )
    sources, targets, weights = graph.edges()
    kept, cut = remains[sources] & remains[targets], remains[sources] & ~remains[targets]
    others = remains.nonzero().flatten()
    return Impaired(
        graph.with_edges(sources[kept], targets[kept], weights[kept]),
        remains,
        sources[cut].bincount(minlength=size),
        first_neighbours(sources[cut], targets[cut], size),
        others[torch.randint(len(others), (SENT_NODES,), generator=generator)],
    )


class MendingLoss(Loss):
    """The first phase: restore hidden neighbours, match other sites', and classify the result."""

    def build(self, encoder: Encoder, in_channels: int) -> None:
        self.last_round = _as_mending(encoder).mending_rounds

    def runs_in(self, round: int) -> bool:
        return round <= self.last_round

    def forward(self, batch: Batch) -> Tensor:
        model, x = _as_mending(batch.encoder), batch.graph.x.to_dense()
        impaired = impair(batch.graph, model.hidden_share, model.seed)
        counts, features = model.generate(impaired.graph, batch.generator)
        total = smooth_l1_loss(
            counts[impaired.remains], impaired.lost_counts[impaired.remains].float()
        )
        if (bereft := impaired.lost_counts > 0).any():
            generated = features[bereft]
            total = (
                total + (generated - closest(generated, x, impaired.lost[bereft])).square().mean()
            )
        if MATCHES in batch.shared:
            # The errors to each site's matches have the gradient of this error to their mean.
            error = model.generate(impaired.graph)[1][impaired.sent] - batch.shared[MATCHES]
            total = total + batch.shared[MATCHING_SITES] * error.square().mean()
        targets = training_targets(batch.graph).masked_fill(~impaired.remains, UNKNOWN)[batch.nodes]
        if (targets != UNKNOWN).any():  # Or weight decay alone would shrink the classifier.
            hidden = model.hidden_when_mended(impaired.graph, counts, features)[batch.nodes]
            total = total + known_cross_entropy(model.head(hidden).float(), targets)
        return total


class MendedLoss(SupervisedLoss):
    """The second phase: the classifier's cross-entropy on the whole graph, mended."""

    def build(self, encoder: Encoder, in_channels: int) -> None:
        self.first_round = _as_mending(encoder).mending_rounds + 1

    def runs_in(self, round: int) -> bool:
        return round >= self.first_round


class GeneratedNeighbours(SingleUpload):
    """The neighbours that the site's generator makes for a sample of its nodes."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        model = _as_mending(site.encoder)
        impaired = impair(site.graph, model.hidden_share, model.seed)
        return {"generated": model.generate(impaired.graph)[1][impaired.sent]}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"generated": (SENT_NODES, MAX_NEIGHBOURS, int(request["width"]))}


class ClosestNeighbours(Statistic):
    """The features of single nodes: those closest to the neighbours that other sites generated."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        require(
            site.min_group_size == 1,
            f"FedSage+'s upload reveals single feature rows, so site '{site.name}' sends it only "
            "with a min_group_size of 1.",
        )
        graph, generated = site.graph, request["generated"]
        linked = (graph.degree > 0).nonzero().flatten()
        others = torch.tensor([name != site.name for name in tensor_to_json(request["senders"])])
        answers = others.to(graph.device) * float(len(linked) > 0)
        if not len(linked):
            return {"matches": torch.zeros_like(generated), "sites": answers}
        rows = generated.flatten(0, 1)
        nodes = linked[torch.randint(len(linked), (len(rows),), generator=site.generator)]
        sources, targets = graph.edge_index
        neighbours = first_neighbours(sources, targets, graph.num_nodes)[nodes]
        matches = closest(rows, graph.x.to_dense(), neighbours).view_as(generated)
        return {"matches": matches * answers.view(-1, 1, 1, 1), "sites": answers}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        shape = tuple(request["generated"].shape)
        return {"matches": shape, "sites": shape[:1]}


class NeighbourExchange(SingleUploadAggregation):
    """Average the classifiers uniformly, and relay generated neighbours while the generators train.

    Args:
        private: Prefixes of parameter names that never leave a site.
    """

    on_demand = (GeneratedNeighbours(), ClosestNeighbours())

    def __init__(self, private: Sequence[str] = ("encoder.generator",)) -> None:
        super().__init__(private)

    def aggregate(self, server: Server, uploads: Uploads) -> None:
        server.state.weights = uploads.mean(torch.ones_like(uploads.nodes))
        server.state.site_shared = {}
        if server.state.round < _as_mending(server.model().encoder).mending_rounds:
            server.state.site_shared = self.matches(server)

    def matches(self, server: Server) -> dict[str, Tensors]:
        """For each sending site, the mean of the others' closest matches, and their number."""
        sent = server.exchange(GeneratedNeighbours(), width=torch.tensor(server.model_sizes[0]))
        names = SingleUpload.senders(sent)
        chosen = torch.randperm(len(names), generator=server.generator("senders"))[:SENDING_SITES]
        names = [names[index] for index in chosen]
        totals = server.exchange(
            ClosestNeighbours(), generated=sent["generated"][chosen], senders=json_to_tensor(names)
        )
        return {
            name: {MATCHES: (total / sites).float(), MATCHING_SITES: sites.float()}
            for name, total, sites in zip(names, totals["matches"], totals["sites"], strict=True)
            if sites
        }


def _as_mending(encoder: Encoder) -> MendingSage:
    require(isinstance(encoder, MendingSage), "FedSage+ needs MendingSage as model.encoder.")
    assert isinstance(encoder, MendingSage)
    return encoder
