"""Graphs and feature matrices in NumPy's formats. Nothing in them is ever unpickled."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import scipy.sparse as sp

from fedgraph.data.account import NOT_USED, Account
from fedgraph.data.matrices import Matrix
from fedgraph.data.readers.arrays import from_adjacency
from fedgraph.data.site_data import SiteData
from fedgraph.errors import FedGraphError, require

CSR_PARTS = ("data", "indices", "indptr")


def read_npz(path: Path, name: str, account: Account | None = None) -> SiteData:
    """Read CSR `adj_*`, CSR `attr_*` or dense `attr_matrix`, and optional `labels`."""
    where = f"Site '{name}', {path.name}"
    with _reading(path, where), np.load(path, allow_pickle=False) as arrays:
        adjacency = _csr(arrays, "adj")
        x = _csr(arrays, "attr") if "attr_data" in arrays else arrays.get("attr_matrix")
        labels, keys = arrays.get("labels"), list(arrays)
    require(
        adjacency.shape[0] == adjacency.shape[1],
        f"{where}: the adjacency must be square, not {adjacency.shape}.",
    )
    graph = from_adjacency(name, where, adjacency, x, labels)
    graph.account.entries[:0] = account.entries if account else []
    for key in keys:
        if not (key.startswith(("adj_", "attr_")) or key == "labels"):
            graph.account.column(key, NOT_USED, "the layout has no such array")
    return graph


def write_npz(path: Path, graph: SiteData) -> None:
    """Write a graph with positional features in the layout that `read_npz` reads."""
    arrays = {} if graph.labels is None else {"labels": graph.labels}
    for prefix, matrix in (("adj", graph.adjacency), ("attr", graph.matrix)):
        if isinstance(matrix, np.ndarray):
            arrays[f"{prefix}_matrix"] = matrix
        elif matrix is not None:
            arrays |= {f"{prefix}_{part}": getattr(matrix, part) for part in (*CSR_PARTS, "shape")}
    np.savez(path, allow_pickle=False, **arrays)


def read_matrix(path: Path, where: str) -> Matrix:
    """Read a dense `.npy`, or a sparse `.npz` written by `scipy.sparse.save_npz`."""
    with _reading(path, where):
        if path.suffix.lower() == ".npy":
            return np.load(path, allow_pickle=False)
        matrix = sp.load_npz(path)
        if matrix.format in ("csr", "csc"):
            matrix.check_format(full_check=True)
        return sp.csr_array(matrix)


def _csr(arrays: Mapping[str, np.ndarray], prefix: str) -> sp.csr_array:
    parts = tuple(arrays[f"{prefix}_{part}"] for part in CSR_PARTS)
    matrix = sp.csr_array(parts, shape=tuple(arrays[f"{prefix}_shape"]))
    matrix.check_format(full_check=True)
    return matrix


@contextmanager
def _reading(path: Path, where: str) -> Iterator[None]:
    try:
        size = path.stat().st_size
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        memory = psutil.virtual_memory().total
        require(
            size < memory, f"it unpacks to {size / 1e9:.0f} GB, more than this machine's memory"
        )
        yield
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise FedGraphError(f"{where} cannot be read: {error}") from error
