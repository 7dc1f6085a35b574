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
from fedgraph.output import whole_file
from fedgraph.results.console import score_rows
from fedgraph.results.report import activity, figures, tables
from fedgraph.results.result import Result

PAGE = Path(__file__).parent
MOST_BYTES = 9_900_000
# What the page shows at most. If it is still too large, these shrink together until it fits.
MOST = {"nodes": 25_000, "cards": 256, "rows": 200}


def write_report(folder: Path, result: Result) -> None:
    summary = result.summary
    clusters, nodes = tables.cluster_rows(summary), figures.map_nodes(result.sample)
    clusters = activity.with_activity(clusters, summary.activity)
    drawn = {
        "palette": tables.PALETTE,
        "clusters": [{key: row[key] for key in ("id", "name", "size")} for row in clusters],
        "hierarchy": figures.hierarchy_figure(summary),
        "links": figures.links_figure(summary, clusters),
        "timeline": activity.timeline_figure(summary.activity, clusters),
        "sites": tables.cross_table(summary.site_sizes, clusters),
        "labels": tables.cross_table(summary.label_sizes, clusters),
        "evidence": figures.evidence_figure(summary.evidence),
        "training": figures.training_figure(summary.history),
    }
    rows = {"score_rows": score_rows(summary), "input_rows": grouped(summary.input, most=200)}
    rows["flows"] = activity.flow_tables(summary.activity, clusters)
    for attempt in range(20):
        most = {part: max(1, int(count * 0.7**attempt)) for part, count in MOST.items()}
        drawn["map"] = figures.map_figure(nodes, result.sample, most["nodes"])
        text = _template().render(rows, summary=summary, clusters=clusters, drawn=drawn, most=most)
        # A file's name can hold bytes that are not text.
        if len(page := text.encode(errors="replace")) <= MOST_BYTES:
            break
    with whole_file(folder / "report.html", None) as file:
        file.write(page)


@cache
def _template() -> Template:
    templates = Environment(
        loader=FileSystemLoader(PAGE), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    templates.filters |= {"clip": tables.clip, "brief": tables.brief, "amount": activity.amount}
    templates.filters |= {"commas": "{:,}".format, "percent": _percent}
    return templates.get_template("report.html.jinja", globals=_assets())


def _assets() -> dict[str, Any]:
    """The style, the scripts, and the digests by which the page allows these scripts alone."""
    plotly = find_spec("plotly")  # Only its script is needed, and importing the package is slow.
    assert plotly and plotly.origin, "The report needs the package plotly."
    bundle = Path(plotly.origin).with_name("package_data") / "plotly.min.js"
    paths = [bundle, *(PAGE / name for name in ("plot.js", "map.js", "charts.js"))]
    scripts = [path.read_text(encoding="utf-8") for path in paths]
    digests = [
        base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in scripts
    ]
    return {
        "colour": tables.colour,
        "style": Markup((PAGE / "report.css").read_text(encoding="utf-8")),
        "scripts": [Markup(text) for text in scripts],
        "allowed": Markup(" ".join(f"'sha256-{digest}'" for digest in digests)),
    }


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"
