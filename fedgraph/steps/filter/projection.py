"""The stage that filters the features once, in their principal directions."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from torch import Tensor

from fedgraph.core.space import Stage
from fedgraph.data.graph import SMOOTHED, Graph
from fedgraph.nn.filter import low_pass
from fedgraph.nn.sparse import matmul, unit_rows_

# Set-up asks twice for a graph's views, in two bases. An entry lasts as long as its graph.
_FILTERED: WeakKeyDictionary[Graph, dict[tuple[float, float, bool], Tensor]] = WeakKeyDictionary()


def project_views(
    graph: Graph, basis: Tensor, filter_settings: Tensor, per_site: bool
) -> tuple[Tensor, Tensor]:
    """The features in the given basis, before and after the filter, with rows of length 1."""
    alpha, depth = filter_settings.tolist()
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
    """

    basis: Tensor
    filter: Tensor
    means: Tensor
    per_site: bool

    def apply(self, graph: Graph) -> Graph:
        views = project_views(graph, self.basis.to(graph.device), self.filter, self.per_site)
        for view, mean in zip(views, self.means.to(graph.device), strict=True):
            view -= view.mean(0) if self.per_site else mean
        return replace(graph, x=views[0], channels={**graph.channels, SMOOTHED: views[1]})

    def width(self, in_width: int) -> int:
        return self.basis.shape[1]
