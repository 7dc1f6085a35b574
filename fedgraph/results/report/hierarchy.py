"""The hierarchy as a table: a column for each level, and a cell that spans its finest groups."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate

from fedgraph.results.result import Branch, Row, Summary

# A table with more rows than this is folded away, behind one of the levels that have fewer.
MOST_UNFOLDED = 60


def hierarchy_tables(summary: Summary, most: int) -> Row | None:
    """The table that shows at once, and the folded one with as many whole levels as fit."""
    branches = [branch for branch in summary.hierarchy if branch["size"]]
    by_level = Counter(branch["level"] for branch in branches)
    counts = [by_level[level] for level in sorted(by_level)]
    depth = sum(total <= most for total in accumulate(counts))
    if depth < 2:
        return None
    unfolded = sum(count <= MOST_UNFOLDED for count in counts[:depth])
    return {
        "counts": counts,
        "depth": depth,
        "unfolded": _rows(branches, unfolded, summary.level) if unfolded else None,
        "folded": _rows(branches, depth, summary.level) if depth > unfolded else None,
    }


def _rows(branches: Sequence[Branch], depth: int, main: int) -> list[list[Row]]:
    """Each row's cells. A cell of the main level or below has the `cluster` that it is part of."""
    children: dict[tuple[int, int | None], list[Branch]] = defaultdict(list)
    for branch in sorted(branches, key=lambda branch: -branch["size"]):
        if branch["level"] <= depth:
            children[branch["level"] - 1, branch["parent"]].append(branch)

    def rows_of(branch: Branch, cluster: int | None) -> list[list[Row]]:
        # A group that does not divide is one cell across its levels.
        same = [branch]
        while len(parts := children[same[-1]["level"], same[-1]["id"]]) == 1:
            same.append(parts[0])
        named = next((group for group in same if group["level"] == main), branch)
        cluster = named["id"] if named["level"] == main else cluster
        first, *others = [row for part in parts for row in rows_of(part, cluster)] or [[]]
        cell = {**named, "from": branch["level"], "ids": [group["id"] for group in same]}
        return [[cell | {"cluster": cluster, "rows": 1 + len(others)}, *first], *others]

    return [row for branch in children[0, None] for row in rows_of(branch, None)]
