"""Check graphs that arrive as arrays: from an `.npz`, from PyG or from a notebook."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fedgraph.data.account import NOT_USED, SCORING_LABEL
from fedgraph.data.columns.number import MAX_VALUE
from fedgraph.data.matrices import Matrix, as_undirected, undirected
from fedgraph.data.site_data import SiteData
from fedgraph.errors import FedGraphError, require

MAX_MATRIX_WIDTH = 2**24
MAX_EDGES = 2**30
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
    return _with_nodes(name, where, undirected(*ends, num_nodes, weights), x, labels)


def from_adjacency(
    name: str, where: str, adjacency: sp.csr_array, x: Matrix | None, labels: np.ndarray | None
) -> SiteData:
    """As `from_arrays`, for a square matrix of weights. One that needs no change is not copied."""
    if 0 < adjacency.nnz < MAX_EDGES and (ready := as_undirected(adjacency)) is not None:
        return _with_nodes(name, where, ready, x, labels)
    edges = adjacency.tocoo()
    ends = (edges.row, edges.col)
    return from_arrays(name, where, adjacency.shape[0], ends, edges.data, x, labels)


def _with_nodes(
    name: str, where: str, adjacency: sp.csr_array, x: Matrix | None, labels: np.ndarray | None
) -> SiteData:
    num_nodes = adjacency.shape[0]
    matrix = None if x is None else checked_matrix(x, num_nodes, where)
    graph = SiteData(name, np.arange(num_nodes), adjacency, matrix)
    if labels is None:
        return graph
    require(labels.size == num_nodes, f"{where}: {labels.size} labels for {num_nodes} nodes.")
    graph.account.column("labels", SCORING_LABEL)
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
    """Read a PyG `Data`: `x`, `edge_index` or `adj_t`, and optional `edge_weight` and `y`."""
    where = f"Site '{name}'"
    require(not hasattr(data, "node_types"), f"{where} is heterogeneous: call to_homogeneous().")
    try:
        parts = data.to_dict()
        x = _features(parts.pop("x")) if "x" in parts else None
        ends, weights = _edges(parts, where)
        labels = _array(parts.pop("y")) if "y" in parts else None
        num_nodes = int(
            parts.pop("num_nodes", None) or (data.num_nodes if x is None else x.shape[0])
        )
    except FedGraphError:
        raise
    except (AttributeError, TypeError, ValueError, RuntimeError, IndexError) as error:
        raise FedGraphError(f"{where} cannot be read as a PyG graph: {error}") from error
    graph = from_arrays(name, where, num_nodes, ends, weights, x, labels)
    for key in parts:
        graph.account.column(key, NOT_USED, "only x, the edges, edge_weight and y are read")
    if "edge_attr" in parts and weights is None:
        graph.account.warnings.append(
            f"{where}: edge_attr is not used. If it holds weights, give them as edge_weight."
        )
    return graph


def _array(value: Any) -> np.ndarray:
    return value.detach().cpu().numpy() if hasattr(value, "detach") else np.asarray(value)


def _features(x: Any) -> Matrix:
    import torch

    from fedgraph.data.graph import to_matrix

    if sp.issparse(x):
        return sp.csr_array(x)
    x = torch.as_tensor(x).detach().float()
    if x.layout != torch.strided or (x.ndim == 2 and x.count_nonzero() < SPARSE_BELOW * x.numel()):
        x = x.to_sparse_csr()
    return to_matrix(x)


def _edges(
    parts: dict[str, Any], where: str
) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray | None]:
    """Take the edges and their weights out of a `Data`'s parts."""
    weights = parts.pop("edge_weight") if "edge_weight" in parts else parts.pop("weight", None)
    key = next((key for key in ("edge_index", "adj_t", "adj") if key in parts), None)
    edges: Any = parts.pop(key) if key else np.zeros((2, 0), int)
    if key in ("adj_t", "adj"):
        matrix = edges if hasattr(edges, "to_sparse_coo") else edges.to_torch_sparse_coo_tensor()
        matrix = matrix.to_sparse_coo().coalesce()
        edges, weights = matrix.indices(), matrix.values()
    edges = _array(edges)
    require(
        edges.ndim == 2 and len(edges) == 2 and (edges.dtype.kind in "iu" or not edges.size),
        f"{where}: edge_index must be whole numbers of shape (2, edges), not {edges.dtype} of "
        f"shape {edges.shape}.",
    )
    if weights is not None:
        weights = _array(weights).astype(np.float32)
        require(
            weights.size == edges.shape[1],
            f"{where}: edge weights of shape {weights.shape}, for {edges.shape[1]} edges.",
        )
        weights = weights.ravel()
    return (edges[0].astype(int, copy=False), edges[1].astype(int, copy=False)), weights
