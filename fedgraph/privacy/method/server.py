"""The private method's fifteen exchanges, each with a fixed share of the budget."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.core.messages import Tensors
from fedgraph.core.server import Server
from fedgraph.data.declared import bounded_columns
from fedgraph.privacy.budget import Budget
from fedgraph.privacy.method import estimates, statistics
from fedgraph.privacy.method.stages import MEMBERSHIPS, BoundedScaling, Memberships
from fedgraph.privacy.settings import NoisyCallback, private_settings, too_few_nodes
from fedgraph.privacy.statistic import BoundedStatistic
from fedgraph.protocol.needs import ANCHORS
from fedgraph.results.closing.step import ClusterSummary, tell_sites
from fedgraph.results.result import Cluster
from fedgraph.steps.levels.hierarchy import write_levels

POWER_STEPS = LLOYD_STEPS = 5
COUNT = statistics.NoisyCount(0.008)
COLUMNS = statistics.NoisyColumns(0.036)
MEAN = statistics.NoisyMean(0.036)
POWER_STEP = statistics.NoisyPowerStep(0.45 / POWER_STEPS)
CENTRE = statistics.NoisyCentre(0.02)
CELL_SUMS = statistics.NoisyCellSums(0.25 / LLOYD_STEPS)
MATCHINGS = statistics.NoisyMatchings(0.2)
CELL_COUNTS = (16, 32, 64)


def nodes_for(cells: int, budget: Budget, sites: int) -> float:
    """The nodes at which an average cell has ten times as many as the noise in its links."""
    return 10 * cells * math.sqrt(cells) * budget.deviation(MATCHINGS.share, sites)


class PrivateClustering(NoisyCallback):
    """Find small cells in the unfiltered features, and group them by how they link."""

    on_demand = (COUNT, COLUMNS, MEAN, POWER_STEP, CENTRE, CELL_SUMS, MATCHINGS)
    provides = (ANCHORS, MEMBERSHIPS)

    def fewest_nodes(self, budget: Budget, sites: int) -> int:
        return round(nodes_for(CELL_COUNTS[0], budget, sites))

    def on_prepare(self, server: Server) -> None:
        settings, state = private_settings(server), server.state
        fewest = settings.num_clusters or settings.min_clusters
        nodes = max(float(server.exchange(COUNT)["nodes"]), 1)
        if warning := too_few_nodes(server, nodes, "a noisy count finds about"):
            state.warnings["size"] = warning
        affordable = [
            m for m in CELL_COUNTS if nodes >= nodes_for(m, settings.budget, len(server.sites))
        ]
        count = max(CELL_COUNTS[0], *affordable, fewest)

        scaling = _scaling(server, nodes)
        basis = _principal_directions(server, scaling, nodes, min(count, CELL_COUNTS[-1]) // 2)
        centre = server.exchange(CENTRE, **scaling, basis=basis)["sums"] / nodes
        view = scaling | {"basis": basis, "centre": centre}
        cells = normalize(_random(server, "cells", count, len(centre)))
        for _ in range(LLOYD_STEPS):
            sums = server.exchange(CELL_SUMS, **view, cells=cells)["sums"]
            cells = normalize(sums)
        request, sizes = view | {"cells": cells}, sums.norm(dim=1)
        table, noise = server.exchange(MATCHINGS, **request)["table"], _noise(server, request)

        if not estimates.links_stand_out(table, cells, noise):
            state.warnings["structure"] = (
                "No community structure stands out of the noise: nodes that are alike do not "
                "clearly link more than others. Do not rely on these clusters."
            )
        links = estimates.denoised(table, cells, sizes, noise)
        groups = estimates.group_cells(
            links, fewest, settings.num_clusters or settings.max_clusters
        )
        shares = groups.total(sizes) / sizes.sum()
        state.space = state.space.with_stage(BoundedScaling.of(scaling))
        state.space = state.space.with_stage(
            Memberships(basis, centre, cells, groups.of_cell, shares)
        )
        state.anchors = torch.eye(len(groups))
        _describe(server, (nodes * shares).round().long(), groups.links)


def _scaling(server: Server, nodes: float) -> Tensors:
    numbers, low, high = bounded_columns(server.schema, private_settings(server).column_bounds)
    words = np.setdiff1d(np.arange(server.schema.width), numbers)
    arrays = {"numbers": numbers, "low": low, "high": high, "words": words}
    columns = {key: torch.tensor(value) for key, value in arrays.items()}
    totals = server.exchange(COLUMNS, **columns)
    return estimates.column_scaling(columns, totals, nodes, _noise(server, columns, COLUMNS))


def _principal_directions(server: Server, scaling: Tensors, nodes: float, rank: int) -> Tensor:
    """Hardt and Price's noisy power method."""
    totals = server.exchange(MEAN, **scaling)
    mean = torch.cat([totals["numbers"], totals["words"]]) / nodes
    basis = torch.linalg.qr(_random(server, "basis", len(mean), rank)).Q
    for _ in range(POWER_STEPS):
        product = server.exchange(POWER_STEP, **scaling, mean=mean, basis=basis)["product"]
        basis = torch.linalg.qr(product).Q
    return basis.contiguous()


def _describe(server: Server, sizes: Tensor, links: Tensor) -> None:
    """All that the coordinator's report can say of the clusters."""
    levels = estimates.coarser_levels(links)
    write_levels(server.state, server.anchors, levels[-1], levels)
    clusters = [
        Cluster(id=k, name=f"cluster {k}", size=size, kind="community", words=[], numbers=[])
        for k, size in enumerate(sizes.tolist())
    ]
    ClusterSummary(sizes.tolist(), clusters=clusters).write(server.state)
    tell_sites(server.state, sizes)


def _noise(server: Server, request: Tensors, statistic: BoundedStatistic = MATCHINGS) -> float:
    """The deviation of the noise in each entry of a total."""
    deviation = private_settings(server).budget.deviation(statistic.share, len(server.sites))
    return deviation * statistic.sensitivity(request)


def _random(server: Server, purpose: str, rows: int, columns: int) -> Tensor:
    """A starting point. It is public, so it may come from the seed."""
    return torch.randn(rows, columns, generator=server.generator(purpose), dtype=torch.float64)
