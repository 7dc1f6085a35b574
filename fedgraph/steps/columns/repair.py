"""The stage that takes sentinels, outliers and heavy tails out of numeric columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from fedgraph.core.space import Stage
from fedgraph.data.graph import Graph, Matrix, to_matrix, to_tensor

BLOCK_COLUMNS = 16


def column_block(x: Matrix, columns: Sequence[int] | np.ndarray) -> np.ndarray:
    """A float64 copy of the given columns, with each as a row."""
    block = x.take(columns, axis=1) if isinstance(x, np.ndarray) else x[:, columns].toarray()
    return np.ascontiguousarray(block.T, np.float64)


def each_column(x: Matrix, columns: Sequence[int]) -> Iterator[np.ndarray]:
    """The given columns as float64 copies, a few at a time so that a sparse matrix stays small."""
    if isinstance(x, np.ndarray):
        for start in range(0, len(columns), BLOCK_COLUMNS):  # One read of a row serves several.
            yield from column_block(x, columns[start : start + BLOCK_COLUMNS])
        return
    chosen = sp.csc_array(x[:, list(columns)])
    for start, end in zip(chosen.indptr[:-1], chosen.indptr[1:], strict=True):
        values = np.zeros(x.shape[0])
        values[chosen.indices[start:end]] = chosen.data[start:end]
        yield values


@dataclass(frozen=True, eq=False)
class Repair(Stage):
    """Replace missing values and map the rest, in r columns. The others stay as they are.

    Attributes:
        repaired: The columns, shape (r,).
        codes: The values that can stand for "missing", shape (s,).
        sentinels: Which of the codes do so in each column, shape (r, s).
        limits: The lowest and highest value that is not missing, shape (r, 2).
        fill: What a missing value becomes, shape (r,).
        fill_per_site: Whether it becomes the site's own mean instead, shape (r,).
        ranked: Whether the column is mapped, shape (r,).
        knots: The ascending corners of each piecewise linear map, shape (r, b).
        levels: The map's value at each knot. It is constant beyond the outermost ones.
    """

    keeps_columns = True

    repaired: Tensor
    codes: Tensor
    sentinels: Tensor
    limits: Tensor
    fill: Tensor
    fill_per_site: Tensor
    ranked: Tensor
    knots: Tensor
    levels: Tensor

    def apply(self, graph: Graph) -> Graph:
        x, columns = to_matrix(graph.x), self.repaired.numpy()
        if isinstance(x, np.ndarray):
            result = x.copy()
            for column, values in zip(columns, self.values(x), strict=True):
                result[:, column] = values
        else:
            others = np.setdiff1d(np.arange(x.shape[1]), columns)
            new = [sp.csc_array(values[:, None], dtype=x.dtype) for values in self.values(x)]
            joined = sp.hstack([sp.csc_array(x[:, others]), *new], format="csc")
            result = sp.csr_array(joined[:, np.concatenate([others, columns]).argsort()])
        return replace(graph, x=to_tensor(result).to(graph.device))

    def values(self, x: Matrix) -> Iterator[np.ndarray]:
        """Each column of `repaired`, after its repair."""
        for row, values in enumerate(each_column(x, self.repaired.tolist())):
            low, high = self.limits[row].tolist()
            missing = (values < low) | (values > high)
            for code in self.codes[self.sentinels[row]].tolist():
                missing |= values == code
            if self.ranked[row]:
                values = np.interp(values, self.knots[row].numpy(), self.levels[row].numpy())
            by_site = self.fill_per_site[row] and not missing.all()
            values[missing] = values[~missing].mean() if by_site else float(self.fill[row])
            yield values

    def select(self, rows: Sequence[int]) -> "Repair":
        """The stage with only the given ones of its r repairs."""
        per_row = {
            name: values[list(rows)] for name, values in vars(self).items() if name != "codes"
        }
        return replace(self, **per_row)
