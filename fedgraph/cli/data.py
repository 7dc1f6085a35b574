"""`fedgraph check` and `fedgraph split`."""

from pathlib import Path

from jsonargparse import Namespace

from fedgraph.cli import Call
from fedgraph.data.features import build_graph, column_uses, fill_warnings
from fedgraph.data.graph import Graph
from fedgraph.data.module import FederatedGraphs
from fedgraph.data.schema import agree, describe
from fedgraph.data.write import write_site
from fedgraph.errors import require
from fedgraph.reporting.console import column_lines
from fedgraph.run.build import Parser
from fedgraph.run.config import Config, merge

# Fitted to the default method's peaks in tools/benchmark.py.
BASE_BYTES = 600e6
BYTES_PER_EDGE = 24
BYTES_PER_STORED_VALUE = 6
BYTES_PER_PROJECTED_VALUE = 8
BYTES_PER_NODE = 300


def check(call: Call) -> None:
    """Print each site's size, the use of each column and the memory to expect."""
    data = _load(Parser.for_command(call.about), call)[0]
    schema = agree({site.name: describe(site, data.hash_width) for site in data.sites})
    width = max(len("site"), *(len(site.name) for site in data.sites))
    print(f"{'site':{width}} {'nodes':>11} {'edges':>12} {'isolated':>9} {'columns':>8}")
    memory = BASE_BYTES
    uses: dict[str, str] = {}
    for site in data.sites:
        graph = build_graph(site, schema)
        memory += expected_bytes(graph)
        uses |= column_uses(site, schema)
        columns = schema.matrix_width + len(schema.columns) + len(site.vocabulary)
        isolated = int((graph.degree == 0).sum())
        print(
            f"{site.name:{width}} {site.num_nodes:11,} {site.num_edges:12,}",
            f"{isolated:9,} {columns:8,}",
        )
    print("\nColumns", *(f"  {line}" for line in column_lines(uses)), sep="\n")
    print(f"\nThe data is valid. Expect fit to use about {memory / 1e9:.1f} GB of memory.")
    for site in data.sites:
        for warning in fill_warnings(site):
            print(f"Warning: {warning}")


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
