"""How alike the two ends of each type's edges are, as sums that a site can upload."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import torch
from scipy.stats import rankdata

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data.features import build_features
from fedgraph.data.logs.items import hashes, neighbours_in_rings, row_products
from fedgraph.data.matrices import Matrix
from fedgraph.data.rare import without_rare
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData
from fedgraph.data.type_weights import TYPE_SLOTS, type_slots

SUMS = ("pairs", "log_totals", "weights", "products", "squares")
PAIRS_A_TYPE, MOST_PAIRS, LONGEST_REACH = 50_000, 200_000, 32
# In typical totals of its type. No single pair then decides what the type says.
HEAVIEST = 10.0


def comparable(x: Matrix) -> sp.csr_array:
    """Rows of length 1 that need no agreed scale: numbers' ranks, and which words are there."""
    count, present = x.shape[0], sp.csc_array(x != 0)
    holders = np.diff(present.indptr)
    numbers = holders > count / 2
    values = x[:, numbers] if isinstance(x, np.ndarray) else x[:, numbers].toarray()
    ranks = np.nan_to_num(rankdata(values, axis=0, nan_policy="omit") / count - 0.5) * 12**0.5
    words = present[:, ~numbers] * np.sqrt(np.log(count / holders[~numbers].clip(min=1)))
    rows = sp.hstack([sp.csr_array(ranks), words], format="csr", dtype=np.float32)
    return sp.csr_array(rows / np.sqrt((rows * rows).sum(1)).clip(min=1e-12)[:, None])


def item_rows(
    nodes: np.ndarray, columns: np.ndarray, types: np.ndarray, count: int
) -> sp.csr_array:
    """The items of `count` nodes. Each type has length 1 in a row, so none drowns another."""
    _, group, sizes = np.unique(types * count + nodes, return_inverse=True, return_counts=True)
    return sp.csr_array(
        (sizes[group] ** -0.5, (nodes, columns)), (count, columns.max(initial=0) + 1)
    )


def correlations(rows: sp.csr_array, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each pair's product of centred rows. Its mean is 0 for random pairs, and 1 for equal ones."""
    count, mean = rows.shape[0], rows.sum(0, dtype=np.float64) / rows.shape[0]
    along, variance = rows @ mean, (rows * rows).sum(dtype=np.float64) / count - mean @ mean
    if variance < 1e-6:
        return np.zeros(len(first))
    products = row_products(rows, first, second)
    # Centring alone gives two of n rows a correlation of -1 / (n - 1).
    return (products - along[first] - along[second] + mean @ mean) / variance + 1 / (count - 1)


def likeness_sums(
    site: SiteData, schema: Schema, least: int, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """The `SUMS` of each type's slot. A type with fewer than `least` nodes has none."""
    events = site.events
    if not (events and events.type_names):
        return {key: np.zeros(TYPE_SLOTS) for key in SUMS}
    first, second, types, totals = events.totals_by_type()
    if not events.items:
        rows = comparable(build_features(site, schema))
    else:
        # Two holders of an item are alike in having it. So half the items link, and half compare.
        linking = (hashes(events.items) % 2 == 0)[second]
        items = np.unique(second * len(events.type_names) + types, return_inverse=True)[1]
        none = sp.csr_array((site.num_nodes, len(events.items)), dtype=np.float32)
        others = build_features(replace(site, entries=none), schema)
        held = item_rows(first[~linking], items[~linking], types[~linking], site.num_nodes)
        rows = sp.hstack([comparable(others), without_rare(held, site.withhold_below)], "csr")
        first, items, types = first[linking], items[linking], types[linking]
        reach = np.minimum(PAIRS_A_TYPE // np.bincount(types)[types] + 1, LONGEST_REACH)
        ties, following = neighbours_in_rings(items, random.integers(2**32, size=len(items)), reach)
        pairs = np.stack([*np.sort([first[ties], first[following]], 0), types[ties]])
        first, second, types = np.unique(pairs, axis=1)
        totals = np.ones(len(types))
    sizes = np.bincount(types)
    most = min(PAIRS_A_TYPE, MOST_PAIRS / max(int(np.count_nonzero(sizes)), 1))
    drawn = random.random(len(types)) * sizes[types] < most
    first, second, logs = first[drawn], second[drawn], np.log(totals[drawn], dtype=np.float64)
    slots = type_slots(events.type_names)[types[drawn]]

    def by_slot(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(slots, values, TYPE_SLOTS).astype(np.float64)

    typical = by_slot(logs) / by_slot(None).clip(min=1)
    weights = np.exp(logs - typical[slots]).clip(max=HEAVIEST)
    alike = correlations(rows, first, second)
    if events.items:
        # Those who hold much are drawn often, and are alike in holding the popular items. That
        # much likeness remains when they are paired at random.
        shuffled = np.empty_like(second)
        shuffled[np.argsort(slots)] = second[np.lexsort((random.random(len(slots)), slots))]
        alike = (alike - correlations(rows, first, shuffled)) * (first != shuffled)
    products = weights * alike
    covered = np.unique(np.r_[first, second].astype(np.int64) * TYPE_SLOTS + np.r_[slots, slots])
    allowed = np.bincount(covered % TYPE_SLOTS, minlength=TYPE_SLOTS) >= least
    terms = (None, logs, weights, products, products**2)
    return {key: by_slot(term) * allowed for key, term in zip(SUMS, terms, strict=True)}


class TypeLikeness(Statistic):
    """For each hashed type of edge, sums of how alike its pairs' ends are, to weigh the type."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        random = np.random.default_rng(int(torch.randint(2**62, (), generator=site.generator)))
        schema = Schema.from_json(site.broadcast.schema)
        sums = likeness_sums(site.data, schema, site.min_group_size, random)
        return {key: torch.from_numpy(values) for key, values in sums.items()}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return dict.fromkeys(SUMS, (TYPE_SLOTS,))
