"""One value of several."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from fedgraph.data.columns.column import Column
from fedgraph.data.columns.kind import Hashed
from fedgraph.data.names import column_key, value_key

CODE_NAME = re.compile(r"(^|[\W_])(zip|zip.?code|post.?code|postal.?code|plz|fips|code|id)$")
DIGITS = re.compile(r"\d+(\.0|-\d{4})?")
LEADING_ZERO = re.compile(r"0\d{2,}")


@dataclass(frozen=True)
class Category(Hashed):
    """One token for the whole cell.

    Attributes:
        codes: Whether the values are digits that name something and measure nothing.
    """

    name = "categorical"
    why = "each value is a feature"

    codes: bool = False

    @classmethod
    def recognise(cls, column: Column) -> Self | None:
        """Numbers that are codes, such as postcodes. Any other text is a category by default."""
        if column.share(column.texts, DIGITS.fullmatch) <= 0.5:
            return None
        padded = any(LEADING_ZERO.fullmatch(text) for text in column.texts)
        return cls(codes=True) if padded or CODE_NAME.search(column_key(column.name)) else None

    @classmethod
    def of(cls, column: Column) -> Self:
        return cls(codes=column.share(column.texts, DIGITS.fullmatch) > 0.5)

    def terms(self, column: Column) -> Iterator[list[str]]:
        for key in map(value_key, column.texts):
            # A spreadsheet drops the zeros of 02139, perhaps at one site only.
            key = (key.lstrip("0") or "0") if self.codes and key.isdecimal() else key
            yield [key] if key else []

    def explain(self) -> str:
        return f"its numbers are codes; {self.why}" if self.codes else self.why
