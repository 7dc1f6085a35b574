"""Compare the stability that one fit reports with what real fits with other seeds do.

    python tools/stability.py SOURCE [--refits 8] [--site_column C]

All fits use the same sites. A node's real stability is the mean, over the other fits, of the
Jaccard index between its cluster in the first fit and its cluster in the other.
"""

import argparse
import tempfile
import warnings

import numpy as np
import pandas as pd

from fedgraph import FederatedClustering
from fedgraph.__main__ import main as command


def overlaps(first: pd.Series, second: pd.Series) -> np.ndarray:
    table = pd.crosstab(first, second)
    both = table.to_numpy()
    jaccard = both / (both.sum(1, keepdims=True) + both.sum(0) - both)
    return jaccard[table.index.get_indexer(first), table.columns.get_indexer(second)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source")
    parser.add_argument("--refits", type=int, default=8)
    parser.add_argument("--site_column")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        source, data = options.source, {"site_column": options.site_column}
        if not options.site_column:  # Or each seed would split the graph in its own way.
            source = f"{folder}/sites"
            command(["split", "--data.source", options.source, "--output", source])
        model, *others = (
            FederatedClustering(config={"data": data}, random_state=seed).fit(source)
            for seed in range(options.refits + 1)
        )
    nodes = model.details_
    nodes["real"] = np.mean(
        [overlaps(nodes.cluster, other.details_.cluster) for other in others], 0
    )
    clusters = model.clusters_.assign(real=nodes.groupby("cluster").real.mean())
    by_node = nodes[["stability", "confidence", "real"]].corr("spearman").real
    by_cluster = clusters[["stability", "real"]].corr("spearman").real
    print(
        f"| {options.source} | {model.summary_['stability']:.2f} | {nodes.real.mean():.2f} | "
        f"{by_cluster.stability:.2f} | {by_node.stability:.2f} | {by_node.confidence:.2f} |"
    )


if __name__ == "__main__":
    main()
