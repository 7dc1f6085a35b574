"""Scale the feature columns by federation-wide values."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data.columns.kind import Hashed
from fedgraph.data.graph import Matrix, to_matrix
from fedgraph.data.schema import Schema
from fedgraph.errors import require
from fedgraph.protocol.needs import CENTRING, SCALING
from fedgraph.steps.columns.edge_weights import CappedWeights
from fedgraph.steps.columns.scaled import Scaling

PARTS = ["nonzero", "sums", "magnitudes", "squares"]
# Variation below this share of a column's mean square is float32 rounding.
ROUNDING = 1e-13
# In standard deviations. A nearer value is never taken for a slip.
LEAST_LIMIT = 30.0
BAG_SHARE, WORD_RANGE = 0.9, 4
# A word that this many nodes have counts half. Rare ones let the model learn edges by heart.
RARE = 5


class ColumnSums(Statistic):
    """Each feature's count of non-zero values, and sums of their powers, to scale it."""

    any_scale = True

    def compute(self, site: Site, request: Tensors) -> Tensors:
        x = to_matrix(site.raw.x)
        nodes, width = x.shape
        if isinstance(x, np.ndarray):
            totals = [term.sum(0, np.float64) for term in (x != 0, x, np.abs(x))]
            totals.append(np.einsum("ij,ij->j", x, x, dtype=np.float64))
        else:
            values = x.data.astype(np.float64)
            terms = (values != 0, values, np.abs(values), values**2)
            totals = [np.bincount(x.indices, term, width) for term in terms]
        reply = dict(zip(PARTS, map(torch.from_numpy, totals), strict=True))
        if request["per_site"]:
            reply["spread"] = reply["squares"] - reply["sums"] ** 2 / nodes
        gaps = torch.zeros(_table_width(Schema.from_json(site.broadcast.schema)), dtype=torch.long)
        if site.raw.gaps is not None:
            gaps = site.raw.gaps.sum(0)
        return reply | {"nodes": torch.tensor(nodes), "gaps": gaps, "marks": _marks(x, totals[0])}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        keys = [*PARTS, "spread"] if request["per_site"] else PARTS
        schema = Schema.from_json(broadcast.schema)
        shapes: Shapes = dict.fromkeys([*keys, "marks"], (schema.width,))
        return shapes | {"nodes": (), "gaps": (_table_width(schema),)}


def _marks(x: Matrix, nonzero: np.ndarray) -> Tensor:
    """For each word, a sum over the nodes that have it, which tells equally frequent ones apart."""
    words, marks = np.flatnonzero(nonzero < x.shape[0] / 2), np.zeros(len(nonzero))
    filled = sp.csr_array(x[:, words] != 0)
    marks[words] = np.sqrt(filled @ nonzero[words].astype(np.float64)) @ filled
    return torch.from_numpy(marks)


def _table_width(schema: Schema) -> int:
    return schema.measured_width + len(schema.of_kind(Hashed))


def measured_columns(schema: Schema) -> slice:
    return slice(schema.matrix_width, schema.matrix_width + schema.measured_width)


def counts_occurrences(
    nonzero: Tensor,
    sums: Tensor,
    magnitudes: Tensor,
    squares: Tensor,
    nodes: Tensor,
    matrix_width: int,
) -> Tensor:
    """A mask of the columns that are mostly zero, have one non-zero value, or are common words.

    A common word is a non-negative column of a matrix that is nearly all sparse columns, with
    values of their size. Standardised, a handful of them can drown out all the rest.
    """
    mostly_zero = nonzero < nodes / 2
    indicator = squares - sums**2 / nonzero.clamp(min=1) <= ROUNDING * squares
    in_matrix = torch.arange(len(sums)) < matrix_width
    words = in_matrix & mostly_zero
    word_sized = magnitudes / nonzero <= WORD_RANGE * magnitudes[words].sum() / nonzero[words].sum()
    bag_of_words = words.sum() >= BAG_SHARE * matrix_width
    return mostly_zero | indicator | (in_matrix & bag_of_words & word_sized & (sums >= magnitudes))


def column_scaling(
    nonzero: Tensor,
    sums: Tensor,
    magnitudes: Tensor,
    squares: Tensor,
    nodes: Tensor,
    gaps: Tensor,
    marks: Tensor,
    schema: Schema,
    max_sparse_columns: int,
    spread: Tensor | None = None,
) -> Scaling:
    """Which columns to keep, and their shift and scale. The standardised columns come first.

    Occurrences become the root of their tf-idf, which tames both huge counts and rare words. They
    are scaled together so that a non-zero entry weighs as much as a standardised value.
    """
    per_site = spread is not None
    spread = squares - sums**2 / nodes if spread is None else spread
    varies = spread > ROUNDING * squares
    occurrences = counts_occurrences(nonzero, sums, magnitudes, squares, nodes, schema.matrix_width)
    # An empty cell holds the mean, which must not make the column seem to vary less.
    values = torch.full_like(sums, float(nodes))
    values[measured_columns(schema)] -= gaps[: schema.measured_width]

    dense = (varies & ~occurrences).nonzero().flatten()
    sparse = (varies & occurrences).nonzero().flatten()
    commonest = nonzero[sparse].argsort(descending=True, stable=True)[:max_sparse_columns]
    sparse = sparse[commonest].sort().values
    rarity = (((1 + nodes) / (1 + nonzero[sparse])).log() + 1).sqrt()
    rarity *= nonzero[sparse] / (nonzero[sparse] + RARE)
    balance = (nonzero[sparse].sum() / (rarity**2 * magnitudes[sparse]).sum()).sqrt()
    columns, places = torch.cat([dense, sparse]), dense - schema.matrix_width
    return Scaling(
        columns=columns,
        shift=torch.cat([sums[dense] / nodes, torch.zeros_like(rarity)]).float(),
        scale=torch.cat([(values[dense] / spread[dense]).sqrt(), rarity * balance]).float(),
        standardised=len(dense),
        per_site=per_site,
        constant=len(dense) ** 0.5,
        limit=max(LEAST_LIMIT, float(nodes) ** 0.5),  # No value in the totals is beyond that root.
        telling=_telling(1 - gaps / nodes, varies, schema) if gaps.any() else None,
        gap_columns=places.masked_fill((places < 0) | (places >= schema.measured_width), -1),
        ranks=torch.from_numpy(
            np.lexsort([key[columns].float() for key in (sums, marks)]).argsort()
        ),
    )


def _telling(filled: Tensor, used: Tensor, schema: Schema) -> Tensor:
    """Each table column's share of all the values in use. A matrix counts as one full column."""
    shares = filled.clone()
    shares[: schema.measured_width] *= used[measured_columns(schema)]
    others = bool(schema.matrix_width) + schema.long_form
    return (shares / (shares.sum() + others).clamp(min=1e-12)).float()


def require_features(scaling: Scaling) -> None:
    require(
        len(scaling.columns),
        "Every feature has the same value at every node, or is withheld as rare, so nothing can "
        "align communities across sites. Add features that tell nodes apart.",
    )


class FeatureScaling(ServerCallback):
    """Standardise dense columns, weight sparse ones by rarity, and give each row length 1.

    Args:
        max_sparse_columns: How many of the most frequent sparse columns to keep.
    """

    on_demand = (ColumnSums(),)
    provides = (SCALING, CENTRING)

    def __init__(self, max_sparse_columns: int = 2**15) -> None:
        self.max_sparse_columns = max_sparse_columns

    def on_prepare(self, server: Server) -> None:
        per_site = torch.tensor(server.settings.center_per_site)
        totals = server.exchange(ColumnSums(), per_site=per_site)
        scaling = column_scaling(
            **totals, schema=server.schema, max_sparse_columns=self.max_sparse_columns
        )
        require_features(scaling)
        server.state.space = server.state.space.with_stage(CappedWeights()).with_stage(scaling)
