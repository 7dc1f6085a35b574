"""Switch off each rule of the default, on a graph that the rule is there for.

    python tools/ablations.py FOLDER [--seeds 3] [--rules WORD ...]

FOLDER holds the benchmark graphs as .npz files, and the sites of mixology_rna in a folder of that
name. Each row gives the pooled ARI and the mean count, with the rule and without it.
"""

import argparse
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from planted import GRAPHS, HARD_TABLES, fit

from fedgraph.data import FederatedGraphs
from fedgraph.steps.columns import scaling
from fedgraph.steps.count import score

STEPS = "fedgraph.steps"


def scored_with(**values):
    whole = score.score
    return patch.object(score, "score", lambda one, finer: whole(replace(one, **values), finer))


def without_constant_column():
    kind = scaling.Scaling
    return patch.object(scaling, "Scaling", lambda **fields: kind(**fields | {"constant": 0.0}))


RULES = {
    "Modularity in the score": ("dblp", scored_with(modularity=1.0)),
    "The explained variance in the score": ("flickr", scored_with(stand_in=1.0)),
    "Confidence in the score": ("citeseer", scored_with(confidence=1.0)),
    "The price of the count": ("wiki", scored_with(price=0.0)),
    "The bonus for a sharp count": (
        "Seven, from 50% to 1%",
        patch.object(score, "SHARPEST", score.SHARP),
    ),
    "The single cloud": ("One community", scored_with(cloud_confidence=0.0, margin=0.0)),
    "Growing the anchors": ("80 communities", patch(f"{STEPS}.count.merging.NEAR_REACH", 9)),
    "The constant column": ("Four ages", without_constant_column()),
    "The constant coordinate": ("mixology_rna", patch(f"{STEPS}.filter.choice.TABLE_SHARE", 0)),
    "Larger starting weights": ("mixology_rna", patch(f"{STEPS}.filter.choice.STEADY_SHARE", 1)),
    "Damping rare words": ("Rare tags", patch.object(scaling, "RARE", 0)),
    "Capping edge weights": (
        "One huge weight",
        patch(f"{STEPS}.columns.edge_weights.HEAVIEST", 1e30),
    ),
    "Filling empty cells": ("Empty columns", patch(f"{STEPS}.filter.gaps.GapFilling.on_setup")),
    "Incomplete nodes count less": (
        "Empty categories",
        patch(f"{STEPS}.columns.scaled.COMPLETENESS_POWER", 0),
    ),
    "A node's own features": ("flickr", patch(f"{STEPS}.filter.choice.MAX_OWN_WEIGHT", 0.0)),
    "The choice of filter": (
        "Four in a ring",
        patch(f"{STEPS}.filter.choice.what_links_say", return_value="alike"),
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rules", nargs="*", default=[""], help="Words of the rules' names.")
    options, made = parser.parse_args(), GRAPHS | HARD_TABLES

    def sites(graph, seed):
        if graph in made:
            return made[graph](seed)
        source = options.folder / graph
        source = source if source.is_dir() else source.with_suffix(".npz")
        return FederatedGraphs(str(source), seed=seed, between_sites="drop").load()

    @cache
    def cell(graph, rule=None):
        with RULES[rule][1] if rule else nullcontext():
            runs = [fit("default", sites(graph, seed), seed) for seed in range(options.seeds)]
        ari, count = np.mean([(run.scores["pooled/ari"], run.num_clusters) for run in runs], 0)
        return f"{100 * ari:.0f} ({count:.1f})"

    for rule, (graph, _) in RULES.items():
        if any(word in rule for word in options.rules):
            print(f"| {rule} | {graph} | {cell(graph)} | {cell(graph, rule)} |", flush=True)


if __name__ == "__main__":
    main()
