"""The results as DataFrames."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fedgraph.results.assignment import Assignment

Clusters = Sequence[Mapping[str, Any]]

DETAILS = ["site", "node", "cluster", "name", "confidence", "stability", "novelty"]


def result_columns(nodes: Assignment, clusters: Clusters) -> dict[str, Any]:
    """One site's columns of `details.csv` and `hierarchy.csv`. NaN stands for a blank."""
    names = {cluster["id"]: cluster["name"] for cluster in clusters}
    columns = {
        "cluster": nodes.clusters.numpy(),
        "name": [names[k] for k in nodes.clusters.tolist()],
    }
    for key in ("confidence", "stability", "novelty"):
        values = getattr(nodes, key)
        columns[key] = np.full(len(nodes.ids), np.nan) if values is None else values.numpy()
    return columns | {f"level_{k}": level for k, level in enumerate(np.asarray(nodes.levels).T, 1)}


def details_frame(sites: Sequence[Assignment], clusters: Clusters) -> pd.DataFrame:
    parts = (
        {"site": nodes.site, "node": nodes.ids} | result_columns(nodes, clusters) for nodes in sites
    )
    return pd.concat([pd.DataFrame(part)[DETAILS] for part in parts], ignore_index=True)


def clusters_frame(clusters: Clusters) -> pd.DataFrame:
    """A row for each cluster, by id. Words, numbers and members are lists of what to show."""
    rows = [
        {key: cluster[key] for key in ("id", "name", "size", "kind", "stability")}
        | {
            "words": [word["value"] for word in cluster["words"]],
            "numbers": [
                f"{n['column']}: {n['shown']} (overall {n['shown_overall']})"
                for n in cluster["numbers"]
            ],
            "members": [member["caption"] or member["node"] for member in cluster["members"]],
        }
        for cluster in clusters
    ]
    return pd.DataFrame(rows).set_index("id")
