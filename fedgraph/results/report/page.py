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
from fedgraph.results.colours import hex_colour
from fedgraph.results.console import score_rows
from fedgraph.results.describe.names import clip
from fedgraph.results.report import activity, figures, tables
from fedgraph.results.report.hierarchy import hierarchy_tables
from fedgraph.results.result import Result, Row, Summary

PAGE = Path(__file__).parent
MOST_BYTES = 9_900_000
# What the page shows at most. If it is still too large, these shrink together until it fits.
MOST = {"nodes": 25_000, "clusters": 1000, "cards": 500, "branches": 3000, "rows": 200}
SCRIPTS = ("page.js", "plot.js", "names.js", "map.js", "charts.js")


def write_report(folder: Path, result: Result) -> None:
    nodes, novel = figures.map_nodes(result.sample), tables.novel_nodes(result)
    share = 1.0
    for _ in range(20):
        most = {part: max(1, int(count * share)) for part, count in MOST.items()}
        text = _render(result.summary, nodes, novel, most)
        # A file's name can hold bytes that are not text.
        if len(page := text.encode(errors="replace")) <= MOST_BYTES:
            break
        share *= min(0.7, MOST_BYTES / len(page))
    with whole_file(folder / "report.html", None) as file:
        file.write(page)


def _render(summary: Summary, nodes: Row, novel: list[Row] | None, most: dict[str, int]) -> str:
    clusters = tables.cluster_rows(summary, most)
    drawn: Row = {
        "clusters": [{key: row[key] for key in ("id", "name", "size")} for row in clusters],
        "map": figures.map_figure(nodes, most["nodes"]),
        "links": figures.links_figure(summary, clusters),
        "timeline": activity.timeline_figure(summary.activity, clusters),
        "evidence": figures.evidence_figure(summary.evidence),
        "training": figures.training_figure(summary.history),
    }
    # The scripts colour clusters by id, and sites, labels and losses by position.
    groups = map(len, drawn["map"]["names"].values() if drawn["map"] else ())
    colours = max(figures.MOST_LOSSES, *groups, *(row["id"] + 1 for row in summary.clusters))
    drawn["palette"] = list(map(hex_colour, range(colours)))
    return _template().render(
        summary=summary,
        most=most,
        clusters=clusters,
        by_id={row["id"]: row for row in clusters},
        drawn=drawn,
        novel=None if novel is None else tables.novel_table(novel, summary, clusters, most["rows"]),
        hierarchy=hierarchy_tables(summary, most["branches"]),
        flows=activity.flow_tables(summary.activity, clusters),
        by_site=tables.cross_table(summary.site_sizes, clusters),
        by_label=tables.cross_table(summary.label_sizes, clusters),
        score_rows=score_rows(summary),
        input_rows=grouped(summary.input, most=200),
    )


@cache
def _template() -> Template:
    templates = Environment(
        loader=FileSystemLoader(PAGE), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    templates.filters |= {"clip": clip, "brief": tables.brief, "amount": activity.amount}
    templates.filters |= {"commas": "{:,}".format, "percent": _percent, "term": tables.term}
    return templates.get_template("report.html.jinja", globals=_assets())


def _assets() -> dict[str, Any]:
    """The style, the scripts, and the digests by which the page allows these scripts alone."""
    plotly = find_spec("plotly")  # Only its script is needed, and importing the package is slow.
    assert plotly and plotly.origin, "The report needs the package plotly."
    bundle = Path(plotly.origin).with_name("package_data") / "plotly.min.js"
    paths = [bundle, *(PAGE / name for name in SCRIPTS)]
    scripts = [path.read_text(encoding="utf-8") for path in paths]
    digests = [
        base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in scripts
    ]
    return {
        "colour": hex_colour,
        "style": Markup((PAGE / "report.css").read_text(encoding="utf-8")),
        "scripts": [Markup(text) for text in scripts],
        "allowed": Markup(" ".join(f"'sha256-{digest}'" for digest in digests)),
    }


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 0.99999 else f"{share:.0%}"
