"""The node loss as printed (Eq. 8)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.core.loss import Batch, ContrastiveLoss


def paper_node_loss(z: Tensor, h: Tensor, temperature: float, block_size: int = 512) -> Tensor:
    """Eq. 8, summed over nodes: each row of `z` must pick its own row out of all of `h`.

    The result is exact, but only `block_size` rows of the n x n similarities exist at a time.
    """
    queries, keys = normalize(z) / temperature, normalize(h)
    return _SummedLogPartition.apply(queries, keys, block_size) - (queries * keys).sum()


class PaperNodeLoss(ContrastiveLoss):
    """Make a node's two views agree, against all other nodes of the batch.

    Args:
        weight: The term's weight in the objective, lambda.
        temperature: The divisor of cosines, tau.
        block_size: How many rows of similarities to hold in memory at once.
    """

    def __init__(
        self, weight: float = 1.0, temperature: float = 1.0, block_size: int = 512
    ) -> None:
        super().__init__(weight, temperature)
        self.block_size = block_size

    def forward(self, batch: Batch) -> Tensor:
        return paper_node_loss(batch.z, batch.h, self.temperature, self.block_size)


class _SummedLogPartition(torch.autograd.Function):
    """The sum over i of logsumexp over j of `queries[i] . keys[j]`.

    The result is a scalar, so each block's gradient can be taken while the block is in memory.
    """

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, block_size: int) -> Tensor:
        total = queries.new_zeros(())
        query_gradient, key_gradient = torch.empty_like(queries), torch.zeros_like(keys)
        for start in range(0, len(queries), block_size):
            block = slice(start, start + block_size)
            logits = (queries[block] @ keys.T).to(queries.dtype)
            peak = logits.amax(1, keepdim=True)
            partition = logits.sub_(peak).exp_().sum(1, keepdim=True)
            total += (partition.log() + peak).sum()
            softmax = logits.div_(partition)
            query_gradient[block] = softmax @ keys
            key_gradient.addmm_(softmax.T, queries[block])
        ctx.save_for_backward(query_gradient, key_gradient)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        query_gradient, key_gradient = ctx.saved_tensors
        return gradient * query_gradient, gradient * key_gradient, None
