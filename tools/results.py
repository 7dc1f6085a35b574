"""Print the tables of docs/results.md and of the README.

    python tools/results.py FOLDER [--tables WORD ...] [--seeds 5] [--output DIR]

FOLDER holds the benchmark graphs as .npz files. `fedgraph compare` makes the runs, and keeps them
in DIR. It takes up those that it finds there, so name a new DIR after a change to the code.
"""

import argparse
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import pandas as pd
import planted

from fedgraph.__main__ import main as command
from fedgraph.methods.compare.tables import markdown_table

TWELVE = (
    *("Cora", "CiteSeer", "PubMed", "Photo", "Computers", "DBLP", "Wiki", "BlogCatalog"),
    *("Facebook", "ACM", "Cora-ML", "Flickr"),
)
POOLED = {
    "num_clusters": "Found",
    "pooled_nmi": "NMI",
    "pooled_ari": "ARI",
    "pooled_acc": "ACC",
    "seed_agreement": "ARI between seeds",
}
PER_CLIENT = {f"per_client_{name}": name.upper() for name in ("acc", "nmi", "ari", "f1")}
DROP = "--data.between_sites=drop"
# Each table's graphs, columns and flags.
TABLES = {
    "kept": (TWELVE, POOLED, ["--data.between_sites=keep"]),
    "dropped": (TWELVE, POOLED, [DROP]),
    "paper": (("CiteSeer", "PubMed", "Computers", "Photo"), PER_CLIENT, [DROP]),
    "hard": (("Chameleon", "Actor", "Tolokers"), POOLED, [DROP]),
    "small": (("Texas", "Wisconsin"), POOLED, ["--data.num_clients=1"]),
}


def measure(graphs, flags, options) -> pd.DataFrame:
    """A row for each run, with its scores in percent."""
    names = {graph.lower().replace("-", "_"): graph for graph in graphs}
    sources = ",".join(str(options.folder / f"{name}.npz") for name in names)
    flags = [*flags, f"--seeds={options.seeds}", f"--output={options.output}"]
    with redirect_stdout(sys.stderr):
        command(["compare", "--methods=[default]", f"--sources=[{sources}]", *flags])
    runs = pd.read_csv(Path(options.output, "results.csv"))
    if runs.error.notna().any():
        sys.exit(f"A run failed: {runs.error.dropna().iloc[0]}")
    runs["graph"] = runs.source.map(names)
    runs[[name for name in POOLED | PER_CLIENT if name != "num_clusters"]] *= 100
    return runs


def table(runs: pd.DataFrame, columns: dict[str, str]) -> str:
    """Each graph's means over the seeds. The twelve graphs get their mean too."""
    means = runs.groupby("graph", sort=False)[list(columns)].mean()
    if len(means) == len(TWELVE):
        means.loc["Mean"] = means.mean()
    rows = [[graph, *(f"{value:.1f}" for value in row)] for graph, row in means.iterrows()]
    return markdown_table(["Graph", *columns.values()], *rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    names = [*TABLES, "planted"]
    parser.add_argument("--tables", nargs="+", choices=names, default=names)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--output")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.output = options.output or scratch
        for name in options.tables:
            if name == "planted":
                text = planted.table("default", options.seeds)
            else:
                graphs, columns, flags = TABLES[name]
                text = table(measure(graphs, flags, options), columns)
            print(f"## {name}\n\n{text}", flush=True)


if __name__ == "__main__":
    main()
