"""How well the runs of one method agree across seeds."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fedgraph.data.site_data import SiteData
from fedgraph.metrics.functional import adjusted_rand, contingency_table


def save_clusters(path: Path, sites: Sequence[SiteData], clusters: Tensor, split: bool) -> None:
    """Keep each node's cluster. In a `split` graph, another seed puts a node at another site."""
    nodes = [f"{'' if split else site.name}/{node}" for site in sites for node in site.ids.tolist()]
    np.savez_compressed(path, nodes=np.array(nodes), clusters=clusters.numpy())


def agreement(first: Path, second: Path) -> float:
    """The adjusted Rand index of two runs, on the nodes that both have."""
    with np.load(first) as one, np.load(second) as other:
        _, rows, columns = np.intersect1d(one["nodes"], other["nodes"], return_indices=True)
        a, b = torch.from_numpy(one["clusters"][rows]), torch.from_numpy(other["clusters"][columns])
    return float(adjusted_rand(contingency_table(a, b, int(b.max()) + 1, int(a.max()) + 1)))


def seed_agreements(paths: Sequence[Path]) -> list[float | None]:
    """For each of a method's runs, its mean agreement with the others. None if there is none."""
    found: list[list[float]] = [[] for _ in paths]
    for (one, first), (other, second) in combinations(enumerate(paths), 2):
        if first.exists() and second.exists():
            value = agreement(first, second)
            found[one].append(value)
            found[other].append(value)
    return [float(np.mean(agreements)) if agreements else None for agreements in found]
