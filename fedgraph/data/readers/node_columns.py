"""Give each column of a node table its part: the label, the site, bookkeeping, or a feature."""

import re
from dataclasses import replace

import numpy as np

from fedgraph.data import layout as usual
from fedgraph.data.account import NOT_USED, SCORING_LABEL
from fedgraph.data.columns.column import Column
from fedgraph.data.layout import Layout
from fedgraph.data.names import Named, role_key, value_key
from fedgraph.data.readers.identifying import identifies
from fedgraph.data.readers.tables import INDEX, Table
from fedgraph.data.site_data import SiteData

CLASSES_ALWAYS_PLAUSIBLE = 20
BOOKKEEPING = {
    "it is a table's index": [re.escape(INDEX), r"unnamed: [\d.]+", r"(__index_)?level_0(__)?"],
    "it is a graph database's bookkeeping": [".*:label", ".*:ignore", "_id", "_labels"],
    "it is a graph tool's bookkeeping": ["suid", "shared name", "timeset", "modularity.class"],
}
GEPHI_DRAWING = {"r", "g", "b", "size", "x", "y"}
DRAWING = "it says how the node is drawn"


def with_node_columns(graph: SiteData, nodes: Table, id_column: str, layout: Layout) -> SiteData:
    """The graph with its label, and with the columns that may become features."""
    account, taken = graph.account, {id_column}
    account.column_names.update(nodes.names)
    named = Named(nodes.columns)
    kinds = {key: kind for name, kind in layout.kinds.items() for key in named.alike(name)}
    for name in {key for given in layout.excluded for key in named.alike(given)} - taken:
        account.column(named[name].name, NOT_USED, "--data.exclude_columns lists it")
        taken.add(name)
    if site := nodes.find(layout.site_column, (), "site_column"):
        account.column(named[site].name, "site")
        graph, taken = replace(graph, homes=nodes.columns[site]), {*taken, site}

    columns = {
        name: replace(
            column,
            declared=kinds.get(name, ""),
            aside=column.aside or _aside(name, nodes),
            text_model=layout.text_model or "",
        )
        for name, column in nodes.columns.items()
        if name not in taken
    }
    if label := nodes.find(layout.label_column, (), "label_column") or _usual_label(columns):
        account.column(named[label].name, SCORING_LABEL)
        graph = _with_labels(graph, nodes.columns[label])
        columns.pop(label, None)
    return replace(graph, columns=columns)


def _aside(name: str, nodes: Table) -> str:
    for reason, patterns in BOOKKEEPING.items():
        if re.fullmatch("|".join(patterns), name):
            return reason
    if name in GEPHI_DRAWING <= nodes.columns.keys():
        return DRAWING
    if personal := identifies(name, nodes.columns):
        return f"it is named like a person's {personal}"
    # Such a column never becomes a feature unasked, whichever one is scored.
    return "it is named like a label" if role_key(name) in usual.LABEL_NAMES else ""


def _usual_label(columns: dict[str, Column]) -> str | None:
    for name, column in columns.items():
        if role_key(name) not in usual.LABEL_NAMES or name.endswith(":label") or column.declared:
            continue
        distinct, filled = column.variety()
        # Gephi's "label" is a caption, with another value for each node.
        plausible = distinct <= max(CLASSES_ALWAYS_PLAUSIBLE, len(column.codes) // 2)
        if plausible and not distinct == filled > 4:
            return name
    return None


def _with_labels(graph: SiteData, column: Column) -> SiteData:
    keys = [value_key(text) for text in column.texts]
    unknown = {""} if set(keys) - {""} == {"-1", "1"} else {"", "-1"}
    known = np.array([key not in unknown for key in keys])
    return graph.with_labels(np.array(keys, object)[column.codes], known[column.codes])
