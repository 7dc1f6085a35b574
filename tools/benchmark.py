"""Time and peak memory of today's code, beside release 0.1. Run it on an idle Linux machine.

    python tools/benchmark.py cora computers check text products --graphs FOLDER
    python tools/benchmark.py medium wide table split blocks round_ratio --graphs FOLDER

Each benchmark makes its own data in a temporary folder, and prints rows of a Markdown table. The
first five also run the release, which they take from the checkout's history.
"""

import argparse
import contextlib
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import scipy.sparse as sp

ROOT, RELEASE = Path(__file__).parents[1].absolute(), "25c905d"
PRODUCTS_NODES, PRODUCTS_EDGES = 2_450_000, 62_000_000
PRODUCTS = {"num_communities": 47, "num_features": 100, "noise": 3.0, "homophily": 0.8}
REPEATS = 3

# The first run lists the modules that a fit needs. Later ones import them before the clock starts.
AFTER_IMPORTS = """
import contextlib, importlib, json, pathlib, sys, time
from fedgraph.__main__ import main
from fedgraph.simulation import Simulation

listed, calls, exchange = pathlib.Path(sys.argv[1]), [], Simulation.exchange
for name in listed.read_text().split() if listed.exists() else ():
    with contextlib.suppress(ImportError):
        importlib.import_module(name)
Simulation.exchange = lambda *args: calls.append(1) or exchange(*args)
started = time.perf_counter()
main(sys.argv[2:])
found = {"seconds": time.perf_counter() - started, "exchanges": len(calls)}
pathlib.Path("inside.json").write_text(json.dumps(found))
listed.write_text(" ".join(sys.modules))
"""

# Gives a public graph's name or path.
Graphs = Callable[[str], str]


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float
    found: str = ""

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def measure(*args: object, code: Path = ROOT, threads: int | None = None) -> Cost:
    """Run Python with the arguments, on the package in `code`."""
    runs = set(Path().glob("lightning_logs/*"))
    env = os.environ | {"PYTHONPATH": str(code), "OMP_NUM_THREADS": str(threads or os.cpu_count())}
    started = time.perf_counter()
    with Path("log").open("w") as log:
        command = [sys.executable, *map(str, args)]
        process = subprocess.Popen(command, stdout=log, stderr=log, env=env)
        _, status, usage = os.wait4(process.pid, 0)
    seconds, found = time.perf_counter() - started, ""
    if status:
        sys.exit(Path("log").read_text())
    for run in set(Path().glob("lightning_logs/*")) - runs:
        summary = json.loads((run / "summary.json").read_text())
        found = (
            f"{summary['num_clusters']} clusters, NMI {100 * summary['scores']['pooled/nmi']:.1f}"
        )
    return Cost(seconds, usage.ru_maxrss * 1024 / 1e9, found)


def both_versions() -> tuple[Path, Path]:
    """The folders of the release's code and of today's."""
    release = Path("release").absolute()
    if not release.exists():
        release.mkdir()
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
    return release, ROOT


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def compared(title: str, release: Cost, today: Cost) -> None:
    ratio = f"{release.seconds / today.seconds:.1f} times faster"
    row(title, release, today, ratio, today.found and f"{today.found} (release: {release.found})")


def against_release(title: str, *args: object, repeats: int = 1, **options: int) -> list[Cost]:
    """Run a command under both versions in turn, and print the fastest run of each."""
    runs = [
        [measure("-m", "fedgraph", *args, code=code, **options) for code in both_versions()]
        for _ in range(repeats)
    ]
    best = [min(costs, key=lambda cost: cost.seconds) for costs in zip(*runs, strict=True)]
    compared(title, *best)
    return best


def alone(title: str, *args: object) -> None:
    cost = measure(*args)
    row(title, "", cost, "", cost.found)


def fit(title: str, *flags: object) -> None:
    alone(title, "-m", "fedgraph", "fit", *flags)


def write_planted(path: str, sparse_columns: int = 0, **settings: float) -> None:
    """In a process of its own, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(_write_planted, Path(path), sparse_columns, settings).result()


def _write_planted(path: Path, sparse_columns: int, settings: dict) -> None:
    from fedgraph.data.planted import planted_graph
    from fedgraph.data.readers.npz import write_npz

    graph = planted_graph(**settings)
    if sparse_columns:  # Ten words from the community's own 200, and forty from anywhere.
        rng, n = np.random.default_rng(0), graph.num_nodes
        topical = 200 * graph.labels[:, None] + rng.integers(200, size=(n, 10))
        words = np.hstack([topical, rng.integers(sparse_columns, size=(n, 40))])
        cells = (np.ones(words.size, np.float32), (np.arange(n).repeat(50), words.ravel()))
        graph = replace(graph, matrix=sp.csr_array(cells, (n, sparse_columns)))
    path.parent.mkdir(exist_ok=True)
    write_npz(path, graph)


def write_text_tables(folder: Path, nodes: int = 200_000, edges: int = 1_000_000) -> None:
    """Ten sites whose nodes have 20 words each: a third from their community's own 300."""
    rng, size, count = np.random.default_rng(0), nodes // 10, 8
    for site in range(10):
        (folder / f"site{site}").mkdir(parents=True)
        labels = np.arange(size) % count
        topical = 300 * labels[:, None] + rng.integers(300, size=(size, 7))
        words = np.hstack([topical, 300 * count + rng.zipf(1.2, (size, 13)) % 30_000])
        rows = (f"p{k},{labels[k]},{' '.join(f'word{w}' for w in words[k])}\n" for k in range(size))
        (folder / f"site{site}/nodes.csv").write_text("id,label,text\n" + "".join(rows))
        sources, targets = rng.integers(size, size=(2, edges // 10))
        inside = rng.random(len(sources)) < 0.8
        targets[inside] += labels[sources[inside]] - labels[targets[inside]]
        pairs = (f"p{u},p{v}\n" for u, v in zip(sources, targets, strict=True))
        (folder / f"site{site}/edges.csv").write_text("source,target\n" + "".join(pairs))


def text(_: Graphs) -> None:
    write_text_tables(Path("text"))
    against_release("200,000 rows of text, 1 million edges", "fit", "--data.source", "text")


def degree_for(nodes: int, edges: int) -> float:
    return 2 * edges / nodes * 1.006  # Repeated edges merge, so draw a few more.


def cora(graphs: Graphs) -> None:
    costs, exchanges = [], []
    for code in both_versions():
        args = ("-c", AFTER_IMPORTS, f"{code.name}.txt", "fit", "--data.source", graphs("Cora"))
        runs = []
        for _ in range(1 + REPEATS):
            cost = measure(*args, code=code, threads=1)
            inside = json.loads(Path("inside.json").read_text())
            runs.append(replace(cost, seconds=inside["seconds"]))
        costs.append(min(runs[1:], key=lambda cost: cost.seconds))
        exchanges.append(inside["exchanges"])
    compared("Cora, the fit after imports", *costs)
    row("Exchanges in that fit", *exchanges, "", "")


def computers(graphs: Graphs) -> None:
    command = ("fit", "--data.source", graphs("Computers"))
    few = against_release("Computers, 10 sites", *command, repeats=REPEATS, threads=1)
    many = against_release("Computers, 100 sites", *command, "--data.num_clients", 100, threads=1)
    ratios = (f"{b.seconds / a.seconds:.1f} times as long" for a, b in zip(few, many, strict=True))
    row("100 sites against 10", *ratios, "", "")


def check(_: Graphs) -> None:
    command = ("check", "--data.source", ROOT / "docs/examples/institutes")
    against_release("`check` on the walkthrough's data", *command, repeats=REPEATS, threads=1)


def round_ratio(graphs: Graphs) -> None:
    """A default round against a printed one with dense negatives, in one process."""
    # A block as large as a client is the dense all-pairs product.
    text = (ROOT / "configs/paper/computers.yaml").read_text()
    dense = text.replace(
        "PaperNodeLoss\n", "PaperNodeLoss\n      init_args: {block_size: 100000}\n"
    )
    Path("dense.yaml").write_text(dense)
    flags = ["--data.source", graphs("Computers"), "--seeds", "1", "--rounds", "3"]
    command = [sys.executable, "-m", "fedgraph", "compare", "--methods", "[default,dense.yaml]"]
    subprocess.run([*command, *flags], check=True, capture_output=True)
    with Path("comparison/results.csv").open() as results:
        default, printed = (float(row["seconds_per_round"]) for row in csv.DictReader(results))
    found = f"printed: {printed:.1f} s, {printed / default:.0f} times as long"
    row("A round on Computers", "", f"{default:.2f} s", "", found)


def products(_: Graphs) -> None:
    size = {"num_nodes": PRODUCTS_NODES // 10, "degree": degree_for(PRODUCTS_NODES, PRODUCTS_EDGES)}
    for site in range(10):
        write_planted(f"sites/{site}.npz", **size, **PRODUCTS, sample=site)
    against_release("2.45 million nodes, 62 million edges", "fit", "--data.source", "sites")


def split(_: Graphs) -> None:
    degree = degree_for(PRODUCTS_NODES, PRODUCTS_EDGES)
    write_planted("whole.npz", num_nodes=PRODUCTS_NODES, degree=degree, **PRODUCTS)
    load = "from fedgraph.data import FederatedGraphs; FederatedGraphs('whole.npz').load()"
    alone(f"Reading {PRODUCTS_NODES:,} nodes as one graph, and the Louvain split", "-c", load)


def medium(_: Graphs) -> None:
    write_planted(
        "medium.npz", num_nodes=400_000, degree=degree_for(400_000, 4_000_000), **PRODUCTS
    )
    fit(
        "400,000 nodes and 4,000,000 edges in one `.npz`, split included",
        "--data.source",
        "medium.npz",
    )


def wide(_: Graphs) -> None:
    write_planted("wide.npz", sparse_columns=10**6, num_nodes=20_000, circle_size=50)
    fit("20,000 nodes, a million sparse columns", "--data.source", "wide.npz")


def write_table(path: Path, rows: int) -> None:
    """Four sites' rows from ten blobs in 50 columns, with every digit that a double has."""
    import duckdb

    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=rows)
    columns = {"id": np.arange(rows), "site": rng.integers(4, size=rows), "label": labels}
    for k, centres in enumerate(rng.normal(scale=0.8, size=(50, 10))):
        columns[f"m{k}"] = rng.normal(centres[labels])
    path.parent.mkdir()
    duckdb.register("cells", columns)
    duckdb.execute(f"copy cells to '{path}'")


def table(_: Graphs) -> None:
    for form, rows in product(("csv", "parquet"), (100_000, 1_000_000)):
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_table, Path(f"{form}{rows}/nodes.{form}"), rows).result()
        flags = ("--data.source", f"{form}{rows}", "--data.site_column", "site")
        fit(f"{rows:,} rows of 50 numbers and no edges, in `nodes.{form}`", *flags)


def blocks(_: Graphs) -> None:
    write_planted("client.npz", num_nodes=50_000)
    only_node_loss = '[{"class_path": "fedgraph.losses.PaperNodeLoss"}]'
    flags = ["--data.num_clients", 1, "--trainer.max_epochs", 1, "--model.local_steps", 1]
    flags += [
        "--config",
        "paper/cora",
        "--data.source",
        "client.npz",
        "--model.losses",
        only_node_loss,
    ]
    fit("One step of Eq. 8 on a 50,000-node client, width 500", *flags)


BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        cora,
        computers,
        check,
        text,
        products,
        medium,
        wide,
        table,
        split,
        blocks,
        round_ratio,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="+", choices=BENCHMARKS)
    parser.add_argument(
        "--graphs",
        type=Path,
        help="A folder with cora.npz and computers.npz. Or they are downloaded.",
    )
    options = parser.parse_args()
    stored = options.graphs and options.graphs.absolute()
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            BENCHMARKS[name](
                lambda graph: str(stored / f"{graph.lower()}.npz") if stored else graph
            )


if __name__ == "__main__":
    main()
