"""The user's node tables, with the results joined on."""

import csv
import re
from collections.abc import Callable, Mapping
from itertools import chain
from pathlib import Path

import numpy as np

from fedgraph.data.columns.column import Column
from fedgraph.data.site_data import NodeTable, SiteData
from fedgraph.output import whole_file
from fedgraph.results.export.saved import Cells, Joined
from fedgraph.spreadsheet import as_text

# Such as -84.43 or -1,5. It starts as a formula does, but a spreadsheet takes it as a number.
SIGNED_NUMBER = re.compile(r"\s*[-+][\d.,]+([eE][-+]?\d+)?%?\s*")


def node_table(graph: SiteData) -> NodeTable:
    """The graph's node table or, if its source has none, one of its ids, columns and labels."""
    if graph.table:
        return graph.table
    columns = dict(graph.columns)
    if graph.labels is not None:
        labels = np.array([*graph.classes, ""], object)[graph.labels]
        name = "class" if "label" in columns else "label"
        columns[name] = Column.of(name, labels, graph.name)
    key = "node" if "id" in columns else "id"
    columns = {key: Column.of(key, map(str, graph.ids.tolist()), graph.name)} | columns
    return NodeTable(
        columns,
        {name: column.name for name, column in columns.items()},
        key,
        np.arange(graph.num_nodes),
    )


def joined_table(joined: Joined, table: NodeTable, names: Mapping[str, str]) -> Cells:
    """Every row and column of the table, and then the results in `names`, under those spellings."""
    matched = table.rows[joined.nodes]
    others = np.setdiff1d(np.arange(len(table.columns[table.id_column].codes)), matched)
    rows = np.concatenate([matched, others])
    order = np.argsort(rows, kind="stable")
    cells = {
        table.headers[key]: column.cells()[rows[order]] for key, column in table.columns.items()
    }
    empty = np.full(len(others), "", object)
    for name, spelling in names.items():
        cells[spelling] = np.concatenate([joined.results[name], empty])[order]
    return cells


def has_formulas(cells: Cells) -> bool:
    distinct = chain(cells, *(set(column) for column in cells.values()))
    return any(for_spreadsheet(cell) != cell for cell in distinct)


def for_spreadsheet(cell: str) -> object:
    return cell if SIGNED_NUMBER.fullmatch(cell) else as_text(cell)


def write_table(path: Path, cells: Cells, spreadsheet: bool = False) -> None:
    """Write the cells exactly, or so that a spreadsheet runs none of them."""
    spell: Callable[[str], object] = for_spreadsheet if spreadsheet else str
    with whole_file(path, "utf-8-sig" if spreadsheet else "utf-8") as file:
        # With this line ending, a cell that holds either of its characters gets quotes.
        writer = csv.writer(file, lineterminator="\r\n")
        writer.writerow(map(spell, cells))
        writer.writerows(zip(*(map(spell, column) for column in cells.values()), strict=True))
