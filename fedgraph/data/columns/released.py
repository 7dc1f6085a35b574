"""The kinds that the checkpoints of release 0.1 name. They read cells as it did."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from fedgraph.data.columns.category import Category
from fedgraph.data.columns.column import Column
from fedgraph.data.columns.text import Text
from fedgraph.data.names import column_key


@dataclass(frozen=True)
class ReleasedCategory(Category):
    def terms(self, column: Column) -> Iterator[list[str]]:
        return ([key] if key else [] for key in map(column_key, column.values))


@dataclass(frozen=True)
class ReleasedText(Text):
    def terms(self, column: Column) -> Iterator[list[str]]:
        return (re.findall(r"\w+", column_key(value)) for value in column.values)
