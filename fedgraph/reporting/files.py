"""The result files of a run folder."""

import csv
import json
from collections.abc import Callable, Iterable
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fedgraph.reporting.outcome import Assignment
from fedgraph.spreadsheet import FORMULA, as_text

Columns = dict[str, Iterable[Any]]


def write_assignments(folder: Path, assignments: list[Assignment]) -> list[str]:
    """Write `assignments.csv`, `hierarchy.csv` and any `embeddings.npy`. Returns warnings."""
    folder.mkdir(parents=True, exist_ok=True)
    tables = {"assignments": _clusters, "hierarchy": _levels}
    for name, columns in tables.items():
        _write_rows(folder / f"{name}.csv", assignments, columns, lambda name: name, "utf-8")
    if embeddings := [a.embeddings for a in assignments if a.embeddings is not None]:
        np.save(folder / "embeddings.npy", torch.cat(embeddings).numpy())
    names = (name for assignment in assignments for name in (assignment.site, *assignment.ids))
    if not any(isinstance(name, str) and FORMULA.match(name) for name in names):
        return []
    for name, columns in tables.items():
        _write_rows(folder / f"{name}-spreadsheet.csv", assignments, columns, as_text, "utf-8-sig")
    return [
        "Some ids or site names look like spreadsheet formulas. assignments.csv has them exactly "
        "as given; in a spreadsheet, open assignments-spreadsheet.csv or hierarchy-spreadsheet.csv."
    ]


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps(summary, indent=2, ensure_ascii=False)
    (folder / "summary.json").write_text(text + "\n", encoding="utf-8")


def _clusters(own: Assignment) -> Columns:
    confidence = (f"{value:.4f}" for value in own.confidence.tolist())
    return {"cluster": own.clusters.tolist(), "confidence": confidence}


def _levels(own: Assignment) -> Columns:
    levels = own.clusters.unsqueeze(1) if own.levels is None else own.levels
    return {f"level_{number}": level for number, level in enumerate(levels.T.tolist(), 1)}


def _write_rows(
    path: Path,
    assignments: list[Assignment],
    columns_of: Callable[[Assignment], Columns],
    cell: Callable[[Any], Any],
    encoding: str,
) -> None:
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.writer(file, lineterminator="\n")
        for index, own in enumerate(assignments):
            columns = {
                "site": repeat(cell(own.site)),
                "node": map(cell, own.ids),
                **columns_of(own),
            }
            if not index:
                writer.writerow(columns)
            writer.writerows(zip(*columns.values(), strict=False))
