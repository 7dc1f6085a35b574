"""All sites as one graph, whose nodes carry the user's columns and the results."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from fedgraph.data.columns.column import Column
from fedgraph.data.names import across_sites, column_key, role_key, value_key
from fedgraph.data.site_data import SiteData
from fedgraph.results.export.attributes import Attribute, node_columns, typed
from fedgraph.results.export.saved import Joined, free_names, result_type
from fedgraph.results.export.tables import node_table

# Gephi or NetworkX would take an attribute with such a name for the node's id, caption or drawing.
RESERVED = (
    *("id", "label", "timeset", "viz", "pid", "parents", "start", "end", "spells", "slices"),
    *("x", "y", "z", "xpos", "ypos", "size", "color", "r", "g", "b", "d3"),
)
# XML spells the last three otherwise, and Gephi has no use for them.
NO_NUMBERS = {"", "nan", "inf", "-inf"}
CAPTION_NAMES = ("label", "title", "name", "fullname", "displayname", "caption", "desc")
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Network:
    """A graph that is ready to be written.

    Attributes:
        ids: An id for each node, unique across sites.
        labels: Each node's caption.
        attributes: The user's columns, unless they are those two, and then the results.
        clusters: Each node's cluster, or None.
        upper: Each edge's weight, once.
        renamed: The attributes that could not keep their names.
    """

    ids: list[str]
    labels: list[str]
    attributes: dict[str, Attribute]
    clusters: list[Any]
    upper: sp.coo_array
    renamed: dict[str, str]

    def edges(self) -> Iterator[tuple[int, int, float]]:
        # Through its shortest text, a float32 weight of 0.1 comes back as 0.1.
        distinct, codes = np.unique(self.upper.data, return_inverse=True)
        weights = np.array([float(str(weight)) for weight in distinct], object)[codes]
        return zip(self.upper.row.tolist(), self.upper.col.tolist(), weights, strict=True)


def build_network(parts: list[Joined]) -> Network:
    tables = [node_table(part.graph) for part in parts]
    columns = [node_columns(part.graph, table) for part, table in zip(parts, tables, strict=True)]
    names = [part.graph.name for part in parts]
    shared = across_sites(dict(zip(names, columns, strict=True)))
    headers: dict[str, str] = {}
    for key, header in (item for table in tables for item in table.headers.items()):
        if key in shared:
            headers.setdefault(key, _legal(header).strip() or key)

    ids = _ids(parts)
    labels = [
        _legal(label)
        for part, held in zip(parts, columns, strict=True)
        for label in _captions(part.graph, held)
    ]

    attributes: dict[str, Attribute] = {}
    renamed = {}
    for key, header in headers.items():
        attribute = _for_xml(typed(_parts_of(key, parts, shared[key])))
        if attribute.values != {"id": ids, "label": labels}.get(column_key(header)):
            renamed[header] = free_names([header], [*RESERVED, *attributes], "data_")[header]
            attributes[renamed[header]] = attribute
    found = dict.fromkeys(name for part in parts for name in part.results if name != "node")
    results = {name: _result(parts, name) for name in found}
    for name, spelling in free_names(results, attributes).items():
        attributes[spelling], renamed[name] = _for_xml(results[name]), spelling

    upper = sp.block_diag([sp.triu(part.graph.adjacency) for part in parts], format="coo")
    if any(part.graph.remote for part in parts):
        upper = sp.coo_array(upper + _between([part.graph for part in parts]))
    renamed = {old: new for old, new in renamed.items() if old != new}
    return Network(ids, labels, attributes, results["cluster"].values, upper, renamed)


def _between(graphs: list[SiteData]) -> sp.csr_array:
    """The edges that any of these sites has to another of them, above the diagonal."""
    nodes = ((value_key(graph.name), str(node).strip()) for graph in graphs for node in graph.ids)
    numbers, rows = {node: number for number, node in enumerate(nodes)}, []
    for graph in graphs:
        rows.append(sp.csr_array((graph.num_nodes, len(numbers)), dtype=np.float32))
        if remote := graph.remote:
            named = zip(remote.homes.tolist(), map(str, remote.ids), strict=True)
            found = np.array([numbers.get((remote.sites[home], node), -1) for home, node in named])
            known = np.flatnonzero(found >= 0)
            cells = np.ones(len(known), np.float32), (known, found[known])
            rows[-1] = remote.weights @ sp.csr_array(cells, (len(found), len(numbers)))
    edges = sp.vstack(rows, "csr")
    return sp.csr_array(sp.triu(edges.maximum(edges.T)))


def _parts_of(key: str, parts: list[Joined], by_site: dict[str, Column]) -> list[Column]:
    """A column at each site. Where a site lacks it, it is empty."""
    return [
        by_site.get(graph.name) or Column.of(key, [""] * graph.num_nodes, graph.name)
        for graph in (part.graph for part in parts)
    ]


def _result(parts: list[Joined], name: str) -> Attribute:
    kind = result_type(name)
    cells = (cell for part in parts for cell in part.by_node(name).tolist())
    empty = {""} if kind is str else NO_NUMBERS
    return Attribute(kind, [None if cell in empty else kind(cell) for cell in cells])


def _captions(graph: SiteData, columns: dict[str, Column]) -> list[str]:
    """The first column that is named like a caption and tells most nodes apart, or else the ids."""
    ids = [str(node) for node in graph.ids.tolist()]
    for name in CAPTION_NAMES:
        for key, column in columns.items():
            if role_key(key) == name and 2 * column.variety()[0] > len(ids):
                return [column.texts[k] or node for k, node in zip(column.codes, ids, strict=True)]
    return ids


def _ids(parts: list[Joined]) -> list[str]:
    """The user's ids if they are unique, then those with their site, and at worst numbers."""
    nodes = [(part.graph.name, node) for part in parts for node in part.graph.ids.tolist()]
    for form in ("{1}", "{0}/{1}"):
        ids = [_legal(form.format(*node)) for node in nodes]
        if len(set(ids)) == len(ids):
            return ids
    return [f"n{number}" for number in range(len(nodes))]


def _for_xml(attribute: Attribute) -> Attribute:
    if attribute.type is not str:
        return attribute
    return Attribute(str, [value and _legal(str(value)) for value in attribute.values])


def _legal(text: str) -> str:
    return NOT_IN_XML.sub("\ufffd", text)
