"""Ends of edges that `source_site` and `target_site` place at other sites."""

from dataclasses import dataclass, replace

import numpy as np

from fedgraph.data.account import Account, listed
from fedgraph.data.columns.column import Column
from fedgraph.data.layout import Layout
from fedgraph.data.names import value_key
from fedgraph.data.readers.log.rows import Rows
from fedgraph.data.remote import Cut
from fedgraph.data.site_data import SiteData


@dataclass(frozen=True)
class RemoteEnds:
    """The remote nodes that a table names.

    Attributes:
        numbers: For each end, each row's remote node, or -1 if that end is at this site.
        ids: Each remote node's id.
        sites: The `value_key` of each one's site.
    """

    numbers: list[np.ndarray]
    ids: np.ndarray
    sites: np.ndarray

    def within(self, end: int, column: Column) -> Column:
        """An end's column, in the rows in which it is at this site."""
        codes = column.codes[self.numbers[end] < 0]
        used = np.bincount(codes, minlength=len(column.values)) > 0
        values = [column.values[code] for code in np.flatnonzero(used).tolist()]
        known = (used.cumsum() - 1)[codes], column.counts[used], column.first_rows[used]
        return Column(column.name, values, *known, column.where)

    def joined(self, end: int, found: np.ndarray, num_nodes: int) -> np.ndarray:
        """Each row's node, given those that `within` names. Remote ones come after the site's."""
        nodes = (self.numbers[end] + num_nodes).astype(np.int32)
        nodes[self.numbers[end] < 0] = found
        return nodes


def remote_ends(name: str, rows: Rows, layout: Layout, account: Account) -> RemoteEnds | None:
    """A site's remote nodes, unless the table holds the whole graph."""
    if layout.site_column or not any(rows.end_sites):
        return None
    named = {value_key(text) for column in filter(None, rows.end_sites) for text in column.texts}
    sites = sorted(named - {"", value_key(name)})
    position = {site: number for number, site in enumerate(sites)}
    homes = [
        np.array([position.get(value_key(text), -1) for text in column.texts], int)[column.codes]
        if column
        else np.full(len(rows.counts), -1)
        for column in rows.end_sites
    ]
    if not sites:
        return None
    if (np.minimum(*homes) >= 0).all():
        account.warnings.append(
            f"{rows.sources.where}: source_site and target_site name {listed(sites, 4)}, but never "
            f"'{name}', so all nodes count as this site's. If the table holds several sites, pass "
            "--data.site_column source_site. If it is one of those, give the site that name."
        )
        return None
    ends = (rows.sources, rows.targets)
    ids, codes = np.unique(np.array([*ends[0].keys, *ends[1].keys], object), return_inverse=True)
    at_ends = codes[: len(ends[0].keys)][ends[0].codes], codes[len(ends[0].keys) :][ends[1].codes]
    pairs = [home * len(ids) + end for home, end in zip(homes, at_ends, strict=True)]
    remote = np.unique(np.concatenate([pair[pair >= 0] for pair in pairs]))
    numbers = [np.where(pair >= 0, remote.searchsorted(pair), -1) for pair in pairs]
    return RemoteEnds(numbers, ids[remote % len(ids)], np.array(sites)[remote // len(ids)])


def cut_off(graph: SiteData, whole: SiteData, ends: RemoteEnds, layout: Layout) -> SiteData:
    """The site with its edges, from the `whole` graph of its own nodes and the remote ones."""
    nodes, count = np.arange(graph.num_nodes), graph.num_nodes
    parts = {site: count + np.flatnonzero(ends.sites == site) for site in np.unique(ends.sites)}
    cut = Cut(whole.adjacency, whole.ids, whole.events, {**parts, graph.name: nodes})
    remote, within = cut.edges_of(graph.name), whole.subgraph(graph.name, nodes)
    across, where = remote.weights.nnz if remote else 0, f"Site '{graph.name}'"
    if foreign := whole.num_edges - within.num_edges - across:
        graph.account.warnings.append(
            f"{where}: {foreign:,} edges are left out, since both their ends are at other sites."
        )
    if across and layout.between_sites == "drop":
        graph.account.notes.append(
            f"{where}: {across:,} edges to other sites are dropped (--data.between_sites)."
        )
        remote = None
    return replace(graph, adjacency=within.adjacency, events=within.events, remote=remote)
