"""Scale the feature columns by federation-wide values."""

import numpy as np
import torch
from torch import Tensor

from fedgraph.data.graph import to_matrix
from fedgraph.data.schema import Schema
from fedgraph.errors import require
from fedgraph.messages import Broadcast, Tensors
from fedgraph.server.base import ServerCallback
from fedgraph.server.coordinator import Server
from fedgraph.site import Site
from fedgraph.statistic import Shapes, Statistic

# Variation below this share of a column's mean square is float32 rounding.
ROUNDING = 1e-13


class ColumnSums(Statistic):
    """Each feature's count of non-zero values, their sum and their spread, to scale it."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        x = to_matrix(site.raw.x)
        nodes, width = x.shape
        if isinstance(x, np.ndarray):
            nonzero, sums = np.count_nonzero(x, 0), x.sum(0, np.float64)
            squares = np.einsum("ij,ij->j", x, x, dtype=np.float64)
        else:
            values = x.data.astype(np.float64)
            terms = (values != 0, values, values**2)
            nonzero, sums, squares = (np.bincount(x.indices, term, width) for term in terms)
        reply = {
            "nonzero": nonzero.astype(np.int32),
            "sums": sums,
            "squares": squares,
            "nodes": nodes,
        }
        if request["per_site"]:
            reply["spread"] = squares - sums**2 / nodes
        return {key: torch.as_tensor(value) for key, value in reply.items()}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        keys = ["nonzero", "sums", "squares"] + ["spread"] * bool(request["per_site"])
        shapes: Shapes = dict.fromkeys(keys, (Schema.from_json(broadcast.schema).width,))
        return shapes | {"nodes": ()}


def column_scaling(
    nonzero: Tensor,
    sums: Tensor,
    squares: Tensor,
    nodes: Tensor,
    max_sparse_columns: int,
    spread: Tensor | None = None,
) -> Tensors:
    """Which columns to keep, and their shift and scale. The standardised columns come first.

    A column counts occurrences if it is mostly zero, or has a single non-zero value. Such columns
    are weighted by the root of their inverse document frequency, then scaled together so that a
    non-zero entry weighs as much, on average, as a standardised value.
    """
    spread = squares - sums**2 / nodes if spread is None else spread
    varies = spread > ROUNDING * squares
    indicator = squares - sums**2 / nonzero.clamp(min=1) <= ROUNDING * squares
    occurrences = (nonzero < nodes / 2) | indicator

    dense = (varies & ~occurrences).nonzero().flatten()
    sparse = (varies & occurrences).nonzero().flatten()
    commonest = nonzero[sparse].argsort(descending=True, stable=True)[:max_sparse_columns]
    sparse = sparse[commonest].sort().values
    rarity = (((1 + nodes) / (1 + nonzero[sparse])).log() + 1).sqrt()
    balance = (nonzero[sparse].sum() / (rarity**2 * squares[sparse]).sum()).sqrt()
    return {
        "columns": torch.cat([dense, sparse]),
        "shift": torch.cat([sums[dense] / nodes, torch.zeros_like(rarity)]).float(),
        "scale": torch.cat([(nodes / spread[dense]).sqrt(), rarity * balance]).float(),
        "standardised": torch.tensor(len(dense)),
    }


class FeatureScaling(ServerCallback):
    """Standardise dense columns, weight sparse ones by rarity, and give each row length 1.

    Args:
        max_sparse_columns: How many of the most frequent sparse columns to keep.
    """

    on_demand = (ColumnSums(),)

    def __init__(self, max_sparse_columns: int = 2**15) -> None:
        self.max_sparse_columns = max_sparse_columns

    def on_prepare(self, server: Server) -> None:
        per_site = torch.tensor(server.settings.center_per_site)
        totals = server.exchange(ColumnSums(), per_site=per_site)
        scaling = column_scaling(**totals, max_sparse_columns=self.max_sparse_columns)
        require(
            len(scaling["columns"]),
            "Every feature has the same value at every node, so nothing can align communities "
            "across sites. Add features that tell nodes apart.",
        )
        server.state.space = server.state.space | scaling | {"per_site": per_site}
