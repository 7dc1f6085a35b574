"""What a warm start changed, cluster by cluster."""

from collections.abc import Mapping, Sequence
from typing import Any

from fedgraph.results.refresh.carry import Lineage

# A cluster has grown or shrunk if its size has changed by more than this share.
SAME = 0.05


def change_rows(
    lineage: Lineage | None, clusters: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]] | None:
    """A row for each earlier and each new id, from the `id`, `name` and `size` of today's."""
    if lineage is None:
        return None
    old, new = (
        {cluster["id"]: cluster for cluster in group} for group in (lineage.earlier, clusters)
    )
    rows = []
    for number in sorted(old | new):
        before, after = (by_id[number]["size"] if number in by_id else 0 for by_id in (old, new))
        change, told = _change(lineage, number, number in old, number in new, before, after)
        name = (new.get(number) or old[number])["name"] or f"cluster {number}"
        sizes = {"before": before, "after": after, "sentence": f"Cluster {number} {told}."}
        rows.append({"id": number, "name": name, "change": change} | sizes)
    return rows


def _change(
    lineage: Lineage, number: int, was: bool, remains: bool, before: int, after: int
) -> tuple[str, str]:
    """The kind of change, and the rest of a sentence about it."""
    parents, takers = ({p[0]: p[1] for p in pairs} for pairs in (lineage.split, lineage.merged))
    parts = _listed([part for part, parent in parents.items() if parent == number])
    taken = _listed([gone for gone, taker in takers.items() if taker == number])
    sizes = f"from {before:,} to {after:,} nodes"
    if number in parents:
        return "split", f"split from {parents[number]}, with {after:,} nodes"
    if not was:
        return "appeared", f"appeared, with {after:,} nodes"
    if number in takers:
        return "merged", f"merged into {takers[number]}, and its id has ended"
    if not remains and parts:
        return "split", f"split into {parts}, and its id has ended"
    if not remains:
        return "ended", f"has ended; it had {before:,} nodes"
    if parts:
        return "split", f"gave nodes to {parts}, which split from it, and went {sizes}"
    if taken:
        return "merged", f"took in {taken}, and went {sizes}"
    if abs(after - before) <= SAME * before:
        return "same", f"is about the same, with {after:,} nodes"
    return ("grew", f"grew {sizes}") if after > before else ("shrank", f"shrank {sizes}")


def _listed(numbers: list[int]) -> str:
    return " and ".join(map(str, numbers))
