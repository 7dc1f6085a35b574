"""`fedgraph check` and `fedgraph split`."""

from pathlib import Path

import yaml
from jsonargparse import Namespace

from fedgraph.cli import Call
from fedgraph.data.account import input_lines
from fedgraph.data.columns import DECLARABLE
from fedgraph.data.columns.kind import Hashed
from fedgraph.data.features import build_graph, pooled_schema
from fedgraph.data.graph import Graph
from fedgraph.data.inventory import inventory
from fedgraph.data.module import FederatedGraphs
from fedgraph.data.schema import EMPTY, Schema
from fedgraph.data.site_data import SiteData
from fedgraph.data.write import write_site
from fedgraph.errors import require
from fedgraph.run.build import Parser
from fedgraph.run.config import Config, merge

# Fitted to the default method's peaks in tools/benchmark.py.
BASE_BYTES = 600e6
BYTES_PER_EDGE = 24
BYTES_PER_STORED_VALUE = 6
BYTES_PER_PROJECTED_VALUE = 8
BYTES_PER_NODE = 300
BYTES_PER_CELL = 150


def check(call: Call) -> None:
    """Print each site's size, the use of each file and column, and the memory to expect."""
    parser = Parser.for_command(call.about)
    parser.add_argument(
        "--write_config",
        type=str | None,
        help="A new YAML file for these settings and each column's kind, to edit and hand out.",
    )
    data, options = _load(parser, call)
    schema = pooled_schema(data.sites, data.hash_width)
    width = max(len("site"), *(len(site.name) for site in data.sites))
    lines = [f"{'site':{width}} {'nodes':>11} {'edges':>12} {'isolated':>9} {'columns':>8}"]
    memory = BASE_BYTES + cell_bytes(data.sites)
    for site in data.sites:
        graph = build_graph(site, schema)
        memory += expected_bytes(graph)
        used = len(schema.of_kind(Hashed)) + schema.measured_width + schema.matrix_width
        isolated = int((graph.degree == 0).sum())
        lines.append(
            f"{site.name:{width}} {site.num_nodes:11,} {site.num_edges:12,} "
            f"{isolated:9,} {used + len(site.vocabulary):8,}"
        )
    found = inventory(data.sites, schema, data.account)
    print(*lines, "", *input_lines(found), "", sep="\n")
    for warning in found["warnings"]:
        print(f"Warning: {warning}")
    verdict = (
        "The data can be used, but read the warnings" if found["warnings"] else "The data is valid"
    )
    print(f"{verdict}. Expect fit to use about {memory / 1e9:.1f} GB of memory.")
    if options.write_config:
        write_config(Path(options.write_config), parser, options, data, schema)


def write_config(
    path: Path, parser: Parser, options: Namespace, data: FederatedGraphs, schema: Schema
) -> None:
    """Write the data settings that differ from their defaults, with the kind of every column."""
    require(not path.exists(), f"{path} exists. Choose a new file, so that nothing is overwritten.")
    defaults = parser.plain(parser.parse_args([]))["data"]
    own = {
        key: value for key, value in parser.plain(options)["data"].items() if value != defaults[key]
    }
    everywhere = [name for name in schema.columns if all(name in s.columns for s in data.sites)]
    kinds = {name: schema.columns[name] for name in everywhere if schema.columns[name] != EMPTY}
    own["column_kinds"] = kinds | data.layout.kinds
    for key in ("source", "categorical_columns"):
        own.pop(key, None)
    heading = (
        f"# How to read every site's files. The kinds of column are:\n# {', '.join(DECLARABLE)}.\n"
    )
    text = yaml.safe_dump({"data": own}, sort_keys=False, allow_unicode=True)
    path.write_text(heading + text, encoding="utf-8")
    print(f"Wrote {path}. Use it with --config {path} --data.source ...")


def cell_bytes(sites: list[SiteData]) -> int:
    """The memory of the tables' cells. Sites that were split from one table share its values."""
    values = {id(own.values): own.values for site in sites for own in site.columns.values()}
    return sum(BYTES_PER_CELL * len(own) + sum(map(len, own)) for own in values.values())


def expected_bytes(graph: Graph) -> int:
    """Roughly the memory that one site adds to a fit with the default method."""
    stored = graph.x.values().numel() * 2 if graph.x.is_sparse_csr else graph.x.numel()
    projected = graph.num_nodes * min(graph.x.shape[1], 128)
    return (
        BYTES_PER_EDGE * graph.adjacency.values().numel() // 2
        + BYTES_PER_STORED_VALUE * stored
        + BYTES_PER_PROJECTED_VALUE * projected
        + BYTES_PER_NODE * graph.num_nodes
    )


def split(call: Call) -> None:
    parser = Parser.for_command(call.about)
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
    print(f"Wrote {len(data.sites)} site folders to {output}")


def _load(parser: Parser, call: Call) -> tuple[FederatedGraphs, Namespace]:
    parser.add_class_arguments(FederatedGraphs, "data")
    parser.add_seed("data")
    # The config of a fit can be given as it is; only its data matters here.
    given = merge(*call.configs.values())
    own: Config = {key: given[key] for key in ("data", "seed_everything") if key in given}
    options = parser.parse_over(own, call.flags)
    data = parser.instantiate(options).data
    data.load()
    if note := data.describe_split():
        print(note)
    return data, options
