"""Damage to a site's features and edges, for robustness studies."""

from dataclasses import astuple, dataclass

import numpy as np
import scipy.sparse as sp

from fedgraph.data.matrices import Matrix, undirected
from fedgraph.errors import require


@dataclass(frozen=True)
class Perturbation:
    """Shares, from 0 to 1, of each site's data to damage.

    Args:
        feature_noise: Non-zero feature values that move to other nodes of the same column.
        edge_noise: Edges that are replaced by edges between random nodes of the site.
        feature_sparsity: Non-zero feature values that are set to zero.
        edge_sparsity: Edges that are removed.
    """

    feature_noise: float = 0.0
    edge_noise: float = 0.0
    feature_sparsity: float = 0.0
    edge_sparsity: float = 0.0

    def __post_init__(self) -> None:
        require(
            all(0 <= share <= 1 for share in astuple(self)), f"{self} needs shares from 0 to 1."
        )


def perturb(
    x: Matrix, adjacency: sp.csr_array, shares: Perturbation, seed: int
) -> tuple[Matrix, sp.csr_array]:
    """Damaged copies of the features and the edges."""
    rng = np.random.default_rng(seed)
    damaged = _damage_features(sp.csc_array(x, copy=True), shares, rng)
    edges = sp.triu(adjacency, format="coo")
    ends = np.stack([edges.row, edges.col])
    rewired = rng.random(edges.nnz) < shares.edge_noise
    ends[:, rewired] = rng.integers(x.shape[0], size=(2, rewired.sum()))
    kept = rng.random(edges.nnz) >= shares.edge_sparsity
    adjacency = undirected(ends[0, kept], ends[1, kept], x.shape[0], edges.data[kept])
    return (damaged.toarray() if isinstance(x, np.ndarray) else damaged), adjacency


def _damage_features(
    x: sp.csc_array, shares: Perturbation, rng: np.random.Generator
) -> sp.csr_array:
    moving = rng.random(x.nnz) < shares.feature_noise
    for column in np.flatnonzero(np.diff(x.indptr)):
        span = slice(x.indptr[column], x.indptr[column + 1])
        rows, moves = x.indices[span], moving[span]
        free = np.setdiff1d(np.arange(x.shape[0]), rows[~moves], assume_unique=True)
        rows[moves] = rng.choice(free, moves.sum(), replace=False)
    x.data[rng.random(x.nnz) < shares.feature_sparsity] = 0
    x.eliminate_zeros()
    return x.tocsr()
