"""The report's tables, each cut to a size that a page can hold."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fedgraph.results.colours import hex_colour
from fedgraph.results.describe.filler import is_filler
from fedgraph.results.describe.names import clip
from fedgraph.results.novelty import THRESHOLD, too_many
from fedgraph.results.result import Result, Row, Summary

MOST_GROUPS = 24
NAME_LENGTH, KNOWN_BY_LENGTH = 100, 80
# About 1% of the nodes are novel in any data. Unless there are many more, a few will do.
USUAL_NOVEL_LISTED = 10


def brief(name: str, length: int, separator: str = ", ") -> str:
    """As many of a name's parts as fit, and at least the start of the first."""
    parts = name.split(separator)
    while len(parts) > 1 and len(separator.join(parts)) > length:
        parts.pop()
    return clip(separator.join(parts), length)


def cluster_rows(summary: Summary, most: Mapping[str, int]) -> list[Row]:
    """The largest clusters, largest first, each with its position in the summary's lists."""
    rows: list[Row] = [{**row, "position": k} for k, row in enumerate(summary.clusters)]
    rows = sorted(rows, key=lambda row: -row["size"])[: most["clusters"]]
    traits = (row["words"] or row["numbers"] or row.get("members") for row in rows)
    described = summary.activity or any(traits)
    is_other_level = any(row["main"] and row["level"] != summary.level for row in summary.levels)
    edits = [] if is_other_level else summary.edits  # Their ids are those of the main level.
    for rank, row in enumerate(rows):
        row["name"], row["colour"] = clip(row["name"], NAME_LENGTH), hex_colour(row["id"])
        row["has_profile"] = described and row["size"] and rank < most["cards"]
        row["known_by"] = _known_by(row)
        row["edits"] = sorted({edit["kind"] for edit in edits if row["id"] in edit["after"]})
        row["reshaped"] = bool(set(row["edits"]) - {"renamed"})
        if summary.activity:
            row["activity"] = summary.activity["clusters"][row["position"]]
    if summary.links:
        _add_links(rows, np.array(summary.links, float))
    return rows


def term(word: Row) -> str:
    """A word, or a category with its column."""
    column = f"{clip(word['column'], 40)} = " * bool(word["kind"] == "category" and word["column"])
    return column + clip(word["value"], 60)


def _known_by(cluster: Row) -> str:
    """A line of what sets a cluster apart, beyond what its name says."""
    terms = [
        term(word)
        for word in cluster["words"]
        if word["value"] not in cluster["name"]
        and not (word["kind"] == "word" and word["value"].isalpha() and is_filler(word["value"]))
    ]
    terms += [f"{number['column']} {number['shown']}" for number in cluster["numbers"][:3]]
    return brief(" · ".join(terms[:6]), KNOWN_BY_LENGTH, " · ")


def _add_links(rows: list[Row], links: np.ndarray) -> None:
    """Give each row the share of its edge weight that stays inside, and its main partners."""
    positions = [row["position"] for row in rows]
    for row, weights in zip(rows, links[positions], strict=True):
        if weights.sum() > 0:
            shares = weights[positions] / weights.sum()
            row["inside"] = weights[row["position"]] / weights.sum()
            partners = [k for k in np.argsort(-shares)[:3] if shares[k] and rows[k] is not row]
            row["partners"] = [(rows[k], shares[k]) for k in partners[:2]]


def novel_nodes(result: Result) -> list[Row] | None:
    """The nodes above the threshold of novelty, most novel first. None if it was not measured."""
    if not result.assignments or any(part.novelty is None for part in result.assignments):
        return None
    captions = {
        (part.site, node): caption
        for part in result.sample
        for node, caption in zip(part.ids, part.captions or (), strict=False)
    }
    found = []
    for part in result.assignments:
        novelty, clusters = np.asarray(part.novelty), part.clusters.numpy()
        found += [
            {"site": part.site, "node": part.ids[row], "cluster": int(clusters[row])}
            | {"novelty": float(novelty[row]), "caption": captions.get((part.site, part.ids[row]))}
            for row in np.flatnonzero(novelty > THRESHOLD)
        ]
    return sorted(found, key=lambda node: -node["novelty"])


def novel_table(nodes: Sequence[Row], summary: Summary, clusters: list[Row], most: int) -> Row:
    """The novel nodes to list. Each of the `clusters` gains its share of them."""
    counts = Counter(node["cluster"] for node in nodes)
    for row in clusters:
        count, size = counts[row["id"]], row["size"]
        if size:
            row["novel"] = count / size
            row["misfit"] = too_many(count, size) or 2 * count >= size
            # Stability was measured on the training nodes, and says nothing of nodes unlike them.
            if row["misfit"] and summary.view in ("test", "predict"):
                row["stability"] = None
    misfit = any(row.get("misfit") for row in clusters)
    listed = nodes[: most if misfit else min(most, USUAL_NOVEL_LISTED)]
    return {"count": len(nodes), "misfit": misfit, "nodes": listed}


def cross_table(
    sizes: Mapping[str, Sequence[int]] | None, clusters: Sequence[Mapping[str, Any]]
) -> dict[str, Any] | None:
    """The nodes of each group (site or label) in each cluster. Small groups are pooled."""
    if not sizes:
        return None
    names, counts = [clip(name, 40) for name in sizes], np.array([*sizes.values()])
    pooled = len(names) - MOST_GROUPS + 1 if len(names) > MOST_GROUPS else 0
    if pooled:
        order = np.argsort(-counts.sum(1), kind="stable")
        names = [*(names[k] for k in order[:-pooled]), f"{pooled:,} others"]
        counts = np.vstack([counts[order[:-pooled]], counts[order[-pooled:]].sum(0)])
    return {
        "names": names,
        # Beside a count, a name that is a number would be taken for one.
        "columns": [f"“{name}”" if name.isdigit() else name for name in names],
        "totals": counts.sum(1).tolist(),
        "counts": counts.T[[row["position"] for row in clusters]].tolist(),
        "pooled": pooled,
    }
