"""Assemble a graph from a node table, an edge table, or both."""

import re
from dataclasses import replace
from itertools import repeat

import numpy as np
import scipy.sparse as sp

from fedgraph.data import layout as usual
from fedgraph.data.account import Account, listed
from fedgraph.data.columns.column import Column
from fedgraph.data.layout import Layout
from fedgraph.data.names import WHOLE_NUMBER, column_key, role_key
from fedgraph.data.readers.log.assembly import with_events
from fedgraph.data.readers.log.grouping import LargeLog
from fedgraph.data.readers.log.remote_ends import cut_off, remote_ends
from fedgraph.data.readers.log.roles import HOLDER_NAMES, find_roles, note_roles
from fedgraph.data.readers.log.rows import TOTAL_NAMES, Rows, rows_of_table
from fedgraph.data.readers.node_columns import with_node_columns
from fedgraph.data.readers.tables import INDEX, Table
from fedgraph.data.site_data import NodeTable, SiteData
from fedgraph.errors import require

FOOTER = re.compile(r"\W*|.*\s.*\s.*|\(\d+ rows?\)")
NO_NODE_TABLE = (
    "A private run needs a node table. Without one, removing a node would remove the nodes that "
    "have events with it alone."
)

Positions = dict[str, int]


def from_tables(
    name: str, nodes: Table | None, edges: Table | LargeLog | None, layout: Layout, account: Account
) -> tuple[SiteData, np.ndarray]:
    """A checked graph, and a mask of the node table's rows that are its nodes."""
    require(not nodes or len(nodes.rows), f"{nodes and nodes.where} has a header but no nodes.")
    rows = edges and _rows(nodes, edges, layout, account)
    ends = [rows.sources, rows.targets][: 1 if layout.item_column else 2] if rows else []
    if remote := rows and remote_ends(name, rows, layout, account):
        ends = [remote.within(position, end) for position, end in enumerate(ends)]
    linked = {key for end in ends for key in end.keys}
    if nodes:
        graph, nodes, kept = _from_node_table(name, nodes, linked, layout, account)
        assert graph.table
        positions = _positions(nodes, graph.table.id_column)
        account.column(nodes.columns[graph.table.id_column].name, "node id")
        of_nodes = replace(layout, site_column=None) if rows and rows.homes else layout
        graph = with_node_columns(graph, nodes, graph.table.id_column, of_nodes)
    else:
        require(linked, f"Site '{name}' has no node table, and its edge table names no node.")
        for flag in ("id_column", "label_column"):
            require(
                not getattr(layout, flag), f"Site '{name}' has no node table for --data.{flag}."
            )
        account.column_names.add(ends[0].name)  # It stands for the node table's column of ids.
        ids = sorted(linked)
        positions, kept = dict(zip(ids, range(len(ids)), strict=True)), np.ones(len(ids), bool)
        graph = replace(_without_edges(name, ids, account), not_private=(NO_NODE_TABLE,))
    if not rows:
        return graph, kept
    at_ends = [find(end, positions, layout) for end in ends]
    # In a large log, the ends as text take a fifth of all memory.
    spent = Column.of(rows.sources.name, [], rows.sources.where)
    rows = replace(rows, sources=spent, targets=rows.targets if layout.item_column else spent)
    del ends, linked, positions
    if not remote:
        return with_events(graph, rows, at_ends, layout), kept
    at_ends = [remote.joined(end, found, graph.num_nodes) for end, found in enumerate(at_ends)]
    whole = _without_edges(name, np.append(graph.ids, remote.ids), account)
    return cut_off(graph, with_events(whole, rows, at_ends, layout), remote, layout), kept


def look_up(table: Table, name: str, positions: Positions, layout: Layout) -> np.ndarray:
    """`find` for a table's column."""
    return find(table.columns[name], positions, layout)


def find(column: Column, positions: Positions, layout: Layout) -> np.ndarray:
    """Each row's node. An unknown one is refused or, if the user allows it, -1."""
    found = np.fromiter(map(positions.get, column.keys, repeat(-1)), np.int32)
    any_known = (found >= 0).any()
    for index in sorted(np.flatnonzero(found < 0).tolist(), key=column.first_rows.__getitem__):
        value = column.keys[index]
        whole = WHOLE_NUMBER.fullmatch(value)
        if twin := next(
            (key for key in (whole and whole[1], f"{value}.0") if key in positions), ""
        ):
            raise column.refuse(
                index,
                f"is not in the node table, but '{twin}' is. Ids are text, so the .0 matters: "
                "save both columns as whole numbers.",
            )
        if not layout.drop_unknown_nodes and any_known:
            problem = (
                "is not in the node table. To drop such rows, pass --data.drop_unknown_nodes true"
            )
            raise column.refuse(index, problem)
    if len(found) and not any_known:
        raise column.refuse(
            0,
            "is not in the node table, and no id in that column is. Check --data.id_column or, if "
            "the column holds things that nodes share, name it as --data.item_column.",
        )
    return found[column.codes]


def _rows(nodes: Table | None, edges: Table | LargeLog, layout: Layout, account: Account) -> Rows:
    head = edges if isinstance(edges, Table) else edges.head
    site = layout.site_column or ""
    # A column that neither table has is missed in the node table, where it is usual.
    with_site = not nodes or (_has(head, site) and not _has(nodes, site))
    roles = find_roles(head, layout, with_site)
    note_roles(head, roles, layout, account)
    for part in ("weight", "time", "type") if layout.repeats == "sum" else ():
        name = getattr(roles, part)
        require(
            not name or name not in layout.excluded or (nodes and name in nodes.columns),
            f"--data.exclude_columns is for the columns of nodes, and '{name}' is one of the log. "
            f"To leave it out, pass --data.{part}_column none",
        )
    known = set[str]()
    if nodes:
        known = known.union(*(nodes.columns[name].keys for name in _id_columns(nodes, layout)))
    if isinstance(edges, Table):
        return rows_of_table(edges, roles, known, layout, account)
    return edges.rows(roles, known, layout, account)


def _has(table: Table, name: str) -> bool:
    return column_key(name) in table.columns or bool(name and table.usual([role_key(name)]))


def _without_edges(name: str, ids: list[str] | np.ndarray, account: Account) -> SiteData:
    none = sp.csr_array((len(ids), len(ids)), dtype=np.float32)
    return SiteData(name, np.asarray(ids, object), none, account=account)


def _from_node_table(
    name: str, nodes: Table, linked: set[str], layout: Layout, account: Account
) -> tuple[SiteData, Table, np.ndarray]:
    """The nodes without edges or features, the rows that are nodes, and a mask of those."""
    candidates = _id_columns(nodes, layout)
    # Of the columns with a usual name, the first that the edges refer to.
    referred = (name for name in candidates if not linked.isdisjoint(nodes.columns[name].keys))
    id_column = next(referred, None) or nodes.need(layout.id_column, _id_names(layout), "id_column")
    extra = _rows_that_are_no_nodes(nodes, id_column, linked) & (not layout.legacy_reading)
    given = NodeTable(nodes.columns, nodes.headers, id_column, np.flatnonzero(~extra))
    if extra.any():
        named = listed([f"'{cell}'" for cell in nodes.columns[id_column].cells()[extra]])
        account.warnings.append(
            f"{nodes.where}: not clustered: {named}. Such rows have no edge, and look like "
            "totals or a footer."
        )
        nodes = nodes.without(extra)
    graph = _without_edges(name, nodes.columns[id_column].cells(), account)
    return replace(graph, table=given), nodes, ~extra


def _id_names(layout: Layout) -> tuple[str, ...]:
    holders = [role_key(layout.source_column or ""), *HOLDER_NAMES]
    return (*usual.ID_NAMES, "column1", role_key(INDEX), *filter(None, holders))


def _id_columns(nodes: Table, layout: Layout) -> list[str]:
    """The columns that may hold the ids."""
    if given := nodes.find(layout.id_column, (), "id_column"):
        return [given]
    return nodes.usual((*_id_names(layout), "unnamed0", "indexlevel0"))


def _rows_that_are_no_nodes(nodes: Table, id_column: str, linked: set[str]) -> np.ndarray:
    """A mask of the totals at either end of the table, and of the footer, that no edge names."""
    ids, found = nodes.columns[id_column], np.zeros(len(nodes.rows), bool)
    others = [column for name, column in nodes.columns.items() if name != id_column]
    for rows in (range(len(found) - 1, 0, -1), range(len(found) - 1)):
        for row in rows:
            node = ids.values[ids.codes[row]].strip()
            alone = others and not any(other.values[other.codes[row]].strip() for other in others)
            if node in linked or not (
                role_key(node) in TOTAL_NAMES or (alone and FOOTER.fullmatch(node))
            ):
                break
            found[row] = True
    return found & ~found.all()


def _positions(nodes: Table, id_column: str) -> Positions:
    ids = nodes.columns[id_column]
    keys = list(map(ids.keys.__getitem__, ids.codes.tolist()))
    # From the last row up, so that an id that repeats keeps its first row.
    positions = dict(zip(reversed(keys), reversed(range(len(keys))), strict=True))
    if "" in positions or len(positions) < len(keys):
        row = next(row for row, key in enumerate(keys) if not key or positions[key] != row)
        twice = f"id '{ids.cells()[row]}' repeats row {nodes.rows[positions[keys[row]]]}."
        raise nodes.refuse(row, twice if keys[row] else f"the id (column '{ids.name}') is empty.")
    return positions
