"""FedNCN (Liu et al., ICML 2025), partly reconstructed: docs/baselines.md says which parts.

Its upload lets the server recover the feature rows of the nodes that a site selects.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import kl_div, normalize

from fedgraph.core.messages import Broadcast, Tensors, Totals
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.losses import Batch, Loss
from fedgraph.methods.count import cluster_count
from fedgraph.methods.networks import GCNEncoder
from fedgraph.nn import Encoder
from fedgraph.nn.filter import propagate
from fedgraph.nn.kmeans import group_sums, kmeans, nearest, nearest_share, squared_distances
from fedgraph.protocol.needs import AGGREGATION, ANCHORS
from fedgraph.server import Server, ServerCallback

COUNT, FIRST_LAYER = "fedncn_count", "encoder.layers.0.weight"
NEIGHBOURS = 5
MAX_ROWS_PER_SITE = 256


def self_training_loss(h: Tensor, centres: Tensor) -> Tensor:
    """DEC's KL(P || Q): Q is a Student-t soft assignment, and P its sharpened, balanced copy."""
    q = normalize(1 / (1 + squared_distances(h, centres).float()), p=1)
    p = normalize(q.square() / q.sum(0), p=1).detach()
    return kl_div(q.log(), p, reduction="batchmean")


class AutoencoderLoss(Loss):
    """Reconstruct the features through a mirrored GCN, and sharpen the soft assignment."""

    def build(self, encoder: Encoder, in_channels: int) -> None:
        require(isinstance(encoder, GCNEncoder), "FedNCN's AutoencoderLoss needs a GCNEncoder.")
        assert isinstance(encoder, GCNEncoder)
        self.decoder = GCNEncoder([*encoder.widths[-2::-1], in_channels], unit_length=False)
        self.decoder.build(encoder.width)

    def forward(self, batch: Batch) -> Tensor:
        return self.on_graph(batch.graph, batch.encoder(batch.graph), batch.anchors)

    def on_graph(self, graph: Graph, h: Tensor, centres: Tensor) -> Tensor:
        error = self.decoder(Graph(h, graph.adjacency)) - graph.x.to_dense()
        return error.square().sum(1).mean() + self_training_loss(h, centres)


def mend(x: Tensor, sites: Tensor, groups: Tensor) -> Graph:
    """Link surrogate nodes within their groups, and each group to its best match at other sites."""
    cosine = (normalize(x) @ normalize(x).T).clamp(min=0).fill_diagonal_(0)
    within = _nearest_links(cosine * (groups[:, None] == groups))
    count = int(groups.max()) + 1
    means = normalize(group_sums(propagate(Graph(x, within.to_sparse_csr()), x), groups, count))
    affinity, home = (
        (means @ means.T).clamp(min=0),
        sites.new_zeros(count).scatter(0, groups, sites),
    )
    paired = torch.zeros(count, count, dtype=torch.bool)
    for site in sites.unique():
        best = affinity.masked_fill(home != site, -1).argmax(1)
        paired[torch.arange(count), best] |= home != site
    across = cosine * (affinity * (paired | paired.T))[groups][:, groups]
    if across.any():
        # The normalised-cut score of an edge: its share of each of the two groups' volumes.
        volume = group_sums((within + across).sum(1), groups, count)[groups].clamp(min=1e-12)
        score = across / volume + across / volume[:, None]
        across = across * (score >= score[across > 0].median())
    return Graph(x, (within + across).to_sparse_csr())


def _nearest_links(similarity: Tensor) -> Tensor:
    top = similarity.topk(min(NEIGHBOURS, len(similarity)))
    links = torch.zeros_like(similarity).scatter(1, top.indices, top.values)
    return links.maximum(links.T)


class Surrogates(Statistic):
    """Noise, and a map that turns it into the features of the site's most central nodes."""

    additive = False

    def __init__(self, share: float) -> None:
        self.share = share

    def compute(self, site: Site, request: Tensors) -> Tensors:
        require(
            site.min_group_size == 1,
            f"FedNCN's upload reveals single feature rows, so site '{site.name}' sends it only "
            "with a min_group_size of 1.",
        )
        h, count = site.trained.h, min(int(site.broadcast.shared[COUNT]), site.num_nodes)
        groups, distances = nearest(h, kmeans(h, count, site.generator))
        chosen = nearest_share(groups, distances, min(self.share, MAX_ROWS_PER_SITE / len(h)))
        features = site.graph.x.to_dense()[chosen].cpu()
        noise = torch.randn(features.shape, generator=site.generator)
        fitted = torch.linalg.pinv(noise) @ features
        return {"noise": noise, "map": fitted, "groups": groups[chosen]}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        width = len(broadcast.weights[FIRST_LAYER])
        return {"noise": (None, width), "map": (width, width), "groups": (None,)}

    def combine(self, replies: dict[str, Tensors]) -> Tensors:
        parts = list(replies.values())
        sites = torch.cat([torch.full_like(part["groups"], k) for k, part in enumerate(parts)])
        pairs = torch.stack([sites, torch.cat([part["groups"] for part in parts])], dim=1)
        x = torch.cat([part["noise"] @ part["map"] for part in parts])
        return {"x": x, "sites": sites, "groups": pairs.unique(dim=0, return_inverse=True)[1]}


class LinkMending(ServerCallback):
    """Train the network at the server, on a graph of surrogate nodes. No weights are averaged.

    Args:
        widths: The widths of the sites' `GCNEncoder`.
        share: The share of each local cluster that a site selects.
        steps: The server's optimiser steps in a round.
        lr: The server's learning rate.
    """

    provides = (AGGREGATION, ANCHORS)

    def __init__(
        self,
        widths: Sequence[int] = (256, 256, 10),
        share: float = 0.1,
        steps: int = 10,
        lr: float = 1e-3,
    ) -> None:
        self.widths, self.steps, self.lr = widths, steps, lr
        self.on_demand = self.each_round = (Surrogates(share),)

    def on_setup(self, server: Server) -> None:
        server.state.shared |= {COUNT: torch.tensor(cluster_count(server))}
        self._train(server, mend(**server.exchange(self.on_demand[0])))

    def on_round_end(self, server: Server, totals: Totals) -> None:
        self._train(server, mend(**totals["Surrogates"]))

    def _train(self, server: Server, graph: Graph) -> None:
        state, count, in_channels = server.state, cluster_count(server), graph.x.shape[1]
        encoder, loss = GCNEncoder(self.widths, unit_length=False), AutoencoderLoss()
        encoder.build(in_channels)
        loss.build(encoder, in_channels)
        model = nn.ModuleDict({"encoder": encoder, "losses": nn.ModuleList([loss])})
        require(
            {k: v.shape for k, v in model.named_parameters()}
            == {k: v.shape for k, v in state.weights.items()},
            "LinkMending needs a GCNEncoder of the same widths, and AutoencoderLoss alone.",
        )
        model.load_state_dict(state.weights, strict=False)

        def prototypes() -> Tensor:
            h = encoder(graph).detach()
            return kmeans(h, min(count, len(h)), server.generator("prototypes"), restarts=8)

        centres, optimizer = prototypes(), torch.optim.Adam(model.parameters(), self.lr)
        with torch.enable_grad():
            for _ in range(self.steps):
                optimizer.zero_grad()
                loss.on_graph(graph, encoder(graph), centres).backward()
                optimizer.step()
        state.weights = {name: value.detach() for name, value in model.named_parameters()}
        state.anchors = prototypes()
