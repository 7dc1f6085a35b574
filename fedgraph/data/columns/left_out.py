"""Columns that say which node a row is, or that say nothing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from fedgraph.data.columns.column import Column
from fedgraph.data.columns.kind import Kind
from fedgraph.data.names import column_key

ADDRESSES = {
    "e-mail addresses": re.compile(r"[^@\s]+@[^@\s]+\.[^@\s]+"),
    "web addresses": re.compile(r"https?://\S+"),
    "UUIDs": re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE),
}
IDENTIFIER_NAME = re.compile(
    r"(^|[\W_])(id|uid|uuid|guid|key|ssn|mrn|iban|isbn|doi|orcid|phone|telephone|mobile|e.?mail)"
    r"([\W_]?(number|no))?$|^(customer|patient|user|account|order|record|member)[\W_]?(id|no|number)$"
    r"|^((first|last|full|sur|user)[\W_]?name|(street|home)?[\W_]?address)$"
)
# With fewer rows, all values may differ by chance.
MIN_ROWS, DISTINCT_SHARE = 20, 0.95


def nearly_all_differ(column: Column) -> bool:
    distinct, filled = column.variety()
    return filled >= MIN_ROWS and distinct >= DISTINCT_SHARE * filled


@dataclass(frozen=True)
class LeftOut(Kind):
    """No feature.

    Attributes:
        reason: Why not.
        certain: Whether that holds for all sites. If not, another site's kind wins.
    """

    name = "ignore"

    reason: str = "--data.column_kinds says so"
    certain: bool = True

    @classmethod
    def recognise(cls, column: Column) -> Self | None:
        if column.aside:
            return cls(column.aside)
        distinct, filled = column.variety()
        for what, pattern in ADDRESSES.items():
            if 2 * distinct > filled and column.share(column.texts, pattern.fullmatch) > 0.5:
                return cls(f"it holds {what}, which identify nodes")
        if not nearly_all_differ(column):
            return None
        if IDENTIFIER_NAME.search(column_key(column.name)):
            return cls("it is named like an identifier, and nearly every value differs")
        if all(text.isdecimal() and len(text) < 19 for text in column.texts):
            numbers = [int(text) for text in column.texts]
            if numbers == list(range(numbers[0], numbers[0] + filled)):
                return cls("it counts the rows")
        return None

    @classmethod
    def merged(cls, column: str, kinds: Mapping[str, Self]) -> Self:
        return max(kinds.values(), key=lambda kind: kind.certain)

    def explain(self) -> str:
        return self.reason


@dataclass(frozen=True)
class Empty(Kind):
    name = "empty"
    why = "every cell is empty"
