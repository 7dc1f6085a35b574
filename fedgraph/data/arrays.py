"""Check graphs that arrive as arrays: from an `.npz`, from PyG or from a notebook."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fedgraph.data.graph import Matrix, to_matrix, undirected
from fedgraph.data.site_data import SiteData
from fedgraph.errors import FedGraphError, require

MAX_MATRIX_WIDTH = 2**24
MAX_EDGES = 2**30
MAX_VALUE = float(np.finfo(np.float32).max)
SPARSE_BELOW = 0.5


def from_arrays(
    name: str,
    where: str,
    num_nodes: int,
    ends: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray | None,
    x: Matrix | None,
    labels: np.ndarray | None,
) -> SiteData:
    """A checked graph whose ids are row numbers. `where` opens each error message."""
    require(num_nodes, f"{where}: the graph has no nodes.")
    require(len(ends[0]) < MAX_EDGES, f"{where}: the limit is {MAX_EDGES:,} edges.")
    for nodes in ends:
        if (outside := np.flatnonzero((nodes < 0) | (nodes >= num_nodes))).size:
            raise FedGraphError(
                f"{where}: an edge names node {nodes[outside[0]]}, which has no row."
            )
    if weights is not None:
        if (bad := np.flatnonzero(~((weights >= 0) & (weights <= np.float32(MAX_VALUE))))).size:
            raise FedGraphError(
                f"{where}: the edge from row {ends[0][bad[0]]} to row {ends[1][bad[0]]} has weight "
                f"{weights[bad[0]]}; weights must be finite and not negative."
            )
        weights = None if (weights == 1).all() else weights.astype(np.float32)
    matrix = None if x is None else checked_matrix(x, num_nodes, where)
    graph = SiteData(name, np.arange(num_nodes), undirected(*ends, num_nodes, weights), matrix)
    if labels is None:
        return graph
    require(labels.size == num_nodes, f"{where}: {labels.size} labels for {num_nodes} nodes.")
    labels = labels.ravel()
    known = labels != "" if labels.dtype.kind == "U" else labels >= 0
    return graph.with_labels(labels, known)


def checked_matrix(x: Matrix, num_nodes: int, where: str) -> Matrix:
    """A feature matrix as float32, or a refusal that names the first bad value."""
    require(
        x.ndim == 2 and x.shape[0] == num_nodes and x.dtype.kind in "biuf",
        f"{where}: features must be numbers with one row for each of the {num_nodes} nodes, "
        f"not {x.dtype} of shape {x.shape}.",
    )
    require(
        x.shape[1] <= MAX_MATRIX_WIDTH,
        f"{where}: {x.shape[1]:,} feature columns; the limit is {MAX_MATRIX_WIDTH:,}.",
    )
    with np.errstate(over="ignore"):
        x = x.astype(np.float32, copy=False)
    if not np.isfinite(x if isinstance(x, np.ndarray) else x.data).all():
        cells = sp.coo_array(x)
        bad = np.flatnonzero(~np.isfinite(cells.data))[0]
        raise FedGraphError(
            f"{where}, row {cells.row[bad]}: feature {cells.col[bad]} is {cells.data[bad]}, "
            "not a finite number."
        )
    return x


def from_pyg(data: Any, name: str) -> SiteData:
    """Read a `torch_geometric.data.Data`: `x`, `edge_index`, and optional `edge_weight` and `y`."""
    x = data.x
    if x is not None:
        x = x.detach().float()
        if x.is_sparse or (not x.is_sparse_csr and x.count_nonzero() < SPARSE_BELOW * x.numel()):
            x = x.to_sparse_csr()
        x = to_matrix(x)
    edge_index, weights, labels = (
        None if data.get(key) is None else data[key].detach().cpu().numpy()
        for key in ("edge_index", "edge_weight", "y")
    )
    sources, targets = np.zeros((2, 0), int) if edge_index is None else edge_index
    return from_arrays(
        name, f"Site '{name}'", data.num_nodes, (sources, targets), weights, x, labels
    )
