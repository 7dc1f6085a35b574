"""Describe every level of a hierarchy, with names that tell a group from its relatives."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from fedgraph.core.space import FeatureSpace
from fedgraph.data.schema import Schema
from fedgraph.results.describe.filler import Prose, mere_prose
from fedgraph.results.describe.names import (
    LEFT_OVER,
    PART_LENGTH,
    PARTS,
    cluster_names,
    distinct,
    joint_name,
    one_line,
    opening,
)
from fedgraph.results.describe.profile import Profile
from fedgraph.results.result import Cluster


def described_levels(
    finest: Profile,
    paths: np.ndarray,
    main: int,
    ids: Sequence[list[int]],
    schema: Schema,
    space: FeatureSpace,
) -> list[dict[str, Any]]:
    """For each level, its `clusters` and the `links` between them. See `Outline` for the rest."""
    prose, found = mere_prose(finest.words), list[dict[str, Any]]()
    for column, numbers in enumerate(ids):
        profile = finest.joined(paths[:, column], len(numbers))
        clusters = profile.describe(schema, space, numbers, prose=prose)
        if column >= main:
            lines = paths[np.unique(paths[:, column], return_index=True)[1], main - 1 : column]
            above = [level["clusters"] for level in found[main - 1 :]]
            _name_parts(clusters, lines, above, profile, (schema, space, prose))
        found.append({"clusters": clusters, "links": profile.links.tolist()})
    return found


def _name_parts(
    clusters: list[Cluster],
    lines: np.ndarray,
    above: list[list[Cluster]],
    profile: Profile,
    reading: tuple[Schema, FeatureSpace, Prose],
) -> None:
    """Name each group by how it differs from its siblings. `lines` has its place in `above`."""
    for line in np.unique(lines, axis=0):
        rows = np.flatnonzero(lines[:, -1] == line[-1])
        ancestors = [level[position]["name"] for level, position in zip(above, line, strict=True)]
        siblings, names = [clusters[row] for row in rows], ancestors[-1:]
        if len(rows) > 1:
            kinds, ids = [group["kind"] for group in siblings], [group["id"] for group in siblings]
            parts = profile.contrasts(rows, *reading)
            # What nothing sets apart from its siblings is simply a part of its cluster.
            plain = [
                [(0.0, f"part {number} of cluster {above[0][line[0]]['id']}")] for number in ids
            ]
            parts = [found or other for found, other in zip(parts, plain, strict=True)]
            names = cluster_names(parts, kinds, ids, set(map(opening, ancestors)))
        for group, name in zip(siblings, names, strict=True):
            group["name"] = name
    _rename(clusters, [group["name"] for group in clusters])


def name_other_levels(
    levels: Sequence[dict[str, Any]], paths: np.ndarray, main: int, given: Collection[int]
) -> None:
    """Name each group that consists of whole clusters after them, as they are called now.

    `given` are the ids of those that a person named.
    """
    clusters = levels[main - 1]["clusters"]
    for column in range(main, len(levels)):
        for position, cluster in enumerate(clusters):
            first, *others = np.unique(paths[paths[:, main - 1] == position, column])
            if not others:
                levels[column]["clusters"][first]["name"] = cluster["name"]
    for column, level in enumerate(levels[: main - 1]):
        names = []
        for group in range(len(level["clusters"])):
            members = [clusters[k] for k in np.unique(paths[paths[:, column] == group, main - 1])]
            members.sort(key=lambda member: (member["kind"] in LEFT_OVER, -member["size"]))
            whole = [len(members) == 1 or member["id"] in given for member in members]
            pairs = zip((member["name"] for member in members), whole, strict=True)
            names.append(
                joint_name([name if is_whole else opening(name) for name, is_whole in pairs])
            )
        _rename(level["clusters"], names)


def name_after_members(clusters: list[Cluster], members: Sequence[list[dict[str, Any]]]) -> None:
    """Name the clusters of a graph that has no features. `members` has the best connected first."""
    names = []
    for cluster, best in zip(clusters, members, strict=True):
        called = [
            one_line(str(node["caption"] or node["node"]), PART_LENGTH) for node in best[:PARTS]
        ]
        is_named = called and cluster["kind"] not in LEFT_OVER
        names.append(f"around {', '.join(called)}" if is_named else cluster["name"])
    _rename(clusters, names)


def _rename(clusters: list[Cluster], names: list[str]) -> None:
    for group, name in zip(clusters, distinct(names, [c["id"] for c in clusters]), strict=True):
        group["name"] = name
