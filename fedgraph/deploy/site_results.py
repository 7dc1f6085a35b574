"""What a deployed site writes for itself: its tables, and a report in its own words."""

from dataclasses import replace
from pathlib import Path

from fedgraph.core.messages import tensor_to_json
from fedgraph.core.site import Site
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData
from fedgraph.deploy.site_input import site_inventory
from fedgraph.privacy.guard import NoiseGuard
from fedgraph.privacy.statement import privacy_notes, privacy_summary
from fedgraph.results.adjustments import made_neighbours
from fedgraph.results.answer import add_input, answer, missing_measures, withheld_notes
from fedgraph.results.files import write_result
from fedgraph.results.refresh.carry import Lineage
from fedgraph.results.refresh.changes import change_rows
from fedgraph.results.report.page import write_report
from fedgraph.results.site_view import SiteView


def write_site_results(folder: Path, site: Site, data: SiteData) -> list[str]:
    """Write the results under the model that the site was just given, and return the warnings."""
    model = replace(site.broadcast, space=site.space)
    result = answer([view := SiteView(site, model)], [data], model)
    summary, schema = result.summary, Schema.from_json(model.schema)
    about = tensor_to_json(model.shared["about"])
    summary.view, summary.site, summary.rounds = "site", site.name, model.round
    linked = made_neighbours([site.prepare(model)])
    add_input(summary, site_inventory(data, schema, site.min_group_size, linked))
    summary.warnings += about["warnings"]
    if isinstance(site.guard, NoiseGuard):
        summary.privacy = privacy_summary(site.guard.budget, "site")
        summary.warnings += site.guard.warnings(site)
        summary.notes += privacy_notes(schema)
    else:
        summary.notes += missing_measures(model.shared, schema) + withheld_notes(summary.withheld)
        summary.notes += view.far_notes()
    if about["lineage"]:
        # What changed is told of the whole federation, since no site's earlier sizes are kept.
        sizes = zip(summary.clusters, about["sizes"], strict=True)
        everywhere = [{**cluster, "size": size} for cluster, size in sizes]
        summary.changes = change_rows(Lineage(**about["lineage"]), everywhere)
    write_result(folder, result)
    write_report(folder, result)
    return summary.warnings
