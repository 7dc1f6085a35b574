"""A site's edges and items under the weights that the federation gave their types."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from fedgraph.data.logs.items import hashes, item_links
from fedgraph.data.site_data import SiteData

# Types are hashed, as words are, so that no site sends their names.
TYPE_SLOTS = 2**14
OTHER_TYPES = "other"

# For each slot, and for `OTHER_TYPES`: the type's weight, and the typical total of its pairs.
TypeWeights = dict[str, list[float]]


def type_slots(names: Iterable[str]) -> np.ndarray:
    return (hashes(names) % TYPE_SLOTS).astype(np.int64)


def weights_of(names: Iterable[str], agreed: TypeWeights) -> np.ndarray:
    """The weights of these types, and their typical totals. Shape (2, types)."""
    return np.array([agreed.get(str(slot), agreed[OTHER_TYPES]) for slot in type_slots(names)]).T


def with_type_weights(site: SiteData, agreed: TypeWeights | None) -> SiteData:
    """The site in which a typical pair of each type counts as much as that type's weight."""
    events = site.events
    if not (agreed and events and events.type_names):
        return site
    weights, typical = weights_of(events.type_names, agreed)
    if events.items:
        held = events.held(events.totals()[0], weights)
        held.eliminate_zeros()
        return replace(site, entries=held, adjacency=item_links(held, site.ids, events.items))
    totals = events.totals(weights / typical)[0]
    if (remote := site.remote) and remote.events:
        across = remote.events.totals(weights / typical)[0][: site.num_nodes, site.num_nodes :]
        site = replace(site, remote=replace(remote, weights=across * remote.weights.sign()))
    return replace(site, adjacency=sp.csr_array(totals + totals.T))
