"""Collect what a run found, from the server's totals and, in a simulation, from the sites."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedgraph.data.account import Entry, tabulate
from fedgraph.data.features import feature_names
from fedgraph.data.inventory import inventory, schema_uses
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require
from fedgraph.nn.embedding import Embedding
from fedgraph.nn.levels import Tree, level_column
from fedgraph.reporting.scores import score_federation, score_floors
from fedgraph.run.federation import Federation
from fedgraph.seeding import make_generator
from fedgraph.server import ColumnFindings
from fedgraph.server.anchors.communities import ChosenCount
from fedgraph.server.anchors.evidence import Evidence
from fedgraph.server.anchors.hierarchy import Levels
from fedgraph.server.closing.summary import ClusterSummary
from fedgraph.server.features.filter_choice import ChosenFilter
from fedgraph.server.state import ServerState

MAP_NODES = 600


@dataclass(frozen=True)
class Assignment:
    """One site's nodes: their ids, clusters, confidence, levels and, if asked for, embeddings."""

    site: str
    ids: list[Any]
    clusters: Tensor
    confidence: Tensor
    embeddings: Tensor | None = None
    levels: Tensor | None = None

    @classmethod
    def of(cls, site: SiteData, nodes: Embedding, with_embeddings: bool = False) -> "Assignment":
        h = nodes.h.cpu() if with_embeddings else None
        found = (nodes.clusters.cpu(), nodes.confidence.cpu(), h, nodes.levels.cpu())
        return cls(site.name, site.ids.tolist(), *found)

    def at_level(self, level: int) -> "Assignment":
        """The same nodes with the clusters of another level. Confidence stays the main level's."""
        assert self.levels is not None
        return replace(self, clusters=level_column(self.levels, level))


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
    """
    state = federation.state
    schema, totals = Schema.from_json(state.schema), ClusterSummary.read(state) or ClusterSummary()
    evidence = Evidence.read(state)
    summary: dict[str, Any] = {
        "num_clusters": len(federation.anchors),
        "warnings": list(state.warnings.values()),
        "rounds": state.round,
        "exchanges": state.exchanges,
        "scores": totals.scores,
        "floors": {},
        "cluster_sizes": totals.sizes,
        "site_sizes": totals.site_sizes,
        "features": _named_features(federation, totals.features, schema),
        "columns": schema.columns,
        "input": tabulate((("", entry) for entry in schema_uses(schema)), 1),
        "notes": [],
        "count_source": _count_source(federation),
        "evidence": evidence and vars(evidence),
        **_choices(state, len(federation.anchors)),
        "parameters": sum(value.numel() for value in state.weights.values()),
        "bytes_up": state.bytes_up,
        "bytes_down": state.bytes_down,
        "split": federation.data.describe_split(),
        "history": state.history,
    }
    require(
        level is None or 1 <= level <= len(summary["levels"]),
        f"--level must be from 1 to {len(summary['levels'])} for this model.",
    )
    if federation.remote:
        summary["input"] += _findings(state, schema)
        return Outcome(summary)

    data = federation.data.sites
    own = [
        Assignment.of(site_data, federation.embed(site), with_embeddings=True)
        for site_data, site in zip(data, federation.sites, strict=True)
    ]
    if level is not None:
        own = [assignment.at_level(level) for assignment in own]
        chosen = summary["levels"][level - 1]
        summary["num_clusters"], summary["level"] = chosen["clusters"], level
        summary["features"] = summary["features"] if chosen["main"] else []
    kept = [{**vars(a), "embeddings": a.embeddings if with_embeddings else None} for a in own]
    assignments = _gather_sites(federation, kept)
    share = MAP_NODES / sum(len(assignment.ids) for assignment in assignments)
    sample = _gather_sites(federation, [_thin(assignment, share) for assignment in own])

    count = summary["num_clusters"]
    sizes = {a.site: a.clusters.bincount(minlength=count).tolist() for a in assignments}
    summary["site_sizes"], summary["cluster_sizes"] = sizes, np.sum([*sizes.values()], 0).tolist()
    summary["scores"], summary["floors"] = (
        score_federation(federation, [a.clusters for a in own], count),
        score_floors(federation),
    )
    found = inventory(data, schema, federation.data.account, federation.gather)
    summary["warnings"] += found.pop("warnings")
    summary |= found
    summary["columns"] = {
        row["name"]: row["use"] for row in found["input"] if row["part"] == "column"
    }
    summary["input"] += _findings(state, schema)
    return Outcome(summary, assignments, sample)


def _choices(state: ServerState, count: int) -> dict[str, Any]:
    """What the method chose from the data: the filter, the count and the levels."""
    filter_, reason, found = ChosenFilter.read(state), ChosenCount.read(state), Levels.read(state)
    levels: list[dict[str, Any]] = [{"level": 1, "clusters": count, "main": True}]
    if found and Tree.of(state.anchors, state.shared):
        levels = found.levels
    return {
        "filter": filter_ and vars(filter_) | {"description": filter_.describe()},
        "count_reason": reason and reason.reason,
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


def _gather_sites(federation: Federation, own: list[dict[str, Any]]) -> list[Assignment]:
    everyone = (Assignment(**fields) for fields in federation.gather(lambda: own))
    return sorted(everyone, key=lambda assignment: assignment.site)


def _thin(assignment: Assignment, share: float) -> dict[str, Any]:
    order = torch.randperm(len(assignment.ids), generator=make_generator(assignment.site, "map"))
    rows = order[: max(1, round(share * len(order)))]
    tensors = {k: v[rows] for k, v in vars(assignment).items() if isinstance(v, Tensor)}
    return {"site": assignment.site, "ids": [assignment.ids[row] for row in rows]} | tensors


def _named_features(
    federation: Federation, profiles: list[list[list[float]]], schema: Schema
) -> list[list[dict[str, Any]]]:
    """Each cluster's distinctive features. One whose name only a remote site knows is left out."""
    columns = {int(column) for profile in profiles for column, _ in profile}
    own = feature_names(schema, columns, federation.data.sites)
    names = dict(federation.gather(lambda: list(own.items())))
    return [
        [{"name": names[int(c)], "difference": gap} for c, gap in profile if int(c) in names]
        for profile in profiles
    ]
