"""The data of the report's figures, which the page's scripts draw."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from fedgraph.results.assignment import Assignment
from fedgraph.results.describe.names import clip
from fedgraph.results.report.layout import lay_out
from fedgraph.results.result import Summary

# Captions are cut to the first of these lengths at which they fit in so many bytes.
CAPTION_LENGTHS, CAPTION_BYTES = (2000, 1000, 500, 250, 120), 3_000_000
MOST_LINKED, LINKS_EACH = 60, 3
MOST_ROUNDS, MOST_LOSSES = 500, 12
MEASURES = ("confidence", "stability", "novelty")


def map_nodes(sample: Sequence[Assignment]) -> dict[str, list[Any]]:
    """Columns with a row for each node, shuffled so that the first rows are a random sample."""
    embeddings = [part.embeddings for part in sample if part.embeddings is not None]
    if sum(map(len, embeddings)) < 4:
        return {}
    columns: dict[str, list[Any]] = {
        "id": [clip(node, 120) for part in sample for node in part.ids],
        "site": [part.site for part in sample for _ in part.ids],
        "cluster": torch.cat([part.clusters for part in sample]).tolist(),
    }
    if any(part.captions for part in sample):
        captions = [text for part in sample for text in part.captions or [""] * len(part.ids)]
        columns["caption"] = _cut_to_fit(captions)
    if any(part.labels for part in sample):
        columns["label"] = [
            text for part in sample for text in part.labels or [None] * len(part.ids)
        ]
    for name in MEASURES:
        values = [getattr(part, name) for part in sample]
        if all(measure is not None for measure in values):
            columns[name] = _rounded(torch.cat(values).numpy(), 2)
    order = np.random.default_rng(0).permutation(len(columns["id"])).tolist()
    columns = {name: [values[row] for row in order] for name, values in columns.items()}
    placed = lay_out(torch.cat(embeddings).float().numpy()[order], np.array(columns["cluster"]))
    columns["x"], columns["y"] = (10_000 * placed.T).astype(int).tolist()
    return columns


def _cut_to_fit(captions: list[str]) -> list[str]:
    for length in CAPTION_LENGTHS:
        captions = [clip(text, length) for text in captions]
        if len("".join(captions).encode(errors="replace")) <= CAPTION_BYTES:
            break
    return captions


def map_figure(columns: Mapping[str, list[Any]], most: int) -> dict[str, Any] | None:
    """The first `most` nodes. A site or a label is a position in its `names`, or else null."""
    if not columns:
        return None
    kept, names = {name: values[:most] for name, values in columns.items()}, {}
    for column in ("site", "label"):
        if values := sorted(set(kept.get(column, ())) - {None}):
            positions = {value: position for position, value in enumerate(values)}
            kept[column] = list(map(positions.get, kept[column]))
            names[column] = [clip(value, 40) for value in values]
    cut = [len(text) for text in kept.get("caption", ()) if text.endswith("…")]
    searched = next((length for length in CAPTION_LENGTHS if length in cut), None)
    return kept | {"names": names, "searched": searched}


def links_figure(summary: Summary, clusters: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
    """The largest clusters, with related ones next to each other, and the strongest links of each.

    A link's strength is its weight over the geometric mean of the two clusters' total weights,
    so that large clusters do not win by size alone.
    """
    shown = [row for row in clusters[:MOST_LINKED] if row["size"]]
    if not summary.links or len(shown) < 2:
        return None
    parents = {(branch["level"], branch["id"]): branch["parent"] for branch in summary.hierarchy}
    shown.sort(key=lambda row: _ancestry(parents, summary.level, row["id"]))
    positions = [row["position"] for row in shown]
    weights = np.array(summary.links, float)[positions]
    totals, weights = weights.sum(1), weights[:, positions]
    strength = weights / np.sqrt(np.outer(totals, totals)).clip(1e-12)
    np.fill_diagonal(strength, 0)
    pairs = {
        (min(a, b), max(a, b))
        for a, strongest in enumerate(np.argsort(-strength)[:, :LINKS_EACH].tolist())
        for b in strongest
        if strength[a, b] > 0
    }
    return {
        "clusters": [row["id"] for row in shown],
        "cut": len(summary.clusters) > MOST_LINKED,
        "edges": [
            {
                "ends": [a, b],
                "strength": round(strength[a, b], 4),
                "weight": weights[a, b],
                "shares": _rounded(weights[a, b] / totals[[a, b]], 6),
            }
            for a, b in sorted(pairs, key=lambda pair: (-strength[pair], pair))
        ],
    }


def _ancestry(parents: Mapping[tuple[int, int], int | None], level: int, cluster: int) -> list[int]:
    parent = parents.get((level, cluster))
    return [cluster] if parent is None else [*_ancestry(parents, level - 1, parent), cluster]


def evidence_figure(evidence: Mapping[str, Any] | None) -> dict[str, Any] | None:
    if not evidence or len(evidence["counts"]) < 2:
        return None
    scores = _rounded(np.array(evidence["scores"]), 5)
    return {"counts": evidence["counts"], "scores": scores, "best": evidence["chosen"]}


def training_figure(history: Sequence[Mapping[str, float]] | None) -> dict[str, Any] | None:
    """The anchors and the losses by round; of a long run, at evenly spaced rounds."""
    if not history or len(history) < 2:
        return None
    rounds = np.linspace(0, len(history) - 1, min(len(history), MOST_ROUNDS)).round().astype(int)
    losses = [name for name in history[-1] if name.startswith("loss/")]

    def curve(name: str) -> list[float | None]:
        return _rounded(np.array([history[k].get(name, np.nan) for k in rounds]), 5)

    return {
        "rounds": rounds.tolist(),
        "anchors": curve("anchors"),
        "losses": [
            {"name": clip(name.removeprefix("loss/"), 40), "values": curve(name)}
            for name in losses[:MOST_LOSSES]
        ],
        "cut": len(history) > MOST_ROUNDS or len(losses) > MOST_LOSSES,
    }


def _rounded(values: np.ndarray, digits: int) -> list[Any]:
    """For JSON, which has no NaN or infinity."""
    return np.where(np.isfinite(values), values.astype(float).round(digits), None).tolist()  # type: ignore[call-overload]
