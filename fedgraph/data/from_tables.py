"""Assemble a graph from a node table, an edge table and, optionally, long-form features."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from fedgraph.data import layout as usual
from fedgraph.data.graph import undirected
from fedgraph.data.layout import Layout
from fedgraph.data.site_data import SiteData
from fedgraph.data.tables import MISSING_NUMBERS, Table, column_key, role_key

# Wider than what parses, so that "1,234" or "5 %" is refused and not taken for a category.
LOOKS_NUMERIC = re.compile(r"[-+\u2212(]?[$€£]?\s?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[%$€£)]?")
CLASSES_ALWAYS_PLAUSIBLE = 20
TOTAL_NAMES = ("total", "totals", "grandtotal")


def from_tables(
    name: str, nodes: Table, edges: Table, layout: Layout, features: Table | None = None
) -> SiteData:
    """A checked graph. The first bad cell is refused, with its file, row and value."""
    id_column = nodes.need(layout.id_column, (*usual.ID_NAMES, "column1"), "id_column")
    positions = _positions(nodes, id_column)
    adjacency, edge_notes = _read_edges(edges, positions, layout)
    last = nodes.columns[id_column][-1]
    if role_key(last) in TOTAL_NAMES and not adjacency[[-1]].nnz:
        raise nodes.refuse(-1, f"'{last}' looks like a row of totals, not a node. Remove it.")
    graph = SiteData(name, nodes.columns[id_column], adjacency, notes={id_column: "node id"})

    for column in layout.exclude_columns:
        if column_key(column) in nodes.columns:
            graph.notes[column_key(column)] = "left out"
    graph = _with_labels(graph, nodes, layout)
    categorical = {column_key(column) for column in layout.categorical_columns}
    for column, cells in nodes.columns.items():
        if column in graph.notes:
            continue
        if column not in categorical and _mostly_numbers(cells):
            hint = " If the column holds categories, name it in --data.categorical_columns."
            graph.numbers[column] = nodes.numbers(column, hint)
        else:
            graph.texts[column] = np.array([cell.strip() for cell in cells], object)
    graph.notes.update(edge_notes)
    return graph if features is None else _with_entries(graph, features, positions, layout)


def _positions(nodes: Table, id_column: str) -> dict[str, int]:
    positions: dict[str, int] = {}
    for index, node in enumerate(nodes.columns[id_column]):
        key = node.strip()
        if not key:
            raise nodes.refuse(index, f"the id (column '{id_column}') is empty.")
        if positions.setdefault(key, index) != index:
            raise nodes.refuse(index, f"id '{node}' repeats row {nodes.rows[positions[key]]}.")
    return positions


def _look_up(table: Table, column: str, positions: dict[str, int]) -> np.ndarray:
    cells = table.columns[column]
    found = np.fromiter((positions.get(cell.strip(), -1) for cell in cells), np.int32, len(cells))
    if (unknown := np.flatnonzero(found < 0)).size:
        problem = f"id '{cells[unknown[0]]}' (column '{column}') is not in the node table."
        raise table.refuse(unknown[0], problem)
    return found


def _read_edges(
    edges: Table, positions: dict[str, int], layout: Layout
) -> tuple[sp.csr_array, dict[str, str]]:
    source = edges.need(layout.source_column, (*usual.SOURCE_NAMES, "column1"), "source_column")
    target = edges.need(layout.target_column, (*usual.TARGET_NAMES, "column2"), "target_column")
    weight = edges.find(layout.weight_column, usual.WEIGHT_NAMES, "weight_column")
    weights = None
    if weight:
        weights = np.nan_to_num(edges.numbers(weight), nan=1.0)
        if (negative := np.flatnonzero(weights < 0)).size:
            cell = edges.columns[weight][negative[0]]
            raise edges.refuse(negative[0], f"the weight '{cell}' is negative.")
    ends = _look_up(edges, source, positions), _look_up(edges, target, positions)
    roles = {source: "edge source", target: "edge target", weight: "edge weight"}
    notes = {f"{column} (edges)": roles.get(column, "left out") for column in edges.columns}
    return undirected(*ends, len(positions), weights), notes


def _with_labels(graph: SiteData, nodes: Table, layout: Layout) -> SiteData:
    # A column with a label's usual name never becomes a feature unasked, whichever one is scored.
    unused = (column for column in nodes.columns if column not in graph.notes)
    suspects = [column for column in unused if role_key(column) in usual.LABEL_NAMES]
    for column in set(suspects) - {column_key(column) for column in layout.categorical_columns}:
        graph.notes[column] = "left out: named like a label"
    if layout.label_column is not None:
        chosen = [nodes.need(layout.label_column, (), "label_column")]
    else:
        most = max(CLASSES_ALWAYS_PLAUSIBLE, graph.num_nodes // 2)
        chosen = [c for c in suspects if c in graph.notes and len(set(nodes.columns[c])) <= most]
    if not chosen:
        return graph
    graph.notes[chosen[0]] = "label, for scoring only"
    labels = np.array([cell.strip() for cell in nodes.columns[chosen[0]]], object)
    return graph.with_labels(labels, labels != "")


def _mostly_numbers(cells: np.ndarray) -> bool:
    votes = 0
    for cell, count in Counter(cells).items():
        if cell.strip().casefold() not in MISSING_NUMBERS:
            votes += count if LOOKS_NUMERIC.fullmatch(cell.strip()) else -count
    return votes > 0


def _with_entries(
    graph: SiteData, features: Table, positions: dict[str, int], layout: Layout
) -> SiteData:
    given = layout.id_column if column_key(layout.id_column or "") in features.columns else None
    node = features.need(given, (*usual.ID_NAMES, "column1"), "id_column")
    feature = features.find(None, (*usual.FEATURE_NAMES, "column2"), "")
    value = features.find(None, (*usual.VALUE_NAMES, "column3"), "")
    if feature is None or len(features.columns) > 2 + (value is not None):
        raise features.refuse(
            0, "a features table needs just the columns node, feature and, optionally, value. "
            "Put wide features in the node table.",
        )  # fmt: skip
    values = np.ones(len(features.rows)) if value is None else features.numbers(value)
    if (empty := np.flatnonzero(np.isnan(values) | (features.columns[feature] == ""))).size:
        raise features.refuse(empty[0], "the feature or its value is empty. Remove the row.")
    names = [column_key(cell) for cell in features.columns[feature]]
    vocabulary = {name: column for column, name in enumerate(sorted(set(names)))}
    cells = _look_up(features, node, positions), [vocabulary[name] for name in names]
    entries = sp.csr_array((values.astype(np.float32), cells), (len(positions), len(vocabulary)))
    return replace(graph, entries=entries, vocabulary=tuple(vocabulary))
