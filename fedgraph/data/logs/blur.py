"""A log in which no one node's amounts, times or number of events stand out."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from fedgraph.data.blur import blurred_values
from fedgraph.data.far import without_far
from fedgraph.data.logs.events import Events

# A deployed site is built anew for each message, from the same events.
_BLURRED: WeakKeyDictionary[Events, dict[int, Events]] = WeakKeyDictionary()


def blurred_events(events: Events, least: int) -> Events:
    """Amounts are blurred, and times capped. The busiest nodes count as the `least`-th does."""
    known = _BLURRED.setdefault(events, {})
    if least not in known:
        known[least] = _blur(events, least) if len(events.sources) else replace(events)
    return known[least]


def without_far_amounts(events: Events, least: int) -> Events:
    """The events with the median in place of the few amounts that lie far from all others."""
    if events.amounts is None:
        return events
    return replace(events, amounts=without_far(events.amounts[:, None], least)[:, 0])


def _blur(events: Events, least: int) -> Events:
    amounts, times = events.amounts, events.times
    if amounts is not None:
        amounts = _capped(events, blurred_values(amounts, least), least)
    if times and not np.isnan(moments := times.values[times.codes]).all():
        moments = blurred_values(moments, least)
        times = replace(times, values=times.values.clip(np.nanmin(moments), np.nanmax(moments)))
    counts = _capped(events, events.counts, least)
    return replace(events, counts=counts, amounts=amounts, times=times)


def _capped(events: Events, values: np.ndarray, least: int) -> np.ndarray:
    """The rows' values, scaled down where a node's total at either end is among the highest."""
    for nodes in [events.sources] if events.items else [events.sources, events.targets]:
        totals = np.bincount(nodes, np.abs(values))
        if (totals > 0).any():
            cap = blurred_values(totals[totals > 0], least).max()
            values = values * (cap / totals.clip(min=cap))[nodes]
    return values.astype(np.float32)
