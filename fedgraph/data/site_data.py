"""One graph as it was read: its ids, edges, feature columns and, if it has any, labels."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from fedgraph.data.account import Account
from fedgraph.data.columns.column import Column
from fedgraph.data.logs.events import Events
from fedgraph.data.logs.items import item_links
from fedgraph.data.matrices import Matrix
from fedgraph.data.names import Named
from fedgraph.data.remote import RemoteEdges


@dataclass(frozen=True, eq=False)
class NodeTable:
    """The node table as the user gave it, with the rows and columns that clustering never sees.

    Attributes:
        columns: Every column, in the file's order.
        headers: How the file spells each column's name.
        id_column: The column of ids.
        rows: The row of each of the graph's nodes.
    """

    columns: dict[str, Column]
    headers: dict[str, str]
    id_column: str
    rows: np.ndarray


@dataclass(frozen=True, eq=False)
class SiteData:
    """A site's data. Features can come in any mix of a matrix, columns and long form.

    Attributes:
        name: The site's name.
        ids: The user's own id of each node.
        adjacency: Symmetric edge weights with an empty diagonal.
        matrix: Features whose columns align across sites by position.
        entries: Long-form features: one column for each name in `vocabulary`.
        vocabulary: The names of the long-form features.
        labels: Each node's position in `classes`, or -1 where it has no label.
        classes: The label values.
        account: What the reader found, and how it used it.
        corrupt: A change to the built features and the edges, for robustness studies.
        columns: The columns that may become features, under any spelling of their names.
        homes: Each node's site, if the graph is still to be split by a column.
        table: The node table, if the source has one.
        withhold_below: Features are built as if no node had one that fewer nodes than this have.
        blur_below: They and the edge weights are built with no number that fewer than this have.
        far_below: They are built without a column's far numbers, if those are fewer than this.
        events: The rows of its edge table, from which `adjacency` is derived. Shared items are
            also its long-form features.
        not_private: Each way in which one node's row or edges depend on other nodes.
        remote: Its edges to the nodes of other sites, if it has any.
    """

    name: str
    ids: np.ndarray
    adjacency: sp.csr_array
    matrix: Matrix | None = None
    entries: sp.csr_array | None = None
    vocabulary: tuple[str, ...] = ()
    labels: np.ndarray | None = None
    classes: tuple[str, ...] = ()
    account: Account = field(default_factory=Account)
    corrupt: Callable[[Matrix, sp.csr_array], tuple[Matrix, sp.csr_array]] | None = None
    columns: dict[str, Column] = field(default_factory=dict)
    homes: Column | None = None
    table: NodeTable | None = None
    withhold_below: int = 0
    events: Events | None = None
    not_private: tuple[str, ...] = ()
    blur_below: int = 0
    remote: RemoteEdges | None = None
    far_below: int = 0

    def __post_init__(self) -> None:
        vars(self)["columns"] = Named(self.columns)

    @property
    def matrix_width(self) -> int:
        return 0 if self.matrix is None else self.matrix.shape[1]

    @property
    def num_nodes(self) -> int:
        return len(self.ids)

    @property
    def num_edges(self) -> int:
        return self.adjacency.nnz // 2

    @property
    def degrees(self) -> np.ndarray:
        """Each node's number of edges, with those to other sites."""
        return np.diff(self.adjacency.indptr + (self.remote.weights.indptr if self.remote else 0))

    def subgraph(self, name: str, nodes: np.ndarray) -> Self:
        """The given nodes, and the edges among them."""
        events = self.events and self.events.among(nodes)
        entries = None if self.entries is None else self.entries[nodes]
        if events and events.items:  # A site chooses its links among its own nodes.
            adjacency = item_links(entries, self.ids[nodes], events.items)
        else:
            adjacency = self.adjacency[nodes][:, nodes]
        return replace(
            self,
            name=name,
            ids=self.ids[nodes],
            adjacency=adjacency,
            events=events,
            remote=None,
            matrix=None if self.matrix is None else self.matrix[nodes],
            columns={key: column.take(nodes) for key, column in self.columns.items()},
            homes=self.homes and self.homes.take(nodes),
            entries=entries,
            labels=None if self.labels is None else self.labels[nodes],
            table=self.table and replace(self.table, rows=self.table.rows[nodes]),
        )

    def without_labels(self) -> Self:
        return replace(self, labels=None, classes=(), table=None)

    def with_labels(self, values: np.ndarray, known: np.ndarray) -> Self:
        """The same data, with `values` as the labels of the nodes marked `known`."""
        classes, codes = np.unique(values[known], return_inverse=True)
        labels = np.full(self.num_nodes, -1)
        labels[known] = codes
        return replace(self, labels=labels, classes=tuple(map(str, classes)))


def fingerprint(*matrices: Matrix) -> str:
    """A digest of matrices, to tell whether a run resumes on the data that it began with."""
    digest = hashlib.sha256()
    for matrix in matrices:
        parts = [matrix]
        if not isinstance(matrix, np.ndarray):
            parts = [matrix.data, matrix.indices, matrix.indptr]
        for part in parts:
            digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()
