"""Assemble a graph from a node table and an edge table."""

import re
from dataclasses import replace
from itertools import repeat

import numpy as np

from fedgraph.data import layout as usual
from fedgraph.data.account import NOT_USED, OF_EDGES, Account, listed
from fedgraph.data.columns.column import Column
from fedgraph.data.columns.number import read_numbers
from fedgraph.data.layout import Layout
from fedgraph.data.matrices import undirected
from fedgraph.data.names import WHOLE_NUMBER, role_key
from fedgraph.data.readers.node_columns import with_node_columns
from fedgraph.data.readers.tables import INDEX, Table
from fedgraph.data.site_data import NodeTable, SiteData
from fedgraph.errors import require

TOTAL_NAMES = {
    "total",
    "totals",
    "grandtotal",
    "subtotal",
    "sum",
    "average",
    "avg",
    "mean",
    "median",
}
FOOTER = re.compile(r"\W*|.*\s.*\s.*|\(\d+ rows?\)")

Positions = dict[str, int]


def from_tables(
    name: str, nodes: Table, edges: Table, layout: Layout, account: Account
) -> tuple[SiteData, np.ndarray]:
    """A checked graph, and a mask of the node table's rows that are its nodes."""
    require(len(nodes.rows), f"{nodes.where} has a header but no nodes.")
    ends = [
        edges.need(layout.source_column, (*usual.SOURCE_NAMES, "column1"), "source_column"),
        edges.need(layout.target_column, (*usual.TARGET_NAMES, "column2"), "target_column"),
    ]
    require(ends[0] != ends[1], f"{edges.where}: '{ends[0]}' cannot be both ends of an edge.")
    linked = {*edges.columns[ends[0]].keys, *edges.columns[ends[1]].keys}
    id_column = _id_column(nodes, layout, linked)
    extra = _rows_that_are_no_nodes(nodes, id_column, linked) & (not layout.legacy_reading)
    given = NodeTable(nodes.columns, nodes.headers, id_column, np.flatnonzero(~extra))
    if extra.any():
        named = listed([f"'{own}'" for own in nodes.columns[id_column].cells()[extra]])
        account.warnings.append(
            f"{nodes.where}: not clustered: {named}. Such rows have no edge, and look like "
            "totals or a footer."
        )
        nodes = nodes.without(extra)
    positions = _positions(nodes, id_column)

    sources, targets = (look_up(edges, end, positions, layout) for end in ends)
    known = (sources >= 0) & (targets >= 0)
    if not known.all():
        account.warnings.append(
            f"{edges.where}: {(~known).sum():,} of {len(known):,} edges were dropped, since they "
            "name nodes that are not in the node table."
        )
    weight = edges.find(layout.weight_column, usual.WEIGHT_NAMES, "weight_column")
    if layout.legacy_reading and weight and not layout.weight_column and ":" in weight:
        weight = None
    account.column_names.update(filter(None, [weight]))
    weights = _weights(edges.columns[weight], layout, account)[known] if weight else None
    adjacency = undirected(sources[known], targets[known], len(positions), weights)
    if merged := int(known.sum()) - adjacency.nnz // 2:
        account.notes.append(
            f"{edges.where}: {merged:,} rows add no edge. They repeat one in either direction, "
            "join a node to itself, or have weight 0."
        )
    roles = {ends[0]: "edge source", ends[1]: "edge target", weight: "edge weight"}
    for column in edges.columns:
        why = "" if column in roles else "an edge has only its ends and one --data.weight_column"
        account.column(column + OF_EDGES, roles.get(column, NOT_USED), why)

    account.column(id_column, "node id")
    graph = SiteData(
        name, nodes.columns[id_column].cells(), adjacency, account=account, table=given
    )
    return with_node_columns(graph, nodes, id_column, layout), ~extra


def look_up(table: Table, name: str, positions: Positions, layout: Layout) -> np.ndarray:
    """Each row's node. An unknown one is refused or, if the user allows it, -1."""
    column = table.columns[name]
    found = np.fromiter(map(positions.get, column.keys, repeat(-1)), np.int32)
    for index in sorted(np.flatnonzero(found < 0).tolist(), key=column.first_rows.__getitem__):
        value = column.keys[index]
        whole = WHOLE_NUMBER.fullmatch(value)
        if twin := next(
            (own for own in (whole and whole[1], f"{value}.0") if own in positions), ""
        ):
            raise column.refuse(
                index,
                f"is not in the node table, but '{twin}' is. Ids are text, so the .0 matters: "
                "save both columns as whole numbers.",
            )
        if not layout.drop_unknown_nodes:
            problem = (
                "is not in the node table. To drop such rows, pass --data.drop_unknown_nodes true"
            )
            raise column.refuse(index, problem)
    require(
        not len(found) or (found >= 0).any(),
        f"{table.where}: no id in column '{name}' is in the node table. Check --data.id_column.",
    )
    return found[column.codes]


def _id_column(nodes: Table, layout: Layout, linked: set[str]) -> str:
    """The flag's column or, of those with a usual name, the first that the edges refer to."""
    names = (*usual.ID_NAMES, "column1", role_key(INDEX))
    if layout.id_column is None:
        for column in nodes.usual((*names, "unnamed0", "indexlevel0")):
            if not linked.isdisjoint(nodes.columns[column].keys):
                return column
    return nodes.need(layout.id_column, names, "id_column")


def _rows_that_are_no_nodes(nodes: Table, id_column: str, linked: set[str]) -> np.ndarray:
    """A mask of the totals at either end of the table, and of the footer, that no edge names."""
    ids, found = nodes.columns[id_column], np.zeros(len(nodes.rows), bool)
    others = [column for name, column in nodes.columns.items() if name != id_column]
    for rows in (range(len(found) - 1, 0, -1), range(len(found) - 1)):
        for row in rows:
            node = ids.values[ids.codes[row]].strip()
            alone = others and not any(own.values[own.codes[row]].strip() for own in others)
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
        raise nodes.refuse(row, twice if keys[row] else f"the id (column '{id_column}') is empty.")
    return positions


def _weights(column: Column, layout: Layout, account: Account) -> np.ndarray:
    column = replace(column, declared=layout.kinds.get(column.name, ""))
    weights = read_numbers(column, otherwise="").numbers
    if empty := int(column.counts[np.isnan(weights)].sum()):
        account.notes.append(f"{column.where}: {empty:,} empty weights count as 1.")
    weights = np.nan_to_num(weights, nan=1.0)
    if (negative := np.flatnonzero(weights < 0)).size:
        raise column.refuse(negative[0], "is negative, which a weight cannot be.")
    return weights[column.codes]
