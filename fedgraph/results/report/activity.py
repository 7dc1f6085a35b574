"""What the report shows of a log: each cluster's events, the flows, and the timeline."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

MOST_CLUSTERS = 20

Row = Mapping[str, Any]


def amount(value: float) -> str:
    """A number with about three significant digits, such as 950, 12.3k or 4.56M."""
    rounded = float(f"{value:.3g}")
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(rounded) >= size:
            return f"{rounded / size:.3g}{suffix}"
    return f"{rounded:g}"


def flow_tables(activity: Row | None, clusters: Sequence[Row]) -> list[dict[str, Any]]:
    """For the amounts and for the events, what goes from each of the largest clusters to each."""
    shown, tables = [row for row in clusters if row["size"]][:MOST_CLUSTERS], []
    positions = [row["position"] for row in shown]
    for measure, flows in sorted(((activity and activity["flows"]) or {}).items()):
        values = np.array(flows, float)[np.ix_(positions, positions)]
        heat = np.abs(values) / np.abs(flows).sum(1)[positions, None].clip(min=1e-30)
        rows = [list(zip(*pair, strict=True)) for pair in zip(values, heat, strict=True)]
        tables.append({"measure": measure, "clusters": shown, "rows": rows})
    return tables


def timeline_figure(activity: Row | None, clusters: Sequence[Row]) -> dict[str, Any] | None:
    """The events of the largest clusters in each period."""
    if not (activity and (timeline := activity["timeline"])):
        return None
    shown = [row for row in clusters if row["size"]][:MOST_CLUSTERS]
    series = [{"id": row["id"], "events": timeline["events"][row["position"]]} for row in shown]
    return {"period": timeline["period"], "starts": timeline["starts"], "series": series}
