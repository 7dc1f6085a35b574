"""`report.html`: one interactive file that opens offline."""

import base64
import hashlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, Template
from markupsafe import Markup

from fedgraph.data.account import grouped
from fedgraph.reporting import figures
from fedgraph.reporting.console import score_rows
from fedgraph.reporting.outcome import Outcome
from fedgraph.reporting.page import tables

PAGE = Path(__file__).with_name("page")
MOST_BYTES = 9_900_000
# What the page shows at most. If it is still too large, these shrink together until it fits.
MOST = {"nodes": 25_000, "cards": 256, "rows": 200}
# For the parts that a summary may lack.
NOTHING: dict[str, Any] = {"warnings": [], "notes": [], "input": [], "scores": {}, "floors": {}}


def write_report(folder: Path, outcome: Outcome, anchors: object = None) -> None:
    """Write the page. The map needs no `anchors`; programs written for 0.1 still pass them."""
    summary = NOTHING | outcome.summary
    summary["clusters"] = tables.described(summary)
    clusters, nodes = tables.cluster_rows(summary), figures.map_nodes(outcome.sample)
    drawn = {
        "palette": tables.PALETTE,
        "clusters": [{key: own[key] for key in ("id", "name", "size")} for own in clusters],
        "hierarchy": figures.hierarchy_figure(summary),
        "links": figures.links_figure(summary, clusters),
        "sites": tables.cross_table(summary.get("site_sizes"), clusters),
        "labels": tables.cross_table(summary.get("label_sizes"), clusters),
        "evidence": figures.evidence_figure(summary.get("evidence")),
        "training": figures.training_figure(summary.get("history")),
    }
    rows = {"score_rows": score_rows(summary), "input_rows": grouped(summary["input"], most=200)}
    for attempt in range(20):
        most = {part: max(1, int(count * 0.7**attempt)) for part, count in MOST.items()}
        drawn["map"] = figures.map_figure(nodes, outcome.sample, most["nodes"])
        text = _template().render(rows, summary=summary, clusters=clusters, drawn=drawn, most=most)
        # A file's name can hold bytes that are not text.
        if len(page := text.encode(errors="replace")) <= MOST_BYTES:
            break
    (folder / "report.html").write_bytes(page)


@cache
def _template() -> Template:
    templates = Environment(
        loader=FileSystemLoader(PAGE), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    templates.filters |= {"clip": tables.clip, "brief": tables.brief}
    templates.filters |= {"commas": "{:,}".format, "percent": _percent}
    return templates.get_template("report.html.jinja", globals=_assets())


def _assets() -> dict[str, Any]:
    """The style, the scripts, and the digests by which the page allows these scripts alone."""
    plotly = find_spec("plotly")  # Only its script is needed, and importing the package is slow.
    assert plotly and plotly.origin, "The report needs the package plotly."
    bundle = Path(plotly.origin).with_name("package_data") / "plotly.min.js"
    paths = [bundle, *(PAGE / name for name in ("plot.js", "map.js", "charts.js"))]
    scripts = [path.read_text(encoding="utf-8") for path in paths]
    digests = [base64.b64encode(hashlib.sha256(own.encode()).digest()).decode() for own in scripts]
    return {
        "colour": tables.colour,
        "style": Markup((PAGE / "report.css").read_text(encoding="utf-8")),
        "scripts": [Markup(own) for own in scripts],
        "allowed": Markup(" ".join(f"'sha256-{digest}'" for digest in digests)),
    }


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"
