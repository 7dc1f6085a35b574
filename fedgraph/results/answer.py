"""Make a `Result` from the nodes of the sites that are at hand."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedgraph.core.messages import Broadcast
from fedgraph.data.inventory import Gather, alone
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData
from fedgraph.metrics.functional import contingency_table
from fedgraph.results.activity.description import activity_at_hand
from fedgraph.results.adjustments import shifts_to_tell
from fedgraph.results.assignment import Assignment
from fedgraph.results.between import links_between_sites, unplaced_warnings
from fedgraph.results.describe.levels import described_levels, name_after_members, name_other_levels
from fedgraph.results.describe.profile import Profile
from fedgraph.results.edit_log import EditLog
from fedgraph.results.novelty import THRESHOLD, Calibration, too_many
from fedgraph.results.result import Branch, Cluster, Names, Result, Summary
from fedgraph.results.site_view import MEMBERS_SHOWN, Outline, SiteView
from fedgraph.results.stability.measure import Alternatives
from fedgraph.steps.between.meeting import EdgesBetween, edges_between

MAP_NODES = 20_000
# In a warning.
SITES_NAMED, CAUSES_NAMED = 5, 3


def describe_levels(
    views: Sequence[SiteView], model: Broadcast, gather: Gather
) -> list[dict[str, Any]]:
    """For each level from coarse to fine, its `clusters` and the `links` between them."""
    outline, schema = Outline.of(model), Schema.from_json(model.schema)
    parts = gather(lambda: [(view.site.name, view.profile()) for view in views])
    assert model.space is not None
    finest = Profile.of([part for _, part in sorted(parts, key=itemgetter(0))])
    ids = [outline.ids_at(level) for level in outline.levels]
    levels = described_levels(finest, outline.paths, outline.main, ids, schema, model.space)
    for level, described in enumerate(levels if not schema.width else (), 1):
        clusters = described["clusters"]
        found = gather(partial(_typical, views, level))
        name_after_members(clusters, typical_members(found, len(clusters)))
    return levels


def _typical(views: Sequence[SiteView], level: int) -> list[dict[str, Any]]:
    return [member for view in views for member in view.typical(level)]


def names_of(levels: Sequence[Mapping[str, Any]]) -> Names:
    return Names(
        [
            [{key: row[key] for key in ("name", "kind", "size")} for row in level["clusters"]]
            for level in levels
        ]
    )


def branches(outline: Outline, levels: Sequence[Mapping[str, Any]]) -> list[Branch]:
    found = []
    for level, described in enumerate(levels, 1):
        for position, cluster in enumerate(described["clusters"]):
            path = outline.paths[outline.paths[:, level - 1] == position][0]
            parent = outline.ids_at(level - 1)[path[level - 2]] if level > 1 else None
            name, size = cluster["name"], cluster["size"]
            found.append(Branch(level=level, parent=parent, id=cluster["id"], size=size, name=name))
    return found


def summary_of(
    clusters: Sequence[Cluster],
    members: Sequence[list[dict[str, Any]]],
    shared: Mapping[str, Tensor],
) -> Summary:
    """The summary of these clusters, with the stability that `shared` holds for them, if any."""
    others = Alternatives.of(shared)
    values = others.of_clusters.tolist() if others else [None] * len(clusters)
    summary = Summary(
        clusters=[
            {**cluster, "members": typical, "stability": value}
            for cluster, typical, value in zip(clusters, members, values, strict=True)
        ]
    )
    if others:
        sizes = summary.cluster_sizes
        summary.stability = float(np.dot(others.of_clusters.tolist(), sizes) / max(sum(sizes), 1))
    return summary


def typical_members(candidates: list[dict[str, Any]], count: int) -> list[list[dict[str, Any]]]:
    """Each cluster's best of the sites' `SiteView.typical` nodes."""
    members: list[list[dict[str, Any]]] = [[] for _ in range(count)]
    for node in sorted(candidates, key=lambda node: (-node["merit"], node["site"])):
        members[node["cluster"]].append({key: node[key] for key in ("site", "node", "caption")})
    return [best[:MEMBERS_SHOWN] for best in members]


def label_counts(site: SiteData, clusters: Tensor, count: int) -> list[tuple[str, list[int]]]:
    """For each of a site's labels, how many of its nodes are in each cluster."""
    if site.labels is None:
        return []
    labels = torch.from_numpy(site.labels).long()
    table = contingency_table(clusters, labels, len(site.classes), count).long()
    return [
        (name, row.tolist()) for name, row in zip(site.classes, table, strict=True) if row.any()
    ]


def totals_by_name(rows: list[tuple[str, list[int]]]) -> dict[str, list[int]]:
    totals: dict[str, np.ndarray] = {}
    for name, counts in rows:
        totals[name] = totals.get(name, 0) + np.array(counts)
    return {name: totals[name].tolist() for name in sorted(totals)}


def novelty_summary(shared: Mapping[str, Tensor], share: float | None) -> dict[str, float] | None:
    """The threshold, and the share of these nodes and of the training nodes above it."""
    if not (calibration := Calibration.of(shared)):
        return None
    training = float(calibration.share)
    return {
        "threshold": THRESHOLD,
        "share": training if share is None else share,
        "training_share": training,
    }


def missing_measures(shared: Mapping[str, Tensor], schema: Schema) -> list[str]:
    """Notes on why the stability or the novelty in `details.csv` is blank, if either is."""
    if not schema.width:
        return [
            "There are no features, so the clusters come from the edges alone, and are named after "
            "their best-connected members. Stability and novelty need features."
        ]
    if "about" not in shared:
        return ["This checkpoint has no stability or novelty. fit --warm_start adds both."]
    found = {"stability": Alternatives.of(shared), "novelty": Calibration.of(shared)}
    missing = [name for name, measure in found.items() if not measure]
    return [f"The sites had too few nodes to measure {name}." for name in missing]


def withheld_summary(sites: Sequence[tuple[int, int]]) -> dict[str, int] | None:
    """The sum of the sites' `SiteView.withheld`."""
    values, total = np.sum([(0, 0), *sites], 0).tolist()
    return {"values": values, "of": total} if sites else None


def withheld_notes(withheld: Mapping[str, int] | None) -> list[str]:
    if not withheld:
        return []
    values, total = withheld["values"], withheld["of"]
    return [
        f"Rare words and categories are withheld: {values:,} of {total:,} non-zero feature values "
        f"({values / max(total, 1):.0%}) reach no upload."
    ]


def misfit_warnings(sites: Sequence[tuple[str, int, Mapping[str, int]]]) -> list[str]:
    """Say if new data does not fit, from each site's name, size and `SiteView.novel`."""
    unfit = [
        (name, size, novel) for name, size, novel in sites if too_many(sum(novel.values()), size)
    ]
    causes = sum((Counter(novel) for _, _, novel in unfit or sites), Counter[str]())
    nodes = sum(size for _, size, _ in unfit or sites)
    if not too_many(causes.total(), nodes):
        return []
    where = ""
    if 0 < len(unfit) < len(sites):
        names = ", ".join(f"'{name}'" for name, _, _ in unfit[:SITES_NAMED])
        where = f" at {names}" + " and other sites" * (len(unfit) > SITES_NAMED)
    why = "; ".join(f"{cause}: {count:,}" for cause, count in causes.most_common(CAUSES_NAMED))
    return [
        f"The new data does not fit the model: {causes.total() / nodes:.0%} of the nodes{where} "
        f"are novel, against 1% of the training nodes ({why}). They get clusters all the same, "
        "and their confidence says nothing. The novelty in details.csv marks them. To learn from "
        "this data and keep the ids, use fit --warm_start."
    ]


def answer(
    views: Sequence[SiteView],
    labelled: Sequence[SiteData],
    model: Broadcast,
    gather: Gather = alone,
    level: int | None = None,
    names: Names | None = None,
    with_embeddings: bool = False,
    is_training_data: bool = True,
) -> Result:
    """Describe the sites' nodes. Under DDP, every process must call this.

    Args:
        views: This process's sites.
        labelled: Their data, with any labels.
        model: The finished model.
        gather: How to join what the processes find.
        level: The level to describe, if not the main one.
        names: Names to keep, in place of those that these nodes would give.
        with_embeddings: Whether to keep all nodes' embeddings.
        is_training_data: Whether these are the sites that the model was fitted on.
    """
    outline = Outline.of(model)
    level, levels = level or outline.main, describe_levels(views, model, gather)
    for described, kept in zip(levels, (names or names_of(levels)).levels, strict=True):
        described["clusters"] = [
            today | trained | {"size": today["size"]}
            for today, trained in zip(described["clusters"], kept, strict=True)
        ]
    log, main = EditLog.of(model.shared), levels[outline.main - 1]
    main["clusters"] = log.named(main["clusters"])
    name_other_levels(levels, outline.paths, outline.main, log.names)
    count = len(outline.ids_at(level))
    members = typical_members(gather(partial(_typical, views, level)), count)
    stored = model.shared if level == outline.main else {}
    summary = summary_of(levels[level - 1]["clusters"], members, stored)
    summary.hierarchy, summary.edits = branches(outline, levels), log.edits

    positions = [view.positions.at_level(level).clusters for view in views]
    across = links_between_sites(views, positions, count, gather)
    summary.level, summary.links = level, (across + levels[level - 1]["links"]).tolist()
    summary.warnings += unplaced_warnings(views, model, gather)
    summary.between_sites = edges_between([view.site for view in views], gather)
    by_site, by_label = [], []
    for site, clusters in zip(labelled, positions, strict=True):
        by_site.append((site.name, clusters.bincount(minlength=count).tolist()))
        by_label += label_counts(site, clusters, count)
    summary.site_sizes = totals_by_name(gather(lambda: by_site))
    summary.label_sizes = totals_by_name(gather(lambda: by_label))

    logs = [(site.events, found.numpy()) for site, found in zip(labelled, positions, strict=True)]
    least = max(gather(lambda: [view.site.min_group_size for view in views]))
    summary.activity = activity_at_hand(logs, count, least, gather)

    novel = sorted(gather(lambda: [(v.site.name, v.site.num_nodes, v.novel()) for v in views]))
    nodes = sum(summary.cluster_sizes)
    share = sum(sum(causes.values()) for _, _, causes in novel) / nodes
    summary.novelty = novelty_summary(model.shared, share)
    summary.withheld = withheld_summary(gather(lambda: [w for v in views for w in v.withheld()]))

    local = [shifts_to_tell(view, is_training_data) for view in views]
    shifts = gather(lambda: [shift for found in local for shift in found])
    summary.alignment = sorted(shifts, key=itemgetter("site"))
    summary.moved_sites = len({shift["site"] for shift in shifts if shift["moved"]})

    left_out = {} if with_embeddings else {"embeddings": None}
    assignments = _gathered(gather, [vars(view.assignment(level)) | left_out for view in views])
    sites = zip(views, labelled, strict=True)
    sample = _gathered(gather, [vars(v.sample(MAP_NODES / nodes, level, s)) for v, s in sites])
    return Result(summary, assignments, sample, names_of(levels), misfit_warnings(novel))


def add_input(summary: Summary, read: Mapping[str, Any]) -> None:
    """Add an `inventory` of what was read."""
    summary.input, summary.notes = read["input"], read["notes"]
    summary.warnings += read["warnings"]
    if summary.between_sites:
        summary.notes.append(EdgesBetween(**summary.between_sites).describe())
        summary.notes += ["The activity is that within the sites."] * bool(summary.activity)
    summary.columns = {row["name"]: row["use"] for row in summary.input if row["part"] == "column"}


def _gathered(gather: Gather, local: list[dict[str, Any]]) -> list[Assignment]:
    everyone = (Assignment(**fields) for fields in gather(lambda: local))
    return sorted(everyone, key=lambda assignment: assignment.site)
