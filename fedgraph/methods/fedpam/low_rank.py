"""FedPAM's server: recover a layer as the low-rank part of all sites' copies of it."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import softshrink

from fedgraph.errors import require
from fedgraph.server import Server, SingleUploadAggregation, Uploads

POWER = 2
FIRST_PENALTY, PENALTY_GROWTH, MAX_PENALTY = 0.01, 1.5, 1e10
TOLERANCE, MAX_STEPS = 1e-6, 200
# A result this much shorter than the plain mean has been shrunk away, not recovered.
MIN_LENGTH = 0.5


def shrink_tensor(stack: Tensor, threshold: float) -> Tensor:
    """Lower by `threshold` the singular values of each slice, after an FFT across the sites."""
    slices = torch.fft.rfft(stack, dim=0)
    # No singular value exceeds its slice's length, which spares most slices the decomposition.
    large = torch.view_as_real(slices).flatten(1).norm(dim=1) > threshold
    left, values, right = torch.linalg.svd(slices[large], full_matrices=False)
    shrunk = torch.zeros_like(slices)
    shrunk[large] = left * (values - threshold).relu().unsqueeze(1) @ right
    return torch.fft.irfft(shrunk, len(stack), dim=0)


def recover(stack: Tensor, sparsity: float) -> tuple[Tensor, Tensor]:
    """The global layer, and each site's weight `a`, by ADMM on `stack` of shape (K, d1, d2).

    It minimises `|L|_TNN + sparsity |E|_1 + sum_k a_k^r |L_k - layer|^2`, where `stack = L + E`.
    """
    low_rank, layer, penalty = stack, stack.mean(0), FIRST_PENALTY
    errors = fit_multiplier = copy_multiplier = torch.zeros_like(stack)
    trust = stack.new_full((len(stack),), 1 / len(stack))
    for _ in range(MAX_STEPS):
        before, pull = (low_rank, errors), trust.view(-1, 1, 1) ** POWER
        copy = shrink_tensor(low_rank + copy_multiplier / penalty, len(stack) / penalty)
        low_rank = (
            2 * pull * layer + penalty * (stack - errors + copy) + fit_multiplier - copy_multiplier
        ) / (2 * pull + 2 * penalty)
        layer = (pull * low_rank).sum(0) / pull.sum()
        errors = softshrink(stack - low_rank + fit_multiplier / penalty, sparsity / penalty)
        # Without the median, the layer is drawn onto one site's copy, which takes all the weight.
        gaps = (low_rank - layer).square().sum((1, 2))
        trust = (gaps + gaps.quantile(0.5) + 1e-12) ** (1 / (1 - POWER))
        trust /= trust.sum()
        residual = stack - low_rank - errors
        fit_multiplier = fit_multiplier + penalty * residual
        copy_multiplier = copy_multiplier + penalty * (low_rank - copy)
        penalty = min(PENALTY_GROWTH * penalty, MAX_PENALTY)
        changes = (residual, low_rank - before[0], errors - before[1])
        if all(change.square().sum() < TOLERANCE for change in changes):
            break
    return layer, trust


class LowRankAggregation(SingleUploadAggregation):
    """In place of `FedAvg` under any method: it discounts sites whose weights stray from the rest.

    A matrix named `weight` is recovered, and its bias takes the same site weights. All other
    parameters are averaged by numbers of nodes.

    Args:
        sparsity: The price of explaining an entry as an error, beta.
        private: Prefixes of parameter names that never leave a site.
    """

    def __init__(self, sparsity: float = 1.0, private: Sequence[str] = ()) -> None:
        super().__init__(private)
        require(sparsity > 0, f"sparsity must be positive, not {sparsity}.")
        self.sparsity = sparsity

    def aggregate(self, server: Server, uploads: Uploads) -> None:
        weights = uploads.mean(uploads.nodes)
        for name, stack in uploads.weights.items():
            if not (name.endswith(".weight") and stack.ndim == 3):
                continue
            layer, trust = recover(stack, self.sparsity)
            if layer.norm() < MIN_LENGTH * stack.mean(0).norm():
                server.state.warnings["low rank"] = (
                    f"LowRankAggregation shrank {name} away in round {server.state.round}, and "
                    "took the mean instead. Raise its sparsity."
                )
                continue
            weights[name] = layer
            if (bias := name.removesuffix("weight") + "bias") in weights:
                weights[bias] = uploads.mean(trust**POWER)[bias]
        server.state.weights = weights
