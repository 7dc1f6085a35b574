"""Features in a file of their own: rows of node, feature and value, or a JSON map."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from fedgraph.data import layout as usual
from fedgraph.data.account import NOT_USED
from fedgraph.data.columns.column import Column
from fedgraph.data.columns.number import read_numbers
from fedgraph.data.layout import Layout
from fedgraph.data.names import column_key, value_key
from fedgraph.data.readers.from_tables import look_up
from fedgraph.data.readers.tables import INDEX, Table, Wanted, in_blocks, make_table
from fedgraph.data.readers.typed_tables import as_cell
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require

VECTOR_COLUMN = "features"


def with_long_form(graph: SiteData, table: Table, layout: Layout) -> SiteData:
    """The graph with the features of a table of node, feature and, optionally, value."""
    require(len(table.rows), f"{table.where} has a header but no rows.")
    given = layout.id_column if column_key(layout.id_column or "") in table.columns else None
    node = table.need(given, (*usual.ID_NAMES, "column1"), "id_column")
    feature = table.find(None, (*usual.FEATURE_NAMES, "column2"), "")
    value = table.find(None, (*usual.VALUE_NAMES, "column3"), "")
    others = [name for name in table.columns if name not in (node, feature, value, INDEX)]
    # Without a column of values, any other column might be the one that holds them.
    if feature is None or (others and (value is None or not layout.header)):
        raise table.refuse(
            0,
            "a features table needs just the columns node, feature and, optionally, value. "
            "Put wide features in the node table.",
        )
    for name in others:
        graph.account.column(
            f"{table.columns[name].name} (features)",
            NOT_USED,
            "it is not the node, feature or value",
        )
    values = np.ones(len(table.rows))
    if value:
        graph.account.column_names.add(value)
        column = replace(table.columns[value], declared=layout.kinds.get(value, ""))
        values = read_numbers(column, otherwise="").numbers[column.codes]
    key = column_key if layout.legacy_reading else value_key
    keys = np.array([key(text) for text in table.columns[feature].values], object)
    vocabulary, codes = np.unique(keys, return_inverse=True)
    codes = codes[table.columns[feature].codes]
    if (empty := np.flatnonzero(np.isnan(values) | (vocabulary == "")[codes])).size:
        raise table.refuse(empty[0], "the feature or its value is empty. Remove the row.")
    nodes = _nodes(graph, table, node, layout)
    known = nodes >= 0
    cells = (values[known].astype(np.float32), (nodes[known], codes[known].astype(np.int32)))
    entries = sp.csr_array(cells, (graph.num_nodes, len(vocabulary)))
    if repeats := int(known.sum()) - entries.nnz:
        graph.account.notes.append(
            f"{table.where}: {repeats:,} repeats of a node's feature add up."
        )
    return replace(graph, entries=entries, vocabulary=tuple(vocabulary))


def with_feature_map(graph: SiteData, features: Any, where: str, layout: Layout) -> SiteData:
    """The graph with the features of a map from each node to a list or to a map of values."""
    require(
        isinstance(features, dict)
        and features
        and all(isinstance(given, list | dict) for given in features.values()),
        f'{where} must map each node to its features, as in {{"a": ["x", "y"], "b": {{"x": 2}}}}.',
    )
    if _holds_vectors(list(features.values())):
        require(VECTOR_COLUMN not in graph.columns, f"{where}: the nodes have features already.")
        rows = enumerate(([node, as_cell(vector)] for node, vector in features.items()), 1)
        table = make_table(Wanted(where), ["node", VECTOR_COLUMN], in_blocks(rows), [])
        nodes, cells = _nodes(graph, table, "node", layout), np.full(graph.num_nodes, "", object)
        cells[nodes[nodes >= 0]] = table.columns[VECTOR_COLUMN].cells()[nodes >= 0]
        column = replace(Column.of(VECTOR_COLUMN, cells, where), declared="vector")
        graph.account.column_names.add(VECTOR_COLUMN)
        return replace(graph, columns=graph.columns | {VECTOR_COLUMN: column})
    entries = (
        (number, [node, as_cell(name), as_cell(given[name]) if isinstance(given, dict) else "1"])
        for number, (node, given) in enumerate(features.items(), 1)
        for name in given
    )
    table = make_table(Wanted(where), ["node", "feature", "value"], in_blocks(entries), [])
    return with_long_form(graph, table, layout)


def _holds_vectors(lists: list[Any]) -> bool:
    """Lists of one length are vectors if they have fractions, or repeats as a 0/1 vector has."""
    numbers = all(
        isinstance(row, list) and all(isinstance(v, int | float) for v in row) for row in lists
    )
    if not numbers:
        return False
    if any(isinstance(value, float) or value < 0 for row in lists for value in row):
        return True
    repeats = sum(len(set(row)) < len(row) for row in lists)
    return len(set(map(len, lists))) == 1 and 2 * repeats > len(lists)


def _nodes(graph: SiteData, table: Table, column: str, layout: Layout) -> np.ndarray:
    positions = {node.strip(): row for row, node in enumerate(graph.ids)}
    nodes = look_up(table, column, positions, layout)
    if unknown := int((nodes < 0).sum()):
        graph.account.warnings.append(
            f"{table.where}: {unknown:,} rows of unknown nodes were dropped."
        )
    if bare := graph.num_nodes - len(np.unique(nodes[nodes >= 0])):
        graph.account.notes.append(f"{table.where} has no features for {bare:,} nodes.")
    return nodes
