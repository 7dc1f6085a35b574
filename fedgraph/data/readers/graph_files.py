"""GraphML, GEXF, GML and node-link JSON. What NetworkX would lose or invent is refused first."""

import io
import json
import re
import warnings
from collections import Counter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from fedgraph.data.account import Account
from fedgraph.data.layout import Layout, suffix_of
from fedgraph.data.readers.delimited import read_bytes, read_text
from fedgraph.data.readers.from_networkx import (
    GENERATED_ID,
    ID,
    SOURCE,
    TARGET,
    Record,
    from_records,
    records_of,
)
from fedgraph.data.readers.node_columns import DRAWING
from fedgraph.data.site_data import SiteData
from fedgraph.errors import FedGraphError, require

MAX_GRAPH_BYTES = 2**28
GML_START = re.compile(r"\bgraph\s*\[")
GRAPHML_TYPES = ("boolean", "int", "integer", "long", "float", "double", "string")
GEXF_TYPES = ("boolean", "integer", "long", "float", "double", "string")
GEXF_ASIDE = {"viz": DRAWING} | dict.fromkeys(
    ("start", "end", "spells", "slices", "parents", "pid"), "it is GEXF's bookkeeping"
)


def read_graph_file(path: Path, name: str, layout: Layout, account: Account) -> SiteData:
    import networkx as nx

    where, suffix = f"Site '{name}', {path.name}", suffix_of(path).removesuffix(".gz")
    aside: dict[str, str] = {}
    id_names: tuple[str, ...] = ()
    try:
        if suffix == ".json":
            nodes, edges = _node_link(read_json(path, where, layout), where)
            id_names = () if any("id" in node for node in nodes) else ("name",)
            nodes = [{k: v for k, v in node.items() if k != "id"} for node in nodes]
        elif suffix == ".gml":
            # As a multigraph, since NetworkX otherwise refuses an edge that is listed twice.
            text = read_text(path, where, layout.encoding, MAX_GRAPH_BYTES)
            text = GML_START.sub(r"\g<0> multigraph 1 ", text, count=1)
            nodes, edges = records_of(nx.parse_gml(text, label=None))
            aside, id_names = {"graphics": DRAWING, "labelgraphics": DRAWING}, ("name", "label")
        else:
            root = ElementTree.fromstring(read_bytes(path, where, MAX_GRAPH_BYTES))
            nodes, edges = _from_xml(root, suffix, where)
            drawn = any("yfiles.type" in key.attrib for key in root.iterfind("{*}key"))
            aside = (
                GEXF_ASIDE
                if suffix == ".gexf"
                else dict.fromkeys(["x", "y", "shape_type"] * drawn, DRAWING)
            )
            if all(GENERATED_ID.fullmatch(node[ID]) for node in nodes):
                id_names = ("name", "_graphml_vertex_id", "id", *["label"] * drawn)
    except FedGraphError:
        raise
    except (
        ElementTree.ParseError,
        nx.NetworkXError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise FedGraphError(f"{where} cannot be read as {suffix[1:].upper()}: {error}") from error
    return from_records(name, where, nodes, edges, layout, account, aside, id_names)


def read_json(path: Path, where: str, layout: Layout) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError(
                f"the key '{Counter(key for key, _ in pairs).most_common(1)[0][0]}' repeats"
            )
        return found

    text = read_text(path, where, layout.encoding, MAX_GRAPH_BYTES)
    try:
        return json.loads(text, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise FedGraphError(f"{where} cannot be read as JSON: {error}") from error


def _node_link(content: Any, where: str) -> tuple[list[Record], list[Record]]:
    """Without ids, as D3 allows, an edge names its nodes by position."""
    keys = [key for key in ("links", "edges") if isinstance(content, dict) and key in content]
    require(
        len(keys) == 1 and "nodes" in content,
        f'{where} is no node-link graph: it needs "nodes", and "links" or "edges".',
    )
    nodes = [node | {ID: str(node.get("id", row))} for row, node in enumerate(content["nodes"])]
    edges = [dict(edge) for edge in content[keys[0]]]
    for edge in edges:
        edge[SOURCE], edge[TARGET] = str(edge.pop("source")), str(edge.pop("target"))
    return nodes, edges


def _from_xml(
    root: ElementTree.Element, suffix: str, where: str
) -> tuple[list[Record], list[Record]]:
    import networkx as nx

    declared = Counter(node.get("id") for node in root.iterfind(".//{*}node"))
    count = len(root.findall(".//{*}graph"))
    require(
        count < 2, f"{where} holds {count} graphs, side by side or nested. Export one flat graph."
    )
    for node, repeats in declared.items():
        require(node and repeats == 1, f"{where}: {repeats} nodes have the id '{node or ''}'.")
    (_plain_gexf if suffix == ".gexf" else _plain_graphml)(root)
    file = io.BytesIO(ElementTree.tostring(root))
    with warnings.catch_warnings(action="ignore"):  # Of ports, which make no difference here.
        graph = (
            nx.read_gexf(file)
            if suffix == ".gexf"
            else nx.read_graphml(file, force_multigraph=True)
        )
    nodes, edges = records_of(graph)
    # NetworkX adds a node for every id that an edge names.
    return [node for node in nodes if node[ID] in declared], edges


def _plain_graphml(root: ElementTree.Element) -> None:
    """Rewrite what is valid GraphML, but more than NetworkX takes."""
    for key in root.iterfind("{*}key"):
        if key.get("attr.type") not in GRAPHML_TYPES:  # Such as graph-tool's vectors.
            key.set("attr.type", "string")
        _drop_empty_default(key)
    for edge in root.iterfind(".//{*}edge"):
        edge.attrib.pop("directed", None)


def _plain_gexf(root: ElementTree.Element) -> None:
    """The same for GEXF, whose versions and writers each spell the namespace in another way."""
    for element in root.iter():
        namespace, _, name = element.tag.rpartition("}")
        element.tag = f"{{http://www.gexf.net/1.2draft{'/viz' * namespace.endswith('viz')}}}{name}"
        if name == "attribute":
            if element.get("type") not in GEXF_TYPES:  # Such as listdouble or bigdecimal.
                element.set("type", "string")
            _drop_empty_default(element)
        elif name == "graph" and element.get("timeformat") not in GEXF_TYPES:
            element.set("timeformat", "string")
        elif name == "edge":
            element.attrib.pop("type", None)
        elif name == "color":  # It may be in hexadecimal, and is left out anyway.
            element.attrib = dict.fromkeys("rgb", "0")


def _drop_empty_default(attribute: ElementTree.Element) -> None:
    for default in attribute.findall("{*}default"):
        if not (default.text or "").strip():
            attribute.remove(default)
