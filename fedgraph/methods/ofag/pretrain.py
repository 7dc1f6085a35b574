"""`fedgraph pretrain`: the hyperspherical objective, on graphs from the prior."""

import math
import os
import time
from pathlib import Path

import numpy as np
import torch
from sklearn.preprocessing import normalize as unit_rows
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize
from tqdm import trange

from fedgraph.data.graph import Graph, to_tensor
from fedgraph.errors import require
from fedgraph.methods.ofag.network import FilterTransformer, filter_responses, write_network
from fedgraph.methods.ofag.prior import sample_graph
from fedgraph.nn.kmeans import group_sums
from fedgraph.seeding import derive_seed, seeded

# At 0.1, graphs with little signal reward a collapse of the embeddings.
TEMPERATURE, DISPERSION_WEIGHT = 0.2, 0.1
RANK, HELD_OUT_GRAPHS = 32, 16
CLUSTERS_PER_TASK, NODES_PER_CLUSTER = 5, 20

Task = tuple[Tensor, Tensor]


def hyperspherical_loss(z: Tensor, clusters: Tensor, temperature: float, weight: float) -> Tensor:
    """Compactness of unit `z` around its clusters' prototypes, plus their weighted dispersion.

    A node is left out of its own prototype: in a small sample, noise would otherwise score well.
    """
    count = int(clusters.max()) + 1
    sums = group_sums(z, clusters, count)
    prototypes = normalize(sums)
    to_others = (z * normalize(sums[clusters] - z)).sum(1, keepdim=True)
    cosines = (z @ prototypes.T).scatter(1, clusters.unsqueeze(1), to_others)
    compactness = cross_entropy(cosines / temperature, clusters)
    others = (prototypes @ prototypes.T / temperature).masked_fill(torch.eye(count) > 0, -math.inf)
    return compactness + weight * (others.logsumexp(1).mean() - math.log(count - 1))


def sample_task(rng: np.random.Generator, order: int, homophily: tuple[float, float]) -> Task:
    """The filter responses and clusters of some nodes of a new graph.

    The features are principal components, as `SpectralStart` hands them to a site's encoder.
    """
    x, adjacency, clusters = sample_graph(rng, rng.uniform(*homophily))
    x = unit_rows(x)
    x = unit_rows(x @ np.linalg.eigh(np.cov(x.T)).eigenvectors[:, -RANK:])
    responses = filter_responses(Graph(to_tensor(x - x.mean(0)), to_tensor(adjacency)), order)
    # The network is the costly part, so it reads a few clusters, with enough nodes for prototypes.
    sizes = np.bincount(clusters)
    chosen = rng.choice(len(sizes), min(len(sizes), CLUSTERS_PER_TASK), False, sizes / len(x))
    nodes = np.concatenate(
        [
            rng.permutation(np.flatnonzero(clusters == cluster))[:NODES_PER_CLUSTER]
            for cluster in chosen
        ]
    )
    return responses[nodes], torch.from_numpy(np.unique(clusters[nodes], return_inverse=True)[1])


def pretrain(
    output: str,
    steps: int = 2000,
    graphs_per_step: int = 2,
    learning_rate: float = 0.003,
    min_homophily: float = 0.8,
    max_homophily: float = 0.98,
    order: int = 10,
    width: int = 16,
    layers: int = 2,
    seed: int = 0,
) -> None:
    """Train OFAG's network on synthetic graphs. The defaults made the shipped weights.

    Args:
        output: A new JSON file for the weights and their recipe.
        steps: Steps of AdamW, with cosine decay.
        graphs_per_step: New graphs in each step.
        learning_rate: The first step's.
        min_homophily: The least share of a graph's edges that lie within clusters.
        max_homophily: The greatest such share.
        order: The most hops of the filters.
        width: The width of a token.
        layers: The number of Transformer layers.
        seed: The seed of the graphs and of the starting weights.
    """
    recipe = {name: value for name, value in locals().items() if name != "output"}
    for name, value in recipe.items():
        require(value > 0 or name == "seed", f"--{name} must be positive, not {value}.")
    homophily = (min_homophily, max_homophily)
    require(
        min_homophily <= max_homophily < 1, "--max_homophily must be from the least to below 1."
    )
    path = Path(output)
    require(not path.exists(), f"{path} exists. Choose a new file, so that nothing is overwritten.")
    path.parent.mkdir(parents=True, exist_ok=True)
    require(os.access(path.parent, os.W_OK), f"The folder of {path} cannot be written to.")

    started = time.process_time()
    with seeded(torch.device("cpu"), seed, "network"):
        network = FilterTransformer(order, width, layers)
    rng, held_out_rng = (np.random.default_rng(derive_seed(key)) for key in (seed, "held out"))
    held_out = [sample_task(held_out_rng, order, homophily) for _ in range(HELD_OUT_GRAPHS)]
    with torch.no_grad():
        before = float(mean_loss(network, held_out))
    optimizer = torch.optim.AdamW(network.parameters(), learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in trange(steps, desc="Steps", unit="step"):
        optimizer.zero_grad()
        for _ in range(graphs_per_step):
            mean_loss(network, [sample_task(rng, order, homophily)]).div(graphs_per_step).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        after = float(mean_loss(network, held_out))
    seconds = round(time.process_time() - started)
    write_network(
        path, network, recipe | {"held_out_loss": [before, after], "cpu_seconds": seconds}
    )
    print(f"The loss on held-out graphs went from {before:.3f} to {after:.3f}. Wrote {path}")


def mean_loss(network: FilterTransformer, tasks: list[Task]) -> Tensor:
    losses = [
        hyperspherical_loss(network(responses), clusters, TEMPERATURE, DISPERSION_WEIGHT)
        for responses, clusters in tasks
    ]
    return torch.stack(losses).mean()
