"""What set-up found out about single columns, to tell the user."""

from dataclasses import dataclass, field

from fedgraph.server.state import Record


@dataclass(frozen=True)
class ColumnFindings(Record):
    """The columns that were dropped or changed.

    Attributes:
        found: For each short phrase, the columns of the raw feature matrix that it applies to.
    """

    key = "column_findings"

    found: dict[str, list[int]] = field(default_factory=dict)
