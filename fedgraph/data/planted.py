"""Synthetic graphs with known communities."""

import numpy as np

from fedgraph.data.matrices import undirected
from fedgraph.data.site_data import SiteData


def planted_graph(
    num_nodes: int = 1000,
    num_communities: int = 5,
    num_features: int = 32,
    degree: float = 10.0,
    homophily: float = 0.85,
    noise: float = 1.5,
    circle_size: int | None = None,
    seed: int = 0,
    sample: int = 0,
) -> SiteData:
    """A graph of equal communities whose features are Gaussian around a community centre.

    Args:
        num_nodes: The number of nodes.
        num_communities: The number of communities.
        num_features: The number of features.
        degree: The mean degree, before repeated edges are merged.
        homophily: The share of edges drawn inside a community; the rest join any two nodes.
        noise: The deviation of features around their centre. The centres have deviation 1.
        circle_size: If given, the inside edges stay within circles of this many members. A
            Louvain split then deals out circles, and each client holds several communities.
        seed: The seed of the communities.
        sample: Graphs that differ only in this number are other nodes of the same communities.
    """
    centres = np.random.default_rng(seed).standard_normal((num_communities, num_features))
    rng = np.random.default_rng([seed, sample, 1])
    labels = np.arange(num_nodes) % num_communities
    x = rng.standard_normal((num_nodes, num_features), np.float32)
    x *= noise
    for community, centre in enumerate(centres):
        x[community::num_communities] += centre

    num_edges = round(num_nodes * degree / 2)
    sources, targets = rng.integers(num_nodes, size=(2, num_edges), dtype=np.int32)
    inside = slice(round(homophily * num_edges))
    rank, community = np.divmod(sources[inside], num_communities)
    members = (num_nodes - community - 1) // num_communities + 1
    first = rank - rank % circle_size if circle_size else 0
    last = np.minimum(first + circle_size, members) if circle_size else members
    targets[inside] = rng.integers(first, last, dtype=np.int32) * num_communities + community

    adjacency = undirected(sources, targets, num_nodes)
    graph = SiteData("planted", np.arange(num_nodes), adjacency, matrix=x)
    return graph.with_labels(labels, np.ones(num_nodes, bool))
