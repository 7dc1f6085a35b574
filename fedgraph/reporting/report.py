"""`report.html`: one file that opens offline."""

from pathlib import Path

from jinja2 import Environment, PackageLoader
from torch import Tensor

from fedgraph.data.account import grouped
from fedgraph.reporting import figures
from fedgraph.reporting.console import score_rows
from fedgraph.reporting.outcome import Outcome


def write_report(folder: Path, outcome: Outcome, anchors: Tensor) -> None:
    summary = outcome.summary
    evidence, history = summary["evidence"], summary["history"]
    templates = Environment(loader=PackageLoader("fedgraph.reporting", "."), autoescape=True)
    page = templates.get_template("report.html.jinja").render(
        summary=summary,
        from_totals=not outcome.assignments,
        palette=figures.PALETTE,
        score_rows=score_rows(summary),
        input_rows=grouped(summary["input"], most=200),
        evidence_figure=evidence
        and len(evidence["counts"]) > 1
        and figures.evidence_figure(evidence),
        map_figure=figures.map_figure(outcome.sample, anchors),
        anchors_figure=figures.anchors_figure(history),
        losses_figure=figures.losses_figure(history),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
