"""Score methods on planted graphs that are hard for a count or for a filter.

    python tools/planted.py default default-0.1 --seeds 5

Each prints a column of pooled NMI, with the number of seeds that found the right count.
"""

import argparse

import numpy as np

from fedgraph.data import FederatedGraphs
from fedgraph.data.graph import undirected
from fedgraph.data.site_data import SiteData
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
}


def score(method: str, sites: list[SiteData], seed: int) -> tuple[float, bool]:
    config = resolve(read_config(method), {"seed_everything": seed})
    federation = build(config)[0]
    data = FederatedGraphs.from_sites(sites)
    make_trainer(**trainer_flags(config)).fit(federation, datamodule=data)
    summary, classes = collect(federation).summary, {c for site in sites for c in site.classes}
    return 100 * summary.scores["pooled/nmi"], summary.num_clusters == len(classes)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("methods", nargs="+", help="Configs, by path or by shipped name.")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    for title, make in GRAPHS.items():
        cells = []
        for method in options.methods:
            runs = [score(method, make(seed), seed) for seed in range(options.seeds)]
            nmi, right = zip(*runs, strict=True)
            cells.append(f"{np.mean(nmi):.1f} ({sum(right)} of {options.seeds})")
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
