"""Scale the feature columns by federation-wide values."""

import numpy as np
import torch
from torch import Tensor

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data.graph import to_matrix
from fedgraph.data.schema import Schema
from fedgraph.errors import require
from fedgraph.protocol.needs import CENTRING, SCALING
from fedgraph.steps.columns.scaled import Scaling

PARTS = ["nonzero", "sums", "magnitudes", "squares"]
# Variation below this share of a column's mean square is float32 rounding.
ROUNDING = 1e-13
BAG_SHARE, WORD_RANGE = 0.9, 4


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
        return reply | {"nodes": torch.tensor(nodes)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        keys = [*PARTS, "spread"] if request["per_site"] else PARTS
        shapes: Shapes = dict.fromkeys(keys, (Schema.from_json(broadcast.schema).width,))
        return shapes | {"nodes": ()}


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
    matrix_width: int,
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
    occurrences = counts_occurrences(nonzero, sums, magnitudes, squares, nodes, matrix_width)

    dense = (varies & ~occurrences).nonzero().flatten()
    sparse = (varies & occurrences).nonzero().flatten()
    commonest = nonzero[sparse].argsort(descending=True, stable=True)[:max_sparse_columns]
    sparse = sparse[commonest].sort().values
    rarity = (((1 + nodes) / (1 + nonzero[sparse])).log() + 1).sqrt()
    balance = (nonzero[sparse].sum() / (rarity**2 * magnitudes[sparse]).sum()).sqrt()
    return Scaling(
        columns=torch.cat([dense, sparse]),
        shift=torch.cat([sums[dense] / nodes, torch.zeros_like(rarity)]).float(),
        scale=torch.cat([(nodes / spread[dense]).sqrt(), rarity * balance]).float(),
        standardised=len(dense),
        per_site=per_site,
    )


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
        width = server.schema.matrix_width
        scaling = column_scaling(
            **totals, matrix_width=width, max_sparse_columns=self.max_sparse_columns
        )
        require_features(scaling)
        server.state.space = server.state.space.with_stage(scaling)
