"""The server's last step under any method: describe the final clusters from totals."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Tensors, Totals, json_to_tensor
from fedgraph.core.server import Server
from fedgraph.core.shared import ClusterIds
from fedgraph.core.state import Record, ServerState
from fedgraph.core.statistic import Statistic
from fedgraph.metrics.functional import conductance, modularity
from fedgraph.results.closing.diagnostics import diagnose, edge_test
from fedgraph.results.closing.novelty import NoveltyCounts, WordCounts, usual_of
from fedgraph.results.closing.totals import (
    ClusterTotals,
    FeatureSums,
    NumberSums,
    SharedWords,
    SiteSizes,
    shared_cells,
)
from fedgraph.results.describe.columns import number_columns, word_columns
from fedgraph.results.describe.profile import COUNTS, Profile
from fedgraph.results.describe.words import tallies
from fedgraph.results.novelty import Calibration
from fedgraph.results.refresh.carry import Lineage
from fedgraph.results.result import Cluster
from fedgraph.results.stability.alternatives import alternatives
from fedgraph.steps.between.meeting import are_linked
from fedgraph.steps.between.telling import NeighbourClusters
from fedgraph.steps.columns.scaled import Scaling
from fedgraph.steps.count.candidates import SlotSums, slot_request
from fedgraph.steps.filter.edge_moments import EdgeMoments

MAX_PROFILE_CELLS = 2**22
FEATURES_PER_CLUSTER = 8
# The warnings that concern every site, and name none.
FOR_SITES = ("structure", "sites", "count", "untrained", "collapse", "size")


@dataclass(frozen=True)
class ClusterSummary(Record):
    """The final clusters, as far as totals describe them.

    Attributes:
        sizes: Each cluster's nodes, without the groups that sites withheld.
        scores: Modularity and conductance.
        site_sizes: The sizes at each site, unless aggregation is secure.
        features: For each cluster, pairs of a column and its difference from everyone's mean.
        links: The edge weight between each two clusters.
        clusters: Each cluster's description, with words only from the sites that share theirs.
        sharing: Those sites.
    """

    key = "summary"

    sizes: list[int] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    site_sizes: dict[str, list[int]] = field(default_factory=dict)
    features: list[list[list[float]]] = field(default_factory=list)
    links: list[list[float]] = field(default_factory=list)
    clusters: list[Cluster] = field(default_factory=list)
    sharing: list[str] = field(default_factory=list)


def distinctive_features(sums: Tensor, sizes: Tensor, columns: Tensor) -> list[list[list[float]]]:
    """For each cluster, the columns whose mean differs most from everyone's, and by how much."""
    differences = sums / sizes.clamp(min=1).unsqueeze(1) - sums.sum(0) / sizes.sum().clamp(min=1)
    top = differences.abs().topk(min(FEATURES_PER_CLUSTER, len(columns))).indices
    return torch.stack([columns[top].double(), differences.gather(1, top)], dim=2).tolist()


class DescribeClusters(ServerCallback):
    """Drop the anchors that no group of nodes chose, and describe the others in two exchanges.

    It leaves a `ClusterSummary`, and adds to the model what a site needs for stability and novelty.
    """

    needs_features = False

    def __init__(self, by_site: bool) -> None:
        self.by_site = (SiteSizes(), SharedWords()) if by_site else ()
        self.on_demand = (
            *(ClusterTotals(), NumberSums(), WordCounts(), FeatureSums(), SlotSums()),
            *(EdgeMoments(), NoveltyCounts(), NeighbourClusters(), *self.by_site),
        )

    def on_finish(self, server: Server) -> None:
        state, totals = server.state, self._describing_totals(server)
        used = totals["ClusterTotals"]["sizes"] > 0
        if used.any() and not used.all() and not ClusterIds.of(state.shared):
            state.anchors = server.anchors[used]
            totals = self._describing_totals(server)
        counts, features = totals["ClusterTotals"], []
        counts["internal"], sizes = counts["links"].diag(), counts["sizes"]

        if "FeatureSums" in totals and used.any():
            sums, scaling = totals["FeatureSums"]["sums"], state.space.find(Scaling)
            columns = scaling.columns if scaling else torch.arange(sums.shape[1])
            features = distinctive_features(sums[:, : len(columns)], sizes, columns)
        _calibrate_novelty(server, totals)
        if "SlotSums" in totals and (others := alternatives(server, totals["SlotSums"])):
            state.shared = state.shared | others.to_shared()

        edges = (counts["internal"], counts["volume"])
        words = shared_cells(totals.get("SharedWords", {}), len(sizes))
        ClusterSummary(
            sizes.long().tolist(),
            {"modularity": float(modularity(*edges)), "conductance": float(conductance(*edges))},
            {site: sent.tolist() for site, sent in totals.get("SiteSizes", {}).items()},
            features,
            counts["links"].tolist(),
            _describe(server, totals, words),
            list(words),
        ).write(state)
        diagnose(server, totals)
        tell_sites(state, sizes)

    def _describing_totals(self, server: Server) -> Totals:
        space, schema = server.state.space, server.schema
        asked = (*[NeighbourClusters()] * are_linked(server), ClusterTotals(), *self.by_site)
        requests: dict[Statistic, Tensors] = {statistic: {} for statistic in asked}
        if schema.width:
            generator = server.generator("stability slots")
            requests[SlotSums()] = slot_request(server.anchors, len(server.anchors), generator)
            requests |= edge_test(server)
        if len(number_columns(schema, space)):
            requests[NumberSums()] = {}
        if word_columns(schema, space):
            requests[WordCounts()] = {}
        width = space.up_to_mixing().width(schema.width)
        if 0 < len(server.anchors) * width <= MAX_PROFILE_CELLS:
            requests[FeatureSums()] = {"width": torch.tensor(width)}
        no_numbers = {"sums": torch.zeros(3, len(server.anchors), 0).double()}
        return {"NumberSums": no_numbers} | server.exchange_all(requests)


def _calibrate_novelty(server: Server, totals: Totals) -> None:
    """Add novelty and its thresholds to the model."""
    state, sums = server.state, totals["NumberSums"]["sums"]
    per_site = server.settings.center_per_site
    usual = usual_of(state, sums, totals.get("WordCounts"), len(server.sites), per_site)
    if parts := usual.parts(server.schema, state.space):
        state.shared = state.shared | usual.to_shared()
        bins = server.exchange(NoveltyCounts(), parts=torch.tensor(len(parts)))["bins"]
        floors = np.array([floor for _, floor in parts])
        state.shared = state.shared | Calibration.fit(bins.numpy(), floors).to_shared()


def tell_sites(state: ServerState, sizes: Tensor) -> None:
    """Add what a site's own report needs to know of the federation, and no word of any site's."""
    lineage = Lineage.read(state)
    nameless = lineage and [cluster | {"name": ""} for cluster in lineage.earlier]
    about = {
        "warnings": [state.warnings[key] for key in FOR_SITES if key in state.warnings],
        "sizes": sizes.long().tolist(),
        "lineage": lineage and vars(lineage) | {"earlier": nameless},
    }
    state.shared = state.shared | {"about": json_to_tensor(about)}


def _describe(
    server: Server, totals: Totals, words: dict[str, list[dict[str, Any]]]
) -> list[Cluster]:
    counts = {key: totals["ClusterTotals"][key].numpy() for key in COUNTS}
    columns = tallies(cells for shared in words.values() for cells in shared)
    # The shares of words are those at the sites that gave them.
    readers = np.sum([totals["SiteSizes"][site].numpy() for site in words], 0) if words else None
    profile = Profile(**counts, numbers=totals["NumberSums"]["sums"].numpy(), words=columns)
    ids = ClusterIds.of_model(server.anchors, server.state.shared).ids.tolist()
    return profile.describe(server.schema, server.state.space, ids, readers)
