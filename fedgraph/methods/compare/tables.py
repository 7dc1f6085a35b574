"""`results.csv`, and the Markdown table of means and deviations."""

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fedgraph.metrics.scores import LABEL_SCORES
from fedgraph.output import whole_file
from fedgraph.spreadsheet import as_text

Row = dict[str, Any]

PERCENT = "{:.1f} ± {:.1f}"
NAMES = ("source", "method", "setting", "seed")
LABELLED = {
    f"{scope}_{name}": f"{scope.replace('_', '-')} {name.upper()}"
    for scope in ("pooled", "per_client")
    for name in LABEL_SCORES
}
LABEL_FREE = {"modularity": "modularity", "conductance": "conductance"}
ACROSS_SEEDS = {"seed_agreement": "ARI between seeds"}
COSTS = ("num_clusters", "count_source", "seconds", "seconds_per_round", "parameters", "bytes_sent")
COLUMNS = (*NAMES, *LABELLED, *LABEL_FREE, *COSTS, "error", *ACROSS_SEEDS)


def write_csv(path: Path, rows: Sequence[Row], columns: Sequence[str] = COLUMNS) -> None:
    with whole_file(path) as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows({key: as_text(value) for key, value in row.items()} for row in rows)


def grouped(rows: Sequence[Row], *keys: str) -> dict[tuple[Any, ...], list[Row]]:
    """The rows by the values of the given columns, in order of first appearance."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def mean_and_deviation(rows: Sequence[Row], column: str, scale: float = 1) -> tuple[float, float]:
    values = [scale * row[column] for row in rows if row.get(column) is not None]
    return (float(np.mean(values)), float(np.std(values))) if values else (np.nan, np.nan)


def markdown(rows: Sequence[Row]) -> str:
    """One table for each source. Scores are in percent, as mean ± deviation over seeds."""
    parts = []
    for (source,), of_source in grouped(rows, "source").items():
        scores = (LABELLED if any("pooled_nmi" in row for row in of_source) else {}) | LABEL_FREE
        if any(row.get("seed_agreement") is not None for row in of_source):
            scores = scores | ACROSS_SEEDS
        costs = ["clusters", "count", "seconds", "s a round", "parameters", "MB sent", "runs"]
        table = [["method", "setting", *scores.values(), *costs]]
        for names, runs in grouped(of_source, "method", "setting").items():
            table.append([*names, *_cells(runs, scores)])
        if not any(row["setting"] for row in of_source):
            table = [[cells[0], *cells[2:]] for cells in table]
        parts.append(f"## {_escaped(source)}\n\n{markdown_table(*table)}")
    return "\n".join(parts)


def markdown_table(header: Sequence[str], *rows: Sequence[str]) -> str:
    """A table whose cells stay plain text."""
    table = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(_escaped, cells))} |\n" for cells in table)


def mean_cell(rows: Sequence[Row], column: str, form: str = PERCENT, scale: float = 100) -> str:
    """A column's mean and deviation in the given form, or nothing if no row has a value."""
    mean, deviation = mean_and_deviation(rows, column, scale)
    return "" if np.isnan(mean) else form.format(mean, deviation)


def count_cell(runs: Sequence[Row]) -> str:
    """How many runs finished, and how many failed."""
    failed = sum(bool(run.get("error")) for run in runs)
    return f"{len(runs) - failed}" + f", {failed} failed" * bool(failed)


def _cells(runs: list[Row], scores: dict[str, str]) -> list[str]:
    done = [run for run in runs if not run.get("error")]
    return [
        *(mean_cell(done, column) for column in scores),
        mean_cell(done, "num_clusters", "{:.1f}", 1),
        done[0]["count_source"] if done else "",
        mean_cell(done, "seconds", "{:.1f}", 1),
        mean_cell(done, "seconds_per_round", "{:.2f}", 1),
        mean_cell(done, "parameters", "{:,.0f}", 1),
        mean_cell(done, "bytes_sent", "{:.1f}", 1e-6),
        count_cell(runs),
    ]


def _escaped(text: str) -> str:
    return re.sub(r"[\\|<*`\[]", r"\\\g<0>", text)
