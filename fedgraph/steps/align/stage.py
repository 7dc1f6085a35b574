"""The stage in which a site compares itself with the reference, and corrects its rows."""

from dataclasses import dataclass, fields, replace

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from fedgraph.core.space import Stage
from fedgraph.data.graph import Graph, Matrix, to_matrix, to_tensor
from fedgraph.steps.align.correction import Correction, fit_correction, refilled
from fedgraph.steps.align.pattern import Reference
from fedgraph.steps.align.rule import Move, find_move, resting_places
from fedgraph.steps.align.sample import Sample, blocks, is_sentinel, read_rows, sample_of

# With fewer nodes, a site's means are too uncertain to move it by.
FEWEST_NODES = 12
# In a model's shared values: the columns and the alignment of the run that it was refreshed from.
EARLIER_ALIGNMENT = "earlier_alignment"


@dataclass(frozen=True)
class Verdict:
    """What a site found. `places` are where its groups lie, before any `move`."""

    num_nodes: int
    sample: Sample
    places: np.ndarray
    move: Move | None
    correction: Correction | None


@dataclass(frozen=True, eq=False)
class Alignment(Stage):
    """It holds no site's correction. Any site, also a late one, works out its own from this.

    Attributes:
        columns: The columns of amounts, shape (d,).
        mostly_zero: Which of them are, shape (d,).
        measured: The first column that comes from the node table, and the one past its last.
        least: The fewest nodes of a group.
        reference: The fields of the federation's `Reference`.
        refills: Whether any site was moved, so that the old means in empty cells are of no use.
    """

    keeps_columns = corrects_input = True

    columns: Tensor
    mostly_zero: Tensor
    measured: list[int]
    least: int
    reference: dict[str, Tensor]
    refills: bool = False

    @property
    def groups(self) -> Reference:
        return Reference(**{f.name: self.reference[f.name].numpy() for f in fields(Reference)})

    def examine(self, graph: Graph) -> Verdict | None:
        """A site's verdict on its graph as given, unless it has too little to go by."""
        if graph.num_nodes < FEWEST_NODES:
            return None
        sample = sample_of(graph, self.columns.numpy(), slice(*self.measured), self.least)
        if np.isnan(sample.pattern.noise).all():
            return None
        pattern, reference, correction = sample.pattern, self.groups, None
        if move := find_move(pattern, reference, others_moved=self.refills):
            arguments = (pattern, reference, move, self.mostly_zero.numpy())
            correction = fit_correction(sample.values, *arguments)
        return Verdict(
            graph.num_nodes, sample, resting_places(pattern, reference), move, correction
        )

    def apply(self, graph: Graph) -> Graph:
        return self.apply_like(graph, graph)

    def apply_like(self, graph: Graph, shown: Graph) -> Graph:
        verdict = self.examine(shown)  # The reference was made from those rows.
        if not (verdict and verdict.correction) and not (self.refills and graph.gaps is not None):
            return graph
        x, columns, parts = to_matrix(graph.x), self.columns.numpy(), []
        for nodes in blocks(np.arange(graph.num_nodes), len(columns)):
            values = read_rows(graph, nodes, columns, slice(*self.measured))
            if verdict and verdict.correction:
                coded = is_sentinel(values, verdict.sample.limits)
                moved = verdict.correction.apply(np.where(coded, np.nan, values))
                values = np.where(coded, values, moved)
            if self.refills:
                values = refilled(values, self.groups)
            parts.append(_with_columns(x[nodes], columns, values))
        joined = sp.vstack(parts, format="csr") if sp.issparse(x) else np.vstack(parts)
        return replace(graph, x=to_tensor(joined).to(graph.device))


def _with_columns(rows: Matrix, columns: np.ndarray, values: np.ndarray) -> Matrix:
    """The rows with new values in these columns, except where those are NaN."""
    if isinstance(rows, np.ndarray):
        rows[:, columns] = np.where(np.isnan(values), rows[:, columns], values)
        return rows
    changes = sp.csr_array(np.nan_to_num(values - rows[:, columns].toarray()))
    spread = sp.csr_array((changes.data, columns[changes.indices], changes.indptr), rows.shape)
    return (rows + spread).astype(np.float32)
