"""Negatives from the whole federation, at a cost that does not depend on its size."""

from torch import Tensor

from fedgraph.core.loss import Batch

MEAN, SECOND_MOMENT = "embedding_mean", "embedding_second_moment"


def log_mean_similarity(
    u: Tensor, mean: Tensor, second_moment: Tensor, temperature: float
) -> Tensor:
    """log D(u): the second-order expansion of `log mean_j exp(u . h_j / tau)`, for each row of `u`.

    D is at least 1/2, since `1 + t + t^2 / 2` is. The expansion is unfit for a tau well below 1.
    """
    slope = u @ (second_moment * (0.5 / temperature**2)) + mean / temperature
    return (u * slope).sum(-1).log1p()


def moments(batch: Batch) -> tuple[Tensor, Tensor]:
    """The mean and second moment of all sites' embeddings."""
    return batch.need(MEAN, "EmbeddingMoments"), batch.need(SECOND_MOMENT, "EmbeddingMoments")
