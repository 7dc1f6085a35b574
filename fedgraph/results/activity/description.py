"""The totals of a log by cluster, as `summary.json` holds them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from fedgraph.data.inventory import Gather
from fedgraph.data.logs.events import Events
from fedgraph.results.activity.periods import Periods, periods_of, time_sums
from fedgraph.results.activity.sums import Sums, activity_sums, type_sums, withheld

TYPES_SHOWN = 6


def describe_activity(
    sums: Sums, types: Sums, periods: Periods | None, parts: Collection[str], least: int
) -> dict[str, Any]:
    """Each cluster's events, the flows between clusters, and the events in each period.

    Args:
        sums: The total of the sites' `activity_sums`, with small groups withheld.
        types: That of their `type_sums`.
        periods: The periods of the timeline, if the log has times.
        parts: What the log holds.
        least: The fewest nodes that a sum covers.
    """
    measures = ["events", "amount"][: 1 + ("amounts" in parts)]
    directions = ["out"] if "items" in parts else ["out", "in"]
    clusters: list[dict[str, Any]] = [
        {
            f"{measure}_{direction}": _plain(sums[direction][row, cluster, 0], measure)
            for row, measure in enumerate(measures)
            for direction in directions
        }
        | {"types": shares}
        for cluster, shares in enumerate(_type_shares(types, sums["out"].shape[1]))
    ]
    flows = {name: _plain(sums["flows"][row], name) for row, name in enumerate(measures)}
    found = {"min_group_size": least, "clusters": clusters, "flows": None, "timeline": None}
    if "items" not in parts and sums["flows"].any():
        found["flows"] = flows
    if periods and len(busy := np.flatnonzero(sums["timeline"][0].any(0))):
        shown = slice(busy[0], busy[-1] + 1)
        found["timeline"] = {"period": periods.name, "starts": periods.labels[shown]} | {
            name: _plain(sums["timeline"][row, :, shown], name) for row, name in enumerate(measures)
        }
    return found


def activity_at_hand(
    sites: Sequence[tuple[Events | None, np.ndarray]], count: int, least: int, gather: Gather
) -> dict[str, Any] | None:
    """`describe_activity` for each site's events and clusters. Under DDP, every process calls it.

    Nothing is uploaded, so the minimum group size applies to the total of the sites.
    """
    parts = set(gather(lambda: [part for events, _ in sites if events for part in events.parts]))
    if not parts:
        return None
    times = np.sum(gather(lambda: [time_sums(events, 1).tolist() for events, _ in sites]), 0)
    periods = periods_of(times, "dates" in parts)
    borders = periods.borders if periods else np.zeros(0)
    sums = _total([activity_sums(*site, count, borders) for site in sites], gather)
    types = _total([type_sums(*site, count) for site in sites], gather)
    types = withheld(types, least) if len(types) > 1 else {}
    return describe_activity(withheld(sums, least), types, periods, parts, least)


def _total(sites: list[Sums], gather: Gather) -> Sums:
    here = {name: torch.from_numpy(sums) for name, sums in _added(sites).items()}
    return _added(gather(lambda: [here]))


def _added(parts: Sequence[Mapping[str, Any]]) -> Sums:
    total: Sums = {}
    for name, sums in (item for part in parts for item in part.items()):
        total[name] = total.get(name, 0) + torch.as_tensor(sums).numpy()
    return dict(sorted(total.items()))


def _type_shares(types: Sums, count: int) -> list[list[dict[str, Any]]]:
    """Each cluster's commonest types, with their share of its events and of everyone's."""
    names = list(types)
    events = np.hstack([np.zeros((count, 0)), *(sums[0] for sums in types.values())])
    overall = events.sum(0) / max(events.sum(), 1)
    return [
        [
            {"type": names[k], "share": float(row[k] / row.sum()), "overall": float(overall[k])}
            for k in np.argsort(-row, kind="stable")[:TYPES_SHOWN]
            if row[k]
        ]
        for row in events
    ]


def _plain(values: np.ndarray, measure: str) -> Any:
    """Events as whole numbers, and amounts to the precision in which a site keeps them."""
    if measure == "events":
        return values.round().astype(np.int64).tolist()
    return np.char.mod("%.7g", values).astype(float).tolist()
