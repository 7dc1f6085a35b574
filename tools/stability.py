"""Compare the stability that one fit reports with what real fits with other seeds do.

    python tools/stability.py SOURCE ... [--refits 8] [--site_column C]

All fits use the same sites. A node's real stability is the mean, over the other fits, of the
Jaccard index between its cluster in the first fit and its cluster in the other. A row has the
mean stability, the real one, their largest gap in any cluster, and their correlation by node.
"""

import argparse
import sys
import tempfile
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd

from fedgraph import FederatedClustering
from fedgraph.__main__ import main as command


def overlaps(first: pd.Series, second: pd.Series) -> np.ndarray:
    table = pd.crosstab(first, second)
    both = table.to_numpy()
    jaccard = both / (both.sum(1, keepdims=True) + both.sum(0) - both)
    return jaccard[table.index.get_indexer(first), table.columns.get_indexer(second)]


def row(source: str, site_column: str | None, refits: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        sites, data = source, {"site_column": site_column}
        if Path(source).is_file() and not site_column:  # Or each seed would split in its own way.
            sites = f"{folder}/sites"
            with redirect_stdout(sys.stderr):
                command(["split", "--data.source", source, "--output", sites])
        model, *others = (
            FederatedClustering(config={"data": data}, random_state=seed).fit(sites)
            for seed in range(refits + 1)
        )
    nodes = model.details_
    nodes["real"] = np.mean(
        [overlaps(nodes.cluster, other.details_.cluster) for other in others], 0
    )
    gaps = model.clusters_.stability - nodes.groupby("cluster").real.mean()
    correlation = nodes.stability.corr(nodes.real, "spearman")
    figures = (model.summary_["stability"], nodes.real.mean(), gaps.abs().max(), correlation)
    return f"| {Path(source).stem} | {' | '.join(f'{value:.2f}' for value in figures)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--refits", type=int, default=8)
    parser.add_argument("--site_column")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for source in options.sources:
        print(row(source, options.site_column, options.refits), flush=True)


if __name__ == "__main__":
    main()
