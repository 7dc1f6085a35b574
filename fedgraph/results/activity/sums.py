"""Sums of a site's events by cluster. Each comes with the number of nodes that it covers."""

import numpy as np
import scipy.sparse as sp

from fedgraph.data.logs.events import Events

MOST_TYPES = 200

# Under each name, shape (3, clusters, columns): the events, their amount, and the nodes covered.
Sums = dict[str, np.ndarray]


def activity_shapes(count: int, periods: int) -> dict[str, tuple[int, int, int]]:
    widths = {"out": 1, "in": 1, "flows": count, "timeline": periods}
    return {name: (3, count, width) for name, width in widths.items()}


def activity_sums(
    events: Events | None, clusters: np.ndarray, count: int, borders: np.ndarray
) -> Sums:
    """What each cluster sends and receives, its flow to each other, and its events by period."""
    periods = max(len(borders) - 1, 0)
    sums = {name: np.zeros(shape) for name, shape in activity_shapes(count, periods).items()}
    if not events:
        return sums
    sources, targets, first = events.sources, events.targets, np.zeros_like(events.sources)
    sums["out"] = _by_cluster(events, sources, first, clusters, count, 1)
    if not events.items:
        sums["in"] = _by_cluster(events, targets, first, clusters, count, 1)
        sums["flows"] = _by_cluster(events, sources, clusters[targets], clusters, count, count)
        receivers = _covered(targets, clusters[sources], clusters, count, count).T
        sums["flows"][2] = np.minimum(sums["flows"][2], receivers)
    if events.times and periods:
        # NaN sorts last, so an event without a time falls outside too.
        period = np.searchsorted(borders, events.times.values, "right").astype(np.int32)
        with_outer = _taking_part(events, period[events.times.codes], clusters, count, periods + 2)
        sums["timeline"] = with_outer[..., 1:-1]
    return sums


def type_sums(events: Events | None, clusters: np.ndarray, count: int) -> Sums:
    """Each cluster's events of each of the site's commonest types, by the type's name."""
    if not (events and events.types is not None and len(events.types)):
        return {}
    uses = np.bincount(events.types, events.counts)
    common = np.argsort(-uses, kind="stable")[: min(np.count_nonzero(uses), MOST_TYPES)]
    places = np.full(len(uses), len(common), np.int32)
    places[common] = np.arange(len(common))
    sums = _taking_part(events, places[events.types], clusters, count, len(common) + 1)
    return {events.type_names[code]: sums[..., [k]] for k, code in enumerate(common)}


def withheld(sums: Sums, least: int) -> Sums:
    """The sums, with 0 for each that covers too few nodes."""
    return {name: values * (values[2] >= least) for name, values in sums.items()}


def _by_cluster(
    events: Events,
    nodes: np.ndarray,
    columns: np.ndarray,
    clusters: np.ndarray,
    count: int,
    width: int,
) -> np.ndarray:
    cells = clusters[nodes] * width + columns
    amounts = events.amounts if "amounts" in events.parts else np.zeros(len(cells), np.float32)
    sums = [np.bincount(cells, values, count * width) for values in (events.counts, amounts)]
    covered = _covered(nodes, columns, clusters, count, width)
    return np.stack([*np.reshape(sums, (2, count, width)), covered])


def _taking_part(
    events: Events, columns: np.ndarray, clusters: np.ndarray, count: int, width: int
) -> np.ndarray:
    """`_by_cluster` for the events at either end. One within a cluster counts once."""
    sums = _by_cluster(events, events.sources, columns, clusters, count, width)
    if not events.items:
        across = clusters[events.sources] != clusters[events.targets]
        arriving = events.take(across)
        sums += _by_cluster(arriving, arriving.targets, columns[across], clusters, count, width)
        nodes = np.r_[events.sources, events.targets]
        sums[2] = _covered(nodes, np.r_[columns, columns], clusters, count, width)
    return sums


def _covered(
    nodes: np.ndarray, columns: np.ndarray, clusters: np.ndarray, count: int, width: int
) -> np.ndarray:
    """How many different nodes of each cluster have a row in each column."""
    cells = np.ones(len(nodes), bool), (nodes, columns)
    distinct = sp.csr_array(cells, (len(clusters), width)).tocoo()
    places = clusters[distinct.row] * width + distinct.col
    return np.bincount(places, minlength=count * width).reshape(count, width)
