"""Place a node with empty cells by the values that it has."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.space import Stage
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data.graph import Graph, to_matrix, to_tensor
from fedgraph.nn.embedding import require_anchors
from fedgraph.nn.filter import low_pass
from fedgraph.nn.sparse import matmul, transposed_matmul, unit_rows_
from fedgraph.protocol.needs import ANCHORS
from fedgraph.steps.columns.scaled import Scaling
from fedgraph.steps.filter.projection import Projection


class KnownSums(Statistic):
    """By anchor, each scaled feature's sum and its number of values, to fill empty cells."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        graph, nodes = site.scaled, site.received
        members = one_hot(nodes.clusters, len(nodes.anchors)).float()
        counts = members.sum(0).unsqueeze(1).repeat(1, graph.x.shape[1])
        if graph.gaps is not None:
            counts[:, : graph.gaps.shape[1]] -= members.T @ graph.gaps.float()
        allowed, measured = counts >= site.min_group_size, int(request["standardised"])
        return {
            "sums": transposed_matmul(graph.x, members).T * allowed,
            "counts": torch.cat([(counts * allowed)[:, :measured], (counts * allowed)[:, -1:]], 1),
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        count = len(require_anchors(broadcast.anchors))
        return {
            "sums": (count, int(request["width"])),
            "counts": (count, int(request["standardised"]) + 1),
        }


@dataclass(frozen=True, eq=False)
class Filling(Stage):
    """Fill a node's empty cells from the group of nodes that it matches best in all the others.

    It follows a `Scaling`, whose constant last column tells each row's scale.

    Attributes:
        means: Each group's mean of the scaled features, shape (k, F).
        unknown: A mask of the standardised columns that a group has too few values of.
        filter: The alpha and depth with which a node's neighbours help to choose its group.
    """

    keeps_columns = True

    means: Tensor
    unknown: Tensor
    filter: Tensor

    def apply(self, graph: Graph) -> Graph:
        if graph.gaps is None or not graph.gaps.any():
            return graph
        means, gaps = self.means.to(graph.device), graph.gaps.float()
        measured, (alpha, depth) = means[:, : gaps.shape[1]], self.filter.tolist()
        squares = means.square().sum(1) - gaps @ measured.square().T
        cosines = matmul(graph.x, means.T) / squares.clamp(min=1e-12).sqrt()
        fits = low_pass(graph, cosines, alpha, int(depth))
        # A group that lacks the same values has nothing to give.
        lacking = gaps @ self.unknown.to(gaps).T
        best = fits.masked_fill(lacking > lacking.amin(1, keepdim=True), -torch.inf).argmax(1)

        x = to_matrix(graph.x)
        scales = x[:, [-1]] if isinstance(x, np.ndarray) else x[:, [-1]].toarray()
        fills = sp.csr_array(((measured / means[:, -1:])[best] * gaps).cpu().numpy() * scales)
        fills.resize(x.shape)
        return replace(graph, x=unit_rows_(to_tensor(x + fills)).to(graph.device))


class GapFilling(ServerCallback):
    """If a numeric column has empty cells, fill them from the anchors' means, in one exchange.

    At the column's mean, the nodes that lack the same values would lie together.
    """

    on_demand = (KnownSums(),)
    needs = after = (ANCHORS,)

    def on_setup(self, server: Server) -> None:
        space = server.state.space
        scaling, projection = space.find(Scaling), space.find(Projection)
        if not (scaling and projection and scaling.has_gaps):
            return
        leading, measured = space.up_to_mixing(), scaling.standardised
        sizes = {"width": leading.width(server.schema.width), "standardised": measured}
        totals = server.exchange(KnownSums(), **{k: torch.tensor(v) for k, v in sizes.items()})
        sums, counts = (totals[key][totals["counts"][:, -1] > 0] for key in ("sums", "counts"))
        if not len(sums):
            return
        known, nodes = counts[:, :-1], counts[:, -1:]
        means = torch.cat([sums[:, :measured] / known.clamp(min=1), sums[:, measured:] / nodes], 1)
        unknown = known / nodes < known.sum(0) / nodes.sum() / 2
        filling = Filling(means.float(), unknown, projection.filter)
        stages = (*leading.stages, filling, *space.stages[len(leading.stages) :])
        server.state.space = replace(space, stages=stages)
