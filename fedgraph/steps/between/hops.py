"""The filter over the whole graph: at each hop, anchors take the places of the remote nodes."""

from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import pad

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data.graph import SMOOTHED, UNKNOWN, Graph, as_stored, to_matrix
from fedgraph.nn.sparse import matmul
from fedgraph.steps.between.anchors import (
    StandIns,
    as_tensors,
    slot_request,
    slot_shapes,
    slot_sums,
)
from fedgraph.steps.between.meeting import are_linked
from fedgraph.steps.between.telling import Telling

# Each exchange goes on from the last one's hop. An entry lasts as long as its graph.
_WALKS: WeakKeyDictionary[Graph, "Walk"] = WeakKeyDictionary()


def from_neighbours(graph: Graph, rows: Tensor, hop: StandIns) -> Tensor:
    """Each node's weighted sum of its neighbours' rows, with anchors for the remote ones.

    A mean lies nearer the centre than its nodes, so remote neighbours would count for too little.
    That is made up for, the more so among many neighbours, whose errors cancel.
    """
    sums = matmul(graph.adjacency, rows)
    if graph.border:
        to_anchors = graph.border.to_groups(graph.remote_groups(hop.name), len(hop.means))
        centre, ratio = hop.centre, float(hop.stretch)
        found = matmul(to_anchors, pad(hop.means - centre, (0, 1), value=1).to(rows.device))
        counts = graph.adjacency.crow_indices().diff() + to_anchors.crow_indices().diff()
        stretch = 1 + (ratio - 1) * (1 - counts.clamp(min=1).rsqrt())
        sums.addcmul_(found[:, :-1], stretch.unsqueeze(1)).addr_(found[:, -1], centre.to(sums))
    return sums


class Walk:
    """`low_pass`, one hop at a time. As there, rows stay scaled by D^-1/2 between hops.

    Without a filter, the rows are the projected features as they are.
    """

    def __init__(self, graph: Graph, request: Tensors) -> None:
        self.request, (alpha, depth) = request, request["filter"].tolist()
        projected = matmul(graph.x, request["basis"])
        if request["per_site"]:
            projected -= projected.mean(0)
        scale = (graph.whole_degree * bool(depth) + 1).rsqrt().unsqueeze(1)
        self.decay, self.depth = scale.square() * (alpha / (alpha + 1)), int(depth)
        self.rows = self.first = projected.mul_(scale)
        self.taken: list[str] = []

    @classmethod
    def over(cls, graph: Graph, request: Tensors, hops: Sequence[StandIns]) -> "Walk":
        """The walk after a hop with each of the given anchors."""
        walk, names = _WALKS.get(graph), [hop.name for hop in hops]
        keys = ("basis", "filter", "per_site")
        if not (
            walk
            and walk.taken == names[: len(walk.taken)]
            and all(torch.equal(walk.request[key].cpu(), request[key].cpu()) for key in keys)
        ):
            walk = _WALKS[graph] = cls(graph, request)
        return walk.through(graph, hops[len(walk.taken) :])

    def through(self, graph: Graph, hops: Sequence[StandIns]) -> "Walk":
        for hop in hops if self.depth else ():
            summed = from_neighbours(graph, self.rows, hop).add_(self.rows)
            self.rows = torch.addcmul(self.first, summed, self.decay, out=summed)
            self.taken.append(hop.name)
        return self


def finished_walk(graph: Graph, request: Tensors) -> tuple[Tensor, Tensor]:
    """The projected features and the filtered ones, each up to a factor for each row.

    Once set-up has ordered the directions, the request has the `axes` to which to turn both.
    """
    walk = Walk.over(graph, request, StandIns.each_of(request))
    if "axes" not in request:
        return walk.first.clone(), walk.rows.clone()
    del _WALKS[graph]
    return walk.first @ request["axes"], walk.rows @ request["axes"]


class HopSums(Statistic):
    """Sums over groups of partly filtered features, to make the anchors that stand in for nodes."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        rows = Walk.over(site.scaled, request, StandIns.each_of(request)).rows
        return slot_sums(site, rows, request)

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return slot_shapes(request)


class NeighbourAnchors(Telling):
    """For each neighbouring site, the nearest anchors of the nodes that link to it."""

    def groups(self, site: Site, request: Tensors) -> Tensor:
        *earlier, last = StandIns.each_of(request)
        return last.nearest(Walk.over(site.scaled, request, earlier).rows, site.min_group_size)

    def subject(self, site: Site, request: Tensors) -> tuple[str, int]:
        last = StandIns.each_of(request)[-1]
        return last.name, len(last.means)


def over_whole_graph(
    server: Server, request: Tensors, *statistics: Statistic
) -> tuple[Tensors, list[Tensors]]:
    """Ask for statistics once the sites have told each other their anchors for each hop.

    `request` has the `basis`, the `filter` and `per_site`. Returns the anchors and the totals.
    If the sites share edges, each hop costs one more exchange.
    """
    hops: list[StandIns] = []
    for _ in range(max(int(request["filter"][1]), 1) if are_linked(server) else 0):
        directions = hops[-1].directions if hops else torch.eye(request["basis"].shape[1])
        slots = slot_request(server, directions)
        hops.append(StandIns.from_totals(*_after_telling(server, request | slots, hops, HopSums())))
        if not len(hops[-1].means):  # No site has enough nodes with edges.
            return {}, _after_telling(server, request, [], *statistics)
    return as_tensors(hops), _after_telling(server, request, hops, *statistics)


def _after_telling(
    server: Server, request: Tensors, hops: list[StandIns], *statistics: Statistic
) -> list[Tensors]:
    told = [NeighbourAnchors()] if hops else []
    totals = server.exchange_all(dict.fromkeys([*told, *statistics], request | as_tensors(hops)))
    return [totals[statistic.name] for statistic in statistics]


def with_stand_ins(graph: Graph, request: Tensors, centres: Tensor) -> Graph:
    """A projected graph that knows the anchors of its remote neighbours, in both views.

    `centres` is what each view has had subtracted.
    """
    if not ((border := graph.border) and (hops := StandIns.each_of(request))):
        return graph
    plain, filtered = (
        (hop.means / hop.lengths.clamp(min=1e-12).unsqueeze(1)).to(centre) @ request["axes"]
        - centre
        for hop, centre in zip((hops[0], hops[-1]), centres, strict=True)
    )
    anchors, nearest = torch.cat([filtered, plain]), graph.remote_groups(hops[0].name).long()
    count = len(anchors)
    outer = to_matrix(border.to_groups(graph.remote_groups(hops[-1].name), count)).copy()
    nodes = torch.arange(graph.num_nodes + count, device=graph.device)
    extended = Graph(
        torch.cat([graph.x, anchors]),
        _joined(to_matrix(graph.adjacency), outer).to(graph.device),
        {SMOOTHED: torch.cat([graph.channels[SMOOTHED], anchors])},
        order=torch.cat([graph.in_order(nodes[: graph.num_nodes]), nodes[graph.num_nodes :]]),
        completeness=pad(graph.node_weight, (0, count), value=1),
    ).for_walks()
    nearest = nearest.where(nearest == UNKNOWN, nearest + graph.num_nodes + len(filtered))
    return replace(
        graph,
        x=extended.x[: graph.num_nodes],  # The two graphs share these rows.
        channels={**graph.channels, SMOOTHED: extended.channels[SMOOTHED][: graph.num_nodes]},
        border=replace(border, extended=extended, nearest=nearest),
    )


def _joined(inner: sp.csr_array, outer: sp.csr_array) -> Tensor:
    """The edges among the nodes and then the anchors. Repeats stay, so that weights stay equal."""
    outer.eliminate_zeros()
    back = outer.T.tocsr()
    back.resize(outer.shape[1], sum(outer.shape))
    return as_stored(sp.vstack([sp.hstack([inner, outer], "csr"), back], "csr"))
