"""How the features vary along edges: what tells how far a graph's edges can be trusted."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.nn.sparse import matmul, squared, transposed_matmul
from fedgraph.steps.between.anchors import StandIns
from fedgraph.steps.columns.edge_weights import weight_cap

MOMENTS = ("own", "linked", "two_hops", "around")


def edge_moments(
    z: Tensor, adjacency: Tensor, degree: Tensor, remote: tuple[Tensor, Tensor] | None = None
) -> Tensors:
    """Sums of outer products of the rows of `z`, each shape (d, d).

    `own` is over nodes, and `linked` over the two ends of edges. `two_hops` is over two different
    neighbours of a node, and `around` over a node's mean neighbour; both weigh a node by degree.
    `remote` has the edges to anchors that stand in for remote nodes, and those anchors' rows.
    """
    sums, share = matmul(adjacency, z), 1 / degree.clamp(min=1e-12).unsqueeze(1)
    there_and_back = z.T @ (z * matmul(squared(adjacency), share))
    if remote:
        edges, anchors = remote
        sums += matmul(edges, anchors)
        there_and_back += anchors.T @ (anchors * transposed_matmul(squared(edges), share))
    around = sums.T @ (sums * share)
    moments = (z.T @ z, z.T @ sums, around - there_and_back, around)
    return dict(zip(MOMENTS, moments, strict=True))


class EdgeMoments(Statistic):
    """Covariances of the projected features within nodes and along edges, to choose the filter."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        graph, basis = site.scaled, request["basis"]
        z = matmul(graph.x, basis)
        if request["per_site"]:
            z -= z.mean(0)
        # With a last column of ones, each sum also holds its means and its total weight.
        weights, degree, remote = graph.edge_weight, graph.degree, None
        if (border := graph.border) and (hops := StandIns.each_of(request)):
            edges = border.to_groups(graph.remote_groups(hops[0].name), len(hops[0].means))
            remote, degree = (edges, pad(hops[0].means, (0, 1), value=1)), graph.whole_degree
            weights = torch.cat([weights, edges.values()])
        reply = edge_moments(pad(z, (0, 1), value=1), graph.adjacency, degree, remote)
        ones = torch.ones_like(z[:, :1])
        sums, squares = (transposed_matmul(matrix, ones) for matrix in (graph.x, squared(graph.x)))
        return reply | {
            "chance": basis.T @ (basis * (squares - sums**2 / len(z))),
            "squared_weights": weights.square().sum(),
            "capped": (site.raw.edge_weight > weight_cap(site.raw.edge_weight)).sum() / 2,
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        rank = request["basis"].shape[1]
        shapes: Shapes = dict.fromkeys(MOMENTS, (rank + 1, rank + 1))
        return shapes | {"chance": (rank, rank), "squared_weights": (), "capped": ()}


@dataclass(frozen=True)
class Covariances:
    """The totals of `EdgeMoments` as covariances.

    Attributes:
        own: Of a node's features.
        linked: Between the two ends of an edge.
        two_hops: Between two neighbours of one node.
        around: Of the mean of a node's neighbours.
        chance: What `own` would be if all columns were independent.
        nodes: The number of nodes.
        edges: The number of edges or, if they are weighted, of equal ones that say as much.
    """

    own: Tensor
    linked: Tensor
    two_hops: Tensor
    around: Tensor
    chance: Tensor
    nodes: float
    edges: float

    @classmethod
    def from_totals(cls, totals: Tensors) -> Self:
        centred = {}
        for name in MOMENTS:
            means = (totals[name] + totals[name].T) / (2 * totals[name][-1, -1].clamp(min=1e-12))
            centred[name] = means[:-1, :-1] - means[-1, :-1].outer(means[-1, :-1])
        nodes, volume = float(totals["own"][-1, -1]), float(totals["linked"][-1, -1])
        edges = volume**2 / max(float(totals["squared_weights"]), 1e-12) / 2
        chance = totals["chance"] / nodes
        return cls(**centred, chance=chance, nodes=nodes, edges=edges)

    def along(self, directions: Tensor) -> Self:
        """The same in other directions, which are columns."""
        turned: dict[str, Any] = {
            name: directions.T @ getattr(self, name) @ directions for name in (*MOMENTS, "chance")
        }
        return replace(self, **turned)

    def deviations(self) -> Tensor:
        """Each direction's correlation across edges, in standard errors of shuffled nodes."""
        return self.linked.diag() / self.own.diag().clamp(min=1e-12) * self.edges**0.5

    def pooled_deviations(self) -> float:
        """The same for all directions together, weighted by their variance."""
        return float(self.linked.trace() / self.own.norm().clamp(min=1e-12) * self.edges**0.5)

    def signal(self, rank: int) -> Tensor:
        """Each direction's variance beyond that of independent columns.

        Among those, the leading directions of `rank` stand out by chance too.
        """
        return self.own.diag() - (1 + (rank / self.nodes) ** 0.5) ** 2 * self.chance.diag()

    def stand_in(self, rank: int) -> float:
        """The share of a node's signal that any number of its neighbours could tell, kappa.

        In a block model the share is 1.
        """
        signal = self.signal(rank).clamp(min=0).sum()
        share = self.linked.trace() ** 2 / (signal * self.two_hops.trace()).clamp(min=1e-30)
        return min(float(share), 1.0)
