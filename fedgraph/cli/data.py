"""`fedgraph check` and `fedgraph split`."""

import shlex
import textwrap
from pathlib import Path

import numpy as np
import yaml
from jsonargparse import Namespace

from fedgraph.cli import Call
from fedgraph.data.account import input_lines
from fedgraph.data.columns import DECLARABLE
from fedgraph.data.columns.kind import Hashed
from fedgraph.data.columns.stored import StoredNumbers
from fedgraph.data.declared import Bounds, by_key, declared_schema, read_alone
from fedgraph.data.draft import draft_bounds, draft_kinds
from fedgraph.data.features import build_matrices, measures, pooled_schema
from fedgraph.data.inventory import inventory
from fedgraph.data.loader import SiteLoader
from fedgraph.data.matrices import Matrix
from fedgraph.data.schema import EMPTY, Schema
from fedgraph.data.site_data import SiteData
from fedgraph.data.write import reading_flags, write_site
from fedgraph.errors import require
from fedgraph.output import show, write_text
from fedgraph.run.config import Config, merge
from fedgraph.run.parser import CommandParser

# Fitted to the default method's peaks in tools/benchmark.py.
BASE_BYTES = 600e6
BYTES_PER_EDGE = 24
BYTES_PER_STORED_VALUE = 6
BYTES_PER_PROJECTED_VALUE = 8
BYTES_PER_NODE = 300
BYTES_PER_CELL, BYTES_PER_NUMBER = 150, 15
DRAFTED = (
    "The kinds and bounds were drafted from this data, and a private run makes them public without "
    "noise. Replace each by what you would know without the data, such as [0, 120] for an age."
)


def check(call: Call) -> None:
    """Print each site's size, the use of each file and column, and the memory to expect."""
    parser = CommandParser.for_command(call.about)
    parser.add_argument(
        "--write_config",
        type=str | None,
        help="A new YAML file for these settings and each column's kind, to edit and hand out.",
    )
    parser.add_argument(
        "--model.column_bounds",
        type=dict[str, list[float | str] | str] | None,
        help="As for fit. With these, or with --config private, the data is checked as a private "
        "run reads it, and --write_config drafts the bounds too.",
    )
    bounds = merge(*call.configs.values()).get("model", {}).get("column_bounds")
    data, options = _load(parser, call, {"model": {"column_bounds": bounds}})
    bounds = options.model.column_bounds
    if bounds is not None and not options.write_config:
        for site in map(read_alone, data.sites):
            measures(site, declared_schema(site, bounds, data.hash_width))
    schema = pooled_schema(data.sites, data.hash_width)
    width = max(len("site"), *(len(site.name) for site in data.sites))
    lines = [f"{'site':{width}} {'nodes':>11} {'edges':>12} {'isolated':>9} {'columns':>8}"]
    memory = BASE_BYTES + cell_bytes(data.sites)
    for site in data.sites:
        x, adjacency, across = build_matrices(site, schema)
        memory += expected_bytes(x, (adjacency.nnz + across.nnz) // 2)
        used = len(schema.of_kind(Hashed)) + schema.measured_width + schema.matrix_width
        isolated = int((np.diff(adjacency.indptr + across.indptr) == 0).sum())
        lines.append(
            f"{site.name:{width}} {site.num_nodes:11,} {site.num_edges:12,} "
            f"{isolated:9,} {used + len(site.vocabulary):8,}"
        )
    found = inventory(data.sites, schema, data.account)
    show(*lines, "", *input_lines(found), "")
    for warning in found["warnings"]:
        show(f"Warning: {warning}")
    verdict = (
        "The data can be used, but read the warnings" if found["warnings"] else "The data is valid"
    )
    show(f"{verdict}. Expect fit to use about {memory / 1e9:.1f} GB of memory.")
    if options.write_config:
        write_config(Path(options.write_config), parser, options, data, schema, bounds)


def write_config(
    path: Path,
    parser: CommandParser,
    options: Namespace,
    data: SiteLoader,
    schema: Schema,
    bounds: Bounds | None,
) -> None:
    """Write the data settings that differ from their defaults, with the kind of every column.

    If there are `bounds`, however few, the file is for a private run, and gets the missing ones.
    """
    require(not path.exists(), f"{path} exists. Choose a new file, so that nothing is overwritten.")
    defaults = parser.plain(parser.parse_args([]))["data"]
    settings = {
        key: value for key, value in parser.plain(options)["data"].items() if value != defaults[key]
    }
    everywhere = [name for name in schema.columns if all(name in s.columns for s in data.sites)]
    kinds = {name: schema.columns[name] for name in everywhere if schema.columns[name] != EMPTY}
    given = {schema.kinds.find(name) or name: kind for name, kind in data.layout.kinds.items()}
    settings["column_kinds"] = kinds | given
    if bounds is not None:
        settings["column_kinds"] = given | draft_kinds(data.sites, schema)
        settings.pop("text_model", None)
    for key in ("source", "categorical_columns"):
        settings.pop(key, None)
    heading = (
        f"# How to read every site's files. The kinds of column are:\n# {', '.join(DECLARABLE)}.\n"
    )
    text = yaml.safe_dump({"data": settings}, sort_keys=False, allow_unicode=True)
    if bounds is not None:
        known = {schema.kinds.find(name) or name: ends for name, ends in by_key(bounds).items()}
        model = {"column_bounds": draft_bounds(data.sites, schema) | known}
        text += "".join(f"# {line}\n" for line in textwrap.wrap(DRAFTED, 98))
        text += yaml.safe_dump({"model": model}, default_flow_style=None, allow_unicode=True)
        show(f"Warning: {DRAFTED}")
    write_text(path, heading + text)
    show(f"Wrote {path}. Use it with --config {path} --data.source ...")


def cell_bytes(sites: list[SiteData]) -> int:
    """The memory of the tables' cells. Sites that were split from one table share its values."""
    columns = {id(column.values): column for site in sites for column in site.columns.values()}
    return sum(
        BYTES_PER_NUMBER * int(column.counts.sum()) + len(column.values.packed)
        if isinstance(column, StoredNumbers)
        else BYTES_PER_CELL * len(column.values) + sum(map(len, column.values))
        for column in columns.values()
    )


def expected_bytes(x: Matrix, num_edges: int) -> int:
    """Roughly the memory that one site adds to a fit with the default method."""
    stored = x.size if isinstance(x, np.ndarray) else 2 * x.nnz
    projected = x.shape[0] * min(x.shape[1], 128)
    return (
        BYTES_PER_EDGE * num_edges
        + BYTES_PER_STORED_VALUE * stored
        + BYTES_PER_PROJECTED_VALUE * projected
        + BYTES_PER_NODE * x.shape[0]
    )


def split(call: Call) -> None:
    parser = CommandParser.for_command(call.about)
    parser.add_argument("--output", type=str, required=True, help="A new folder for the sites.")
    data, options = _load(parser, call)
    output = Path(options.output)
    require(data.cut_share is not None, "split needs one graph, and --data.num_clients above 1.")
    require(
        not output.exists() or not any(output.iterdir()),
        f"{output} is not empty. Choose a new folder, so that nothing is overwritten.",
    )
    for site in data.sites:
        write_site(output / site.name, site)
    show(f"Wrote {len(data.sites)} site folders to {output}")
    if flags := reading_flags(data.sites[0]):
        show(f"Read them with {shlex.join(flags)}")


def add_data(parser: CommandParser) -> None:
    parser.add_class_arguments(SiteLoader, "data")
    parser.add_seed("data")


def data_settings(*configs: Config) -> Config:
    """The config of a fit can be given as it is; only its data matters here."""
    given = merge(*configs)
    return {key: given[key] for key in ("data", "seed_everything") if key in given}


def _load(parser: CommandParser, call: Call, *more: Config) -> tuple[SiteLoader, Namespace]:
    add_data(parser)
    options = parser.parse_over(merge(data_settings(*call.configs.values()), *more), call.flags)
    data = parser.instantiate(options).data
    data.load()
    if note := data.describe_split():
        show(note)
    return data, options
