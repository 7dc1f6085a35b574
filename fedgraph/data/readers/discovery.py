"""Find the sites in a folder. Whatever looks like a site is read, or stops the run."""

import re
from pathlib import Path

from fedgraph.data.account import NOT_USED, Account
from fedgraph.data.layout import GRAPH_SUFFIXES, JSON_SUFFIXES, TABLE_SUFFIXES, Layout, suffix_of
from fedgraph.data.readers.graph_files import read_json
from fedgraph.errors import FedGraphError, require

# Graphs, tables and archives that no reader takes.
UNREADABLE = re.compile(
    r"\.(net|dot|gv|gdf|gephi|graphmlz|xgmml|gt|mtx|mat|pt|pth|pkl|pickle|gpickle|rds|rdata|h5|hdf5"
    r"|feather|arrow|orc|avro|sav|por|dta|sas7bdat|xpt|rda|dbf|mdb|accdb|npy|jsonl|ndjson|xml|xlsb"
    r"|db|sqlite|duckdb|zip|tar|tgz|7z|rar|bz2|xz|zst)(\.gz)?"
)
# Prose, pictures, code and settings. A file of any other type may be data.
NO_DATA = re.compile(
    r"|\.(txt|md|rst|pdf|docx?|pptx?|html?|png|jpe?g|svg|gif|py|pyc|ipynb|r|sh|sql|log|ya?ml|toml"
    r"|ini|cfg|json)"
)
NAMED_LIKE_DATA = re.compile(r"node|edge|vertices|links|features", re.IGNORECASE)
OUTPUT_FOLDERS = ("lightning_logs", "comparison")
SKIP_IT = "If it is no site, move it away, or start its name with an underscore."


def find_sites(
    source: str | None, layout: Layout, account: Account | None = None
) -> dict[str, Path]:
    """The graphs in a folder of sites, by name. Empty if the source is a single graph."""
    if source is None or not Path(source).is_dir():
        return {}
    folder, account = Path(source), account or Account()
    if layout.holds_graph(folder):
        inner = [
            path for path in _visible(folder) if path.is_dir() and _has_both_tables(path, layout)
        ]
        require(
            not inner,
            f"{source} has node or edge tables of its own, and so has {inner and inner[0]}. Move "
            "the first into a folder, to make them one more site, or name one graph as the source.",
        )
        return {}
    sites: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if graph := _site_at(path, layout, account):
            name = site_name(path)
            require(name not in sites, f"{source} holds two sites named '{name}'.")
            sites[name] = graph
    require(
        sites,
        f"{source} holds no graph: no nodes.* and edges.* tables, no graph file, and no folder of "
        "them. Point at other file names with --data.nodes_file and --data.edges_file.",
    )
    return sites


def site_name(path: Path) -> str:
    name = path.absolute().resolve().name if path.name in ("", "..") else path.name
    return (name or "site") if path.is_dir() else name[: len(name) - len(suffix_of(path))]


def _site_at(path: Path, layout: Layout, account: Account) -> Path | None:
    """The graph that an item of the folder of sites stands for, if it is a site."""
    if path.name.startswith((".", "~$")):
        return None
    require(path.exists(), f"{path} is a link that leads nowhere. {SKIP_IT}")
    if path.is_dir() and layout.holds_graph(path):
        return path
    if layout.legacy_reading:
        return path if path.suffix.lower() in (".npz", ".graphml") else None
    if path.name.startswith("_") or path.name in OUTPUT_FOLDERS:
        account.file(path.name, NOT_USED, "its name marks it as no site")
        return None
    graphs, others = _graphs_under(path, layout)
    data = list(filter(_holds_data, others))
    if len(graphs) == 1:
        return graphs[0]
    require(
        not graphs, f"{path} holds {len(graphs)} graphs. Give each a place of its own beside it."
    )
    if data and path.is_dir():
        raise FedGraphError(
            f"Site '{path.name}' has no nodes file, and {data[0].name} is no graph that can be "
            f"read. Name its tables with --data.nodes_file and --data.edges_file. {SKIP_IT}"
        )
    require(
        not (data and (NAMED_LIKE_DATA.search(path.name) or UNREADABLE.fullmatch(suffix_of(path)))),
        f"{path} looks like a site, but is no graph that can be read. Put a site's tables in a "
        f"folder, as nodes.csv and edges.csv, or name them with --data.nodes_file and "
        f"--data.edges_file. {SKIP_IT}",
    )
    account.file(path.name + "/" * path.is_dir(), NOT_USED, "it holds no graph")
    harmless = all(NO_DATA.fullmatch(suffix_of(file)) for file in others)
    if data or not harmless or (path.is_dir() and not any(path.iterdir())):
        account.warnings.append(f"{path} holds no graph, so it is not one of the sites.")
    return None


def _graphs_under(path: Path, layout: Layout) -> tuple[list[Path], list[Path]]:
    """The graphs at or under a path, and the other files there."""
    if path.is_dir():
        if layout.holds_graph(path):
            return [path], []
        found = [
            _graphs_under(inner, layout)
            for inner in _visible(path)
            if not inner.is_symlink() or inner.is_file()
        ]
        graphs = [graph for inner, _ in found for graph in inner]
        return graphs, [file for _, inner in found for file in inner]
    if suffix_of(path) in JSON_SUFFIXES:
        content = read_json(path, str(path), layout)
        is_graph = isinstance(content, dict) and {"nodes", "elements"} & content.keys()
        return ([path], []) if is_graph else ([], [path])
    return ([path], []) if suffix_of(path) in GRAPH_SUFFIXES else ([], [path])


def _holds_data(file: Path) -> bool:
    """Whether its type says so or, for a type that may hold anything, its name."""
    suffix = suffix_of(file)
    if UNREADABLE.fullmatch(suffix) or (suffix in TABLE_SUFFIXES and suffix != ".txt"):
        return True
    any_content = suffix in (".txt", *JSON_SUFFIXES) or not NO_DATA.fullmatch(suffix)
    return any_content and bool(NAMED_LIKE_DATA.search(file.name))


def _has_both_tables(folder: Path, layout: Layout) -> bool:
    files = [layout.file(folder, role) for role in ("nodes", "edges")]
    return all(file and file.parent == folder for file in files)


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "_", "~$")))
