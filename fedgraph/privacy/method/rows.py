"""Arithmetic in which a node's row depends on that node alone, down to its rounding.

Products go through sparse matrices, a row at a time. A dense product rounds a row by its position,
so that removing one node could tip another into the next cell.
"""

import numpy as np
import scipy.sparse as sp

from fedgraph.data.features import measures, site_tokens
from fedgraph.data.matrices import Matrix
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData

TINY = 1e-12


def raw_features(site: SiteData, schema: Schema) -> Matrix:
    """As `build_features`, with NaN for an empty cell in place of the site's median."""
    blocks: list[Matrix] = [] if site.matrix is None else [site.matrix]
    if schema.measured_width:
        blocks.append(measures(site, schema))
    if parts := [tokens.hashed(schema.hash_width) for tokens in site_tokens(site, schema)]:
        blocks.append(sp.csr_array(sum(parts[1:], parts[0])))
    if len(blocks) == 1:
        return blocks[0]
    return sp.hstack([as_sparse(block) for block in blocks], format="csr")


def within_bounds(x: Matrix, numbers: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The given columns, clipped to their bounds and mapped to [-1, 1]. NaN stays."""
    block = x[:, numbers.astype(int)]
    values = (block if isinstance(block, np.ndarray) else block.toarray()).astype(np.float64)
    values -= (low + high) / 2
    values /= np.maximum((high - low) / 2, 1e-30)
    return values.clip(-1, 1, out=values)


def word_counts(x: Matrix, words: np.ndarray) -> sp.csr_array:
    """The given columns, with each row's entries in the order of their columns."""
    block = sp.csr_array(x[:, words.astype(int)], dtype=np.float64)
    block.sum_duplicates()
    np.nan_to_num(block.data, copy=False)
    return block


def scaled_rows(
    x: Matrix,
    numbers: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    shift: np.ndarray,
    scale: np.ndarray,
    words: np.ndarray,
    weights: np.ndarray,
) -> sp.csr_array:
    """Standardised numbers, then weighted roots of the words' counts, in rows of length 1.

    An empty cell counts as its column's mean.
    """
    values = (within_bounds(x, numbers, low, high) - shift) * scale
    values[np.isnan(values)] = 0
    rows = as_sparse(values)
    if len(words):
        counts = word_counts(x, words)
        counts.data = np.sign(counts.data) * np.sqrt(np.abs(counts.data)) * weights[counts.indices]
        rows = sp.hstack([rows, counts], format="csr") if len(numbers) else counts
    rows.data /= np.sqrt(squared_lengths(rows)).clip(min=TINY).repeat(np.diff(rows.indptr))
    return rows


def squared_lengths(rows: sp.csr_array) -> np.ndarray:
    squares = sp.csr_array((rows.data**2, rows.indices, rows.indptr), rows.shape)
    return squares @ np.ones(rows.shape[1])


def unit(rows: np.ndarray) -> np.ndarray:
    """Each row at length 1, unless it is next to nothing."""
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(min=TINY)[:, None]


def nearest_cells(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """For each point, the cell with which it has the largest product."""
    return (as_sparse(points) @ np.ascontiguousarray(cells.T)).argmax(1)


def as_sparse(x: Matrix) -> sp.csr_array:
    """A dense matrix keeps its zeros, which spares the search for them."""
    if not isinstance(x, np.ndarray):
        return x
    rows, width = x.shape
    index = np.int32 if x.size < 2**31 else np.int64
    columns = np.tile(np.arange(width, dtype=index), rows)
    return sp.csr_array((x.ravel(), columns, np.arange(rows + 1, dtype=index) * width), x.shape)
