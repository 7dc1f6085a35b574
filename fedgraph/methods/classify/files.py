"""The files of `classify`: a folder for each run, and the tables over all of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from fedgraph.data.site_data import SiteData
from fedgraph.methods.classify.scoring import TITLES, RoundScores
from fedgraph.methods.compare.tables import (
    Row,
    count_cell,
    grouped,
    markdown_table,
    mean_cell,
    write_csv,
)
from fedgraph.output import write_rows, write_text
from fedgraph.results.files import write_summary
from fedgraph.run.config import Config
from fedgraph.spreadsheet import as_text

AT_BEST = "at_best_validation_round"
COLUMNS = (
    *("method", "seed", *TITLES, "best_validation_round"),
    *(f"{name}_{AT_BEST}" for name in TITLES),
    *("parameters", "bytes_sent", "error"),
)


def write_run(
    folder: Path,
    settings: Config,
    summary: dict[str, Any],
    scored: RoundScores,
    sites: list[SiteData],
    names: list[str],
) -> None:
    """Write one run's config, rounds, predictions and summary. `names` are the classes'."""
    folder.mkdir(parents=True, exist_ok=True)
    text = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
    write_text(folder / "config.yaml", text)
    write_csv(folder / "rounds.csv", scored.rounds, list(scored.rounds[-1]))
    rows = [("site", "node", "predicted", "part"), *_predictions(scored, sites, names)]
    write_rows(folder / "predictions.csv", rows, "utf-8")
    if rows != (harmless := [tuple(map(as_text, row)) for row in rows]):
        write_rows(folder / "predictions-spreadsheet.csv", harmless, "utf-8-sig")
        summary["warnings"].append(
            "Some ids or names look like spreadsheet formulas. predictions.csv has them exactly "
            "as given; in a spreadsheet, open predictions-spreadsheet.csv."
        )
    write_summary(folder, summary)


def result_row(summary: dict[str, Any]) -> Row:
    """A finished run's cells of `results.csv`. Its scores are on the test nodes."""
    row = {key: summary[key] for key in ("best_validation_round", "parameters")}
    for name in TITLES:
        row[name] = summary["scores"][f"test/{name}"]
        row[f"{name}_{AT_BEST}"] = summary[f"scores_{AT_BEST}"].get(f"test/{name}")
    return row | {"bytes_sent": summary["bytes_up"] + summary["bytes_down"]}


def write_results(folder: Path, rows: Sequence[Row]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(folder / "results.csv", rows, COLUMNS)
    write_text(folder / "results.md", table_of_methods(rows))


def table_of_methods(rows: Sequence[Row]) -> str:
    """Each method's test scores in percent, as mean ± deviation over seeds."""
    at_best = "per-client accuracy at the best validation round"
    scores = TITLES | {f"per_client_accuracy_{AT_BEST}": at_best}
    body = [
        [
            method,
            *(mean_cell(runs, column) for column in scores),
            mean_cell(runs, "bytes_sent", "{:.1f}", 1e-6),
            count_cell(runs),
        ]
        for (method,), runs in grouped(rows, "method").items()
    ]
    return markdown_table(["method", *scores.values(), "MB sent", "runs"], *body)


def lines_of_one_method(rows: Sequence[Row]) -> str:
    """The last round's test scores, and beside them those of the best validation round."""
    lines = []
    for name, title in TITLES.items():
        best = mean_cell(rows, f"{name}_{AT_BEST}")
        beside = best and f"   (at the best validation round: {best})"
        lines.append(f"{title:20}{mean_cell(rows, name, '{:5.1f} ± {:.1f}')}{beside}")
    return "\n".join(lines)


def _predictions(
    scored: RoundScores, sites: list[SiteData], names: list[str]
) -> Iterator[tuple[Any, ...]]:
    for site, predicted, parts in zip(sites, scored.predicted, scored.answers.parts, strict=True):
        part_of = {node: part for part, nodes in parts.items() for node in nodes.tolist()}
        for node, (node_id, position) in enumerate(zip(site.ids, predicted.tolist(), strict=True)):
            yield site.name, node_id, names[position], part_of.get(node, "")
