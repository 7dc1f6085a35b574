"""Warnings for the ways in which a good-looking clustering can mean nothing."""

import torch
from torch import Tensor

from fedgraph.core.messages import Tensors, Totals
from fedgraph.core.server import Server
from fedgraph.core.state import Settings
from fedgraph.core.statistic import Statistic
from fedgraph.metrics.functional import modularity
from fedgraph.results.edit_log import EditLog
from fedgraph.steps.bare.step import ByEdgesAlone
from fedgraph.steps.count.candidates import over_complete
from fedgraph.steps.count.merging import ChosenCount
from fedgraph.steps.filter.choice import SIGNIFICANT, ChosenFilter, links_of
from fedgraph.steps.filter.edge_moments import Covariances, EdgeMoments

DIRECTIONS = 64
# The variance of collapsed embeddings is below this share of their squared length.
COLLAPSED = 1e-3
# Clusters follow the sites if they have this modularity, and under this share of it within sites,
MIN_MODULARITY, MIN_WITHIN_SITE_SHARE = 0.1, 0.1
# or if one of cluster and site tells more than this share of the other's entropy.
MAX_SHARED_ENTROPY = 0.85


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
    only_by_site = overall > max(MIN_MODULARITY, float(within_sites) / MIN_WITHIN_SITE_SHARE)
    return bool(shared > MAX_SHARED_ENTROPY or only_by_site)


def edge_test(server: Server) -> dict[Statistic, Tensors]:
    """For a method that has not tested the edges, that test in random directions."""
    if ChosenFilter.read(server.state):
        return {}
    width = server.state.space.up_to_mixing().width(server.schema.width)
    draws = torch.randn(width, min(width, DIRECTIONS), generator=server.generator("edge test"))
    basis = torch.linalg.qr(draws).Q.contiguous()
    return {EdgeMoments(): {"basis": basis, "per_site": torch.tensor(False)}}


def has_collapsed(points: Tensor, weights: Tensor) -> bool:
    """Whether groups of embeddings from all sites lie at one point, up to a trace."""
    shares = weights / weights.sum()
    spread = shares @ (points - shares @ points).square().sum(1)
    return len(points) > 1 and bool(spread <= COLLAPSED * shares @ points.square().sum(1))


def diagnose(server: Server, totals: Totals) -> None:
    """Add the warnings that apply, from `ClusterTotals`, `SlotSums` and any `edge_test`."""
    warnings, settings, count = server.state.warnings, server.settings, len(server.anchors)
    if "SlotSums" in totals and has_collapsed(*over_complete(totals["SlotSums"])):
        warnings.pop("count", None)
        warnings["collapse"] = (
            "The embeddings have collapsed: the encoder maps all nodes to nearly one point, so the "
            "clusters mean nothing. Lower the rate of --model.optimizer, or check the losses."
        )
        return
    asked = settings.num_clusters or settings.min_clusters
    is_asked = settings.num_clusters or asked != Settings.min_clusters
    if count < asked and is_asked and not EditLog.of(server.state.shared).reshaped:
        warnings["fewer"] = (
            f"There are {count} clusters, not the {asked} that were asked for: no group of at "
            f"least {settings.min_group_size} nodes at one site chose the others."
        )
    if warning := _structure_warning(server, totals):
        warnings["structure"] = warning
    if server.schema.width and follows_sites(totals["ClusterTotals"]):
        warnings["sites"] = (
            "The clusters follow the sites: they say little more than where a node is. The data "
            "cannot settle whether the sites hold different communities or measure differently."
        )


def _structure_warning(server: Server, totals: Totals) -> str:
    if found := ByEdgesAlone.read(server.state):
        return (
            f"No clear community structure was found: the modularity of {found.modularity:.2f} is "
            "about what a random graph with these degrees has. Do not rely on these clusters."
        ) * (found.modularity < found.by_chance and not server.settings.num_clusters)
    if moments := totals.get("EdgeMoments"):
        deviations = Covariances.from_totals(moments).pooled_deviations()
        return (
            "No community structure was found: linked nodes are not clearly more alike than they "
            f"would be with shuffled features ({deviations:.1f} standard errors; "
            f"{SIGNIFICANT:.0f} are needed). Do not rely on these clusters."
        ) * (deviations < SIGNIFICANT)
    if links_of(server.state) != "silent":
        return ""
    chosen, rest = ChosenCount.read(server.state), "The clusters come from the features alone."
    is_one = len(server.anchors) == 1 and bool(chosen and chosen.best == 1)
    if (filtered := ChosenFilter.read(server.state)) and filtered.made_edges:
        return "No community structure was found in the features, so all nodes form one." * is_one
    if is_one:
        rest = "The features show no clusters either, so all nodes form one community."
    return (
        "No community structure was found in the edges: they say too little about which nodes are "
        f"alike. {rest}"
    )
