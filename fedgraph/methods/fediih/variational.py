"""FedIIH's hierarchical model: a Gaussian for each site and factor, and a mix by their overlap."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import softplus

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes
from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.losses import Batch
from fedgraph.methods.classifier import known_cross_entropy
from fedgraph.methods.fediih.routing import FactorClassifier
from fedgraph.methods.supervised import Classifier, SupervisedLoss
from fedgraph.nn import Encoder
from fedgraph.server import Server, SingleUpload, SingleUploadAggregation, Uploads
from fedgraph.steps.aggregate.single_uploads import SiteWeights

PRIOR_VARIANCE = 0.25
CENTRE = "factor_centre"


def posterior(model: FactorClassifier, graph: Graph, hidden: Tensor) -> tuple[Tensor, Tensor]:
    """Each node's mean and log-variance.

    The authors' two stacks have no parameters, and differ only by dropout. So one serves as both.
    """
    routed = model.routed(graph, hidden)
    return routed, routed


def prior_terms(mean: Tensor, log_variance: Tensor, site_mean: Tensor, centre: Tensor) -> Tensor:
    """The mean KL of nodes from their site's prior, its KL from the federation's, and its size."""
    site, federation = (_normal(middle, PRIOR_VARIANCE**0.5) for middle in (site_mean, centre))
    of_nodes = kl_divergence(_normal(mean, (log_variance / 2).exp()), site).sum(1).mean()
    return of_nodes + kl_divergence(site, federation).sum() + site_mean.square().sum() / 2


def adjacency_loss(graph: Graph, z: Tensor, generator: torch.Generator) -> Tensor:
    """The cross-entropy of telling n random edges from n random pairs, by products of `z`."""
    size, stored = graph.num_nodes, len(graph.edge_weight)
    if not stored:
        return z.new_zeros(())
    edges = graph.edges(torch.randint(stored, (size,), generator=generator).to(z.device))[:2]
    pairs = torch.randint(size, (2, size), generator=generator).to(z.device)
    linked, random = ((z[first] * z[second]).sum(1) for first, second in (edges, pairs))
    return softplus(-linked).mean() + softplus(random).mean()


def factor_similarities(means: Tensor, log_variances: Tensor) -> Tensor:
    """1 - JS / ln 2 between the sites' Gaussians, from shape (K, J, d) to (J, K, K)."""
    means, variances = means.transpose(0, 1), log_variances.transpose(0, 1).exp()
    middle = _normal(
        (means.unsqueeze(2) + means.unsqueeze(1)) / 2,
        ((variances.unsqueeze(2) + variances.unsqueeze(1)) / 2).sqrt(),
    )
    one_way = kl_divergence(_normal(means.unsqueeze(2), variances.unsqueeze(2).sqrt()), middle)
    divergence = (one_way + one_way.transpose(1, 2)).sum(3) / 2
    return 1 - divergence / math.log(2)


def mixed_by_factor(weights: Tensor, shares: Tensor) -> Tensor:
    """Each site's mix of stacked `weights`, whose last dimension holds the factors in turn."""
    slices = weights.unflatten(-1, (len(shares), -1))
    return torch.einsum("fkl,l...fd->k...fd", shares, slices).flatten(-2)


class VariationalLoss(SupervisedLoss):
    """The cross-entropy of a `FactorClassifier`, plus the negative evidence bound of its graph.

    Args:
        weight: The term's weight in the objective.
        trains_encoder: Whether the bound's gradient reaches the encoder. In the authors' code it
            moves only the site's prior, and so changes no prediction.
    """

    def __init__(self, weight: float = 1.0, trains_encoder: bool = False) -> None:
        super().__init__(weight)
        self.trains_encoder = trains_encoder

    def build(self, encoder: Encoder, in_channels: int) -> None:
        self.prior = nn.Parameter(torch.zeros(_as_factored(encoder).hidden_width))

    def loss(self, batch: Batch, model: Classifier, targets: Tensor) -> Tensor:
        graph, hidden = batch.graph, model.hidden(batch.graph)
        with torch.set_grad_enabled(self.trains_encoder):
            mean, log_variance = posterior(_as_factored(model), graph, hidden)
        noise = torch.randn(mean.shape, generator=batch.generator).to(mean.device)
        edges = adjacency_loss(graph, mean + noise * (log_variance / 2).exp(), batch.generator)
        centre = batch.need(CENTRE, "FactorAveraging").flatten()
        priors = prior_terms(mean, log_variance, self.prior, centre)
        bound = edges + priors / graph.num_nodes  # The scale of a variational graph autoencoder.
        return known_cross_entropy(model.head(hidden).float(), targets) + bound


class FactorGaussians(SingleUpload):
    """The mean over the site's nodes of their posterior means and log-variances, by factor."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        model = _as_factored(site.encoder)
        nodes = posterior(model, site.graph, model.hidden(site.graph))
        mean, log_variance = (values.mean(0).view(model.factors, -1) for values in nodes)
        return {"mean": mean, "log_variance": log_variance}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return dict.fromkeys(("mean", "log_variance"), tuple(broadcast.shared[CENTRE].shape))


class FactorAveraging(SingleUploadAggregation):
    """Give each site, factor by factor, a mix of the models whose Gaussians are like its own.

    Args:
        sharpness: How strongly like sites are preferred.
        private: Prefixes of parameter names that never leave a site.
    """

    each_round = (SiteWeights(), FactorGaussians())

    def __init__(self, sharpness: float = 10.0, private: Sequence[str] = ("losses.",)) -> None:
        super().__init__(private)
        self.sharpness = sharpness

    def on_setup(self, server: Server) -> None:
        super().on_setup(server)
        model = _as_factored(server.model().encoder)
        require(
            all(
                weight.shape[-1:] == (model.hidden_width,)
                for weight in server.state.weights.values()
            ),
            "FactorAveraging mixes slices of the encoder. List other parameters in its `private`.",
        )
        centre = torch.zeros(model.factors, model.factor_width)
        server.state.shared = server.state.shared | {CENTRE: centre}

    def aggregate(self, server: Server, uploads: Uploads) -> None:
        means, senders = uploads.extras["mean"], range(len(uploads.sites))
        centre = means.sum(0) / (len(means) + PRIOR_VARIANCE)
        server.state.shared = server.state.shared | {CENTRE: centre}
        similarities = factor_similarities(means, uploads.extras["log_variance"])
        shares = (self.sharpness * similarities).softmax(2)
        mixed = {
            name: mixed_by_factor(uploaded, shares) for name, uploaded in uploads.weights.items()
        }
        mixes = (
            {name: by_site[site].clone() for name, by_site in mixed.items()} for site in senders
        )
        self.personalise(server, uploads, mixes)


def _normal(mean: Tensor, deviation: Tensor | float) -> Normal:
    """Unchecked, so that a run that diverges is reported as any other is."""
    return Normal(mean, deviation, validate_args=False)


def _as_factored(encoder: Encoder) -> FactorClassifier:
    require(
        isinstance(encoder, FactorClassifier), "FedIIH needs FactorClassifier as model.encoder."
    )
    assert isinstance(encoder, FactorClassifier)
    return encoder
