"""Tables with many rows for a node. Each column that the user names becomes one of the node's."""

import json
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from fedgraph.data.account import NOT_USED, listed
from fedgraph.data.columns import infer
from fedgraph.data.columns.boolean import Boolean
from fedgraph.data.columns.column import Column
from fedgraph.data.columns.kind import Hashed
from fedgraph.data.columns.left_out import LeftOut
from fedgraph.data.columns.number import Number
from fedgraph.data.columns.tags import Tags
from fedgraph.data.columns.text import Embedded, Text
from fedgraph.data.columns.time import Time
from fedgraph.data.columns.vector import Vector
from fedgraph.data.layout import Layout
from fedgraph.data.logs.times import as_moments
from fedgraph.data.names import column_key, nearest, role_key
from fedgraph.data.readers.from_tables import find
from fedgraph.data.readers.identifying import identifies
from fedgraph.data.readers.log.roles import HOLDER_NAMES
from fedgraph.data.readers.tables import Table
from fedgraph.data.site_data import SiteData
from fedgraph.errors import FedGraphError, require

CAPTION_NAMES = ("name", "title", "description", "label", "caption")


def with_related(
    graph: SiteData, table: Table, stem: str, names: list[str], layout: Layout
) -> SiteData:
    """The graph with a column `stem.name` for each of the table's named columns."""
    account, key = graph.account, node_column(graph, table, layout)
    require(key, f"{table.where} has no column that holds the ids of the nodes.")
    positions = {node.strip(): index for index, node in enumerate(graph.ids.tolist())}
    # The nodes of a log are only those that have events, so others are to be expected.
    lenient = replace(layout, drop_unknown_nodes=layout.drop_unknown_nodes or not graph.table)
    nodes = find(table.columns[key or ""], positions, lenient)
    if (unknown := nodes < 0).any():
        account.warnings.append(
            f"{table.where}: {unknown.sum():,} of {len(nodes):,} rows were dropped, since they "
            "name no node."
        )
        table, nodes = table.without(unknown), nodes[~unknown]

    chosen = [_named(table, name) for name in names]
    account.column_names.update(f"{stem}.{name}" for name in chosen)
    columns, not_private = dict(graph.columns), list(graph.not_private)
    for name, column in table.columns.items():
        full = f"{stem}.{column.name}"
        if name == key:
            account.column(full, "node id")
        elif name not in chosen:
            account.column(full, NOT_USED, "--data.related does not list it")
        elif layout.excluded.alike(full) or layout.excluded.alike(name):
            account.column(full, NOT_USED, "--data.exclude_columns lists it")
        else:
            require(
                column_key(full) not in columns,
                f"{table.where}: the nodes have a column '{full}' already.",
            )
            declared, personal = layout.kinds.get(full, ""), identifies(name, table.columns)
            aside = personal and f"it is named like a person's {personal}"
            column = replace(column, name=full, declared=declared, aside=aside)
            column = replace(column, text_model=layout.text_model or "")
            joined, account.joined[column_key(full)] = _by_node(column, nodes, graph.num_nodes)
            columns[column_key(full)] = joined
            if not (declared or personal):
                not_private.append(
                    f"A private run does not learn from the data how to join the rows of '{full}'. "
                    "Declare its kind in --data.column_kinds."
                )
    return replace(graph, columns=columns, not_private=tuple(not_private))


def node_column(graph: SiteData, table: Table, layout: Layout) -> str | None:
    """The column of a table that holds the graph's ids, if one does."""
    ids = {node.strip() for node in graph.ids.tolist()}
    given = (layout.id_column, layout.source_column, graph.table and graph.table.id_column)
    # A bare `id` is more likely that of the table's rows.
    usual = {*HOLDER_NAMES, "node", "nodeid", *(role_key(name) for name in given if name)} - {"id"}
    scores = {}
    for name, column in table.columns.items():
        known = np.fromiter(map(ids.__contains__, column.keys), bool)
        share = column.counts[known].sum() / max(len(table.rows), 1)
        if share >= 0.5 or (share and role_key(name) in usual):
            # Small numbers, such as quantities, may happen to be ids, but they are few of them.
            scores[name] = role_key(name) in usual, share * known.sum()
    return max(scores, key=scores.__getitem__, default=None)


def notice_related(graph: SiteData, tables: Mapping[str, Table], layout: Layout) -> list[str]:
    """The names of those tables that have rows for the nodes, with a note of the flag for them."""
    offered = {}
    for file, table in tables.items():
        if (key := node_column(graph, table, layout)) and (columns := _worth_using(table, key)):
            offered[file] = [table.headers[name] for name in columns]
    if offered:
        flag = shlex.quote(json.dumps((layout.related or {}) | offered, ensure_ascii=False))
        graph.account.notes.append(
            f"Not used, but with rows for the nodes: {listed(list(offered))}. To make features of "
            f"them, pass --data.related {flag}"
        )
    return list(offered)


def _worth_using(table: Table, key: str) -> list[str]:
    """The column that describes the rows or, without one, the first few that could be features."""
    if captions := [name for name in table.usual(CAPTION_NAMES) if name != key]:
        return captions[:1]
    found = []
    for name, column in table.columns.items():
        with suppress(FedGraphError):
            if name != key and isinstance(infer(column), Hashed | Number | Boolean):
                found += [name] * (not identifies(name, table.columns))
    return found[:3]


def _named(table: Table, name: str) -> str:
    found = table.usual([role_key(name)])
    require(
        found,
        f"{table.where} has no column '{name}' (--data.related). {nearest(name, table.names)}",
    )
    return found[0]


def _by_node(column: Column, nodes: np.ndarray, count: int) -> tuple[Column, str]:
    """A column with one cell for each node, and a phrase for how that was made of its rows."""
    # With a declared kind, no node's cell depends on another's rows, as a private run needs.
    column = column.read_alone() if column.declared else column
    kind, aside = infer(column), ""
    require(
        not isinstance(kind, Vector),
        f"{column.where}: column '{column.name}' holds vectors, which --data.related cannot join.",
    )
    if isinstance(kind, Number | Boolean | Time):
        values = kind.numbers(column)[column.codes, 0]
        nodes, values = nodes[~np.isnan(values)], values[~np.isnan(values)]
        rows = np.bincount(nodes, minlength=count)
        if isinstance(kind, Time):
            latest = np.full(count, values.min(initial=0))
            np.maximum.at(latest, nodes, values)
            shown, declared, how = as_moments(latest).astype(str), Time.name, "the latest"
        else:
            means = np.bincount(nodes, values, count) / rows.clip(min=1)
            shown = np.char.mod("%.7g ", means) + getattr(kind, "unit", "")
            declared, how = "numeric-point", "the mean"
        cells = np.where(rows > 0, np.char.strip(shown), "").tolist()
    else:
        ends = np.array([text and f"{text};" for text in column.texts], object)
        held = sp.csr_array((np.ones(len(nodes), bool), (nodes, column.codes)), (count, len(ends)))
        cells = ["".join(sorted(part)) for part in np.split(ends[held.indices], held.indptr[1:-1])]
        declared, how = Tags.name, "all the values"
        if isinstance(kind, Text | Embedded) and (column.declared or _mostly_differ(column)):
            declared, how = kind.name, "all the words"
        elif isinstance(kind, LeftOut) and kind.certain:
            declared, aside = column.declared, kind.explain()
    joined = replace(Column.of(column.name, cells, column.where), declared=declared, aside=aside)
    return replace(joined, text_model=column.text_model), f"{how} of a node's rows"


def _mostly_differ(column: Column) -> bool:
    """Whether texts are notes in free words, and not names from a list, such as diagnoses."""
    distinct, filled = column.variety()
    return distinct > 0.9 * filled
