"""Plots of a comparison: a row for each source, and a panel for each swept key."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedgraph.methods.compare.tables import LABEL_FREE, LABELLED, Row, grouped, mean_and_deviation
from fedgraph.output import whole_file


def write_plots(folder: Path, rows: Sequence[Row]) -> None:
    """Plot pooled and per-client NMI or, without labels, modularity."""
    done = [row | {"key": _parts(row["setting"])[0]} for row in rows if not row.get("error")]
    if not done:
        return
    labelled = any("pooled_nmi" in row for row in done)
    sources, keys = (list(grouped(done, column)) for column in ("source", "key"))
    for score in ("pooled_nmi", "per_client_nmi") if labelled else ("modularity",):
        # Without a sweep there is one panel a source, and they go side by side.
        shape = (len(sources), len(keys)) if len(keys) > 1 else (1, len(sources))
        figure = Figure(figsize=(1 + 3.2 * shape[1], 3.2 * shape[0]), layout="constrained")
        panels = figure.subplots(*shape, squeeze=False, sharey="row").flat
        for axes, ((source, key), shown) in zip(
            panels, grouped(done, "source", "key").items(), strict=False
        ):
            (_lines if key else _bars)(axes, shown, score)
            axes.set_title(source, parse_math=False)
            axes.set_xlabel(key, parse_math=False)
            axes.spines[["top", "right"]].set_visible(False)
        figure.supylabel(f"{(LABELLED | LABEL_FREE)[score]} (%)", fontsize="medium")
        if keys != [("",)]:
            figure.axes[0].legend(frameon=False, fontsize="small")
        with whole_file(folder / f"{score}.png", None) as file:
            figure.savefig(file, format="png", dpi=90)


def _parts(setting: str) -> tuple[str, str]:
    """The keys and the values of a setting such as `a=1; b=2`."""
    keys, _, values = zip(*(change.partition("=") for change in setting.split("; ")), strict=True)
    return "; ".join(keys), "; ".join(values)


def _bars(axes: Axes, rows: list[Row], score: str) -> None:
    methods = grouped(rows, "method")
    means, deviations = np.array(
        [mean_and_deviation(runs, score, 100) for runs in methods.values()]
    ).T
    axes.bar(range(len(methods)), means, yerr=deviations)
    names = [name for (name,) in methods]
    axes.set_xticks(range(len(names)), names, rotation=50, ha="right", parse_math=False)


def _lines(axes: Axes, rows: list[Row], score: str) -> None:
    for (method,), of_method in grouped(rows, "method").items():
        settings = grouped(of_method, "setting")
        values = [_parts(setting)[1] for (setting,) in settings]
        points = [mean_and_deviation(runs, score, 100) for runs in settings.values()]
        axes.errorbar(values, *np.array(points).T, marker=".", capsize=2, label=method)
