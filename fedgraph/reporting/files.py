"""The result files of a run folder."""

import csv
import json
import re
from collections.abc import Callable
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fedgraph.reporting.outcome import Assignment

FORMULA = re.compile(r"\s*([=@]|[-+](?!\d+$))")
SPREADSHEET_FILE = "assignments-spreadsheet.csv"


def write_assignments(folder: Path, assignments: list[Assignment]) -> list[str]:
    """Write `assignments.csv`, and `embeddings.npy` if there are any. Returns warnings."""
    folder.mkdir(parents=True, exist_ok=True)
    _write_rows(folder / "assignments.csv", assignments, lambda name: name, "utf-8")
    if embeddings := [a.embeddings for a in assignments if a.embeddings is not None]:
        np.save(folder / "embeddings.npy", torch.cat(embeddings).numpy())
    names = (name for assignment in assignments for name in (assignment.site, *assignment.ids))
    if not any(isinstance(name, str) and FORMULA.match(name) for name in names):
        return []
    _write_rows(folder / SPREADSHEET_FILE, assignments, as_text, "utf-8-sig")
    return [
        "Some ids or site names look like spreadsheet formulas. assignments.csv has them exactly "
        f"as given; in a spreadsheet, open {SPREADSHEET_FILE} instead."
    ]


def as_text(name: object) -> object:
    """A cell that a spreadsheet will not run as a formula."""
    return f"'{name}" if isinstance(name, str) and FORMULA.match(name) else name


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps(summary, indent=2, ensure_ascii=False)
    (folder / "summary.json").write_text(text + "\n", encoding="utf-8")


def _write_rows(
    path: Path, assignments: list[Assignment], cell: Callable[[Any], Any], encoding: str
) -> None:
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["site", "node", "cluster", "confidence"])
        for own in assignments:
            confidence = (f"{value:.4f}" for value in own.confidence.tolist())
            sites, ids = repeat(cell(own.site)), map(cell, own.ids)
            writer.writerows(zip(sites, ids, own.clusters.tolist(), confidence, strict=False))
