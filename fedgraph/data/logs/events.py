"""The events that a site keeps of its log, and the edges and features that follow from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from fedgraph.data.logs.times import Times

LOG_PARTS = ("events", "amounts", "dates", "steps", "types", "items")
# A total below this share of what went in and out is the rounding of one that cancels.
CANCELLED = 1e-6
LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Events:
    """Directed events from a node to a node, or to an item. A row may stand for several alike.

    Attributes:
        num_nodes: How many nodes the site has.
        sources: Each row's node.
        targets: Its other node or, if there are `items`, its position among those.
        counts: Its number of events.
        amounts: Their weight, if the log has one.
        times: Their time, if the log has one.
        types: Their position in `type_names`, if the log has types.
        type_names: The types.
        items: The shared items, as sites compare them.
        item_names: What the report calls each.
        summed: Whether a pair's weight is the sum of its rows. If not, it is the largest.
        is_log: Whether the table is more than a list of edges, so that its events say something.
    """

    num_nodes: int
    sources: np.ndarray
    targets: np.ndarray
    counts: np.ndarray
    amounts: np.ndarray | None = None
    times: Times | None = None
    types: np.ndarray | None = None
    type_names: tuple[str, ...] = ()
    items: tuple[str, ...] = ()
    item_names: tuple[str, ...] = ()
    summed: bool = True
    is_log: bool = True

    @property
    def parts(self) -> list[str]:
        """What the log holds, as the schema lists it."""
        held = {
            "events": True,
            "amounts": self.amounts is not None and self.summed,
            "dates": self.times and self.times.dated,
            "steps": self.times and not self.times.dated,
            "types": len(self.type_names) > 1,
            "items": self.items,
        }
        return [part for part in LOG_PARTS if held[part] and self.is_log]

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            sources=self.sources[rows],
            targets=self.targets[rows],
            counts=self.counts[rows],
            amounts=None if self.amounts is None else self.amounts[rows],
            times=self.times and self.times.take(rows),
            types=None if self.types is None else self.types[rows],
        )

    def among(self, nodes: np.ndarray) -> Self:
        """The events that involve no other nodes than these, which are numbered anew."""
        position = np.full(self.num_nodes, -1, np.int32)
        position[nodes] = np.arange(len(nodes))
        rows = self._rows_by_source[nodes].indices
        kept = self.take(rows if self.items else rows[position[self.targets[rows]] >= 0])
        targets = kept.targets if self.items else position[kept.targets]
        return replace(kept, num_nodes=len(nodes), sources=position[kept.sources], targets=targets)

    def across(self, nodes: np.ndarray, remote: np.ndarray) -> Self:
        """The events between these nodes and the remote ones, which are numbered after them."""
        position = np.full(self.num_nodes, -1, np.int32)
        position[np.concatenate([nodes, remote])] = np.arange(count := len(nodes) + len(remote))
        sources, targets = position[self.sources], position[self.targets]
        crossing = (sources < len(nodes)) != (targets < len(nodes))
        rows = np.flatnonzero(crossing & (sources >= 0) & (targets >= 0))
        ends = {"sources": sources[rows], "targets": targets[rows]}
        return replace(self.take(rows), num_nodes=count, **ends)

    def totals(self, by_type: np.ndarray | None = None) -> tuple[sp.csr_array, int]:
        """Each pair's weight, and the number of pairs that are dropped for having no positive one.

        A pair is a node and an item or else, above the diagonal, two nodes in either direction.
        `by_type` holds a factor for the rows of each type.
        """
        rows, columns, weights = self._pairs()
        if by_type is not None:
            weights = weights * by_type.astype(np.float32)[self.types]
        return self._positive(rows, columns, weights, len(self.items) or self.num_nodes)

    def totals_by_type(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The two ends, the type and the positive total of each pair under each of its types."""
        assert self.types is not None
        (rows, columns, weights), count = self._pairs(), len(self.type_names)
        width = (len(self.items) or self.num_nodes) * count
        typed = columns.astype(np.int64) * count + self.types
        totals = self._positive(rows, typed, weights, width)[0].tocoo()
        return totals.row, *np.divmod(totals.col.astype(np.int64), count), totals.data

    def held(self, totals: sp.csr_array, by_type: np.ndarray | None = None) -> sp.csr_array:
        """A 1 for each item of which a node has a positive total, or the weight of its best type.

        How much it has makes no difference, or one wholesaler's order would outweigh all else.
        """
        if by_type is None:
            return totals.sign()
        weights = by_type.astype(np.float32)[self.types]
        return totals.sign() * _largest(self.sources, self.targets, weights, totals.shape)

    def _pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights = self.counts if self.amounts is None else self.amounts
        if not self.summed and self.amounts is None:
            weights = np.ones(len(weights), np.float32)
        if self.items:
            return self.sources, self.targets, weights
        ends = self.sources, self.targets
        return np.minimum(*ends), np.maximum(*ends), weights

    def _positive(
        self, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, width: int
    ) -> tuple[sp.csr_array, int]:
        loops = np.flatnonzero((self.sources == self.targets) & (not self.items))
        # In float64, the order of the rows does not show in the float32 result.
        weights = weights.astype(np.float64)
        weights[loops] = 0
        merge = _sums if self.summed else _largest
        totals = merge(rows, columns, weights, (self.num_nodes, width))
        del weights
        pairs = totals.nnz - len(np.unique(columns[loops]))
        totals.data = totals.data.clip(0, LARGEST, out=totals.data).astype(np.float32, copy=False)
        totals.eliminate_zeros()
        return totals, pairs - totals.nnz

    @cached_property
    def _rows_by_source(self) -> sp.csr_array:
        rows = np.arange(len(self.sources), dtype=np.int32)
        cells = np.ones(len(rows), bool), (self.sources, rows)
        return sp.csr_array(cells, (self.num_nodes, len(rows)))


def _sums(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, shape: tuple[int, int]
) -> sp.csr_array:
    totals = sp.csr_array((weights, (rows, columns)), shape)
    if weights.min(initial=0) < 0:
        turnover = sp.csr_array((np.abs(weights, dtype=np.float32), (rows, columns)), shape)
        totals.data[totals.data <= CANCELLED * turnover.data] = 0
    return totals


def _largest(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, shape: tuple[int, int]
) -> sp.csr_array:
    heaviest_first = np.argsort(-weights, kind="stable")
    pairs = (rows.astype(np.int64) * shape[1] + columns)[heaviest_first]
    kept = heaviest_first[np.unique(pairs, return_index=True)[1]]
    return sp.csr_array((weights[kept], (rows[kept], columns[kept])), shape)
