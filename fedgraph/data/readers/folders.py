"""Read a folder of tables: nodes, edges or a log, features, and what is related to them."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from fedgraph.data import layout as usual
from fedgraph.data.account import NOT_USED, Account
from fedgraph.data.layout import ROLES, Layout, suffix_of
from fedgraph.data.names import nearest
from fedgraph.data.readers.arrays import checked_matrix
from fedgraph.data.readers.discovery import site_name
from fedgraph.data.readers.feature_files import with_feature_map, with_long_form
from fedgraph.data.readers.files import read_table
from fedgraph.data.readers.from_tables import from_tables
from fedgraph.data.readers.graph_files import read_json
from fedgraph.data.readers.item_names import item_columns, with_item_names
from fedgraph.data.readers.log.grouping import LargeLog, NotStreamed, database_for
from fedgraph.data.readers.log.roles import HOLDER_NAMES, source_names
from fedgraph.data.readers.npz import read_matrix
from fedgraph.data.readers.related import notice_related, with_related
from fedgraph.data.readers.relations import table_relation
from fedgraph.data.readers.tables import Table, Wanted
from fedgraph.data.site_data import SiteData
from fedgraph.errors import FedGraphError, require

# From this size on disk, DuckDB reads an edge table, and only the start of an unnamed one is seen.
LARGE_BYTES = 2**23
MOST_BYTES_IN_MEMORY = 2**30
MOST_TABLES_SEEN = 20
LOG_FLAGS = ("source", "target", "item", "weight", "time", "type")


def read_folder(folder: Path, name: str, layout: Layout, account: Account) -> SiteData:
    site = f"Site '{name}'"
    files = {role: path for role in ROLES if (path := layout.file(folder, role))}
    if not layout.item_column:
        files.pop("items", None)
    others = [p for p in sorted(folder.iterdir()) if p not in files.values() and p.name[0] != "."]
    related = {given: _related_file(given, folder, site) for given in layout.related or {}}
    others = [path for path in others if path not in related.values()]
    unnamed = _unnamed_tables(others, site, layout)
    _check_missing(files, others, unnamed, site, layout)

    graph, kept = read_tables(name, files, layout, account)
    if path := files.get("features"):
        graph = _with_features(graph, kept, path, layout)
    for given, path in related.items():
        table = _read(path, "related", site, layout, account)
        columns = (layout.related or {})[given]
        graph = with_related(graph, table, site_name(path).casefold(), columns, layout)
    if layout.item_column and "items" not in files:
        fitting = [path for path, table in unnamed.items() if item_columns(graph, table, layout)]
        files |= {"items": fitting[0]} if len(fitting) == 1 else {}
    if path := files.get("items"):
        graph = with_item_names(graph, _read(path, "items", site, layout, account), layout)

    others = [path for path in others if path not in files.values()]
    offered = notice_related(graph, {p.name: unnamed[p] for p in others if p in unnamed}, layout)
    for path in others:
        why = "--data.related does not name it"
        if path.name not in offered:
            why = "it is not the nodes, edges or features file"
        account.file(path.name + "/" * path.is_dir(), NOT_USED, why)
        if path.name.lower().startswith(ROLES[:3]):
            account.warnings.append(
                f"{site}: {path.name} is not read. A site has one file of each kind."
            )
    return graph


def read_tables(
    name: str, files: dict[str, Path], layout: Layout, account: Account
) -> tuple[SiteData, np.ndarray]:
    """`from_tables` for the files of the nodes and the edges. Either may be missing."""
    site, path = f"Site '{name}'", files.get("edges")
    nodes = _read(files["nodes"], "nodes", site, layout, account) if "nodes" in files else None
    if not path:
        return from_tables(name, nodes, None, layout, account)
    wanted = wanted_for("edges", f"{site}, {path.name}", layout, nodes)
    size, before = stored_bytes(path), deepcopy(account)
    try:
        if size >= LARGE_BYTES:
            with database_for(wanted.where) as database:
                if found := table_relation(database, path, wanted, layout):
                    head = noted(found[1], path.name, "edges", account)
                    log = LargeLog(database, found[0], head)
                    return from_tables(name, nodes, log, layout, account)
    except NotStreamed:  # The reader below takes more, and says better what is wrong.
        if size > MOST_BYTES_IN_MEMORY:
            raise
        vars(account).update(vars(before))
    edges = noted(read_table(path, "edges", wanted, layout), path.name, "edges", account)
    return from_tables(name, nodes, edges, layout, account)


def wanted_for(role: str, where: str, layout: Layout, nodes: Table | None = None) -> Wanted:
    """What is known of a role's table before it is read."""
    of_nodes = (layout.id_column, *usual.ID_NAMES)
    names = {
        "nodes": of_nodes,
        "edges": (layout.source_column, *source_names(layout)),
        "features": usual.FEATURE_NAMES,
        "items": (layout.item_column, *usual.ID_NAMES),
        "related": (*of_nodes, *HOLDER_NAMES, *chain(*(layout.related or {}).values())),
    }
    wanted = Wanted(where, tuple(filter(None, names[role])), layout.header, layout.legacy_reading)
    if role != "edges":
        return replace(wanted, nodes=role == "nodes")
    id_column = nodes and nodes.find(layout.id_column, (*usual.ID_NAMES, "column1"), "id_column")
    ids = set(nodes.columns[id_column].keys) if nodes and id_column else set()
    return replace(wanted, edges=True, ids=ids)


def noted(table: Table, name: str, role: str, account: Account) -> Table:
    account.file(name, role, f"without {', '.join(table.skipped)}" if table.skipped else "")
    return table


def stored_bytes(path: Path) -> int:
    """A graph's size on disk: a measure of its cost that needs no reading."""
    return sum(size for _, size, _ in file_stamps(path))


def file_stamps(path: Path) -> list[tuple[str, int, int]]:
    """The name, size and time of each file at or under a path, to tell whether any has changed."""
    files = filter(Path.is_file, sorted(path.rglob("*")) if path.is_dir() else [path])
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _read(path: Path, role: str, site: str, layout: Layout, account: Account) -> Table:
    wanted = wanted_for(role, f"{site}, {path.name}", layout)
    return noted(read_table(path, role, wanted, layout), path.name, role, account)


def _related_file(given: str, folder: Path, site: str) -> Path:
    """The table of that name or else, since sites save differently, of that name in any format."""
    if (folder / given).exists():
        return folder / given
    paths, stem = sorted(folder.iterdir()), site_name(Path(given)).casefold()
    alike = [path for path in paths if site_name(path).casefold() == stem]
    advice = nearest(given, [path.name for path in paths])
    require(len(alike) == 1, f"{site} has no file '{given}' (--data.related). {advice}")
    return alike[0]


def _unnamed_tables(paths: list[Path], site: str, layout: Layout) -> dict[Path, Table]:
    """The tables that no role or flag names, or their first rows, to say what they could be for."""
    suffixes, found = usual.TABLE_SUFFIXES + usual.JSON_LINES_SUFFIXES, {}
    for path in [path for path in paths if suffix_of(path) in suffixes][:MOST_TABLES_SEEN]:
        wanted = wanted_for("related", f"{site}, {path.name}", layout)
        with suppress(FedGraphError, OSError):  # It is not used, so it may hold anything.
            if stored_bytes(path) < LARGE_BYTES // 8:
                found[path] = read_table(path, "related", wanted, layout)
                continue
            with database_for(wanted.where) as database:
                if large := table_relation(database, path, wanted, layout):
                    found[path] = large[1]
    return found


def _check_missing(
    files: dict[str, Path], others: list[Path], tables: dict[Path, Table], site: str, layout: Layout
) -> None:
    """Refuse a folder that lacks a file which the flags, or its other files, lead one to expect."""
    for role in [role for role in ROLES if role not in files]:
        if given := getattr(layout, f"{role}_file"):
            advice = nearest(given, [path.name for path in others])
            raise FedGraphError(f"{site} has no file '{given}' (--data.{role}_file). {advice}")
        alike = [path.name for path in others if path.is_file() and site_name(path).lower() == role]
        require(
            not alike or layout.legacy_reading or role == "items",
            f"{site}: the format of {alike and alike[0]} cannot be read. Save it as CSV, or "
            "remove it.",
        )
    if "edges" not in files:
        flags = [f"{part}_column" for part in LOG_FLAGS] + ["since", "until"]
        causes = [f"--data.{flag} needs one" for flag in flags if getattr(layout, flag) is not None]
        causes += [
            f"{path.name} looks like one"
            for path, table in tables.items()
            if table.usual(usual.SOURCE_NAMES) and table.usual(usual.TARGET_NAMES)
        ]
        for cause in causes:
            raise FedGraphError(
                f"{site} has no edges file, but {cause}. Name it with --data.edges_file."
            )


def _with_features(graph: SiteData, kept: np.ndarray, path: Path, layout: Layout) -> SiteData:
    site, account = f"Site '{graph.name}'", graph.account
    where = f"{site}, {path.name}"
    if suffix_of(path) in usual.MATRIX_SUFFIXES:
        require(graph.table, f"{where} needs a node table, which says whose each row is.")
        account.file(path.name, "features", "it has a row for each row of the node table")
        matrix = read_matrix(path, where)
        rows = len(kept) if matrix.shape[:1] == kept.shape else graph.num_nodes
        matrix = checked_matrix(matrix, rows, where)
        return replace(graph, matrix=matrix if rows == graph.num_nodes else matrix[kept])
    require(
        not layout.item_column,
        f"{where}: with --data.item_column, the items are the long-form features. Rename the "
        "file, and give its columns as --data.related.",
    )
    if suffix_of(path) not in usual.JSON_SUFFIXES:
        return with_long_form(graph, _read(path, "features", site, layout, account), layout)
    graph = with_feature_map(graph, read_json(path, where, layout), where, layout)
    listed = "a vector" if graph.entries is None else "the names of its features"
    account.file(path.name, "features", f"it gives each node {listed}")
    return graph
