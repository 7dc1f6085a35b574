"""Score the federation's current model. Clustering reads labels here, and nowhere else."""

import numpy as np
import torch
from torch import Tensor

from fedgraph.data.site_data import SiteData
from fedgraph.metrics import GraphScores, LabelScores
from fedgraph.run.federation import Federation
from fedgraph.steps.between.links import at_remote_ends, remote_links

# A site's adjacency and, if it has edges to other sites, their `remote_links`.
Edges = tuple[Tensor, Tensor | None]


def score_federation(
    federation: Federation, clusters: list[Tensor] | None = None, count: int = 0
) -> dict[str, float]:
    """The scores of the model in `federation.state`, or of other clusters of the same sites."""
    if clusters is None:
        clusters = [federation.embed(site).clusters for site in federation.sites]
    clusters = [found.to(federation.trainer.strategy.root_device) for found in clusters]
    graphs = [site.prepare(federation.model_for(site)).raw for site in federation.sites]
    count = count or len(federation.anchors)
    theirs = at_remote_ends(federation.sites, clusters, federation.gather)
    edges: list[Edges] = [
        (graph.adjacency, remote_links(graph, found, heard, count))
        for graph, found, heard in zip(graphs, clusters, theirs, strict=True)
    ]
    return _score(federation, clusters, edges, count)


def score_floors(federation: Federation) -> dict[str, float]:
    """What putting all nodes into one cluster would score."""
    clusters = [torch.zeros_like(federation.embed(site).clusters) for site in federation.sites]
    return _score(federation, clusters, [], 1)


def _score(
    federation: Federation, clusters: list[Tensor], edges: list[Edges], count: int
) -> dict[str, float]:
    data, device = federation.data.sites, federation.trainer.strategy.root_device
    classes = sorted(set(federation.gather(lambda: [c for site in data for c in site.classes])))
    return score_sites(data, clusters, edges, count, classes, device)


def score_sites(
    data: list[SiteData],
    clusters: list[Tensor],
    edges: list[Edges],
    num_clusters: int,
    classes: list[str],
    device: torch.device | str = "cpu",
) -> dict[str, float]:
    """All scores of the given sites' clusters; under DDP, of the sites of all processes."""
    by_label = LabelScores(len(classes), num_clusters).to(device)
    by_edges = GraphScores(num_clusters).to(device)
    # A process with no sites, or no labels, must still take part in each metric's sum.
    nobody = torch.zeros(0, dtype=torch.long, device=device)
    by_label.update(nobody, nobody)
    by_edges.update(nobody, torch.zeros(0, 0, device=device).to_sparse_csr())
    for site, found in zip(data, clusters, strict=True):
        if site.labels is not None:
            by_label.update(found, class_numbers(site, classes).to(device))
    for found, (adjacency, across) in zip(clusters, edges, strict=False):
        by_edges.update(found, adjacency, across)
    scores = (by_label.compute() if classes else {}) | by_edges.compute()
    return {name: float(value) for name, value in scores.items()}


def class_numbers(site: SiteData, classes: list[str]) -> Tensor:
    """Each node's position in `classes`, or -1 if it has no label."""
    if site.labels is None:
        return torch.full((site.num_nodes,), -1)
    position = {name: number for number, name in enumerate(classes)}
    # The last entry serves the code -1, which marks a node with no label.
    return torch.from_numpy(np.array([*(position[name] for name in site.classes), -1])[site.labels])
