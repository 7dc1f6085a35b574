"""The stage that puts columns of any unit on one scale."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from fedgraph.core.space import Stage
from fedgraph.data.graph import Graph, Matrix, to_matrix, to_tensor
from fedgraph.nn.sparse import unit_rows_


@dataclass(frozen=True, eq=False)
class Scaling(Stage):
    """Select, shift and scale the columns, then give each row length 1. Sparse stays sparse.

    Attributes:
        columns: The columns to keep. The standardised ones come first, then the occurrences.
        shift: What to subtract from each.
        scale: The factor of each; for an occurrence, of its root.
        standardised: How many columns are standardised.
        per_site: Whether each site subtracts its own means in place of `shift`.
    """

    keeps_columns = True

    columns: Tensor
    shift: Tensor
    scale: Tensor
    standardised: int
    per_site: bool

    def apply(self, graph: Graph) -> Graph:
        x, count = to_matrix(graph.x), self.standardised
        columns, shift, scale = self.columns.numpy(), self.shift.numpy(), self.scale.numpy()
        first = columns[:count]
        dense = x.take(first, axis=1) if isinstance(x, np.ndarray) else x[:, first].toarray()
        dense -= dense.mean(0, dtype=np.float64) if self.per_site else shift[:count]
        dense *= scale[:count]
        scaled: Matrix = dense
        if count < len(columns):
            sparse = sp.csr_array(x[:, columns[count:]])
            roots = np.sign(sparse.data) * np.sqrt(np.abs(sparse.data))
            sparse.data = roots * scale[count:][sparse.indices]
            scaled = sp.hstack([sp.csr_array(dense), sparse], format="csr") if count else sparse
        return replace(graph, x=unit_rows_(to_tensor(scaled)).to(graph.device))

    def width(self, in_width: int) -> int:
        return len(self.columns)
