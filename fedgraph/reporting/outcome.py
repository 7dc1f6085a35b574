"""Collect what a run found, from the server's totals and, in a simulation, from the sites."""

from dataclasses import dataclass, field
from typing import Any

from fedgraph.data.account import Entry, tabulate
from fedgraph.data.features import feature_names
from fedgraph.data.inventory import inventory, schema_uses
from fedgraph.data.schema import Schema
from fedgraph.describe.columns import word_columns
from fedgraph.errors import require
from fedgraph.nn.levels import Tree
from fedgraph.privacy.statement import privacy_notes, privacy_summary
from fedgraph.reporting.answer import (
    Names,
    answer,
    missing_measures,
    novelty_summary,
    with_stability,
    withheld_notes,
)
from fedgraph.reporting.assignment import Assignment
from fedgraph.reporting.changes import change_rows
from fedgraph.reporting.reading import Reading
from fedgraph.reporting.scores import score_federation, score_floors
from fedgraph.run.federation import Federation
from fedgraph.server import ColumnFindings
from fedgraph.server.anchors.communities import ChosenCount
from fedgraph.server.anchors.evidence import Evidence
from fedgraph.server.anchors.hierarchy import Levels
from fedgraph.server.closing.summary import ClusterSummary
from fedgraph.server.features.filter_choice import ChosenFilter
from fedgraph.server.state import ServerState
from fedgraph.server.warm.carry import Lineage

CARRIED = "The clusters are those of the earlier run, except where the data has changed."
WITHHELD = "Rare words and categories are withheld. Each site's own report says how many."


@dataclass
class Outcome:
    """A run's results.

    Attributes:
        summary: What `summary.json` holds.
        assignments: Every node, by site. Empty when the sites keep their own.
        sample: A few nodes of each site with their embeddings, for maps. Empty likewise.
    """

    summary: dict[str, Any]
    assignments: list[Assignment] = field(default_factory=list)
    sample: list[Assignment] = field(default_factory=list)


def collect(
    federation: Federation, with_embeddings: bool = False, level: int | None = None
) -> Outcome:
    """The outcome of the model in `federation.state`. Under DDP, every process must call this.

    With a `level` of the hierarchy, the clusters, their sizes and the scores are that level's.
    After a fit, the model keeps its clusters' names, so that new data gets the same.
    """
    state, summary = federation.state, _from_totals(federation)
    schema = Schema.from_json(state.schema)
    require(
        level is None or 1 <= level <= len(summary["levels"]),
        f"--level must be from 1 to {len(summary['levels'])} for this model.",
    )
    if federation.remote:
        summary["input"] += _findings(state, schema)
        summary["notes"] += [WITHHELD] * federation.server.settings.withhold_rare_words
        return Outcome(summary | {"changes": change_rows(Lineage.read(state), summary["clusters"])})

    data, model = federation.data.sites, federation.server.broadcast("", state)
    readings = [Reading(site, federation.model_for(site)) for site in federation.sites]
    found = answer(
        readings, data, model, federation.gather, level, Names.read(state), with_embeddings
    )
    summary |= found.summary
    budget = federation.method.budget
    if summary["view"] == "fit" and federation.final and not budget:  # Names come from raw data.
        found.names.write(state)
    if summary["view"] == "fit" and "size" not in state.warnings:
        summary["warnings"] += filter(None, [federation.size_warning()])
    if summary["view"] == "predict":
        summary["warnings"] += found.misfit
    if level not in (None, summary["level"]):
        summary["level"], summary["features"] = level, []
    elif summary["view"] != "predict":
        summary["changes"] = change_rows(Lineage.read(state), summary["clusters"])

    clusters = [own.positions.at_level(summary["level"]).clusters for own in readings]
    summary["scores"] = score_federation(federation, clusters, summary["num_clusters"])
    summary["floors"] = score_floors(federation)
    read = inventory(data, schema, federation.data.account, federation.gather)
    summary["warnings"] += read.pop("warnings")
    summary |= read
    summary["columns"] = {
        row["name"]: row["use"] for row in read["input"] if row["part"] == "column"
    }
    summary["input"] += _findings(state, schema)
    summary["notes"] += privacy_notes(schema) if budget else missing_measures(state.shared)
    summary["notes"] += withheld_notes(summary["withheld"])
    return Outcome(summary, found.assignments, found.sample)


def _from_totals(federation: Federation) -> dict[str, Any]:
    """The summary as far as the server knows it."""
    state, evidence = federation.state, Evidence.read(federation.state)
    schema, totals = Schema.from_json(state.schema), ClusterSummary.read(state) or ClusterSummary()
    command, budget = federation.trainer.state.fn, federation.method.budget
    view = "coordinator" if federation.remote else command and command.value
    return {
        "view": view,
        "privacy": privacy_summary(budget, view),
        "num_clusters": len(federation.anchors),
        "warnings": list(state.warnings.values()),
        **with_stability([own | {"members": []} for own in totals.clusters], state.shared),
        "novelty": novelty_summary(state.shared, None),
        "changes": None,
        "withheld": None,
        "rounds": state.round,
        "settled": state.settled and federation.method.stop_when_settled,
        "exchanges": state.exchanges,
        "scores": totals.scores,
        "floors": {},
        "cluster_sizes": totals.sizes,
        "site_sizes": totals.site_sizes,
        "links": totals.links,
        "features": _named_features(federation, totals.features, schema),
        "columns": schema.columns,
        "input": tabulate((("", entry) for entry in schema_uses(schema, bool(budget))), 1),
        "notes": [_whose_words(totals.sharing)]
        * bool(word_columns(schema, state.space) and not budget),
        "count_source": _count_source(federation),
        "evidence": evidence and vars(evidence),
        **_choices(state, len(federation.anchors)),
        "parameters": sum(value.numel() for value in state.weights.values()),
        "bytes_up": state.bytes_up,
        "bytes_down": state.bytes_down,
        "split": federation.data.describe_split(),
        "history": state.history,
    }


def _whose_words(sites: list[str]) -> str:
    if sites:
        return f"The clusters' words come from the sites that share theirs: {', '.join(sites)}."
    return "No site shares its words (`share_words`), so only each site's own report has any."


def _choices(state: ServerState, count: int) -> dict[str, Any]:
    """What the method chose from the data: the filter, the count and the levels."""
    filter_, reason, found = ChosenFilter.read(state), ChosenCount.read(state), Levels.read(state)
    levels: list[dict[str, Any]] = [{"level": 1, "clusters": count, "main": True}]
    if found and Tree.of(state.anchors, state.shared):
        levels = found.levels
    return {
        "filter": filter_ and vars(filter_) | {"description": filter_.describe()},
        "count_reason": CARRIED if Lineage.read(state) else reason and reason.reason,
        "levels": levels,
        "level": next(own["level"] for own in levels if own["main"]),
    }


def _findings(state: ServerState, schema: Schema) -> list[dict[str, Any]]:
    """Rows for the table of input: the features that the method dropped or changed, and why."""
    found = (ColumnFindings.read(state) or ColumnFindings()).found
    names = feature_names(schema, (column for own in found.values() for column in own), [])
    entries = [
        Entry(
            "feature",
            names[column],
            "dropped" if why.startswith("dropped: ") else "changed",
            why.removeprefix("dropped: "),
        )
        for why, columns in found.items()
        for column in columns
    ]
    return tabulate((("", entry) for entry in entries), 1)


def _count_source(federation: Federation) -> str:
    if federation.server.settings.num_clusters:
        return "given"
    return "default's estimate" if federation.state.space.count else "own"


def _named_features(
    federation: Federation, profiles: list[list[list[float]]], schema: Schema
) -> list[list[dict[str, Any]]]:
    """Each cluster's distinctive features. One whose name only a remote site knows is left out."""
    columns = {int(column) for profile in profiles for column, _ in profile}
    own = feature_names(schema, columns, [site.data for site in federation.sites])
    names = dict(federation.gather(lambda: list(own.items())))
    return [
        [{"name": names[int(c)], "difference": gap} for c, gap in profile if int(c) in names]
        for profile in profiles
    ]
