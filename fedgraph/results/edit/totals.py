"""Bring what a model knows of its clusters up to date after a merge, with no site at hand."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedgraph.core.state import ServerState
from fedgraph.metrics.functional import conductance, modularity
from fedgraph.nn.kmeans import group_sums
from fedgraph.results.activity.step import Activity
from fedgraph.results.closing.step import ClusterSummary
from fedgraph.results.describe.names import joint_name, opening
from fedgraph.results.result import Cluster, Row
from fedgraph.results.stability.measure import Alternatives

# For each cluster, the earlier positions of its parts. The one whose id goes on is first.
Groups = list[list[int]]


def merge_totals(state: ServerState, groups: Groups) -> None:
    totals = ClusterSummary.read(state)
    assert totals
    members = np.zeros((len(groups), len(totals.sizes)), int)
    for position, group in enumerate(groups):
        members[position, group] = 1
    _merged_summary(totals, groups, members).write(state)
    if activity := Activity.read(state):
        Activity(_merged_activity(activity.described, groups, members)).write(state)
    if others := Alternatives.of(state.shared):
        sizes = torch.tensor(totals.sizes).clamp(min=1)
        found = merged_alternatives(others, sizes, torch.from_numpy(members.argmax(0)))
        state.shared = state.shared | found.to_shared()


def merged_alternatives(others: Alternatives, sizes: Tensor, positions: Tensor) -> Alternatives:
    """The overlaps once each cluster k is part of `positions[k]`.

    A Jaccard index `J = both / (a + b - both)` gives `both = (a + b) J / (1 + J)`. A centre's size
    b is the sum of that over the clusters, which is an equation for b.
    """
    count, sizes = int(positions.max()) + 1, sizes.to(others.overlap.dtype).unsqueeze(1)
    shares = others.overlap / (1 + others.overlap)
    theirs = (shares * sizes).sum(0) / (1 - shares.sum(0)).clamp(min=1e-6)
    both, ours = (group_sums(part, positions, count) for part in (shares * (sizes + theirs), sizes))
    overlap = (both / (ours + theirs - both)).clamp(0, 1)
    stability = (both * overlap).sum(1) / both.sum(1).clamp(min=1e-12)
    alone = positions.bincount()[positions] == 1
    overlap[positions[alone]] = others.overlap[alone]
    stability[positions[alone]] = others.of_clusters[alone]
    return replace(others, overlap=overlap, of_clusters=stability)


def _merged_summary(totals: ClusterSummary, groups: Groups, members: np.ndarray) -> ClusterSummary:
    changes: dict[str, Any] = {
        "sizes": (members @ totals.sizes).tolist(),
        "site_sizes": {site: (members @ row).tolist() for site, row in totals.site_sizes.items()},
    }
    if totals.links:
        links = torch.from_numpy(members @ totals.links @ members.T)
        edges = (links.diag(), links.sum(1))
        scores = {
            "modularity": float(modularity(*edges)),
            "conductance": float(conductance(*edges)),
        }
        changes |= {"links": links.tolist(), "scores": scores}
    if totals.features:
        changes["features"] = [totals.features[group[0]] * (len(group) == 1) for group in groups]
    if totals.clusters:
        changes["clusters"] = [_joined([totals.clusters[k] for k in group]) for group in groups]
    return replace(totals, **changes)


def _joined(parts: list[Cluster]) -> Cluster:
    """One cluster of several. Its profile has what every one of theirs lists."""
    first, sizes = parts[0], [part["size"] for part in parts]
    if len(parts) == 1:
        return first

    def means(lists: list[list[Row]], keys: tuple[str, ...]) -> list[Row]:
        tables = [{(row["column"], row.get("value")): row for row in rows} for rows in lists]
        weights, found = np.maximum(sizes, 1), []
        for name, row in tables[0].items():
            if all(name in table for table in tables):
                values = [[table[name][key] for key in keys] for table in tables]
                found.append(
                    row | dict(zip(keys, np.average(values, 0, weights).tolist(), strict=True))
                )
        return sorted(found, key=lambda row: -abs(row["effect"]))

    numbers = means([part["numbers"] for part in parts], ("mean", "effect"))
    shown = [{row["column"]: row for row in part["numbers"]} for part in parts]
    for row in numbers:  # Units are not kept, so the mean is given by those of the parts.
        ends = sorted((table[row["column"]] for table in shown), key=lambda end: end["mean"])
        row["shown"] = " to ".join(dict.fromkeys([ends[0]["shown"], ends[-1]["shown"]]))
        row["direction"] = ends[-1 if row["effect"] > 0 else 0]["direction"]
    return Cluster(
        id=first["id"],
        name=joint_name([opening(part["name"]) for part in parts]),
        size=sum(sizes),
        kind=first["kind"] if len({part["kind"] for part in parts}) == 1 else "community",
        words=means([part["words"] for part in parts], ("share", "effect")),
        numbers=numbers,
    )


def _merged_activity(activity: Row, groups: Groups, members: np.ndarray) -> Row:
    rows, flows, timeline = activity["clusters"], activity["flows"], activity["timeline"]
    sums = ("events", "amount")
    return activity | {
        "clusters": [
            {key: sum(rows[k][key] for k in group) for key in rows[0] if key != "types"}
            | {"types": rows[group[0]]["types"] * (len(group) == 1)}
            for group in groups
        ],
        "flows": flows and {key: (members @ flows[key] @ members.T).tolist() for key in flows},
        "timeline": timeline
        and timeline | {key: (members @ timeline[key]).tolist() for key in sums if key in timeline},
    }
