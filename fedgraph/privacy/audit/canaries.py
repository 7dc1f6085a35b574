"""Made-up nodes that stand out as much as a node can: rare features, and an edge to everyone."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from fedgraph.data.columns import infer
from fedgraph.data.columns.column import Column
from fedgraph.data.columns.kind import Hashed
from fedgraph.data.matrices import Matrix
from fedgraph.data.site_data import SiteData

RARE_WORDS = 4


def with_canaries(site: SiteData, count: int, rng: np.random.Generator) -> SiteData:
    """The site with `count` more nodes at its end."""
    size = site.num_nodes
    copied = site.subgraph(site.name, np.r_[np.arange(size), rng.integers(size, size=count)])
    spokes = sp.csr_array(np.ones((count, size), np.float32))
    return replace(
        copied,
        ids=np.array([*site.ids, *(f"canary {index}" for index in range(count))], object),
        adjacency=sp.block_array([[site.adjacency, spokes.T], [spokes, None]], format="csr"),
        events=None,  # Or the edges would be derived from them again, without the spokes.
        matrix=None if copied.matrix is None else _marked(copied.matrix, size, rng),
        entries=None if copied.entries is None else _marked(copied.entries, size, rng),
        columns={
            name: _with_rare_cells(column, size, rng) for name, column in copied.columns.items()
        },
    )


def _marked(x: Matrix, size: int, rng: np.random.Generator) -> Matrix:
    """The rows after `size` take extreme numbers, or add some of the rarest words to their own."""
    if isinstance(x, np.ndarray):
        high = rng.random(x[size:].shape) < 0.5
        return np.vstack([x[:size], np.where(high, x.max(0), x.min(0))])
    uses, rows = np.bincount(x.indices, minlength=x.shape[1]), x[size:].toarray()
    for row in rows:
        rarest = np.argsort(uses + rng.random(len(uses)))[:RARE_WORDS]
        row[rarest] = 1
        uses[rarest] += 1
    return sp.vstack([x[:size], sp.csr_array(rows)], format="csr")


def _with_rare_cells(column: Column, size: int, rng: np.random.Generator) -> Column:
    """The rows after `size` take a word of their own, or else one of the rarest values."""
    cells, uses = column.cells(), np.bincount(column.codes, minlength=len(column.values))
    for row in range(size, len(cells)):
        rarest = column.values[np.argmin(uses + rng.random(len(uses)))]
        cells[row] = f"canary{row}" if isinstance(infer(column), Hashed) else rarest
    given = {key: getattr(column, key) for key in ("declared", "aside", "text_model")}
    return replace(Column.of(column.name, cells, column.where), **given)
