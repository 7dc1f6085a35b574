"""Time and peak memory of whole commands. Run it on an otherwise idle Linux machine.

    python tools/benchmark.py commands --computers Computers
    python tools/benchmark.py round_ratio products split medium wide text blocks

Each benchmark makes its own data in a temporary folder, and prints rows of a Markdown table.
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
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp

PRODUCTS_NODES, PRODUCTS_EDGES = 2_450_000, 62_000_000
PRODUCTS = {"num_communities": 47, "num_features": 100, "noise": 3.0, "homophily": 0.8}


def measure(title: str, *args: object) -> None:
    """Run Python with the arguments, and print its wall time, its peak memory and what it found."""
    runs = set(Path().glob("lightning_logs/*"))
    started = time.perf_counter()
    with Path("log").open("w") as log:
        process = subprocess.Popen([sys.executable, *map(str, args)], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    seconds, found = time.perf_counter() - started, ""
    if status:
        sys.exit(Path("log").read_text())
    for run in set(Path().glob("lightning_logs/*")) - runs:
        summary = json.loads((run / "summary.json").read_text())
        found = (
            f"{summary['num_clusters']} clusters, NMI {100 * summary['scores']['pooled/nmi']:.1f}"
        )
    print(
        f"| {title} | {seconds:.1f} s | {usage.ru_maxrss * 1024 / 1e9:.2f} GB | {found} |",
        flush=True,
    )


def fit(title: str, *flags: object) -> None:
    measure(title, "-m", "fedgraph", "fit", *flags)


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
        own = 300 * labels[:, None] + rng.integers(300, size=(size, 7))
        words = np.hstack([own, 300 * count + rng.zipf(1.2, (size, 13)) % 30_000])
        rows = (f"p{k},{labels[k]},{' '.join(f'word{w}' for w in words[k])}\n" for k in range(size))
        (folder / f"site{site}/nodes.csv").write_text("id,label,text\n" + "".join(rows))
        sources, targets = rng.integers(size, size=(2, edges // 10))
        inside = rng.random(len(sources)) < 0.8
        targets[inside] += labels[sources[inside]] - labels[targets[inside]]
        pairs = (f"p{u},p{v}\n" for u, v in zip(sources, targets, strict=True))
        (folder / f"site{site}/edges.csv").write_text("source,target\n" + "".join(pairs))


def text(_: str) -> None:
    write_text_tables(Path("text"))
    measure("`check` on 200,000 rows of text", "-m", "fedgraph", "check", "--data.source", "text")
    print(Path("log").read_text().splitlines()[-1])
    fit("200,000 rows of 20 words, 1,000,000 edges, 10 sites", "--data.source", "text")


def degree_for(nodes: int, edges: int) -> float:
    return 2 * edges / nodes * 1.006  # Repeated edges merge, so draw a few more.


def commands(computers: str) -> None:
    measure("`fedgraph --help`", "-m", "fedgraph", "--help")
    fit("`fedgraph fit`, the demo")
    fit("`fit` on Computers", "--data.source", computers)
    fit("the same, 100 clients", "--data.source", computers, "--data.num_clients", 100)


def round_ratio(computers: str) -> None:
    """A default round against a printed one with dense negatives, in one process."""
    # A block as large as a client is the dense all-pairs product.
    text = (Path(__file__).parents[1] / "configs/paper/computers.yaml").read_text()
    dense = text.replace(
        "PaperNodeLoss\n", "PaperNodeLoss\n      init_args: {block_size: 100000}\n"
    )
    Path("dense.yaml").write_text(dense)
    flags = ["--data.source", computers, "--seeds", "1", "--rounds", "3"]
    command = [sys.executable, "-m", "fedgraph", "compare", "--methods", "[default,dense.yaml]"]
    subprocess.run([*command, *flags], check=True, capture_output=True)
    with Path("comparison/results.csv").open() as results:
        default, printed = (float(row["seconds_per_round"]) for row in csv.DictReader(results))
    print(
        f"| a round on Computers | {default:.2f} s | | "
        f"printed: {printed:.1f} s, {printed / default:.0f} times as long |"
    )


def products(_: str) -> None:
    for share in (10, 1):
        nodes, edges = PRODUCTS_NODES // share, PRODUCTS_EDGES // share
        for site in range(10):
            size = {"num_nodes": nodes // 10, "degree": degree_for(nodes, edges)}
            write_planted(f"sites{share}/{site}.npz", **size, **PRODUCTS, sample=site)
        fit(f"{nodes:,} nodes, {edges:,} edges, 10 sites", "--data.source", f"sites{share}")


def split(_: str) -> None:
    degree = degree_for(PRODUCTS_NODES, PRODUCTS_EDGES)
    write_planted("whole.npz", num_nodes=PRODUCTS_NODES, degree=degree, **PRODUCTS)
    load = "from fedgraph.data import FederatedGraphs; FederatedGraphs('whole.npz').load()"
    measure(f"reading {PRODUCTS_NODES:,} nodes as one graph, and the Louvain split", "-c", load)


def medium(_: str) -> None:
    write_planted(
        "medium.npz", num_nodes=400_000, degree=degree_for(400_000, 4_000_000), **PRODUCTS
    )
    fit(
        "400,000 nodes and 4,000,000 edges in one `.npz`, split included",
        "--data.source",
        "medium.npz",
    )


def wide(_: str) -> None:
    write_planted("wide.npz", sparse_columns=10**6, num_nodes=20_000, circle_size=50)
    fit("20,000 nodes, a million sparse columns", "--data.source", "wide.npz")


def blocks(_: str) -> None:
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
    fit("one step of Eq. 8 on a 50,000-node client, width 500", *flags)


BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (commands, round_ratio, products, split, medium, wide, text, blocks)
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="+", choices=BENCHMARKS)
    parser.add_argument(
        "--computers", default="Computers", help="Amazon-Computers: a name or a path."
    )
    options = parser.parse_args()
    computers = Path(options.computers)
    source = str(computers.absolute() if computers.exists() else computers)
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            BENCHMARKS[name](source)


if __name__ == "__main__":
    main()
