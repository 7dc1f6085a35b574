"""The report's figures, as inline SVG. They hold numbers only, never a user's text."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps, colors
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fedgraph.reporting.outcome import Assignment

_TAB20 = [colors.to_hex(colormaps["tab20"](index)) for index in range(20)]
PALETTE = _TAB20[::2] + _TAB20[1::2]


def evidence_figure(evidence: Mapping[str, Any]) -> str:
    axes = _axes("number of clusters", "agreement above chance")
    curve = np.subtract(evidence["agree"], evidence["chance"])
    axes.plot(evidence["counts"], curve, marker=".")
    chosen = evidence["counts"].index(evidence["chosen"])
    axes.plot(evidence["chosen"], curve[chosen], "o", color=PALETTE[3], label="best")
    axes.legend(frameon=False)
    return _svg(axes)


def anchors_figure(history: Sequence[Mapping[str, float]]) -> str:
    axes = _axes("round", "anchors")
    counts = [entry["anchors"] for entry in history]
    axes.step(range(len(counts)), counts, where="post")
    axes.set_ylim(0, 1.15 * max(counts))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return _svg(axes)


def losses_figure(history: Sequence[Mapping[str, float]]) -> str | None:
    names = [name for name in history[-1] if name.startswith("loss/")]
    if not names:
        return None
    axes = _axes("round", "loss")
    for name in names:
        values = [entry.get(name, np.nan) for entry in history]
        axes.plot(values, label=name.removeprefix("loss/"))
    axes.legend(frameon=False)
    return _svg(axes)


def map_figure(sample: Sequence[Assignment], anchors: torch.Tensor) -> str | None:
    """A t-SNE map of the sampled nodes, with each anchor marked by its cluster's number."""
    from sklearn.manifold import TSNE

    nodes = [own.embeddings for own in sample if own.embeddings is not None]
    points = torch.cat([*nodes, anchors]).numpy()
    if not nodes or len(points) < 4 or points.shape[1] < 2 or not points.std(0).any():
        return None
    tsne = TSNE(perplexity=min(30, (len(points) - 1) / 3), max_iter=400, angle=0.7, random_state=0)
    placed = tsne.fit_transform(points)
    axes = _axes("", "")
    axes.set_axis_off()
    clusters = torch.cat([own.clusters for own in sample]).tolist()
    shades = [PALETTE[cluster % len(PALETTE)] for cluster in clusters]
    across, up = placed[: len(clusters)].T
    axes.scatter(across, up, c=shades, s=9, linewidths=0, alpha=0.8)
    for cluster, (x, y) in enumerate(placed[len(clusters) :]):
        ring = {"boxstyle": "circle", "fc": "white", "ec": PALETTE[cluster % len(PALETTE)], "lw": 2}
        axes.text(x, y, str(cluster), ha="center", va="center", fontsize=8, bbox=ring)
    axes.set_position((0.02, 0.02, 0.96, 0.96))
    return _svg(axes)


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(5, 3.2)).add_axes(
        (0.14, 0.15, 0.83, 0.81), xlabel=x_label, ylabel=y_label
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return axes


def _svg(axes: Axes) -> str:
    buffer = io.StringIO()
    metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    axes.figure.savefig(buffer, format="svg", metadata=metadata)  # type: ignore[union-attr]
    return buffer.getvalue()[buffer.getvalue().index("<svg") :]
