"""Read NetworkX graphs, and GraphML through them, by the same rules as tables."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np

from fedgraph.data.from_tables import from_tables
from fedgraph.data.layout import Layout
from fedgraph.data.site_data import SiteData
from fedgraph.data.tables import Table, column_key
from fedgraph.errors import FedGraphError, require

MAX_GRAPHML_BYTES = 2**28

# Gephi stores how a node is drawn beside its data.
DRAWING_ATTRIBUTES = frozenset({"r", "g", "b", "size", "x", "y"})


def read_graphml(path: Path, name: str, layout: Layout) -> SiteData:
    import networkx as nx

    where = f"Site '{name}', {path.name}"
    require(
        path.stat().st_size <= MAX_GRAPHML_BYTES,
        f"{where} is over the limit of {MAX_GRAPHML_BYTES >> 20} MiB. Export it as tables.",
    )
    try:
        graph = nx.read_graphml(path)
    except (ParseError, nx.NetworkXError, ValueError, KeyError) as error:
        raise FedGraphError(f"{where} cannot be read as GraphML: {error}") from error
    for _, attributes in graph.nodes(data=True):
        if attributes.keys() >= DRAWING_ATTRIBUTES:
            layout = replace(layout, exclude_columns=(*layout.exclude_columns, *DRAWING_ATTRIBUTES))
            break
    return from_networkx(graph, name, where, layout)


def from_networkx(graph: Any, name: str, where: str, layout: Layout) -> SiteData:
    """Node attributes become columns; a list or array becomes one column for each item."""
    require(len(graph), f"{where} has no nodes.")
    node_default, edge_default = (
        graph.graph.get(f"{kind}_default", {}) for kind in ("node", "edge")
    )
    nodes = [node_default | data | {"(id)": node} for node, data in graph.nodes(data=True)]
    edges = [
        edge_default | data | {"(from)": u, "(to)": v} for u, v, data in graph.edges(data=True)
    ]
    return from_tables(
        name,
        _table(f"{where}, nodes", nodes, ["(id)"]),
        _table(f"{where}, edges", edges, ["(from)", "(to)"]),
        replace(layout, id_column="(id)", source_column="(from)", target_column="(to)"),
    )


def _table(where: str, records: list[Mapping[str, Any]], keys: Iterable[str]) -> Table:
    columns = {key: np.full(len(records), "", object) for key in keys}
    for row, record in enumerate(records):
        for attribute, value in record.items():
            cells = {column_key(str(attribute)): value}
            if attribute not in keys and np.ndim(value):
                items = enumerate(np.asarray(value).ravel())
                cells = {f"{column_key(str(attribute))}[{index}]": item for index, item in items}
            for key, cell in cells.items():
                if key not in columns:
                    columns[key] = np.full(len(records), "", object)
                columns[key][row] = "" if cell is None else str(cell)
    return Table(where, columns, np.arange(1, len(records) + 1))
