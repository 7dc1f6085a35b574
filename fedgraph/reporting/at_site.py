"""What a deployed site writes for itself: its tables, and a report in its own words."""

from dataclasses import replace
from pathlib import Path

from fedgraph.data.account import Account
from fedgraph.data.inventory import inventory
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData
from fedgraph.privacy.statement import privacy_notes, privacy_summary
from fedgraph.protocol.messages import tensor_to_json
from fedgraph.reporting.answer import answer, missing_measures, withheld_notes
from fedgraph.reporting.changes import change_rows
from fedgraph.reporting.files import write_answer
from fedgraph.reporting.outcome import Outcome
from fedgraph.reporting.reading import Reading
from fedgraph.reporting.report import write_report
from fedgraph.server.warm.carry import Lineage
from fedgraph.site import Site


def write_site_results(folder: Path, site: Site, data: SiteData) -> list[str]:
    """Write the results under the model that the site was just given, and return the warnings."""
    model = replace(site.broadcast, space=site.space)
    reading, about = Reading(site, model), tensor_to_json(model.shared["about"])
    found = answer([reading], [data], model)
    schema, guard = Schema.from_json(model.schema), site.guard
    summary = inventory([data], schema, Account()) | found.summary
    summary["warnings"] += about["warnings"] + (guard.warnings(site) if guard else [])
    summary["notes"] += privacy_notes(schema) if guard else missing_measures(model.shared)
    summary["notes"] += withheld_notes(summary["withheld"])
    # What changed is told of the whole federation, since no site's earlier sizes are kept.
    everywhere = zip(summary["clusters"], about["sizes"], strict=True)
    lineage = about["lineage"] and Lineage(**about["lineage"])
    summary |= {
        "view": "site",
        "privacy": privacy_summary(guard.budget if guard else None, "site"),
        "site": site.name,
        "level": reading.outline.main,
        "rounds": model.round,
        "scores": {},
        "floors": {},
        "changes": change_rows(lineage, [own | {"size": size} for own, size in everywhere]),
    }
    write_answer(folder, summary, found.assignments)
    write_report(folder, Outcome(summary, found.assignments, found.sample))
    return summary["warnings"]
