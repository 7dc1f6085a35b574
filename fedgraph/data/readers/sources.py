"""Read the graph that a path or a name stands for."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedgraph.data import layout as usual
from fedgraph.data.account import NOT_USED, Account
from fedgraph.data.layout import ROLES, Layout, suffix_of
from fedgraph.data.names import nearest
from fedgraph.data.planted import planted_graph
from fedgraph.data.readers.arrays import checked_matrix
from fedgraph.data.readers.discovery import SKIP_IT, site_name
from fedgraph.data.readers.feature_files import with_feature_map, with_long_form
from fedgraph.data.readers.files import read_table
from fedgraph.data.readers.from_tables import from_tables
from fedgraph.data.readers.graph_files import read_graph_file, read_json
from fedgraph.data.readers.npz import read_matrix, read_npz
from fedgraph.data.readers.public import LOADERS, load_public, public_name
from fedgraph.data.readers.tables import Table, Wanted
from fedgraph.data.readers.typed_tables import Workbook
from fedgraph.data.site_data import SiteData
from fedgraph.errors import FedGraphError, require

# Reads the table of a role, such as "nodes".
TableReader = Callable[[str, Wanted], Table]


def read_source(source: str | None, layout: Layout, root: str) -> SiteData:
    """The single graph that a source names."""
    if source is None:
        graph = planted_graph(num_nodes=800, homophily=0.8, noise=2.0, circle_size=20)
        graph.account.file(
            "(none)", "graph", "there is no --data.source, so it is the built-in one"
        )
        return graph
    if name := None if Path(source).exists() else public_name(source):
        return load_public(name, Path(root).expanduser())
    require(
        Path(source).exists(),
        f"--data.source '{source}' is no file or folder, and none of {', '.join(LOADERS)}.",
    )
    return read_graph(Path(source), layout)


def read_graph(path: Path, layout: Layout, name: str | None = None) -> SiteData:
    """Read one graph file, or one folder of tables."""
    name, suffix, account = name or site_name(path), suffix_of(path), Account()
    if path.is_dir():
        return _read_folder(path, name, layout, account)
    require(
        suffix in usual.GRAPH_SUFFIXES,
        f"{path} is no .npz, GraphML, GEXF, GML, JSON or Excel graph. For tables, give the folder "
        "that holds them.",
    )
    account.file(path.name, "graph")
    if suffix == ".npz":
        return read_npz(path, name, account)
    if suffix in usual.WORKBOOK_SUFFIXES:
        return _read_workbook(path, name, layout, account)
    return read_graph_file(path, name, layout, account)


def stored_bytes(path: Path) -> int:
    """A graph's size on disk: a measure of its cost that needs no reading."""
    return sum(size for _, size, _ in file_stamps(path))


def file_stamps(path: Path) -> list[tuple[str, int, int]]:
    """The name, size and time of each file at or under a path, to tell whether any has changed."""
    files = filter(Path.is_file, sorted(path.rglob("*")) if path.is_dir() else [path])
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _read_folder(folder: Path, name: str, layout: Layout, account: Account) -> SiteData:
    files = {role: path for role in ROLES if (path := layout.file(folder, role))}
    others = [p for p in sorted(folder.iterdir()) if p not in files.values() and p.name[0] != "."]
    for role in [role for role in ROLES if role not in files]:
        _refuse_if_needed(role, f"Site '{name}'", folder, others, layout)
    for path in others:
        account.file(
            path.name + "/" * path.is_dir(), NOT_USED, "it is not the nodes, edges or features file"
        )
        if path.name.lower().startswith(ROLES):
            account.warnings.append(
                f"Site '{name}': {path.name} is not read. A site has one file of each kind."
            )

    def read(role: str, wanted: Wanted) -> Table:
        path = files[role]
        wanted = replace(wanted, where=f"Site '{name}', {path.name}")
        return _noted(read_table(path, role, wanted, layout), path.name, role, account)

    graph, kept = _assemble(name, read, layout, account)
    if "features" not in files:
        return graph
    path, where = files["features"], f"Site '{name}', {files['features'].name}"
    if suffix_of(path) in usual.MATRIX_SUFFIXES:
        account.file(path.name, "features", "it has a row for each row of the node table")
        matrix = read_matrix(path, where)
        rows = len(kept) if matrix.shape[:1] == kept.shape else graph.num_nodes
        matrix = checked_matrix(matrix, rows, where)
        return replace(graph, matrix=matrix if rows == graph.num_nodes else matrix[kept])
    if suffix_of(path) in usual.JSON_SUFFIXES:
        graph = with_feature_map(graph, read_json(path, where, layout), where, layout)
        listed = "a vector" if graph.entries is None else "the names of its features"
        account.file(path.name, "features", f"it gives each node {listed}")
        return graph
    return with_long_form(graph, read("features", _wanted(layout, usual.FEATURE_NAMES)), layout)


def _refuse_if_needed(
    role: str, site: str, folder: Path, others: list[Path], layout: Layout
) -> None:
    """Refuse a folder that lacks a file, unless it is a features file that nobody asked for."""
    if given := getattr(layout, f"{role}_file"):
        advice = nearest(given, [path.name for path in others])
        raise FedGraphError(f"{site} has no file '{given}' (--data.{role}_file). {advice}")
    alike = [path.name for path in others if path.is_file() and site_name(path).lower() == role]
    require(
        not alike or layout.legacy_reading,
        f"{site}: the format of {alike and alike[0]} cannot be read. Save it as CSV, or remove it.",
    )
    require(
        role == "features",
        f"{site} has no {role} file in {folder}. Name one with --data.{role}_file.",
    )


def _read_workbook(path: Path, name: str, layout: Layout, account: Account) -> SiteData:
    where = f"Site '{name}', {path.name}"
    book = Workbook(path, where)
    sheets = {role: sheet for role in ROLES if (sheet := book.sheet_for(role))}
    require(
        {"nodes", "edges"} <= sheets.keys(),
        f"{where} needs sheets named nodes and edges; it has {', '.join(book.sheets)}. {SKIP_IT}",
    )
    for sheet in book.sheets.keys() - sheets.values():
        account.file(f"sheet {sheet}", NOT_USED, "it is not named nodes, edges or features")

    def read(role: str, wanted: Wanted) -> Table:
        table = book.table(sheets[role], replace(wanted, where=f"{where}, sheet {sheets[role]}"))
        return _noted(table, f"sheet {sheets[role]}", role, account)

    graph = _assemble(name, read, layout, account)[0]
    if "features" in sheets:
        return with_long_form(graph, read("features", _wanted(layout, usual.FEATURE_NAMES)), layout)
    return graph


def _assemble(
    name: str, read: TableReader, layout: Layout, account: Account
) -> tuple[SiteData, np.ndarray]:
    nodes = read("nodes", _wanted(layout, usual.ID_NAMES, layout.id_column))
    names = (*usual.ID_NAMES, "column1")
    id_column = nodes.find(layout.id_column, names, "id_column")
    ids = set(nodes.columns[id_column].keys) if id_column else set()
    wanted = _wanted(layout, usual.SOURCE_NAMES, layout.source_column)
    edges = read("edges", replace(wanted, edges=True, ids=ids))
    return from_tables(name, nodes, edges, layout, account)


def _wanted(layout: Layout, names: tuple[str, ...], given: str | None = None) -> Wanted:
    return Wanted("", (given, *names) if given else names, layout.header, layout.legacy_reading)


def _noted(table: Table, name: str, role: str, account: Account) -> Table:
    account.file(name, role, f"without {', '.join(table.skipped)}" if table.skipped else "")
    return table
