"""Score methods on planted graphs that are hard for a count or for a filter.

    python tools/planted.py default default-0.1 --seeds 5

Each prints its pooled NMI and ARI, and the number of seeds that found the right count.
"""

import argparse
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from sklearn.neighbors import kneighbors_graph

from fedgraph.data import FederatedGraphs
from fedgraph.data.columns.column import Column
from fedgraph.data.graph import undirected
from fedgraph.data.site_data import SiteData
from fedgraph.methods.compare.tables import markdown_table
from fedgraph.results.result import Summary
from fedgraph.run.build import build, resolve, trainer_flags
from fedgraph.run.collect import collect
from fedgraph.run.config import read_config
from fedgraph.run.trainer import make_trainer


def block_site(name, sizes, link=0.85, step=0, noise=1.0, centres=None, seed=0):
    """A share `link` of the edges leads from each community to the one `step` further on."""
    rng = np.random.default_rng([seed, *name.encode()])
    labels = rng.permutation(np.repeat(range(len(sizes)), sizes))
    if centres is None:
        centres = np.random.default_rng(seed).standard_normal((len(sizes), 32))
    x = centres[labels] + noise * rng.standard_normal((len(labels), centres.shape[1]))
    sources, targets = rng.integers(len(labels), size=(2, 5 * len(labels)))
    wanted = np.where(rng.random(len(sources)) < link, (labels[sources] + step) % len(sizes), -1)
    for community in np.unique(labels):
        chosen = wanted == community
        targets[chosen] = rng.choice(np.flatnonzero(labels == community), chosen.sum())
    adjacency = undirected(sources, targets, len(labels))
    site = SiteData(name, np.arange(len(labels)), adjacency, x.astype(np.float32))
    return site.with_labels(labels, labels >= 0)


def block_sites(sizes, **settings):
    return [block_site(name, sizes, **settings) for name in "abc"]


GRAPHS = {
    "Shares 70/20/7/3": lambda seed: block_sites([700, 200, 70, 30], seed=seed),
    "Seven, from 50% to 1%": lambda seed: block_sites([500, 250, 120, 60, 40, 20, 10], seed=seed),
    "30 nodes at one small site": lambda seed: [
        *block_sites([200] * 4 + [0], seed=seed),
        block_site("small", [10] * 4 + [30], seed=seed),
    ],
    "Four in a ring": lambda seed: block_sites([100] * 4, link=1, step=1, seed=seed),
    "One community": lambda seed: block_sites([300], seed=seed),
    "80 communities": lambda seed: block_sites([25] * 80, seed=seed),
    "150 communities": lambda seed: block_sites([20] * 150, seed=seed),
}


def as_table(site, cells):
    """The site with a column for each one of `cells`, which are text."""
    columns = {f"f{k}": Column.of(f"f{k}", column.tolist(), "") for k, column in enumerate(cells.T)}
    return replace(site, matrix=None, columns=columns)


def two_blobs(seed):
    for site in block_sites([80] * 2, centres=8 * np.eye(4)[:2], seed=seed):
        links = kneighbors_graph(site.matrix, 10).tocoo()
        yield replace(site, adjacency=undirected(links.row, links.col, site.num_nodes))


def categories(seed, telling=(0.7, 0, 0), empty=0):
    """A share of each column's cells name the node's community. One site lacks `empty` columns."""
    rng = np.random.default_rng(seed)
    for site in block_sites([150] * 4, link=0.7, seed=seed):
        shape = (site.num_nodes, len(telling))
        values = np.where(
            rng.random(shape) < telling, site.labels[:, None], rng.integers(4, size=shape)
        )
        cells = np.char.add("kind", values.astype(str))
        cells[:, : empty * (site.name == "b")] = ""
        yield as_table(site, cells)


def rare_tags(seed):
    rng = np.random.default_rng(seed)
    for site in block_sites([15] * 3, link=0.95, seed=seed):
        words = rng.random((45, 30)) < np.where(
            np.arange(30) % 3 == site.labels[:, None], 0.3, 0.03
        )
        tags = rng.random((45, 300)) < 0.02
        yield replace(site, matrix=np.hstack([words, tags]).astype(np.float32))


def huge_weight(seed):
    first, *others = block_sites([100] * 4, noise=3, seed=seed)
    heavy = first.adjacency.tolil()
    heavy[0, 1] = heavy[1, 0] = 1e9
    return [replace(first, adjacency=heavy.tocsr()), *others]


def empty_columns(seed):
    centres = 1.5 * np.random.default_rng(seed).standard_normal((4, 8))
    for site in block_sites([100] * 4, centres=centres, seed=seed):
        cells = site.matrix.astype(str)
        cells[:, : 5 * (site.name == "b")] = ""
        yield as_table(site, cells)


AGES = np.array([[20.0], [35], [50], [65]])
HARD_TABLES = {
    "Four ages": lambda seed: block_sites([100] * 4, centres=AGES, noise=3, seed=seed),
    "Two blobs": two_blobs,
    "Categories": categories,
    "Rare tags": rare_tags,
    "One huge weight": huge_weight,
    "Empty columns": empty_columns,
    "Empty categories": lambda seed: categories(seed, [0.8] * 4, empty=3),
}


def fit(method: str, sites: Iterable[SiteData], seed: int) -> Summary:
    config = resolve(read_config(method), {"seed_everything": seed})
    federation = build(config)[0]
    data = FederatedGraphs.from_sites(list(sites))
    make_trainer(**trainer_flags(config)).fit(federation, datamodule=data)
    return collect(federation).summary


def table(method: str, seeds: int) -> str:
    rows = []
    for title, make in GRAPHS.items():
        classes = len({name for site in make(0) for name in site.classes})
        runs = [fit(method, make(seed), seed) for seed in range(seeds)]
        scores = [[run.scores[f"pooled/{name}"] for run in runs] for name in ("nmi", "ari")]
        right = f"{sum(run.num_clusters == classes for run in runs)} of {seeds}"
        rows.append([title, *(f"{100 * np.mean(values):.1f}" for values in scores), right])
    return markdown_table(["Planted communities", "NMI", "ARI", "Right count"], *rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("methods", nargs="+", help="Configs, by path or by shipped name.")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    for method in options.methods:
        print(f"## {method}\n\n{table(method, options.seeds)}", flush=True)


if __name__ == "__main__":
    main()
