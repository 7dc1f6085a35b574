"""The answer as `summary.json` and the report give it, from the sites that are at hand."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedgraph.data.inventory import Gather, alone
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData
from fedgraph.describe.profile import Profile
from fedgraph.metrics.functional import contingency_table
from fedgraph.protocol.messages import Broadcast
from fedgraph.reporting.assignment import Assignment
from fedgraph.reporting.reading import MEMBERS_SHOWN, Outline, Reading
from fedgraph.server.state import Record
from fedgraph.trust.novelty import THRESHOLD, Calibration, too_many
from fedgraph.trust.stability import Alternatives

MAP_NODES = 20_000
# In a warning.
SITES_NAMED, CAUSES_NAMED = 5, 3


@dataclass(frozen=True)
class Names(Record):
    """The name, kind and size of each cluster of each level, as the training data gave them."""

    key = "names"

    levels: list[list[dict[str, Any]]]


def describe_levels(
    readings: Sequence[Reading], model: Broadcast, gather: Gather
) -> list[dict[str, Any]]:
    """For each level from coarse to fine, its `clusters` and the `links` between them."""
    outline, schema = Outline.of(model), Schema.from_json(model.schema)
    parts = gather(lambda: [(own.site.name, own.profile()) for own in readings])
    finest, found = Profile.of([part for _, part in sorted(parts, key=lambda own: own[0])]), []
    assert model.space is not None
    for level in outline.levels:
        ids = outline.ids_at(level)
        profile = finest.joined(outline.paths[:, level - 1], len(ids))
        clusters = profile.describe(schema, model.space, ids)
        found.append({"clusters": clusters, "links": profile.links.tolist()})
    return found


def names_of(levels: Sequence[Mapping[str, Any]]) -> Names:
    return Names(
        [
            [{key: own[key] for key in ("name", "kind", "size")} for own in level["clusters"]]
            for level in levels
        ]
    )


def hierarchy_rows(outline: Outline, levels: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each cluster of each level, with the id of its parent one level up."""
    rows = []
    for level, described in enumerate(levels, 1):
        for position, own in enumerate(described["clusters"]):
            path = outline.paths[outline.paths[:, level - 1] == position][0]
            parent = outline.ids_at(level - 1)[path[level - 2]] if level > 1 else None
            rows.append(
                {"level": level, "parent": parent} | {k: own[k] for k in ("id", "size", "name")}
            )
    return rows


def with_stability(clusters: list[dict[str, Any]], shared: Mapping[str, Tensor]) -> dict[str, Any]:
    """The main level's `clusters` with their stability, and its mean over all nodes."""
    if not (others := Alternatives.of(shared)):
        return {"clusters": [own | {"stability": None} for own in clusters], "stability": None}
    values, sizes = others.of_clusters.tolist(), [own["size"] for own in clusters]
    return {
        "clusters": [own | {"stability": v} for own, v in zip(clusters, values, strict=True)],
        "stability": float(np.dot(values, sizes) / max(sum(sizes), 1)),
    }


def typical_members(candidates: list[dict[str, Any]], count: int) -> list[list[dict[str, Any]]]:
    """Each cluster's best of the sites' `Reading.typical` nodes."""
    members: list[list[dict[str, Any]]] = [[] for _ in range(count)]
    for own in sorted(candidates, key=lambda own: (-own["merit"], own["site"])):
        members[own["cluster"]].append({key: own[key] for key in ("site", "node", "caption")})
    return [own[:MEMBERS_SHOWN] for own in members]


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


def missing_measures(shared: Mapping[str, Tensor]) -> list[str]:
    """Notes on why the stability or the novelty in `details.csv` is blank, if either is."""
    if "about" not in shared:
        return [
            "This checkpoint has no stability or novelty: it is from release 0.1, or its run did "
            "not finish. fit --warm_start adds both."
        ]
    found = {"stability": Alternatives.of(shared), "novelty": Calibration.of(shared)}
    missing = [name for name, measure in found.items() if not measure]
    return [f"The sites had too few nodes to measure {name}." for name in missing]


def withheld_summary(sites: Sequence[tuple[int, int]]) -> dict[str, int] | None:
    """The sum of the sites' `Reading.withheld`."""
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
    """Say if new data does not fit, from each site's name, size and `Reading.novel`."""
    unfit = [own for own in sites if too_many(sum(own[2].values()), own[1])]
    causes = sum((Counter(own[2]) for own in unfit or sites), Counter[str]())
    nodes = sum(own[1] for own in unfit or sites)
    if not too_many(causes.total(), nodes):
        return []
    where = ""
    if 0 < len(unfit) < len(sites):
        names = ", ".join(f"'{own[0]}'" for own in unfit[:SITES_NAMED])
        where = f" at {names}" + " and other sites" * (len(unfit) > SITES_NAMED)
    why = "; ".join(f"{cause}: {count:,}" for cause, count in causes.most_common(CAUSES_NAMED))
    return [
        f"The new data does not fit the model: {causes.total() / nodes:.0%} of the nodes{where} "
        f"are novel, against 1% of the training nodes ({why}). They get clusters all the same, "
        "and their confidence says nothing. The novelty in details.csv marks them. To learn from "
        "this data and keep the ids, use fit --warm_start."
    ]


@dataclass(frozen=True)
class Answer:
    """The parts of an `Outcome` that come from the nodes.

    Attributes:
        summary: The keys of `summary.json` that describe the clusters.
        assignments: Every node, by site.
        sample: The nodes of the map, with their embeddings.
        names: The names that were used.
        misfit: The warnings that apply if the sites are not those that trained.
    """

    summary: dict[str, Any]
    assignments: list[Assignment]
    sample: list[Assignment]
    names: Names
    misfit: list[str]


def answer(
    readings: Sequence[Reading],
    labelled: Sequence[SiteData],
    model: Broadcast,
    gather: Gather = alone,
    level: int | None = None,
    names: Names | None = None,
    with_embeddings: bool = False,
) -> Answer:
    """Describe the sites' nodes. Under DDP, every process must call this.

    Args:
        readings: This process's sites.
        labelled: Their data, with any labels.
        model: The finished model.
        gather: How to join what the processes find.
        level: The level to describe, if not the main one.
        names: Names to keep, in place of those that these nodes would give.
        with_embeddings: Whether to keep all nodes' embeddings.
    """
    outline = Outline.of(model)
    level, levels = level or outline.main, describe_levels(readings, model, gather)
    names = names or names_of(levels)
    for described, kept in zip(levels, names.levels, strict=True):
        described["clusters"] = [
            own | old | {"size": own["size"]}
            for own, old in zip(described["clusters"], kept, strict=True)
        ]
    clusters, count = levels[level - 1]["clusters"], len(outline.ids_at(level))
    members = typical_members(
        gather(lambda: [m for r in readings for m in r.typical(level)]), count
    )
    clusters = [own | {"members": best} for own, best in zip(clusters, members, strict=True)]

    positions = [own.positions.at_level(level).clusters for own in readings]
    by_site = [
        (site.name, own.bincount(minlength=count).tolist())
        for site, own in zip(labelled, positions, strict=True)
    ]
    by_label = [
        row for pair in zip(labelled, positions, strict=True) for row in label_counts(*pair, count)
    ]
    novel = sorted(gather(lambda: [(r.site.name, r.site.num_nodes, r.novel()) for r in readings]))
    nodes = sum(own["size"] for own in clusters)
    summary = with_stability(clusters, model.shared if level == outline.main else {}) | {
        "num_clusters": count,
        "cluster_sizes": [own["size"] for own in clusters],
        "site_sizes": totals_by_name(gather(lambda: by_site)),
        "label_sizes": totals_by_name(gather(lambda: by_label)),
        "links": levels[level - 1]["links"],
        "hierarchy": hierarchy_rows(outline, levels),
        "withheld": withheld_summary(gather(lambda: [w for r in readings for w in r.withheld()])),
        "novelty": novelty_summary(
            model.shared, sum(sum(own[2].values()) for own in novel) / nodes
        ),
    }
    left_out = {} if with_embeddings else {"embeddings": None}
    assignments = _gathered(gather, [vars(own.assignment(level)) | left_out for own in readings])
    sample = _gathered(gather, [vars(own.sample(MAP_NODES / nodes, level)) for own in readings])
    return Answer(summary, assignments, sample, names, misfit_warnings(novel))


def _gathered(gather: Gather, own: list[dict[str, Any]]) -> list[Assignment]:
    everyone = (Assignment(**fields) for fields in gather(lambda: own))
    return sorted(everyone, key=lambda assignment: assignment.site)
