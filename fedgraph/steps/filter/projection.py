"""The stage that filters the features once, in their principal directions."""

from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn.functional import pad

from fedgraph.core.messages import Tensors
from fedgraph.core.space import Stage
from fedgraph.data.graph import SMOOTHED, Graph
from fedgraph.nn.filter import low_pass
from fedgraph.nn.sparse import matmul, unit_rows_
from fedgraph.steps.between.anchors import StandIns
from fedgraph.steps.between.hops import finished_walk, with_stand_ins

# Set-up asks twice for a graph's views, in two bases. An entry lasts as long as its graph.
_FILTERED: WeakKeyDictionary[Graph, dict[tuple[float, float, bool], Tensor]] = WeakKeyDictionary()


def project_views(graph: Graph, request: Tensors) -> tuple[Tensor, Tensor]:
    """The features in a `basis`, before and after a `filter`, with rows of length 1.

    If the request has anchors for the remote nodes, the filter covers the whole graph.
    """
    if StandIns.each_of(request):
        projected, smoothed = finished_walk(graph, request)
        return unit_rows_(projected), unit_rows_(smoothed)
    basis, per_site = request["basis"], bool(request["per_site"])
    alpha, depth = request["filter"].tolist()
    projected = matmul(graph.x, basis)
    if per_site:
        projected -= projected.mean(0)
    if graph.x.is_sparse_csr or basis.shape[0] > basis.shape[1]:
        smoothed = low_pass(graph, projected, alpha, int(depth))
    else:  # The features are few, so filter them as they are, once for any basis.
        known, key = _FILTERED.setdefault(graph, {}), (alpha, depth, per_site)
        if key not in known:
            x = graph.x - graph.x.mean(0) if per_site else graph.x
            known[key] = low_pass(graph, x, alpha, int(depth))
        smoothed = known[key] @ basis
    return unit_rows_(projected), unit_rows_(smoothed)


@dataclass(frozen=True, eq=False)
class Projection(Stage):
    """Project and centre the features, and add their filtered view as the channel `smoothed`.

    Attributes:
        basis: The directions, as columns.
        filter: The filter's alpha and depth.
        means: The federation's mean of each view, shape (2, rank).
        per_site: Whether each site centres by its own means.
        stand_ins: The anchors that stand in for remote nodes at each hop, if sites share edges.
            They lie in the `basis` in which they were made, and `axes` turns that into the other.
    """

    basis: Tensor
    filter: Tensor
    means: Tensor
    per_site: bool
    stand_ins: Tensors = field(default_factory=dict)

    @property
    def request(self) -> Tensors:
        """The arguments of its filter, without the anchors."""
        basis = self.stand_ins.get("basis", self.basis)
        return {"basis": basis, "filter": self.filter, "per_site": torch.tensor(self.per_site)}

    def apply(self, graph: Graph) -> Graph:
        request = {k: part.to(graph.device) for k, part in (self.request | self.stand_ins).items()}
        views, centres = project_views(graph, request), self.means.to(graph.device)
        if self.per_site:
            centres = torch.stack([view.mean(0) for view in views])
        for view, centre in zip(views, centres, strict=True):
            view -= centre
        graph = replace(graph, x=views[0], channels={**graph.channels, SMOOTHED: views[1]})
        return with_stand_ins(graph, request, centres)

    def widened(self) -> "Projection":
        """The same with one more direction, which no feature has."""
        stand_ins = self.stand_ins and self.stand_ins | {
            "axes": pad(self.stand_ins["axes"], (0, 1))
        }
        basis, means = pad(self.basis, (0, 1)), pad(self.means, (0, 1))
        return replace(self, basis=basis, means=means, stand_ins=stand_ins)

    def width(self, in_width: int) -> int:
        return self.basis.shape[1]
