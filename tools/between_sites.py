"""Measure how much of the whole graph's result the sites reach through their neighbours' anchors.

    python tools/between_sites.py features GRAPH ... [--seeds 5] [--runs whole kept dropped]
    python tools/between_sites.py links GRAPH ... [--seeds 5]

A GRAPH is anything that --data.source takes. `features` deals its nodes to 10 sites, and compares
the default with the same on one site, and with the edges between sites dropped. `links` ignores any
features and isolated nodes, deals the nodes to 4 sites, and compares with scikit-network's Leiden
on the whole graph. Seconds are those of the processor, for the split and the fit.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from planted import fit
from sklearn.metrics import normalized_mutual_info_score
from sknetwork.clustering import Leiden, get_modularity

from fedgraph.data import FederatedGraphs
from fedgraph.data.remote import Cut
from fedgraph.data.site_data import SiteData
from fedgraph.data.splits import split_nodes

SCORES = ("pooled/nmi", "pooled/ari", "pooled/acc")


def run_with_features(source: str, run: str, seed: int, options: argparse.Namespace) -> list[float]:
    started = time.process_time()
    sites = FederatedGraphs(
        source,
        num_clients=1 if run == "whole" else options.sites or 10,
        split=options.split,
        between_sites="drop" if run == "dropped" else "keep",
        seed=seed,
    ).load()
    summary = fit("default", sites, seed)
    scores = [100 * summary.scores[name] for name in SCORES]
    costs = [summary.num_clusters, summary.exchanges, time.process_time() - started]
    return [*scores, np.mean(scores), *costs]


def row(*cells: object) -> None:
    texts = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def with_features(options: argparse.Namespace) -> None:
    row("Graph", "Run", "NMI", "ARI", "ACC", "Their mean", "Count", "Exchanges", "Seconds")
    means: dict[str, list[np.ndarray]] = {run: [] for run in options.runs}
    for source in options.graphs:
        for run, found in means.items():
            seeds = range(options.seeds)
            found.append(np.mean([run_with_features(source, run, s, options) for s in seeds], 0))
            row(Path(source).stem, run, *found[-1])
    for run, found in means.items():
        row("Mean", run, *np.mean(found, 0))


def run_on_links(graph: SiteData, seed: int, options: argparse.Namespace) -> list[float]:
    started = time.process_time()
    leiden = Leiden(shuffle_nodes=True, random_state=seed, return_probs=False)
    pooled = leiden.fit_predict(sp.csr_matrix(graph.adjacency))
    between = time.process_time()
    split = split_nodes(graph.adjacency, options.sites or 4, options.split, seed)
    parts = {f"site{number}": nodes for number, nodes in enumerate(split)}
    cut = Cut(graph.adjacency, graph.ids, graph.events, parts)
    summary = fit(
        "default",
        [replace(graph.subgraph(k, parts[k]), remote=cut.edges_of(k)) for k in parts],
        seed,
    )
    return [
        1000 * summary.scores["modularity"],
        1000 * get_modularity(sp.csr_matrix(graph.adjacency), pooled),
        100 * summary.scores["pooled/nmi"],
        100 * normalized_mutual_info_score(graph.labels, pooled),
        *(
            summary.num_clusters,
            summary.exchanges,
            time.process_time() - between,
            between - started,
        ),
    ]


def on_links(options: argparse.Namespace) -> None:
    row(
        "Graph",
        "1000 Q",
        "Leiden's",
        "NMI",
        "Leiden's",
        "Count",
        "Exchanges",
        "Seconds",
        "Leiden's",
    )
    for source in options.graphs:
        log = next(Path(source).glob("events.*"), None)
        graph = FederatedGraphs(source, 1, edges_file=log and log.name).load()[0]
        graph = replace(graph, matrix=None, entries=None, columns={})
        graph = graph.subgraph(graph.name, np.flatnonzero(graph.degrees))
        runs = [run_on_links(graph, seed, options) for seed in range(options.seeds)]
        row(Path(source).stem, *np.mean(runs, 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=["features", "links"])
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--sites", type=int)
    parser.add_argument("--split", default="random")
    parser.add_argument("--runs", nargs="+", default=["whole", "kept", "dropped"])
    options = parser.parse_args()
    (with_features if options.kind == "features" else on_links)(options)


if __name__ == "__main__":
    main()
