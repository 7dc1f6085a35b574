"""Single nodes: which have nothing to go on, and what to call one."""

from collections.abc import Sequence

import numpy as np

from fedgraph.core.prepared import PreparedGraph
from fedgraph.data.columns.column import Column
from fedgraph.data.columns.text import Embedded, Text
from fedgraph.data.names import role_key
from fedgraph.data.schema import Schema
from fedgraph.results.describe.columns import cells_of, numbers_of, remembered
from fedgraph.results.describe.names import one_line

CAPTION_NAMES = ("title", "name", "label", "caption", "displayname", "desc", "description")
CAPTION_LENGTH = 120
# A cluster only collects such nodes if they are this share of it, and not that share of all.
MOSTLY, COMMON = 0.8, 0.5


@remembered
def empty_nodes(site: PreparedGraph) -> np.ndarray:
    """A mask of the nodes that have nothing in the part of the data that holds the most."""
    filled = [np.diff(cells.rows.indptr) for cells in cells_of(site)]
    numbers = numbers_of(site)
    filled.append(((numbers != 0) & ~np.isnan(numbers)).sum(1))
    return (max(filled, key=np.sum) == 0) & bool(site.raw.x.shape[1])


def cluster_kinds(sizes: np.ndarray, isolated: np.ndarray, empty: np.ndarray) -> list[str]:
    """For each cluster `community` or, if it only collects such nodes, `empty` or `isolated`."""
    kinds = np.full(len(sizes), "community", object)
    for kind, counts in (("isolated", isolated), ("empty", empty)):
        if counts.sum() < COMMON * sizes.sum():
            kinds[(counts >= MOSTLY * sizes) & (sizes > 0)] = kind
    return kinds.tolist()


def captions(
    site: PreparedGraph, nodes: Sequence[int], length: int = CAPTION_LENGTH
) -> list[str] | None:
    """The start of each node's title, name or shortest text, if the site has such a column."""
    if not (column := _caption_column(site)):
        return None
    texts = (column.texts[code][: 2 * length] for code in column.codes[list(nodes)])
    return [one_line(text, length) for text in texts]


def _caption_column(site: PreparedGraph) -> Column | None:
    # A column that the user excluded is not among these, and one to ignore stays out too.
    columns = {
        name: column for name, column in site.data.columns.items() if column.declared != "ignore"
    }
    named = {role_key(name): column for name, column in columns.items()}
    for key in CAPTION_NAMES:
        if key in named and 2 * len(named[key].values) > named[key].counts.sum():
            return named[key]
    names = Schema.from_json(site.schema).named(Text.name, Embedded.name)
    texts = [site.data.columns[name] for name in names]
    return min(
        texts, key=lambda column: np.mean([len(text) for text in column.values]), default=None
    )
