"""Read nodes and edges that come with attributes, by the same rules as tables."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fedgraph.data.account import Account
from fedgraph.data.columns.column import Column
from fedgraph.data.layout import Layout
from fedgraph.data.names import column_key
from fedgraph.data.readers.from_tables import from_tables
from fedgraph.data.readers.tables import MAX_COLUMNS, Table
from fedgraph.data.readers.typed_tables import as_cell
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require

ID, SOURCE, TARGET = "(id)", "(from)", "(to)"
# igraph, graph-tool and yEd number the nodes so, and keep the user's ids in an attribute.
GENERATED_ID = re.compile(r"n\d+")

Record = dict[str, Any]


def from_networkx(graph: Any, name: str, where: str, layout: Layout) -> SiteData:
    """Node attributes become columns."""
    return from_records(name, where, *records_of(graph), layout, Account())


def records_of(graph: Any) -> tuple[list[Record], list[Record]]:
    """A NetworkX graph's nodes and edges, each with its attributes."""
    node_default, edge_default = (graph.graph.get(f"{k}_default", {}) for k in ("node", "edge"))
    same = {node: node for node in graph}  # To NetworkX, an edge at 1.0 is at the node 1.
    nodes = [node_default | data | {ID: str(node)} for node, data in graph.nodes(data=True)]
    edges = [
        edge_default | data | {SOURCE: str(same[u]), TARGET: str(same[v])}
        for u, v, data in graph.edges(data=True)
    ]
    return nodes, edges


def from_records(
    name: str,
    where: str,
    nodes: list[Record],
    edges: list[Record],
    layout: Layout,
    account: Account,
    aside: Mapping[str, str] | None = None,
    id_names: Iterable[str] = (),
) -> SiteData:
    """A checked graph.

    Args:
        name: The site's name.
        where: The site and file, for messages.
        nodes: Each node's attributes, and its id in the file under `ID`.
        edges: Each edge's attributes, and its ends under `SOURCE` and `TARGET`.
        layout: The user's choices.
        account: What has been found so far.
        aside: The attributes that are the format's own, each with the reason.
        id_names: The attributes that may hold the user's ids, if the file's are only numbering.
    """
    require(nodes, f"{where} has no nodes.")
    node_table = _table(f"{where}, nodes", nodes, [ID], layout.legacy_reading)
    edge_table = _table(f"{where}, edges", edges, [SOURCE, TARGET], layout.legacy_reading)
    for column in (aside or {}).keys() & node_table.columns.keys():
        node_table.columns[column] = replace(
            node_table.columns[column], aside=(aside or {})[column]
        )
    users_ids = (
        None if layout.legacy_reading else _users_ids(node_table, layout.id_column, id_names)
    )
    if users_ids:
        _rename(node_table, edge_table, users_ids)
    layout = replace(layout, id_column=users_ids or ID, source_column=SOURCE, target_column=TARGET)
    return from_tables(name, node_table, edge_table, layout, account)[0]


def _users_ids(nodes: Table, given: str | None, usual: Iterable[str]) -> str | None:
    """The attribute that holds the user's ids, unless the file's own ids are those."""
    if given is None:
        usable = (name for name in usual if name in nodes.columns)
        return next((n for n in usable if nodes.columns[n].variety()[0] == len(nodes.rows)), None)
    found = nodes.find(given, (), "id_column")
    return None if found == ID else found


def _rename(nodes: Table, edges: Table, users_ids: str) -> None:
    """Have the edges name their nodes by another column, in place of the file's ids."""
    renamed = dict(zip(nodes.columns[ID].cells(), nodes.columns[users_ids].cells(), strict=True))
    require(len(renamed) == len(nodes.rows), f"{nodes.where}: two nodes have the same id.")
    nodes.columns[ID] = replace(nodes.columns[ID], aside=f"the ids are those in '{users_ids}'")
    for end in (SOURCE, TARGET):
        column = edges.columns[end]
        edges.columns[end] = replace(column, values=[renamed.get(v, v) for v in column.values])


def _table(where: str, records: list[Record], keys: list[str], split_lists: bool) -> Table:
    """The records as columns. Release 0.1 made a column of each item of a list."""
    columns = {key: [""] * len(records) for key in keys}
    headers = {key: key for key in keys}
    for row, record in enumerate(records):
        for attribute, value in record.items():
            cells = {column_key(str(attribute)): value}
            if split_lists and np.ndim(value):
                items = enumerate(np.asarray(value).ravel())
                cells = {f"{column_key(str(attribute))}[{index}]": item for index, item in items}
            for key, cell in cells.items():
                if key not in columns:
                    require(
                        split_lists or len(columns) < MAX_COLUMNS,
                        f"{where} has over {MAX_COLUMNS} attributes.",
                    )
                    columns[key] = [""] * len(records)
                    headers[key] = str(attribute) + key.removeprefix(column_key(str(attribute)))
                columns[key][row] = as_cell(cell)
    built = {key: Column.of(headers[key].strip(), cells, where) for key, cells in columns.items()}
    if ID in headers and "id" not in headers:
        headers[ID] = "id"
    return Table(where, built, np.arange(1, len(records) + 1), headers=headers)
