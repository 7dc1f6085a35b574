"""The stage that puts columns of any unit on one scale."""

from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from fedgraph.core.space import Stage
from fedgraph.data.graph import Graph, Matrix, to_matrix, to_tensor
from fedgraph.nn.sparse import unit_rows_

# A node with half of the values counts an eighth, or nodes that lack the same would form a cluster.
COMPLETENESS_POWER = 3


@dataclass(frozen=True, eq=False)
class Scaling(Stage):
    """Select, shift and scale the columns, then give each row length 1. Sparse stays sparse.

    Attributes:
        columns: The columns to keep. The standardised ones come first, then the occurrences.
        shift: What to subtract from each.
        scale: The factor of each; for an occurrence, of its root.
        standardised: How many columns are standardised.
        per_site: Whether each site subtracts its own means in place of `shift`.
        constant: If not 0, the value of one more column. Rows of length 1 keep only their
            direction, and with it, the direction also tells how far from the mean a row lies.
        limit: If not 0, a standardised value beyond it counts as the mean. Uploads lack a site's
            far numbers, so no repair was made for them.
        telling: What each column of `Graph.gaps` adds to a node's completeness, if any has gaps.
        gap_columns: Each standardised column's place in `Graph.gaps`, or -1 if it has none.
        ranks: Each column's place in an order that does not depend on that of the user's columns.
    """

    keeps_columns = True

    columns: Tensor
    shift: Tensor
    scale: Tensor
    standardised: int
    per_site: bool
    constant: float = field(default=0.0, kw_only=True)
    limit: float = field(default=0.0, kw_only=True)
    telling: Tensor | None = field(default=None, kw_only=True)
    gap_columns: Tensor | None = field(default=None, kw_only=True)
    ranks: Tensor | None = field(default=None, kw_only=True)

    @property
    def has_gaps(self) -> bool:
        """Whether the data that it was made from had empty cells, and has standardised columns."""
        return self.telling is not None and bool(self.standardised)

    def apply(self, graph: Graph) -> Graph:
        x, count = to_matrix(graph.x), self.standardised
        columns, shift, scale = self.columns.numpy(), self.shift.numpy(), self.scale.numpy()
        first = columns[:count]
        dense = x.take(first, axis=1) if isinstance(x, np.ndarray) else x[:, first].toarray()
        gaps = self._gaps(graph)
        known = True if gaps is None else ~gaps.cpu().numpy()
        if self.per_site:
            values = np.broadcast_to(known, dense.shape).sum(0).clip(min=1)
            shift = dense.sum(0, np.float64, where=known) / values
        dense -= shift[:count]
        dense *= scale[:count] * known
        if 0 < self.limit < max(dense.max(initial=0), -dense.min(initial=0)):
            dense[np.abs(dense) > self.limit] = 0
        scaled: Matrix = dense
        if count < len(columns):
            sparse = sp.csr_array(x[:, columns[count:]])
            roots = np.sign(sparse.data) * np.sqrt(np.abs(sparse.data))
            sparse.data = roots * scale[count:][sparse.indices]
            scaled = sp.hstack([sp.csr_array(dense), sparse], format="csr") if count else sparse
        if self.constant:
            last = np.full((len(dense), 1), self.constant, dense.dtype)
            is_dense = isinstance(scaled, np.ndarray)
            scaled = np.hstack([scaled, last]) if is_dense else sp.hstack([scaled, last], "csr")
        unit = unit_rows_(to_tensor(scaled)).to(graph.device)
        return replace(graph, x=unit, gaps=gaps, completeness=self._completeness(graph))

    def width(self, in_width: int) -> int:
        return len(self.columns) + bool(self.constant)

    def _gaps(self, graph: Graph) -> Tensor | None:
        """The empty cells of the standardised columns."""
        if graph.gaps is None or self.gap_columns is None:
            return None
        places = self.gap_columns.to(graph.device)
        return graph.gaps[:, places.clamp(min=0)] & (places >= 0)

    def _completeness(self, graph: Graph) -> Tensor | None:
        if self.telling is None or graph.gaps is None:
            return None
        lacking = graph.gaps.float() @ self.telling.to(graph.device)
        return (1 - lacking).clamp(min=0.01) ** COMPLETENESS_POWER
