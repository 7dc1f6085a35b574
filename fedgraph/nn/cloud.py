"""How clear clusters look where there are none: in one Gaussian cloud of the data's shape.

It is the reference of the gap statistic (Tibshirani, Walther and Hastie 2001).
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.nn.kmeans import confidence, kmeans_for_each

MAX_POINTS, POINTS_PER_CLUSTER, MAX_CLOUDS = 2000, 8, 4


def chance_margin(cloud_confidence: float, nodes: int) -> float:
    """How far the confidence of this many nodes that do form one cloud can exceed the reference."""
    return 0.08 * cloud_confidence + 0.3 / nodes**0.5


def single_cloud(mean: Tensor, second: Tensor, size: int, generator: torch.Generator) -> Tensor:
    """Points of length 1 with a given mean and second moment, along its principal axes."""
    variances, axes = torch.linalg.eigh(second - mean.outer(mean))
    centre, deviations = (mean @ axes).float(), variances.clamp(min=0).sqrt().float()
    cloud = torch.randn(size, len(mean), generator=generator)
    for _ in range(10):  # Giving the points length 1 changes their moments.
        standard = (cloud - cloud.mean(0)) / cloud.std(0).clamp(min=1e-12)
        cloud = normalize(centre + deviations * standard)
    return cloud


def cloud_confidences(
    mean: Tensor, second: Tensor, nodes: int, counts: list[int], generator: torch.Generator
) -> list[float]:
    """The mean confidence that k-means reaches in such a cloud, for each count."""
    size = max(min(nodes, max(MAX_POINTS, POINTS_PER_CLUSTER * max(counts))), 2)
    found = []
    for _ in range(min(max(MAX_POINTS // size, 1), MAX_CLOUDS)):  # One small cloud is too noisy.
        cloud = single_cloud(mean, second, size, generator)
        centres = kmeans_for_each(cloud, counts, generator, steps=6)
        found.append([float(confidence(cloud, anchors).mean()) for anchors in centres])
    return torch.tensor(found).mean(0).tolist()
