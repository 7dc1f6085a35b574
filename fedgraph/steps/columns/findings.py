"""What set-up found out about single columns, to tell the user."""

from dataclasses import dataclass, field

from fedgraph.core.state import Record

DROPPED = {
    "constant": "the same at every node",
    "constant_per_site": "the same at every node of a site",
    "unlinked": "linked nodes are no more alike in it than chance",
    "row_number": "it runs through a separate range at each site, like a row number",
}
CHANGED = {
    "ranks": "has a heavy tail, so its ranks are used",
    "trimmed": "has far outliers, which are read as missing",
    "amounts": "has large amounts among zeros, so their ranks are used",
    "sentinel": "{} is read as missing",
}


@dataclass(frozen=True)
class ColumnFindings(Record):
    """The columns that were dropped or changed.

    Attributes:
        found: For each finding, the columns of the raw feature matrix that it applies to. A finding
            is a key of `DROPPED` or `CHANGED`, and then any value, as in `sentinel -999`.
    """

    key = "column_findings"

    found: dict[str, list[int]] = field(default_factory=dict)


def in_words(finding: str) -> tuple[str, str]:
    """Whether the column was dropped or changed, and why."""
    kind, *values = finding.split()
    if kind in DROPPED:
        return "dropped", DROPPED[kind]
    return "changed", CHANGED[kind].format(*values)
