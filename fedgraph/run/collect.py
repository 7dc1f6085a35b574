"""Collect what a run found, from the server's totals and, in a simulation, from the sites."""

from typing import Any, cast

from fedgraph.core.state import ServerState
from fedgraph.data.account import Entry, tabulate
from fedgraph.data.features import feature_names
from fedgraph.data.inventory import inventory, schema_uses
from fedgraph.data.schema import Schema
from fedgraph.errors import require
from fedgraph.nn.levels import Tree
from fedgraph.privacy.statement import privacy_notes, privacy_summary
from fedgraph.results.activity.step import Activity
from fedgraph.results.adjustments import made_neighbours
from fedgraph.results.answer import (
    add_input,
    answer,
    missing_measures,
    novelty_summary,
    summary_of,
    withheld_notes,
)
from fedgraph.results.closing.step import ClusterSummary
from fedgraph.results.describe.columns import word_columns
from fedgraph.results.edit_log import EditLog
from fedgraph.results.refresh.carry import Lineage
from fedgraph.results.refresh.changes import change_rows
from fedgraph.results.result import Names, Result, Summary, View
from fedgraph.results.site_view import SiteView
from fedgraph.run.federation import Federation
from fedgraph.run.scores import score_federation, score_floors
from fedgraph.steps.align.step import MovedSites
from fedgraph.steps.bare.step import ByEdgesAlone
from fedgraph.steps.between.meeting import BetweenSites, EdgesBetween
from fedgraph.steps.columns.edge_weights import HEAVIEST
from fedgraph.steps.columns.findings import ColumnFindings, in_words
from fedgraph.steps.count.merging import ChosenCount
from fedgraph.steps.filter.choice import ChosenFilter
from fedgraph.steps.levels.hierarchy import Levels

EDITED = "A person has merged or split clusters, which changes the count."
BY_MODULARITY = "The count is that of the highest modularity that was found."
NO_MEETING = (
    "The edges between sites are not used, since model.server lacks BetweenSites. Put it first "
    "there, or pass --data.between_sites drop."
)
CARRIED = "The clusters are those of the earlier run, except where the data has changed."
CAPPED_EDGES = (
    f"No edge counts for more than {HEAVIEST} times its site's mean weight. Edges capped: {{:,}}."
)
AT_SITES = "Which they are, and how far they were moved, is in their own reports."
WITHHELD = "Rare words and categories are withheld. Each site's own report says how many."
CAPPED = (
    "Sites that protect their nodes, as they do by default, cap their most extreme numbers and "
    "their busiest nodes. So a total of very uneven amounts is too low here. Each site's own "
    "report has its exact numbers."
)


def collect(
    federation: Federation, with_embeddings: bool = False, level: int | None = None
) -> Result:
    """The result of the model in `federation.state`. Under DDP, every process must call this.

    With a `level` of the hierarchy, the clusters, their sizes and the scores are that level's.
    After a fit, the model keeps its clusters' names, so that new data gets the same.
    """
    state = federation.state
    schema, levels = Schema.from_json(state.schema), _levels(state, len(federation.anchors))
    require(
        level is None or 1 <= level <= len(levels),
        f"--level must be from 1 to {len(levels)} for this model.",
    )
    if federation.remote:
        result = _from_totals(federation, schema)
    else:
        result = _from_nodes(federation, schema, with_embeddings, level)
    summary, main = result.summary, next(row["level"] for row in levels if row["main"])
    summary.level, summary.levels = level or main, levels
    summary.warnings[:0] = state.warnings.values()
    summary.input += _findings(state, schema)
    if summary.level == main:
        summary.features = _named_features(federation, schema)
        if summary.view != "predict":
            summary.changes = change_rows(Lineage.read(state), summary.clusters)
    _add_method(summary, federation)
    return result


def _from_totals(federation: Federation, schema: Schema) -> Result:
    """The clusters as far as a coordinator knows them."""
    state, private = federation.state, bool(federation.method.budget)
    totals = ClusterSummary.read(state) or ClusterSummary()
    log = EditLog.of(state.shared)
    summary = summary_of(log.named(totals.clusters), [[] for _ in totals.clusters], state.shared)
    summary.edits = log.edits
    summary.view, summary.novelty = "coordinator", novelty_summary(state.shared, None)
    summary.scores, summary.site_sizes, summary.links = (
        totals.scores,
        totals.site_sizes,
        totals.links,
    )
    if activity := Activity.read(state):
        summary.activity = activity.described
    summary.columns = schema.columns
    if between := EdgesBetween.read(state):
        summary.between_sites = vars(between)
        summary.notes.append(between.describe())
    if (moved := MovedSites.read(state)) and moved.count:
        summary.moved_sites = moved.count
        summary.notes.append(
            f"Sites that measure differently, and were moved: {moved.count}. {AT_SITES}"
        )
    summary.input = tabulate((("", entry) for entry in schema_uses(schema, private)), 1)
    if word_columns(schema, state.space) and not private:
        summary.notes.append(_whose_words(totals.sharing))
    if federation.server.settings.withhold_rare_words:
        summary.notes.append(WITHHELD)
    if not private:
        summary.notes.append(CAPPED)
    return Result(summary)


def _from_nodes(
    federation: Federation, schema: Schema, with_embeddings: bool, level: int | None
) -> Result:
    """The clusters of a simulation, which holds every site."""
    state, private, data = federation.state, bool(federation.method.budget), federation.data
    views = [SiteView(site, federation.model_for(site)) for site in federation.sites]
    model, names = federation.server.broadcast("", state), Names.read(state)
    command = federation.trainer.state.fn
    options = (level, names, with_embeddings, command != "predict")
    result = answer(views, data.sites, model, federation.gather, *options)
    summary = result.summary
    summary.view = cast(View, command.value if command else "fit")
    if summary.view == "fit" and federation.final and result.names and not private:
        result.names.write(state)  # Names come from raw data, so a private model keeps none.
    if summary.view == "fit" and "size" not in state.warnings:
        summary.warnings += filter(None, [federation.size_warning()])
    if summary.view == "predict":
        summary.warnings += result.misfit

    clusters = [view.positions.at_level(summary.level).clusters for view in views]
    summary.scores = score_federation(federation, clusters, summary.num_clusters)
    summary.floors = score_floors(federation)
    unused: list[str] = []
    if summary.between_sites and BetweenSites not in federation.method.classes:
        summary.between_sites = None
        unused = [NO_MEETING]
    linked = made_neighbours(view.graph for view in views)
    add_input(summary, inventory(data.sites, schema, data.account, federation.gather, linked))
    summary.notes += privacy_notes(schema) if private else missing_measures(state.shared, schema)
    summary.notes += withheld_notes(summary.withheld) + unused
    if summary.view == "fit":
        summary.notes += sorted(
            federation.gather(lambda: [n for v in views for n in v.far_notes()])
        )
    return result


def _add_method(summary: Summary, federation: Federation) -> None:
    """Add how the result was reached: what the method chose from the data, and at what cost."""
    state = federation.state
    if chosen := ChosenFilter.read(state):
        summary.filter = vars(chosen) | {"description": chosen.describe()}
        summary.notes += [CAPPED_EDGES.format(chosen.capped_edges)] * bool(chosen.capped_edges)
    if count := ChosenCount.read(state):
        summary.evidence = {"counts": count.counts, "scores": count.scores, "chosen": count.chosen}
        summary.count_reason = count.reason
    if ByEdgesAlone.read(state):
        summary.count_reason = (
            "The count was given." if federation.server.settings.num_clusters else BY_MODULARITY
        )
    if Lineage.read(state):
        summary.count_reason = CARRIED
    if EditLog.of(state.shared).reshaped:
        summary.count_reason = f"{summary.count_reason or ''} {EDITED}".strip()
    summary.count_source = _count_source(federation)
    summary.privacy = privacy_summary(federation.method.budget, summary.view)
    summary.split = federation.data.describe_split()
    summary.rounds, summary.history, summary.exchanges = state.round, state.history, state.exchanges
    summary.settled = state.settled and federation.method.stop_when_settled
    weights = () if ByEdgesAlone.read(state) else state.weights.values()
    summary.parameters = sum(value.numel() for value in weights)
    summary.bytes_up, summary.bytes_down = state.bytes_up, state.bytes_down


def _whose_words(sites: list[str]) -> str:
    if sites:
        return f"The clusters' words come from the sites that share theirs: {', '.join(sites)}."
    return "No site shares its words (`share_words`), so only each site's own report has any."


def _levels(state: ServerState, count: int) -> list[dict[str, Any]]:
    found = Levels.read(state)
    if found and Tree.of(state.anchors, state.shared):
        return found.levels
    return [{"level": 1, "clusters": count, "main": True}]


def _findings(state: ServerState, schema: Schema) -> list[dict[str, Any]]:
    """Rows for the table of input: the features that the method dropped or changed, and why."""
    found = (ColumnFindings.read(state) or ColumnFindings()).found
    names = feature_names(schema, (column for columns in found.values() for column in columns), [])
    entries = [
        Entry("feature", names[column], *in_words(finding))
        for finding, columns in found.items()
        for column in columns
    ]
    return tabulate((("", entry) for entry in entries), 1)


def _count_source(federation: Federation) -> str:
    if federation.server.settings.num_clusters:
        return "given"
    return "default's estimate" if federation.state.space.count else "own"


def _named_features(federation: Federation, schema: Schema) -> list[list[dict[str, Any]]]:
    """Each cluster's distinctive features. One whose name only a remote site knows is left out."""
    profiles = (ClusterSummary.read(federation.state) or ClusterSummary()).features
    columns = {int(column) for profile in profiles for column, _ in profile}
    known = feature_names(schema, columns, [site.data for site in federation.sites])
    names = dict(federation.gather(lambda: list(known.items())))
    return [
        [{"name": names[int(c)], "difference": gap} for c, gap in profile if int(c) in names]
        for profile in profiles
    ]
