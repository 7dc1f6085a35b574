"""Read the graph that a path or a name stands for."""

from pathlib import Path

from fedgraph.data import layout as usual
from fedgraph.data.account import NOT_USED, Account
from fedgraph.data.layout import Layout, suffix_of
from fedgraph.data.planted import planted_graph
from fedgraph.data.readers.discovery import SKIP_IT, site_name
from fedgraph.data.readers.feature_files import with_long_form
from fedgraph.data.readers.folders import noted, read_folder, read_tables, wanted_for
from fedgraph.data.readers.from_tables import from_tables
from fedgraph.data.readers.graph_files import read_graph_file
from fedgraph.data.readers.h5ad import read_h5ad
from fedgraph.data.readers.npz import read_npz
from fedgraph.data.readers.public import LOADERS, load_public, public_name
from fedgraph.data.readers.tables import Table
from fedgraph.data.readers.typed_tables import Workbook
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require

SHEETS = ("nodes", "edges", "features")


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
    """Read one graph file, one log, or one folder of tables."""
    name, suffix, account = name or site_name(path), suffix_of(path), Account()
    if path.is_dir():
        return read_folder(path, name, layout, account)
    for flag in ("related", "items_file"):
        require(
            not getattr(layout, flag),
            f"--data.{flag} names a table beside {path.name}. Give their folder as --data.source.",
        )
    if suffix not in usual.GRAPH_SUFFIXES:
        require(
            layout.item_column and suffix in usual.TABLE_SUFFIXES + usual.JSON_LINES_SUFFIXES,
            f"{path} is no .npz, .h5ad, GraphML, GEXF, GML, JSON or Excel graph. For tables, "
            "give the folder that holds them. A log of purchases can stand alone, with "
            "--data.item_column.",
        )
        return read_tables(name, {"edges": path}, layout, account)[0]
    account.file(path.name, "graph")
    if suffix == ".npz":
        return read_npz(path, name, account)
    if suffix in usual.WORKBOOK_SUFFIXES:
        return _read_workbook(path, name, layout, account)
    require(not layout.item_column, f"--data.item_column needs a log, and {path} is a graph.")
    if suffix == usual.ANNDATA_SUFFIX:
        return read_h5ad(path, name, layout, account)
    return read_graph_file(path, name, layout, account)


def _read_workbook(path: Path, name: str, layout: Layout, account: Account) -> SiteData:
    where = f"Site '{name}', {path.name}"
    book = Workbook(path, where)
    sheets = {role: sheet for role in SHEETS if (sheet := book.sheet_for(role))}
    if layout.item_column:  # A log may be a workbook's only sheet, under any name.
        sheets = sheets or {"edges": next(iter(book.sheets))}
    require(
        "edges" in sheets and ("nodes" in sheets or layout.item_column),
        f"{where} needs sheets named nodes and edges; it has {', '.join(book.sheets)}. {SKIP_IT}",
    )
    for sheet in book.sheets.keys() - sheets.values():
        account.file(f"sheet {sheet}", NOT_USED, "it is not named nodes, edges or features")

    def read(role: str, nodes: Table | None = None) -> Table:
        wanted = wanted_for(role, f"{where}, sheet {sheets[role]}", layout, nodes)
        return noted(book.table(sheets[role], wanted), f"sheet {sheets[role]}", role, account)

    nodes = read("nodes") if "nodes" in sheets else None
    graph = from_tables(name, nodes, read("edges", nodes), layout, account)[0]
    if "features" in sheets:
        require(not layout.item_column, f"{where}: --data.item_column takes the features' place.")
        return with_long_form(graph, read("features"), layout)
    return graph
