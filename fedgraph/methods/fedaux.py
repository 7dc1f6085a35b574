"""FedAux (Zhuo, Zhan and Yu, NeurIPS 2025)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fedgraph.data import Graph
from fedgraph.errors import require
from fedgraph.methods.networks import GCNEncoder
from fedgraph.server import Server, SingleUploadAggregation, Uploads

MAX_NODES_OF_FULL_KERNEL = 20_000


def projection_scores(h: Tensor, projection: Tensor) -> Tensor:
    """Each node's place on the projection vector, in units of the longest embedding."""
    return h @ projection / h.norm(dim=1).max().clamp(min=1e-12)


def full_kernel_mean(h: Tensor, scores: Tensor, sigma: float) -> Tensor:
    """For each node, the mean of all embeddings under a Gaussian kernel on the scores."""
    return (-((scores.unsqueeze(1) - scores) / sigma).square()).softmax(1) @ h


def windowed_kernel_mean(h: Tensor, scores: Tensor, sigma: float, window: int) -> Tensor:
    """The same over the node itself and the `window / 2` ranks on either side, where they exist."""
    order = scores.argsort(stable=True)
    offsets = torch.arange(-(window // 2), window // 2 + 1, device=h.device)
    ranks = order.argsort().unsqueeze(1) + offsets
    neighbours = order[ranks.clamp(0, len(h) - 1)]
    logits = -((scores.unsqueeze(1) - scores[neighbours]) / sigma).square()
    kernel = logits.masked_fill((ranks < 0) | (ranks >= len(h)), -torch.inf).softmax(1)
    return (kernel.unsqueeze(2) * nn.functional.embedding(neighbours, h)).sum(1)


def mixing_weights(projections: Tensor, sharpness: float) -> Tensor:
    """Row k says how much of each site's model site k receives."""
    unit = normalize(projections)
    return (sharpness * unit @ unit.T).softmax(1)


class AuxEncoder(GCNEncoder):
    """A GCN's embedding, joined with the mean of those that lie near it on a learned line.

    Args:
        widths: The output width of each layer. Embeddings are twice as wide as the last.
        unit_length: Whether to scale embeddings to length 1.
        dropout: The share of hidden values to drop in training.
        sigma: The bandwidth of the kernel.
        window: The neighbours in rank that the kernel covers, m; null takes all, at quadratic cost.
    """

    def __init__(
        self,
        widths: Sequence[int] = (128, 32),
        unit_length: bool = True,
        dropout: float = 0.0,
        sigma: float = 1.0,
        window: int | None = 8,
    ) -> None:
        super().__init__(widths, unit_length, dropout, he_start=True)
        require(sigma > 0 and (window is None or window > 0), "sigma and window must be positive.")
        self.sigma, self.window, self.width = sigma, window, 2 * widths[-1]

    def build(self, in_channels: int) -> None:
        super().build(in_channels)
        # At the length of a standard normal draw, steps are too small to tell sites apart by it.
        self.projection = nn.Parameter(normalize(torch.randn(self.widths[-1]), dim=0))

    def convolve(self, graph: Graph) -> Tensor:
        require(
            self.window or graph.num_nodes <= MAX_NODES_OF_FULL_KERNEL,
            f"FedAux's full kernel takes at most {MAX_NODES_OF_FULL_KERNEL:,} nodes at a site. "
            "Set --model.encoder.window.",
        )
        h = super().convolve(graph)
        scores = projection_scores(h, self.projection).float()
        if self.window:
            return torch.cat([h, windowed_kernel_mean(h, scores, self.sigma, self.window)], dim=1)
        return torch.cat([h, full_kernel_mean(h, scores, self.sigma)], dim=1)


class PersonalisedAveraging(SingleUploadAggregation):
    """Give each site a mix of the models whose projection vectors are like its own.

    Sites are known by name. One that did not train gets the plain mean.

    Args:
        sharpness: How strongly like sites are preferred, alpha. At 0 all get the plain mean.
        private: Prefixes of parameter names that never leave a site.
    """

    def __init__(self, sharpness: float = 10.0, private: Sequence[str] = ()) -> None:
        super().__init__(private)
        self.sharpness = sharpness

    def aggregate(self, server: Server, uploads: Uploads) -> None:
        projections = uploads.weights[self.parameter(server, "projection", "AuxEncoder")]
        mixes = map(uploads.mean, mixing_weights(projections, self.sharpness))
        self.personalise(server, uploads, mixes)
