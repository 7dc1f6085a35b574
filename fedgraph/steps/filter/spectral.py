"""Find the principal directions of the filtered features, from sums alone."""

import torch
from torch import Tensor

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.errors import require
from fedgraph.nn.filter import low_pass
from fedgraph.nn.sparse import matmul, transposed_matmul
from fedgraph.protocol.needs import CENTRING, PROJECTION, SCALING
from fedgraph.steps.between.hops import HopSums, NeighbourAnchors, over_whole_graph
from fedgraph.steps.columns.scaled import Scaling
from fedgraph.steps.filter.projection import Projection, project_views


class SubspaceStep(Statistic):
    """The covariance of the filtered features times a basis, to find their principal directions."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        graph, (alpha, depth) = site.scaled, request["filter"].tolist()
        projected = matmul(graph.x, request["basis"])
        if request["per_site"]:
            projected -= projected.mean(0)
        # H = S P X is never formed; S gives the rows of H V length 1.
        h = low_pass(graph, projected, alpha, int(depth))
        scale = h.norm(dim=1, keepdim=True).reciprocal().nan_to_num(posinf=0.0)
        h *= scale
        back = low_pass(graph, torch.cat([h * scale, scale], dim=1), alpha, int(depth))
        if request["per_site"]:
            back -= back.mean(0)
        product = transposed_matmul(graph.x, back)
        return {
            "product": product[:, :-1],
            "feature_sums": product[:, -1],
            "nodes": torch.tensor(graph.num_nodes),
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        shape = tuple(request["basis"].shape)
        return {"product": shape, "feature_sums": shape[:1], "nodes": ()}


class ViewSums(Statistic):
    """The sums of both views and the filtered one's outer products, to centre and order them."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        x, smoothed = project_views(site.scaled, request)
        return {
            "sums": torch.stack([x.sum(0), smoothed.sum(0)]),
            "outer": smoothed.T @ smoothed,
            "nodes": torch.tensor(len(x)),
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        rank = request["basis"].shape[1]
        return {"sums": (2, rank), "outer": (rank, rank), "nodes": ()}


def principal_axes(covariance: Tensor, basis: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues of a covariance in a basis, largest first, and its eigenvectors as columns.

    The signs do not depend on the basis: each direction's largest feature is positive.
    """
    variances, axes = (part.flip(-1) for part in torch.linalg.eigh(covariance))
    directions = basis.double() @ axes
    return variances, axes * directions.gather(0, directions.abs().argmax(0, keepdim=True)).sign()


class SpectralStart(ServerCallback):
    """Have sites filter their features once, and keep both views in the principal directions.

    Args:
        rank: How many directions to keep, at most the number of features.
        steps: Steps of subspace iteration, one exchange each.
        alpha: The smoothing strength of the filter (Eq. 1).
        depth: The number of hops of the filter.
    """

    on_demand: tuple[Statistic, ...] = (SubspaceStep(), ViewSums(), HopSums(), NeighbourAnchors())
    provides = (PROJECTION, CENTRING)
    after = (SCALING,)

    def __init__(
        self,
        rank: int = 128,
        steps: int = 4,
        alpha: float = 10.0,
        depth: int = 4,
    ) -> None:
        require(rank > 0 and alpha > 0, "SpectralStart needs a positive rank and alpha.")
        self.rank, self.steps = rank, steps
        self.filter = torch.tensor([alpha, depth])

    def on_prepare(self, server: Server) -> None:
        basis = self.iterate(server, self.first_basis(server), self.filter, self.steps)
        stage = self.projection(server, basis, self.filter)[0]
        server.state.space = server.state.space.with_stage(stage)

    def first_basis(self, server: Server) -> Tensor:
        """Random directions or, if the features are few, all of them."""
        width = server.state.space.up_to_mixing().width(server.schema.width)
        if width <= self.rank:
            return torch.eye(width)
        draws = torch.randn(width, self.rank, generator=server.generator("basis"))
        if (scaling := server.state.space.find(Scaling)) and scaling.ranks is not None:
            draws[: len(scaling.ranks)] = draws[scaling.ranks]
        return torch.linalg.qr(draws).Q.contiguous()

    def iterate(self, server: Server, basis: Tensor, filter: Tensor, steps: int) -> Tensor:
        """Turn the basis towards the principal directions of the features under a filter."""
        per_site = torch.tensor(server.settings.center_per_site)
        for _ in range(steps if len(basis) > self.rank else 0):
            totals = server.exchange(SubspaceStep(), basis=basis, filter=filter, per_site=per_site)
            sums = totals["feature_sums"]
            centred = totals["product"] - sums.outer(sums @ basis.double()) / totals["nodes"]
            basis = torch.linalg.qr(centred).Q.float().contiguous()
        return basis

    def projection(
        self, server: Server, basis: Tensor, filter: Tensor
    ) -> tuple[Projection, Tensor]:
        """The stage for a basis, whose directions it orders by variance, and those variances."""
        per_site = server.settings.center_per_site
        request = {"basis": basis, "filter": filter, "per_site": torch.tensor(per_site)}
        stand_ins, (totals,) = over_whole_graph(server, request, ViewSums())
        means = totals["sums"] / totals["nodes"]
        covariance = totals["outer"] / totals["nodes"] - means[1].outer(means[1])
        variances, axes = principal_axes(covariance, basis)
        if stand_ins:
            stand_ins |= {"basis": basis, "axes": axes.float()}
        basis = basis @ axes.float()
        return Projection(basis, filter, (means @ axes).float(), per_site, stand_ins), variances
