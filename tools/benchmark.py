"""Time, peak memory and scores of the default, beside its peers. Run it on an idle Linux machine.

    pip install ".[benchmark]"
    python tools/benchmark.py peers sites featureless growth products table --graphs FOLDER

Each benchmark makes its data in a temporary folder, and prints rows of a Markdown table. Every
figure comes from a process of its own, on one thread unless the row says otherwise.
"""

import argparse
import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from multiprocessing import TimeoutError as TookTooLong
from multiprocessing import get_context
from pathlib import Path

import benchmark_data as made

PRODUCTS = {"num_communities": 47, "num_features": 100, "noise": 3.0, "homophily": 0.8}
REPEATS = 3
# A peer is stopped once it has taken this many times as long.
PATIENCE = 5


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float
    found: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.1f} GB, {self.found}"


def in_new_process(
    work: Callable, *args: object, threads: int = 1, limit: float | None = None, **options: object
):
    """A new process has its own peak of memory, and its own number of threads."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(threads)
    with get_context("spawn").Pool(1) as pool:
        result = pool.apply_async(work, args, options).get(limit)
        pool.close()  # Leaving the block would kill the process before it has tidied up.
        pool.join()
    return result


def timed(program: Callable[..., str], *args: object, repeats: int = 1) -> Cost:
    """The fastest of several runs, so one that has no imports left to do."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            found = program(*args)
        seconds.append(time.perf_counter() - started)
    return Cost(min(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, found)


def measure(program: Callable[..., str], *args: object, repeats: int = 1, threads: int = 1) -> Cost:
    return in_new_process(timed, program, *args, repeats=repeats, threads=threads)


def fit(source: object, *flags: str) -> str:
    """The whole command, with reading, the split, the result files and the report."""
    from fedgraph.__main__ import script

    with tempfile.TemporaryDirectory(dir=".") as folder:
        sys.argv[1:] = ["fit", f"--data.source={source}", f"--trainer.default_root_dir={folder}"]
        sys.argv += flags
        script()
        return described(json.loads(next(Path(folder).rglob("summary.json")).read_text()))


def fit_in_python(source: str) -> str:
    """As a peer's call, it writes no file and scores no round."""
    from fedgraph import FederatedClustering

    return described(FederatedClustering().fit(source).summary_)


def described(summary: dict) -> str:
    found = f"{summary['num_clusters']} clusters, NMI {100 * summary['scores']['pooled/nmi']:.1f}"
    up, down = (summary[f"bytes_{way}"] / 1e6 for way in ("up", "down"))
    return f"{found}, {summary['exchanges']} exchanges, {up:.0f} MB up, {down:.0f} MB down"


def whole_graph(source: object):
    from fedgraph.data.loader import SiteLoader

    return SiteLoader(str(source), num_clients=1).load()[0]


def scored(graph, clusters) -> str:
    from sklearn.metrics import normalized_mutual_info_score

    nmi = normalized_mutual_info_score(graph.labels, clusters)
    return f"{len(set(clusters.tolist()))} clusters, NMI {100 * nmi:.1f}"


def ms2cag(source: object) -> str:
    """With its default settings, on the pooled graph. It must be told the count."""
    import numpy as np
    import scipy.sparse as sp
    import torch
    from pyagc.models.s2cag import MS2CAG, snem_rounding

    torch.manual_seed(0)
    graph = whole_graph(source)
    x, count = torch.from_numpy(sp.csr_array(graph.matrix).toarray()), len(graph.classes)
    edge_index = torch.from_numpy(np.stack(graph.adjacency.nonzero())).long()
    return scored(graph, snem_rounding(MS2CAG(count).embed(x, edge_index), count).numpy())


def leiden(source: object) -> str:
    import scipy.sparse as sp
    from sknetwork.clustering import Leiden

    graph = whole_graph(source)
    method = Leiden(random_state=0, return_probs=False, return_aggregate=False)
    return scored(graph, method.fit_predict(sp.csr_matrix(graph.adjacency)))


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def compared(title: str, first: Cost, second: Cost) -> None:
    time_ratio, memory_ratio = first.seconds / second.seconds, first.gigabytes / second.gigabytes
    row(title, first, second, f"{time_ratio:.2f} of the time, {memory_ratio:.2f} of the memory")


def peers(graphs: Callable[[str], str]) -> None:
    for name in ("Cora", "Photo", "Computers"):
        theirs = measure(ms2cag, graphs(name), repeats=REPEATS)
        for way, program in {"the command": fit, "from Python": fit_in_python}.items():
            ours = measure(program, graphs(name), repeats=REPEATS)
            compared(f"{name}, {way}, beside M-S2CAG", ours, theirs)


def sites(graphs: Callable[[str], str]) -> None:
    flags = ("--data.num_clients=100", "--data.num_clients=10")
    costs = (measure(fit, graphs("Computers"), flag, repeats=2) for flag in flags)
    compared("Computers at 100 sites, beside 10", *costs)


def featureless(_: object) -> None:
    in_new_process(made.planted, "bare.npz", num_nodes=10**6, num_communities=20, num_features=0)
    ours = measure(fit, "bare.npz", "--data.split=random", "--data.num_clients=4")
    title, limit = "A million nodes with no features at 4 random sites", PATIENCE * ours.seconds
    try:
        theirs = in_new_process(timed, leiden, "bare.npz", limit=limit)
        compared(f"{title}, beside Leiden", ours, theirs)
    except TookTooLong:
        row(title, ours, f"Leiden was stopped after {limit:.0f} s")


def growth(_: object) -> None:
    base = {"num_nodes": 20_000, "degree": 10, "num_features": 50, "num_communities": 10}
    names = {"nodes": "num_nodes", "edges": "degree", "columns": "num_features"}

    def cost(write: Callable, source: str, **settings: float) -> Cost:
        in_new_process(write, source, **settings)
        return measure(fit, source, "--data.split=random", repeats=2)

    small = cost(made.planted, "small.npz", **base)
    for name, key in (names | {"clusters": "num_communities"}).items():
        large = cost(made.planted, f"{name}.npz", **base | {key: 10 * base[key]})
        compared(f"Ten times the {name}", large, small)
    logs = (
        cost(made.log, f"log{events}", events=events, **base) for events in (5_000_000, 500_000)
    )
    compared("Ten times the events", *logs)


def products(_: object) -> None:
    # Repeated edges merge, so a few more are drawn than the 62 million that remain.
    in_new_process(made.planted, "whole.npz", num_nodes=2_450_000, degree=50.9, **PRODUCTS)
    title = "2.45 million nodes and 62 million edges in one file, on two threads"
    row(title, measure(fit, "whole.npz", threads=2))


def table(_: object) -> None:
    in_new_process(made.table, "table", rows=10**6)
    title = "A million rows of 50 numbers and no edges in one CSV file, on two threads"
    row(title, measure(fit, "table", "--data.site_column=site", threads=2))


BENCHMARKS = {run.__name__: run for run in (peers, sites, featureless, growth, products, table)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="+", choices=BENCHMARKS)
    parser.add_argument(
        "--graphs", type=Path, help="A folder with cora.npz and the others. Or they are downloaded."
    )
    options = parser.parse_args()
    stored = options.graphs and options.graphs.absolute()
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            BENCHMARKS[name](
                lambda graph: str(stored / f"{graph.lower()}.npz") if stored else graph
            )


if __name__ == "__main__":
    main()
