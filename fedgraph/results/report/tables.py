"""The report's tables, each cut to a size that a page can hold."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fedgraph.results.describe.names import clip
from fedgraph.results.result import Summary

MOST_CLUSTERS = 300
MOST_GROUPS = 24

PALETTE = (  # noqa: SIM905
    "#3b75c4 #f08a24 #35a062 #dc4a4a #8e63c7 #1fb0bd #dd6bb3 #a9aa25 #96603f #28477f "
    "#f2bd35 #84c765 #9c2755 #7fb3ee #17705f #f49b8b #5b3a9b #b85a0e #c0a0e4 #62731f "
    "#00c49a #c21f9b #6d7ff2 #d9a066 #7a1f1f #0b84a5 #ff6f91 #4fbf26 #4d4d5e #b45ff0 "
    "#c98a00 #1d4fe0 #8fd3c7 #ff5c26 #2c5e1a #a3788f #c3d941 #6b1f73 #5cd0f5 #7d8c7a"
).split()


def colour(cluster: int) -> str:
    """By id, so that a cluster keeps its colour from one report to the next."""
    return PALETTE[cluster % len(PALETTE)]


def brief(name: str, length: int) -> str:
    """As many of a name's comma-separated parts as fit, and at least the start of the first."""
    parts = name.split(", ")
    while len(parts) > 1 and len(", ".join(parts)) > length:
        parts.pop()
    return clip(", ".join(parts), length)


def cluster_rows(summary: Summary) -> list[dict[str, Any]]:
    """The largest clusters, largest first, each with its position in the summary's lists."""
    rows: list[dict[str, Any]] = [
        {**row, "position": position, "name": clip(row["name"]), "colour": colour(row["id"])}
        for position, row in enumerate(summary.clusters)
    ]
    rows = sorted(rows, key=lambda row: -row["size"])[:MOST_CLUSTERS]
    if summary.links:
        _add_links(rows, np.array(summary.links, float))
    return rows


def _add_links(rows: list[dict[str, Any]], links: np.ndarray) -> None:
    """Give each row the share of its edge weight that stays inside, and its main partners."""
    positions = [row["position"] for row in rows]
    for row, weights in zip(rows, links[positions], strict=True):
        if weights.sum() > 0:
            shares = weights[positions] / weights.sum()
            row["inside"] = weights[row["position"]] / weights.sum()
            partners = [k for k in np.argsort(-shares)[:3] if shares[k] and rows[k] is not row]
            row["partners"] = [(rows[k], shares[k]) for k in partners[:2]]


def cross_table(
    sizes: Mapping[str, Sequence[int]] | None, clusters: Sequence[Mapping[str, Any]]
) -> dict[str, Any] | None:
    """The nodes of each group (site or label) in each cluster. Small groups are pooled."""
    if not sizes:
        return None
    names, counts = [clip(name, 40) for name in sizes], np.array([*sizes.values()])
    pooled = len(names) - MOST_GROUPS + 1 if len(names) > MOST_GROUPS else 0
    if pooled:
        order = np.argsort(-counts.sum(1), kind="stable")
        names = [*(names[k] for k in order[:-pooled]), f"{pooled:,} others"]
        counts = np.vstack([counts[order[:-pooled]], counts[order[-pooled:]].sum(0)])
    return {
        "names": names,
        "totals": counts.sum(1).tolist(),
        "counts": counts.T[[row["position"] for row in clusters]].tolist(),
        "pooled": pooled,
    }
