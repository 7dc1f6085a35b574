"""Several values in a cell, as in `ml;nlp` or `['ml', 'nlp']`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from fedgraph.data.columns.column import Column
from fedgraph.data.columns.kind import Hashed
from fedgraph.data.columns.text import count_words
from fedgraph.data.names import value_key

STRONG, COMMA = re.compile(r"[;|]"), re.compile(r"[,\uff0c\u3001]|(?<=['\"])\s+(?=['\"])")
BRACKETED = re.compile(r"\[.*\]|\{.*\}", re.DOTALL)
MAX_WORDS_PER_TAG = 3
# The share of the cells that must be lists. A comma often is just punctuation.
MIN_SHARE, MIN_SHARE_BY_COMMA = 0.05, 0.3


def split_tags(text: str, separator: re.Pattern[str]) -> list[str]:
    inner = text[1:-1] if BRACKETED.fullmatch(text) else text
    return [tag for part in separator.split(inner) if (tag := part.strip().strip("'\""))]


def separator_of(column: Column) -> re.Pattern[str]:
    strong, comma = (column.share(column.texts, mark.search) for mark in (STRONG, COMMA))
    return COMMA if comma > 2 * strong else STRONG


@dataclass(frozen=True)
class Tags(Hashed):
    name = "tags"
    why = "cells are lists, and each item is a feature"

    @classmethod
    def recognise(cls, column: Column) -> Self | None:
        separator = separator_of(column)
        share = column.share(column.texts, separator.search)
        bracketed = column.share(column.texts, BRACKETED.fullmatch) > 0.5
        if not bracketed and share < (MIN_SHARE if separator is STRONG else MIN_SHARE_BY_COMMA):
            return None
        lists = [split_tags(text, separator) for text, _ in column.filled(column.texts)]
        tags = [tag for cell in lists for tag in cell]
        if sum(map(count_words, tags)) > MAX_WORDS_PER_TAG * len(tags):
            return None
        # With always two parts, it is more likely "Portland, OR".
        varying = len(set(map(len, lists))) > 1 or len(lists[0]) > 2
        return cls() if bracketed or separator is STRONG or varying else None

    def terms(self, column: Column) -> Iterator[list[str]]:
        usual = separator_of(column)
        for text in column.texts:
            separator = (STRONG if STRONG.search(text) else COMMA) if column.alone else usual
            yield list(map(value_key, split_tags(text, separator)))
