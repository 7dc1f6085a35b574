"""HYPERION's server: keep the reliable sites, and distil their prototypes."""

import ot
import torch
from sklearn.mixture import GaussianMixture
from torch import Tensor, cosine_similarity
from torch.nn.functional import normalize

from fedgraph.methods.hyperion.prototypes import MEANS, PRECISIONS
from fedgraph.protocol.needs import ANCHORS
from fedgraph.server import Server, SingleUploadAggregation, Uploads

ENTROPY, PASSES, SINKHORN_STEPS = 0.05, 5, 20
SHRINKAGE, START_SPREAD = 0.1, 0.1
# As a share of the scores' variance. Without it, a part that holds one site would fit perfectly.
MIN_VARIANCE = 0.05


def reliable_sites(prototypes: Tensor) -> Tensor:
    """A mask of the sites whose classes lie near everyone's. `prototypes` is (K, C, J, d).

    They are the lower part of a two-part Gaussian mixture. They are all sites if that is a
    minority, or if one Gaussian fits as well: two parts can be found in any numbers.
    """
    means = prototypes.mean(2).double()
    scores = (1 - cosine_similarity(means, means.mean(0), dim=2)).mean(1, keepdim=True)
    everyone = torch.ones(len(scores), dtype=torch.bool)
    if len(scores) < 3 or scores.std() < 1e-12:
        return everyone
    points = (scores / scores.std()).numpy()
    one, two = (
        GaussianMixture(k, reg_covar=MIN_VARIANCE, random_state=0).fit(points) for k in (1, 2)
    )
    lower = torch.from_numpy(two.predict(points) == two.means_.argmin())
    return (
        lower if two.bic(points) < one.bic(points) and 2 * lower.sum() >= len(lower) else everyone
    )


def barycentre(start: Tensor, prototypes: Tensor, shares: Tensor) -> Tensor:
    """Each class's Wasserstein barycentre on the sphere, from `start`, of shape (C, J, d)."""
    atoms = start
    for _ in range(PASSES):
        costs = 1 - atoms @ prototypes.mT
        solved = ot.solve_batch(costs.flatten(0, 1), ENTROPY, max_iter=SINKHORN_STEPS)
        atoms = normalize(
            torch.tensordot(shares, solved.plan.view_as(costs) @ prototypes, 1), dim=2
        )
    return atoms


def class_spread(prototypes: Tensor) -> tuple[Tensor, Tensor]:
    """Each class's mean and the inverse of its covariance, shrunk since samples are few."""
    samples = prototypes.transpose(0, 1).flatten(1, 2).double()
    offsets = samples - samples.mean(1, keepdim=True)
    covariance = offsets.mT @ offsets / samples.shape[1]
    variance = offsets.square().mean((1, 2), keepdim=True)
    floor = (SHRINKAGE * variance + 1e-6) * torch.eye(samples.shape[2])
    return samples.mean(1).float(), ((1 - SHRINKAGE) * covariance + floor).inverse().float()


class Purification(SingleUploadAggregation):
    """Average the reliable sites, merge their prototypes by transport, and share their spread.

    In clustering it goes after the callback that starts the anchors, where the prototypes start.
    """

    after = (ANCHORS,)

    def on_setup(self, server: Server) -> None:
        super().on_setup(server)
        state, name = server.state, self._name(server)
        prototypes = state.weights[name].clone()
        if state.anchors is not None:
            near = prototypes[: len(state.anchors)]
            near[:] = normalize(normalize(state.anchors).unsqueeze(1) + START_SPREAD * near, dim=2)
        state.weights = state.weights | {name: prototypes}
        self._share(server, prototypes.unsqueeze(0))

    def aggregate(self, server: Server, uploads: Uploads) -> None:
        name = self._name(server)
        prototypes = normalize(uploads.weights[name], dim=3)
        reliable = reliable_sites(prototypes)
        shares = uploads.nodes * reliable
        merged = barycentre(server.state.weights[name], prototypes, shares)
        server.state.weights = uploads.mean(shares) | {name: merged}
        self._share(server, prototypes[reliable])

    def _name(self, server: Server) -> str:
        return self.parameter(server, "prototypes", "PrototypeLoss")

    def _share(self, server: Server, prototypes: Tensor) -> None:
        means, precisions = class_spread(prototypes)
        server.state.shared = server.state.shared | {MEANS: means, PRECISIONS: precisions}
