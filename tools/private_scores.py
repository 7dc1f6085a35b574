"""Score the private method at three budgets, beside the default and the sites' ids.

    python tools/private_scores.py planted photo.npz computers.npz pubmed.npz --seeds 3

A graph is `planted` or anything that --data.source takes. Each prints a row of pooled NMI for each
split into 10 sites: the mean and deviation over the seeds, and in brackets the mean count.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import normalized_mutual_info_score

from fedgraph.data import FederatedGraphs
from fedgraph.data.planted import planted_graph
from fedgraph.data.site_data import SiteData
from fedgraph.data.splits import split_nodes
from fedgraph.run.build import build, resolve, trainer_flags
from fedgraph.run.config import read_config
from fedgraph.run.scores import score_federation
from fedgraph.run.trainer import make_trainer

EPSILONS, SITES, CENTRES = (1, 4, 8), 10, 0.45
# The planted features have unit noise, so these bounds are known without a look at the data.
PLANTED_BOUNDS = {"matrix": [-4, 4]}


def read(source: str, seed: int) -> SiteData:
    if source != "planted":
        return FederatedGraphs(source, num_clients=1).load()[0]
    graph = planted_graph(100_000, 20, 64, degree=10, homophily=0.8, noise=1 / CENTRES, seed=seed)
    return replace(graph, matrix=graph.matrix * np.float32(CENTRES))


def score(sites: list[SiteData], seed: int, method: str, **model: object) -> tuple[float, int]:
    config = resolve(read_config(method), {"seed_everything": seed, "model": model})
    federation = build(config)[0]
    data = FederatedGraphs.from_sites(sites)
    make_trainer(**trainer_flags(config)).fit(federation, datamodule=data)
    return 100 * score_federation(federation)["pooled/nmi"], len(federation.anchors)


def scores(source: str, split: str, seed: int) -> list[tuple[float, int]]:
    graph = read(source, seed)
    parts = split_nodes(graph.adjacency, SITES, split, seed)
    sites = [graph.subgraph(f"site{index}", nodes) for index, nodes in enumerate(parts)]
    bounds = PLANTED_BOUNDS if source == "planted" else None
    private = [score(sites, seed, "private", epsilon=e, column_bounds=bounds) for e in EPSILONS]
    ids = np.repeat(range(len(sites)), [site.num_nodes for site in sites])
    by_site = 100 * normalized_mutual_info_score(graph.labels[np.concatenate(parts)], ids)
    return [*private, score(sites, seed, "default"), (by_site, len(sites))]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print("| Graph | Split | ε = 1 | ε = 4 | ε = 8 | Default, not private | Site ids |")
    for source in options.graphs:
        for split in ("louvain", "random"):
            runs = np.array([scores(source, split, seed) for seed in range(options.seeds)])
            cells = [
                f"{nmi.mean():.1f} ± {nmi.std():.1f} ({counts.mean():.0f})"
                for nmi, counts in runs.transpose(1, 2, 0)
            ]
            print(f"| {Path(source).stem} | {split} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
