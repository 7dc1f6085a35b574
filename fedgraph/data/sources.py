"""Find and read the graphs that `--data.source` names."""

from dataclasses import replace
from pathlib import Path

from fedgraph.data import layout as usual
from fedgraph.data.arrays import checked_matrix
from fedgraph.data.from_networkx import read_graphml
from fedgraph.data.from_tables import from_tables
from fedgraph.data.layout import GRAPH_SUFFIXES, MATRIX_SUFFIXES, Layout
from fedgraph.data.npz import read_matrix, read_npz
from fedgraph.data.planted import planted_graph
from fedgraph.data.public import LOADERS, load_public, public_name
from fedgraph.data.site_data import SiteData
from fedgraph.data.tables import Table, read_table
from fedgraph.errors import FedGraphError, require


def find_sites(source: str | None, layout: Layout) -> dict[str, Path]:
    """The graphs in a folder of sites, by name. Empty if the source is a single graph."""
    if source is None or not Path(source).is_dir() or layout.holds_graph(Path(source)):
        return {}
    sites: dict[str, Path] = {}
    for path in sorted(Path(source).iterdir()):
        is_graph = layout.holds_graph(path) if path.is_dir() else _is_graph_file(path)
        if is_graph and not path.name.startswith("."):
            require(_name(path) not in sites, f"{source} holds two sites named '{_name(path)}'.")
            sites[_name(path)] = path
        elif path.is_dir() and not path.name.startswith((".", "_")):
            tables = [file for file in path.iterdir() if file.name.endswith(usual.TABLE_SUFFIXES)]
            require(not tables, _no_file(path.name, path, "nodes"))
    require(
        sites,
        f"{source} holds no graph: no nodes.* and edges.* tables, no .npz or .graphml file, and no "
        "folder of them. Point at other file names with --data.nodes_file and --data.edges_file.",
    )
    return sites


def read_source(source: str | None, layout: Layout, root: str) -> SiteData:
    """The single graph that a source names."""
    if source is None:
        return planted_graph(num_nodes=800, homophily=0.8, noise=2.0, circle_size=20)
    if name := None if Path(source).exists() else public_name(source):
        return load_public(name, Path(root).expanduser())
    require(
        Path(source).exists(),
        f"--data.source '{source}' is no file or folder, and none of {', '.join(LOADERS)}.",
    )
    return read_graph(Path(source), layout)


def read_graph(path: Path, layout: Layout) -> SiteData:
    """Read one graph file, or one folder of tables."""
    if path.is_dir():
        return _read_folder(path, _name(path), layout)
    require(
        _is_graph_file(path),
        f"{path} is not an .npz or .graphml graph. For tables, give the folder that holds them.",
    )
    if path.suffix.lower() == ".npz":
        return read_npz(path, _name(path))
    return read_graphml(path, _name(path), layout)


def stored_bytes(path: Path) -> int:
    """A graph's size on disk: a measure of its cost that needs no reading."""
    return sum(size for _, size, _ in file_stamps(path))


def file_stamps(path: Path) -> list[tuple[str, int, int]]:
    """The name, size and time of each file at or under a path, to tell whether any has changed."""
    files = filter(Path.is_file, sorted(path.rglob("*")) if path.is_dir() else [path])
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _read_folder(folder: Path, name: str, layout: Layout) -> SiteData:
    def table(role: str, given: str | None, names: tuple[str, ...]) -> Table:
        path = layout.file(folder, role)
        if path is None:
            raise FedGraphError(_no_file(name, folder, role))
        expected = [given, *names] if given else names
        return read_table(path, f"Site '{name}', {path.name}", layout.header, expected)

    nodes = table("nodes", layout.id_column, usual.ID_NAMES)
    require(len(nodes.rows), f"{nodes.where} has a header but no nodes.")
    edges = table("edges", layout.source_column, usual.SOURCE_NAMES)
    features = layout.file(folder, "features")
    if features is None and layout.features_file is None:
        return from_tables(name, nodes, edges, layout)
    if features is None or features.suffix.lower() not in MATRIX_SUFFIXES:
        long_form = table("features", None, usual.FEATURE_NAMES)
        require(len(long_form.rows), f"{long_form.where} has a header but no rows.")
        return from_tables(name, nodes, edges, layout, long_form)
    where = f"Site '{name}', {features.name}"
    matrix = checked_matrix(read_matrix(features, where), len(nodes.rows), where)
    return replace(from_tables(name, nodes, edges, layout), matrix=matrix)


def _no_file(name: str, folder: Path, role: str) -> str:
    return f"Site '{name}' has no {role} file in {folder}. Name one with --data.{role}_file."


def _is_graph_file(path: Path) -> bool:
    return path.suffix.lower() in GRAPH_SUFFIXES


def _name(path: Path) -> str:
    return Path(path.absolute().name or "site").name if path.is_dir() else path.stem
