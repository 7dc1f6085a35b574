"""Edges that were made from the features always agree with them, so the rows must show clumps."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data.graph import to_matrix, to_tensor
from fedgraph.nn.cloud import cloud_confidences
from fedgraph.nn.kmeans import confidence, kmeans_for_each
from fedgraph.nn.sparse import matmul

COUNTS, SAMPLE_SIZE, DIRECTIONS = [2, 3, 4, 6, 8], 1000, 16
# With fewer, the directions fit the noise, and smoothing would make clumps of it.
FEWEST_ROWS = 2 * DIRECTIONS
# Chance gives a cloud of n sampled rows an excess below this over the root of n, or the least.
MARGIN, LEAST_EXCESS = 0.5, 0.015
# The completeness of a row that lacks an eighth of its values.
NEARLY_FULL = 0.66


def excess_confidence(rows: Tensor, generator: torch.Generator) -> Tensor:
    """For each of `COUNTS`, how much clearer the rows' clusters are than those of one cloud."""
    rows = rows - rows.mean(0)
    rows = rows @ torch.linalg.svd(rows, full_matrices=False).Vh[:DIRECTIONS].T
    constant = float(rows.var(0).sum().sqrt()) / 2 + 1e-12
    rows = normalize(pad(rows, (0, 1), value=constant))  # The cloud lies on the sphere too.
    moments = rows.mean(0).double(), (rows.T @ rows / len(rows)).double()
    cloud = cloud_confidences(*moments, len(rows), COUNTS, generator)
    centres = kmeans_for_each(rows, COUNTS, generator, steps=6)
    return torch.stack([confidence(rows, found).mean() for found in centres]) - torch.tensor(cloud)


class Clumps(Statistic):
    """At a site with made edges, how much clearer its clusters are than those of one cloud."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        made = not site.given.edge_weight.numel() and bool(site.raw.edge_weight.numel())
        excess, sampled = torch.zeros(len(COUNTS)), 0
        if made and site.num_nodes >= FEWEST_ROWS:
            nodes = _fuller(site.sample_nodes(SAMPLE_SIZE), site.scaled.node_weight).cpu().numpy()
            rows = matmul(to_tensor(to_matrix(site.scaled.x)[nodes]), request["basis"].cpu())
            excess, sampled = excess_confidence(rows, site.generator), len(nodes)
        return {
            "excess": excess * sampled,
            "sampled": torch.tensor(sampled),
            "nodes": torch.tensor([site.num_nodes * made, site.num_nodes]),
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"excess": (len(COUNTS),), "sampled": (), "nodes": (2,)}


def _fuller(nodes: Tensor, completeness: Tensor) -> Tensor:
    """Those that lack little, or else the fullest. Empty cells sit at the mean, and so clump."""
    ordered = completeness[nodes].sort(descending=True).values
    return nodes[completeness[nodes] >= ordered[FEWEST_ROWS - 1].clamp(max=NEARLY_FULL)]


def edges_are_made(totals: Tensors) -> bool:
    """Whether most nodes are at sites whose edges join nearest neighbours."""
    return bool(2 * totals["nodes"][0] > totals["nodes"][1])


def has_clumps(totals: Tensors) -> bool:
    sampled = max(float(totals["sampled"]), 1)
    return float(totals["excess"].max()) / sampled > max(MARGIN / sampled**0.5, LEAST_EXCESS)
