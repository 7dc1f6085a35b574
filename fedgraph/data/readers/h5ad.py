"""AnnData's `.h5ad`: X is the features, obs the node table, and obsp the neighbour graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import scipy.sparse as sp

from fedgraph.data.account import NOT_USED, Account, listed
from fedgraph.data.columns.column import Column
from fedgraph.data.columns.stored import StoredNumbers
from fedgraph.data.layout import Layout
from fedgraph.data.matrices import Matrix
from fedgraph.data.names import Named, column_key, spelling_of, untyped
from fedgraph.data.readers.arrays import checked_matrix, from_adjacency
from fedgraph.data.readers.node_columns import with_node_columns
from fedgraph.data.readers.tables import MAX_COLUMNS, Table
from fedgraph.data.readers.typed_tables import as_cell
from fedgraph.data.site_data import NodeTable, SiteData
from fedgraph.errors import FedGraphError, require

OBS_NAMES = "obs_names"
FLAGS = ("id_column", "label_column", "site_column")
ANNOTATION = "obs holds annotations; give one a kind to make it a feature"
# What a run needs for each value of X, if the variables are columns.
BYTES_PER_VALUE = 40
DAMAGED = (OSError, KeyError, ValueError, TypeError, AttributeError, IndexError)


def read_h5ad(path: Path, name: str, layout: Layout, account: Account) -> SiteData:
    where = f"Site '{name}', {path.name}"
    with opened(path, where) as file:
        require("X" in file, "it has no X, which holds the features")
        links = _neighbours_key(file)
        keys = ["X", "obs", "var", *filter(None, [links])]
        x, obs, var, *neighbours = (_element(file, key) for key in keys)
        require(x.shape == (len(obs), len(var)), "X does not have the size of obs and var")
        require(x.dtype.kind in "biuf" and all(x.shape), "X holds no numbers")
        require(all(part.shape == (len(obs),) * 2 for part in neighbours), f"{links} is not square")
        for key in sorted(_parts(file) - {*keys}):
            account.file(key, NOT_USED, "only X, obs and the neighbour graph are read")

    for flag in vars(layout):
        if flag.endswith(("_file", "_column")) and flag not in FLAGS and getattr(layout, flag):
            account.warnings.append(f"--data.{flag} is not used for AnnData files.")
    table = _table(obs, f"{where}, obs")
    id_column = table.find(layout.id_column, (), "id_column") or OBS_NAMES
    account.column(id_column, "node id")
    rows = NodeTable(table.columns, table.headers, id_column, np.arange(len(obs)))
    adjacency = sp.csr_array((len(obs), len(obs)), dtype=np.float32)
    if links:
        weighted = links.endswith("connectivities")
        account.file(links, "edges", "" if weighted else "each pair of neighbours has weight 1")
        given = sp.csr_array(neighbours[0] if weighted else neighbours[0] != 0)
        adjacency = from_adjacency(name, f"{where}, {links}", given, None, None).adjacency
    ids = _ids(table.columns[id_column])
    graph = SiteData(name, ids, adjacency, account=account, table=rows)
    graph = with_node_columns(graph, table, id_column, layout)
    return _with_variables(graph, x, list(map(str, var.index)), f"{where}, X", layout)


@contextmanager
def opened(path: Path, where: str, mode: str = "r") -> Iterator[Any]:
    """The HDF5 file. Whatever fails inside the block is the file's fault."""
    require(
        find_spec("anndata"),
        f'{where} needs the anndata extra. Install it, as in: pip install ".[anndata]"',
    )
    import h5py

    try:
        with h5py.File(path, mode) as file:
            linked = file.visititems_links(
                lambda key, link: key if isinstance(link, h5py.ExternalLink) else None
            )
            require(not linked, f"its part {linked} is a link to another file")
            yield file
    except DAMAGED as error:
        raise FedGraphError(f"{where} cannot be used as AnnData: {error}.") from error


def _element(file: Any, key: str) -> Any:
    import h5py
    from anndata.io import read_elem

    stored = file[key]
    require(
        "encoding-type" in stored.attrs or key == "X",
        f"its {key} has an old layout. Read it with anndata, and write it again",
    )
    arrays = stored.values() if isinstance(stored, h5py.Group) else [stored]
    _require_memory(sum(getattr(array, "nbytes", 0) for array in arrays), key)
    found = read_elem(stored)
    if sp.issparse(found):
        found.check_format(full_check=True)
    return found


def _require_memory(size: int, what: str) -> None:
    require(
        size < psutil.virtual_memory().total,
        f"{what} needs {size / 1e9:.0f} GB, more than this machine's memory",
    )


def _neighbours_key(file: Any) -> str | None:
    """Scanpy's graph. It puts a prefix before the names of any further ones."""
    for ending in ("connectivities", "distances"):
        keys = [key for key in file.get("obsp", ()) if key.endswith(ending)]
        if keys:
            require(
                ending in keys or len(keys) == 1,
                f"obsp has the graphs {listed(keys)}. Store the one to use as '{ending}'",
            )
            return f"obsp/{ending if ending in keys else keys[0]}"
    return None


def _parts(file: Any) -> set[str]:
    inner = (
        f"{group}/{key}" for group in ("layers", "obsm", "obsp") for key in file.get(group, ())
    )
    return {*inner, *["raw"] * ("raw/X" in file)}


def _table(obs: Any, where: str) -> Table:
    """Clusters, cell types and quality scores stand in obs, so no column is a feature unasked."""
    table, headers = Table(where, {}, np.arange(1, len(obs) + 1)), [OBS_NAMES, *map(str, obs)]
    columns = [obs.index.to_series(), *(obs[header] for header in obs)]
    for key, header, column in zip(_keys(headers), headers, columns, strict=True):
        cells = map(as_cell, column.astype(object).where(column.notna(), None))
        table.columns[key] = replace(
            Column.of(spelling_of(header, key), cells, where), aside=ANNOTATION
        )
        table.headers[key] = header
    return table


def _ids(column: Column) -> np.ndarray:
    if column.counts.max() > 1:
        problem = "names several nodes. Call obs_names_make_unique(), and save again."
        raise column.refuse(int(column.counts.argmax()), problem)
    return column.cells()


def _keys(names: list[str], taken: tuple[str, ...] = ()) -> list[str]:
    """A different key for each name. As in `var_names_make_unique`, a repeat gets a number."""
    keys = dict.fromkeys(taken)
    for name in names:
        key, repeats = untyped(column_key(name)), 0
        while (numbered := f"{key}-{repeats}" if repeats else key) in keys:
            repeats += 1
        keys[numbered] = None
    return list(keys)[len(taken) :]


def _with_variables(
    graph: SiteData, x: Matrix, names: list[str], where: str, layout: Layout
) -> SiteData:
    """Each variable is a numeric column or, of more than a table may have, a long-form feature."""
    keys, account = _keys(names, tuple(graph.columns)), graph.account
    if renamed := [key for key, name in zip(keys, names, strict=True) if key != _keys([name])[0]]:
        account.notes.append(f"{where}: repeated names got a number: {listed(renamed, 3)}.")
    spelled = list(map(spelling_of, names, keys))
    account.column_names.update(spelled)
    named = Named(dict(zip(keys, spelled, strict=True)))
    excluded = {key for given in layout.excluded for key in named.alike(given)}
    for key in sorted(excluded):
        account.column(named[key], NOT_USED, "--data.exclude_columns lists it")
    kept = [place for place, key in enumerate(keys) if key not in excluded]
    if len(keys) > MAX_COLUMNS:
        account.file("X", "features", f"with over {MAX_COLUMNS:,} variables, they count as words")
        entries = sp.csr_array(checked_matrix(x, graph.num_nodes, where))[:, kept]
        return replace(graph, entries=entries, vocabulary=tuple(spelled[place] for place in kept))
    account.file("X", "features", "each variable is a numeric column")
    _require_memory(BYTES_PER_VALUE * graph.num_nodes * len(kept), where)
    by_variable: Any = sp.csr_array(x.T) if sp.issparse(x) else x.T
    columns = {}
    for place in kept:
        cells = by_variable[[place]].toarray()[0] if sp.issparse(x) else by_variable[place]
        kind = layout.kinds.get(keys[place], "")
        columns[keys[place]] = StoredNumbers.of_array(spelled[place], cells * 1, where, kind)
    return replace(graph, columns=graph.columns | columns)
