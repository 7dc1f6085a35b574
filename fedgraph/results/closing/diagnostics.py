"""Warnings for the two ways in which a good-looking clustering can mean nothing."""

import numpy as np
import torch
from torch import Tensor

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.state import Settings
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data.graph import to_matrix
from fedgraph.metrics.functional import modularity
from fedgraph.steps.filter.choice import SIGNIFICANT, ChosenFilter

EDGE_SAMPLE_SIZE = 5000
# Clusters follow the sites if they keep less than this share of their modularity within sites,
MIN_WITHIN_SITE_SHARE = 0.1
# or if one of cluster and site tells more than this share of the other's entropy.
MAX_SHARED_ENTROPY = 0.85


class NeighbourSimilarity(Statistic):
    """The sum, and sum of squares, of neighbours' feature products, to test for any structure."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        sources, targets = (ends.cpu().numpy() for ends in site.sample_edges(EDGE_SAMPLE_SIZE)[:2])
        x, mean = to_matrix(site.scaled.x), request["mean"].cpu().numpy()
        along_mean = x @ mean.astype(np.float32)
        # (x_i - mean) . (x_j - mean), expanded so that sparse rows stay sparse.
        products = (x[sources] * x[targets]).sum(1) - along_mean[sources] - along_mean[targets]
        centred = torch.from_numpy(products + mean @ mean)
        return {"sum": centred.sum(), "squares": centred.square().sum()}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"sum": (), "squares": ()}


def entropy(counts: Tensor) -> Tensor:
    return torch.special.entr(counts / counts.sum().clamp(min=1)).sum()


def follows_sites(totals: Tensors) -> bool:
    """Whether the clusters of a `ClusterTotals` say little more than which site a node is at."""
    nodes, clusters = totals["sizes"].sum(), entropy(totals["sizes"])
    sites = nodes.log() + totals["size_entropy"] / nodes
    if not min(sites, clusters) > 1e-6:
        return False
    shared = (clusters - totals["own_entropy"] / nodes) / min(sites, clusters)
    within_sites = totals["own_modularity"] / totals["volume"].sum()
    overall = modularity(totals["internal"], totals["volume"])
    return bool(shared > MAX_SHARED_ENTROPY or 0 < overall > within_sites / MIN_WITHIN_SITE_SHARE)


def standard_errors(similarity: Tensors) -> float:
    """From `NeighbourSimilarity`: how much more alike linked nodes are than if shuffled."""
    # Were feature rows shuffled among the nodes, these products would have mean 0 and be
    # uncorrelated. Nothing that was fitted to the edges enters, so the test is not optimistic.
    return float(similarity["sum"] / similarity["squares"].sqrt().clamp(min=1e-30))


def diagnose(server: Server, totals: Tensors, deviations: float | None) -> None:
    """Add the warnings that apply, given the `ClusterTotals` and the neighbours' similarity."""
    warnings, settings, count = server.state.warnings, server.settings, len(server.anchors)
    asked = settings.num_clusters or settings.min_clusters
    if count < asked and (settings.num_clusters or asked != Settings.min_clusters):
        warnings["fewer"] = (
            f"There are {count} clusters, not the {asked} that were asked for: no group of at "
            f"least {settings.min_group_size} nodes at one site chose the others."
        )
    chosen = ChosenFilter.read(server.state)
    edges_are_used = not chosen or chosen.links == "alike"
    if edges_are_used and deviations is not None and deviations < SIGNIFICANT:
        warnings["structure"] = (
            "No community structure was found: linked nodes are no more alike than they would "
            f"be with shuffled features ({deviations:.1f} standard errors; {SIGNIFICANT:.0f} "
            "are needed). Do not rely on these clusters."
        )
    elif follows_sites(totals):
        warnings["sites"] = (
            "The clusters follow the sites: they say little more than where a node is."
        )
        if not settings.center_per_site:
            warnings["sites"] += (
                " If the sites share communities but measure features differently, set "
                "--model.center_per_site true."
            )
