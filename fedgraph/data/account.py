"""What became of every file and column, and what is worth knowing about the rows."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

NOT_USED = "left out"
SCORING_LABEL = "label, for scoring only"
# After the name of an edge table's column.
OF_EDGES = " (edges)"
NAMES_SHOWN, NOTES_SHOWN = 12, 4


@dataclass(frozen=True)
class Entry:
    """One file or column: its name, how it was used, and why."""

    part: str
    name: str
    use: str
    why: str = ""


@dataclass
class Account:
    """What a reader found.

    Attributes:
        entries: Each file, and each column that is no feature.
        notes: What is routine, such as empty cells.
        warnings: What a user must look at.
        column_names: All names that a flag could have meant.
        simulated: Whether the sites are parts of one graph that nothing in the data tells apart.
        joined: For each column that was made of a related table's rows, how it was.
    """

    entries: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    column_names: set[str] = field(default_factory=set)
    simulated: bool = False
    joined: dict[str, str] = field(default_factory=dict)

    def file(self, name: str, use: str, why: str = "") -> None:
        self.entries.append(Entry("file", name, use, why))

    def column(self, name: str, use: str, why: str = "") -> None:
        self.entries.append(Entry("column", name, use, why))


def tabulate(entries: Iterable[tuple[str, Entry]], num_sites: int) -> list[dict[str, Any]]:
    """One row for each distinct entry. `sites` lists where it was found, unless that is all."""
    sites: dict[Entry, list[str]] = defaultdict(list)
    for site, entry in entries:
        sites[entry] += [site] if site else []
    ordered = sorted(sites, key=lambda entry: (entry.part != "file", entry.use == NOT_USED))
    return [
        vars(entry) | {"sites": sorted(sites[entry]) if len(sites[entry]) < num_sites else []}
        for entry in ordered
    ]


def grouped(rows: Iterable[dict[str, Any]], most: int | None = NAMES_SHOWN) -> list[list[str]]:
    """The table to show: the names that share a use, that use, and the reason."""
    groups = defaultdict(list)
    for row in rows:
        obvious = not row["sites"] or row["name"].startswith(f"{row['sites'][0]}.")
        at = "" if obvious else f" (at {listed(row['sites'], 3)})"
        groups[row["part"], row["use"], row["why"]].append(row["name"] + at)
    return [[part, listed(names, most), use, why] for (part, use, why), names in groups.items()]


def listed(names: list[str], most: int | None = NAMES_SHOWN) -> str:
    shown = names[:most]
    return ", ".join(shown) + f" and {len(names) - len(shown):,} more" * (len(shown) < len(names))


def input_lines(found: Mapping[str, Any]) -> list[str]:
    """The table under `input`, and the `notes`, for a terminal."""
    rows = [["", "name", "used as", "why"], *grouped(found["input"])]
    widths = [min(max(len(row[k]) for row in rows), 40) for k in range(3)]
    lines = []
    for part, names, use, why in rows:
        first, *rest = textwrap.wrap(names, widths[1], break_on_hyphens=False) or [""]
        lines.append(f"{part:{widths[0]}}  {first:{widths[1]}}  {use:{widths[2]}}  {why}".rstrip())
        lines += [f"{'':{widths[0]}}  {more}" for more in rest]
    notes = found["notes"]
    more = [f"and {len(notes) - NOTES_SHOWN} more like these."] * (len(notes) > NOTES_SHOWN)
    # The last note is that of the empty cells, which covers all sites.
    return lines + [f"Note: {note}" for note in [*notes[-NOTES_SHOWN:], *more]]
