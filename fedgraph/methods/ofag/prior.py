"""A distribution over graphs with known clusters, broad enough to stand in for real ones."""

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.preprocessing import normalize, scale

from fedgraph.data.graph import undirected

LATENT_WIDTH = 16
POSITION_WIDTH = 4
PAIRS_FOR_DENSITY = 20_000


def sample_graph(rng: Generator, homophily: float) -> tuple[np.ndarray, sp.csr_array, np.ndarray]:
    """One graph's features, adjacency and clusters. About `homophily` of its edges stay in one."""
    clusters = sample_clusters(rng, int(log_uniform(rng, 200, 600)), int(rng.integers(2, 11)))
    x = sample_features(rng, clusters, int(log_uniform(rng, 16, 256)))
    adjacency = sample_edges(rng, edge_logits(rng, clusters, x, homophily), log_uniform(rng, 2, 30))
    return x, rewire(rng, adjacency, rng.uniform(0, 0.05)), clusters


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_clusters(rng: Generator, num_nodes: int, count: int) -> np.ndarray:
    """Clusters in Dirichlet proportions, with at least two nodes each."""
    shares = rng.dirichlet(np.full(count, log_uniform(rng, 0.3, 10)))
    return np.repeat(np.arange(count), 2 + rng.multinomial(num_nodes - 2 * count, shares))


def sample_features(rng: Generator, clusters: np.ndarray, width: int) -> np.ndarray:
    """Student-t latents through a random network, as columns of four kinds, then damaged."""
    centres = log_uniform(rng, 0.1, 0.7) * rng.standard_normal((clusters.max() + 1, LATENT_WIDTH))
    x = centres[clusters] + rng.standard_t(rng.uniform(3, 30), (len(clusters), LATENT_WIDTH))
    for layer in range(rng.integers(1, 4)):
        x = scale((np.tanh(x) if layer else x) @ rng.standard_normal((x.shape[1], width)))
    irrelevant = rng.random(width) < rng.uniform(0, 0.5)
    x[:, irrelevant] = rng.standard_normal((len(x), irrelevant.sum()))

    kinds = rng.choice(4, width, p=rng.dirichlet(np.ones(4)))
    binary, categorical, counts = (x[:, kinds == kind] for kind in (1, 2, 3))
    one_hot = np.digitize(categorical, [-0.5, 0.5])[..., None] == np.arange(3)
    columns = [
        x[:, kinds == 0],
        binary > rng.uniform(0, 2, binary.shape[1]),
        one_hot.reshape(len(x), -1),
        rng.poisson(np.exp(counts.clip(max=2) - 1)),
    ]
    x = rng.permutation(np.hstack(columns), axis=1)[:, :width] * rng.lognormal(0, 0.25, width)
    return x * (rng.random(x.shape) >= rng.uniform(0, 0.5))


def edge_logits(
    rng: Generator, clusters: np.ndarray, x: np.ndarray, homophily: float
) -> np.ndarray:
    """Block affinity, degree propensity, latent position and feature similarity, for all pairs."""
    shares = np.bincount(clusters) / len(clusters)
    noise = rng.normal(0, 0.25, (len(shares), len(shares)))
    # With this term alone, the given share of a sparse graph's edges lies within clusters.
    within = logit(homophily) - logit(shares @ shares)
    affinity = noise + noise.T + within * np.eye(len(shares))
    propensity = rng.normal(0, rng.uniform(0, 1.2), len(clusters))
    positions = normalize(rng.standard_normal((len(clusters), POSITION_WIDTH)))
    # Strong positions make a graph locally dense and slow to mix, as real ones are.
    gains = rng.uniform(0, [16, 2]) ** 0.5
    similar = np.hstack([gains[0] * positions, gains[1] * normalize(x)])
    return affinity[clusters][:, clusters] + propensity + propensity[:, None] + similar @ similar.T


def sample_edges(rng: Generator, logits: np.ndarray, mean_degree: float) -> sp.csr_array:
    """Independent edges, with the logits shifted to give the mean degree."""
    sources, targets = np.triu_indices(len(logits), 1)
    pairs = logits[sources, targets]
    some, density = rng.choice(pairs, PAIRS_FOR_DENSITY), mean_degree / (len(logits) - 1)
    shift = brentq(lambda shift: expit(some + shift).mean() - density, -50, 50, xtol=1e-3)
    linked = rng.random(len(pairs)) < expit(pairs + shift)
    return undirected(sources[linked], targets[linked], len(logits))


def rewire(rng: Generator, adjacency: sp.csr_array, share: float) -> sp.csr_array:
    """Move one end of the given share of the edges to a random node."""
    sources, targets = sp.triu(adjacency).nonzero()
    moved = rng.random(len(targets)) < share
    targets[moved] = rng.integers(adjacency.shape[0], size=moved.sum())
    return undirected(sources, targets, adjacency.shape[0])
