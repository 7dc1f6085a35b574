"""Give a graph its events, its edges, and any shared items and sites that its log names."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from fedgraph.data.columns.column import Column
from fedgraph.data.layout import Layout
from fedgraph.data.logs.events import Events
from fedgraph.data.logs.items import item_links
from fedgraph.data.names import value_key
from fedgraph.data.readers.log.rows import Rows
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require

MAX_TYPES = 2**15 - 1
STRAY_REPEATS = 0.05
NO_TYPE = "(no type)"
SHARED_ITEMS = (
    "A private run cannot use --data.item_column: removing a node would change the links between "
    "the other holders of its items. Give a node table, and the items as a column of "
    "--data.related, which links nobody."
)


def with_events(graph: SiteData, rows: Rows, ends: list[np.ndarray], layout: Layout) -> SiteData:
    """The graph with its log. `ends` has the node at each end that names one, or -1."""
    where, account = rows.sources.where, graph.account
    events = Events(graph.num_nodes, ends[0], ends[-1], rows.counts, rows.amounts, rows.times)
    events = replace(events, summed=layout.repeats == "sum")
    if layout.item_column:
        items, names, codes = _merged(rows.targets)
        events = replace(events, targets=codes.astype(np.int32), items=items, item_names=names)
    if rows.types:
        types, _, codes = _merged(rows.types)
        require(
            len(types) <= MAX_TYPES,
            f"{where}: column '{rows.types.name}' has {len(types):,} types; the limit is "
            f"{MAX_TYPES:,}. Name another with --data.type_column, or none.",
        )
        names = tuple(name or NO_TYPE for name in types)
        events = replace(events, types=codes, type_names=names)
    # At each end, the column that says where its node is.
    homes = [end or rows.homes for end in rows.end_sites] if rows.homes else []
    if not (known := (ends[0] >= 0) & (ends[-1] >= 0)).all():
        account.warnings.append(
            f"{where}: {rows.counts[~known].sum():,} of {rows.counts.sum():,} edges were dropped, "
            "since they name nodes that are not in the node table."
        )
        events, homes = events.take(known), [column.take(known) for column in homes]

    totals, dropped = events.totals()
    _note_merging(events, totals.nnz, dropped, where, graph)
    if events.items:
        held = events.held(totals)
        graph = replace(graph, entries=held, vocabulary=events.items, not_private=(SHARED_ITEMS,))
        graph = replace(graph, adjacency=item_links(held, graph.ids, events.items))
    else:
        graph = replace(graph, adjacency=sp.csr_array(totals + totals.T))
    if homes:
        graph = replace(graph, homes=_homes(events, homes, graph))
    is_log = bool(events.items or events.times or len(events.type_names) > 1) or _repeats(events)
    return replace(graph, events=replace(events, is_log=is_log))


def _merged(column: Column) -> tuple[tuple[str, ...], tuple[str, ...], np.ndarray]:
    """The values as sites compare them, the commonest spelling of each, and each row's position."""
    keys = [value_key(text) for text in column.texts]
    spelling = {keys[code]: column.texts[code] for code in np.argsort(column.counts, kind="stable")}
    position = {key: index for index, key in enumerate(sorted(spelling))}
    narrow = np.min_scalar_type(-len(position) - 1)  # A large log has a code for each of its rows.
    codes = np.fromiter(map(position.__getitem__, keys), narrow)[column.codes]
    return tuple(position), tuple(map(spelling.__getitem__, position)), codes


def _repeats(events: Events) -> bool:
    """Whether more rows add up than a list of edges would repeat by accident."""
    cells = np.ones(len(events.sources), bool), (events.sources, events.targets)
    pairs = sp.csr_array(cells, (events.num_nodes,) * 2).nnz
    return events.summed and pairs < (1 - STRAY_REPEATS) * events.counts.sum()


def _note_merging(events: Events, pairs: int, dropped: int, where: str, graph: SiteData) -> None:
    loops = 0 if events.items else int(events.counts[events.sources == events.targets].sum())
    what = "a node and an item" if events.items else "nodes"
    how = "add up" if events.summed else "keep the largest weight"
    counted = {
        f"rows repeat a pair of {what}, and {how}": events.counts.sum() - loops - pairs - dropped,
        "rows join a node to itself, and add no edge": loops,
        "pairs have no positive total, and are dropped": dropped,
    }
    if said := [f"{count:,} {text}." for text, count in counted.items() if count]:
        graph.account.notes.append(f"{where}: {' '.join(said)}")


def _homes(events: Events, at_ends: list[Column], graph: SiteData) -> Column:
    """Each node's site: the commonest in the rows that start at it or, if none does, end at it."""
    column, other = at_ends
    both = column
    if other is not column:
        rows = np.append(column.codes, other.codes.astype(int) + len(column.values))
        both = Column.coded(column.name, [*column.values, *other.values], rows, column.where, rows)
    keys, names, every = _merged(both)
    of_sources, of_targets = every[: len(column.codes)], every[len(every) - len(column.codes) :]
    homes, several = np.full(events.num_nodes, len(names)), np.zeros(events.num_nodes, bool)
    ends = [(events.targets, of_targets), (events.sources, of_sources)]
    for nodes, codes in ends[bool(events.items) :]:
        named = np.array([bool(key) for key in keys])[codes]
        cells = events.counts[named], (nodes[named], codes[named])
        votes = sp.csr_array(cells, (events.num_nodes, len(names)))
        sites = np.diff(votes.indptr)
        # In each row, the entry with the most votes comes first; of equals, the first by name.
        order = np.lexsort((-votes.data, np.repeat(np.arange(len(sites)), sites)))
        homes[sites > 0] = votes.indices[order[votes.indptr[:-1][sites > 0]]]
        several[sites > 0] = sites[sites > 0] > 1
    if several.any():
        graph.account.notes.append(
            f"{column.where}: {several.sum():,} nodes have several values of '{column.name}'. "
            "Each is at the site that most of its rows name."
        )
    rows = np.zeros(len(homes), int)
    return Column.coded(column.name, [*names, ""], homes, column.where, rows)
