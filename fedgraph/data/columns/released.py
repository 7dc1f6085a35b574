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
    def tokens(self, column: Column) -> Iterator[list[str]]:
        return ([f"{column.name} = {key}"] if key else [] for key in map(column_key, column.values))


@dataclass(frozen=True)
class ReleasedText(Text):
    def tokens(self, column: Column) -> Iterator[list[str]]:
        for value in column.values:
            words = dict.fromkeys(re.findall(r"\w+", column_key(value)))
            yield [f"{column.name}: {word}" for word in words]
