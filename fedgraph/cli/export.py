"""`fedgraph export`."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from fedgraph.cli import Call
from fedgraph.cli.data import add_data, data_settings
from fedgraph.data.account import NOT_USED, OF_EDGES, listed
from fedgraph.data.layout import ANNDATA_SUFFIX, ROLES, suffix_of
from fedgraph.data.loader import SiteLoader
from fedgraph.data.readers.public import public_name
from fedgraph.data.readers.sources import read_graph, read_source
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require
from fedgraph.output import show, whole_file
from fedgraph.results.export.graph_files import WRITERS
from fedgraph.results.export.h5ad import write_h5ad
from fedgraph.results.export.network import build_network
from fedgraph.results.export.saved import KEYS, Joined, free_names, join, read_results
from fedgraph.results.export.tables import has_formulas, joined_table, node_table, write_table
from fedgraph.run.config import Config, read_settings
from fedgraph.run.parser import CommandParser

FORMATS = ("csv", "h5ad", *WRITERS)
# Nodes and edges together. Gephi is of little use well before this.
MAX_GRAPH_SIZE = 5_000_000
# They shape a fit. An export has every row and column, and takes the sites from the results.
IDLE_FLAGS = ("num_clients", "exclude_columns", "hash_width", "perturb", "text_model")
# A run folder may be someone else's, so an export does not take these from it.
NAMING_CODE = ("perturb", "text_model")

# What writes each file, by the file's name.
Files = dict[str, Callable[[Path], None]]


def export(call: Call) -> None:
    parser = CommandParser.for_command(call.about)
    parser.add_argument("run", type=str, help="A run folder, or a deployed site's output folder.")
    parser.add_argument("--output", type=str | None, help="A folder; by default, RUN/export.")
    parser.add_argument(
        "--format",
        nargs="+",
        choices=FORMATS,
        help="What to write; by default csv and gexf, or for AnnData files a copy of each.",
    )
    add_data(parser)
    folder = Path(parser.parse_args(call.flags).run)
    path, results = read_results(folder)
    recorded = _recorded(folder)
    options = parser.parse_over(data_settings(recorded, *call.configs.values()), call.flags)
    data = parser.instantiate(options).data
    require(
        recorded or data.source,
        f"{folder} has no config.yaml to say where the data is. Give --data.source.",
    )

    graphs, paths, single = _read_graphs(data)
    # Another graph than the run's, under the name of one of its sites, is that site alone.
    same_source = data.source == recorded.get("data", {}).get("source")
    one_site = not (same_source or data.layout.site_column) and graphs[0].name in results["site"]
    whole = single and not one_site
    parts, warnings = join(graphs, results, whole, data.split == "metis_overlapping")
    warnings += _changed_since(path, paths, data)
    given = {flag.partition("=")[0].removeprefix("--data.").split(".")[0] for flag in call.flags}
    notes = [f"--data.{flag} changes nothing in an export." for flag in IDLE_FLAGS if flag in given]
    annotated = [path for path in paths if suffix_of(path) == ANNDATA_SUFFIX]
    usual = ["csv", "gexf"] * (len(annotated) < len(graphs)) + ["h5ad"] * bool(annotated)
    formats, with_site = options.format or usual, whole and len(set(results["site"])) > 1
    if set(formats) != {"h5ad"} and (unused := _not_exported(graphs)):
        notes.append(f"Not in the export: {listed(unused)}.")
    if data.layout.item_column:
        notes.append("The graph links each node to a few that share most of its items.")

    files: Files = {}
    if "csv" in formats:
        files |= _tables(parts, with_site, notes)
    if "h5ad" in formats:
        require(annotated, "--format h5ad writes a copy of an .h5ad file, and this data has none.")
        sources = {p: part for p, part in zip(paths, parts, strict=True) if p in annotated}
        files |= _anndata_copies(sources, with_site and not data.layout.site_column, notes)
    size = sum(graph.num_nodes + graph.num_edges for graph in graphs)
    if size > MAX_GRAPH_SIZE and WRITERS.keys() & formats:
        problem = f"A graph file holds up to {MAX_GRAPH_SIZE:,} nodes and edges, and not {size:,}."
        require(not options.format, f"{problem} Pass --format csv, or one site as --data.source.")
        warnings.append(f"{problem} Only the tables are written.")
    elif kinds := [kind for kind in WRITERS if kind in formats]:
        files |= _graph_files(parts, kinds, notes)

    output = Path(options.output or folder / "export")
    _write(output, files)
    for line in [*(f"Note: {text}" for text in notes), *(f"Warning: {text}" for text in warnings)]:
        show(line)
    show(f"Wrote {listed(list(files))} to {output}")


def _recorded(folder: Path) -> Config:
    """How the run read its data. A deployed site's folder does not say."""
    if not (path := folder / "config.yaml").is_file():
        return {}
    data = read_settings(path).get("data")
    require(isinstance(data, dict), f"{path} is not as the run wrote it: it has no `data`.")
    plain = {k: v for k, v in dict(data or {}).items() if not str(k).startswith(NAMING_CODE)}
    return {"data": {"legacy_reading": True} | plain}  # Every release after 0.1 records that.


def _read_graphs(data: SiteLoader) -> tuple[list[SiteData], list[Path], bool]:
    """The graphs before any split, their paths, and whether the source is a single graph."""
    require(
        data.source is None or Path(data.source).exists() or public_name(data.source),
        f"The data is not at '{data.source}', as seen from {Path.cwd()}. Say where it is with "
        "--data.source.",
    )
    sites, source = data.locate()
    if sites:
        graphs = [read_graph(path, data.layout, name) for name, path in sites.items()]
        return graphs, list(sites.values()), False
    return [read_source(source, data.layout, data.root)], [Path(source)] if source else [], True


def _changed_since(results: Path, graphs: list[Path], data: SiteLoader) -> list[str]:
    """Ids can still match when the cells or the edges no longer do."""
    files = list(filter(Path.is_file, graphs))
    for folder in filter(Path.is_dir, graphs):
        files += filter(None, (data.layout.file(folder, role) for role in ROLES))
    newer = [str(file) for file in files if file.stat().st_mtime > results.stat().st_mtime]
    problem = "Changed or copied after the run, so the results may be out of date"
    return [f"{problem}: {listed(newer, 3)}."] if newer else []


def _not_exported(graphs: list[SiteData]) -> list[str]:
    """What the source holds besides its node table, its edges and their weights."""
    found = [
        f"the edge column '{entry.name.removesuffix(OF_EDGES)}'"
        for graph in graphs
        for entry in graph.account.entries
        if entry.use in (NOT_USED, "event time", "event type") and entry.name.endswith(OF_EDGES)
    ]
    if any(map(_has_other_features, graphs)):
        found.insert(0, "the features that are not columns of a node table")
    return list(dict.fromkeys(found))


def _has_other_features(graph: SiteData) -> bool:
    beside = graph.table and graph.columns.keys() - graph.table.columns.keys()
    return bool(beside) or graph.matrix is not None or graph.entries is not None


def _tables(parts: list[Joined], with_site: bool, notes: list[str]) -> Files:
    tables = [node_table(part.graph) for part in parts]
    names = _result_names(parts, with_site, "the tables", notes)
    stems = [part.graph.name for part in parts]
    copies = free_names((f"{stem}-spreadsheet" for stem in stems), stems)
    files: Files = {}
    for part, table, stem, copy in zip(parts, tables, stems, copies.values(), strict=True):
        cells = joined_table(part, table, names)
        files[f"{stem}.csv"] = partial(write_table, cells=cells)
        if has_formulas(cells):
            files[f"{copy}.csv"] = partial(write_table, cells=cells, spreadsheet=True)
            notes.append(
                f"Some cells look like spreadsheet formulas. {stem}.csv has them exactly as given; "
                f"in a spreadsheet, open {copy}.csv."
            )
    return files


def _anndata_copies(sources: dict[Path, Joined], with_site: bool, notes: list[str]) -> Files:
    parts = list(sources.values())
    names = _result_names(parts, with_site, "obs", notes)
    return {
        f"{part.graph.name}.h5ad": partial(write_h5ad, source=source, joined=part, names=names)
        for source, part in sources.items()
    }


def _result_names(
    parts: list[Joined], with_site: bool, place: str, notes: list[str]
) -> dict[str, str]:
    """The results to add to the node tables, each with a spelling that those do not have."""
    added = ["site"] * with_site + [name for name in parts[0].results if name not in KEYS]
    taken = (name for part in parts for name in node_table(part.graph).headers.values())
    names = free_names(added, taken)
    if renamed := [f"{old} is {new}" for old, new in names.items() if old != new]:
        notes.append(f"Your columns keep their names, so in {place} {', '.join(renamed)}.")
    return names


def _graph_files(parts: list[Joined], kinds: list[str], notes: list[str]) -> Files:
    network = build_network(parts)
    if renamed := [f"{old} is {new}" for old, new in network.renamed.items()]:
        notes.append(f"Some names are taken, so in the graph {listed(renamed)}.")
    return {f"graph.{kind}": partial(_write_lines, lines=WRITERS[kind](network)) for kind in kinds}


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with whole_file(path) as file:
        file.writelines(lines)


def _write(folder: Path, files: Files) -> None:
    present = [name for name in files if (folder / name).exists()]
    require(
        not present,
        f"{folder} has {listed(present)} already, and nothing is overwritten. Choose another "
        "--output, or remove the earlier export.",
    )
    folder.mkdir(parents=True, exist_ok=True)
    try:
        for name, write in files.items():
            write(folder / name)
    except BaseException:  # Or the next try would be refused for the files of this one.
        for name in files:
            (folder / name).unlink(missing_ok=True)
        raise
