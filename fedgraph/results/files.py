"""The result files of a run folder."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedgraph.output import whole_file, write_rows, write_text
from fedgraph.results.assignment import Assignment
from fedgraph.results.result import Result
from fedgraph.spreadsheet import FORMULA, as_text

Columns = dict[str, Iterable[Any]]


def write_assignments(
    folder: Path, assignments: list[Assignment], names: Mapping[int, str] | None = None
) -> list[str]:
    """Write the tables of nodes and any `embeddings.npy`, and return warnings.

    `details.csv` is among them if the clusters' `names` are given, by id.
    """
    folder.mkdir(parents=True, exist_ok=True)
    tables: dict[str, Callable[[Assignment], Columns]] = {
        "assignments": _clusters,
        "hierarchy": _levels,
    }
    if names is not None:
        # A name is made of the user's words, and is there to be read, not to be joined on.
        tables["details"] = partial(_details, {key: as_text(name) for key, name in names.items()})
    for name, columns in tables.items():
        write_rows(folder / f"{name}.csv", _rows(assignments, columns))
    if embeddings := [a.embeddings for a in assignments if a.embeddings is not None]:
        with whole_file(folder / "embeddings.npy", None) as file:
            np.save(file, torch.cat(embeddings).numpy())
    keys = (key for assignment in assignments for key in (assignment.site, *assignment.ids))
    if not any(isinstance(key, str) and FORMULA.match(key) for key in keys):
        return []
    for name, columns in tables.items():
        rows = _rows(assignments, columns, as_text)
        write_rows(folder / f"{name}-spreadsheet.csv", rows, "utf-8-sig")
    return [
        "Some ids or site names look like spreadsheet formulas. assignments.csv has them exactly "
        "as given; in a spreadsheet, open assignments-spreadsheet.csv and the others named so."
    ]


def write_result(folder: Path, result: Result) -> None:
    """Write the tables, if there are nodes at hand, and then the summary with their warnings."""
    summary = result.summary
    if result.assignments:
        names = {cluster["id"]: cluster["name"] for cluster in summary.clusters}
        summary.warnings += write_assignments(folder, result.assignments, names)
    write_summary(folder, summary.to_plain())


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps(summary, indent=2, ensure_ascii=False)
    write_text(folder / "summary.json", text + "\n")


def _decimals(values: Tensor | None) -> Iterable[str]:
    """Each value with four decimals. Few are distinct, and formatting is what takes the time."""
    if values is None:
        return repeat("")
    distinct, places = np.unique(values.double().numpy().round(4), return_inverse=True)
    return np.array([f"{value:.4f}" for value in distinct.tolist()], object)[places].tolist()


def _clusters(nodes: Assignment) -> Columns:
    return {"cluster": nodes.clusters.tolist(), "confidence": _decimals(nodes.confidence)}


def _details(names: Mapping[int, object], nodes: Assignment) -> Columns:
    clusters = nodes.clusters.tolist()
    measures = {
        key: _decimals(getattr(nodes, key)) for key in ("confidence", "stability", "novelty")
    }
    return {"cluster": clusters, "name": map(names.__getitem__, clusters)} | measures


def _levels(nodes: Assignment) -> Columns:
    levels = nodes.clusters.unsqueeze(1) if nodes.levels is None else nodes.levels
    return {f"level_{number}": level for number, level in enumerate(levels.T.tolist(), 1)}


def _rows(
    assignments: list[Assignment],
    columns_of: Callable[[Assignment], Columns],
    cell: Callable[[Any], Any] | None = None,
) -> Iterator[Iterable[Any]]:
    for index, nodes in enumerate(assignments):
        columns = {
            "site": repeat(cell(nodes.site) if cell else nodes.site),
            "node": map(cell, nodes.ids) if cell else nodes.ids,
            **columns_of(nodes),
        }
        if not index:
            yield columns
        yield from zip(*columns.values(), strict=False)
