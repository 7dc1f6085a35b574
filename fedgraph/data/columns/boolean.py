"""Yes or no, however a site spells it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedgraph.data.columns.column import Column
from fedgraph.data.columns.kind import Measured
from fedgraph.data.names import value_key

SPELLINGS = (
    ("true", "false"),
    ("t", "f"),
    ("yes", "no"),
    ("y", "n"),
    ("wahr", "falsch"),
    ("ja", "nein"),
    ("vrai", "faux"),
    ("oui", "non"),
    ("1", "0"),
)
TRUTH = {word: float(word == yes) for yes, no in SPELLINGS for word in (yes, no)} | {"": np.nan}


@dataclass(frozen=True)
class Boolean(Measured):
    name = "boolean"
    why = "its cells mean yes or no"

    @classmethod
    def recognise(cls, column: Column) -> Self | None:
        if len(column.values) > len(TRUTH):
            return None
        words = {value_key(text) for text in column.measures} - {""}
        # Digits alone are numbers. A lone letter may be a code, such as F for female.
        spelled = any(len(word) > 1 for word in words) or words in ({"t", "f"}, {"y", "n"})
        return cls() if spelled and words <= TRUTH.keys() else None

    def numbers(self, column: Column) -> np.ndarray:
        words = [value_key(text) for text in column.measures]
        for index, word in enumerate(words):
            if word not in TRUTH:
                raise column.refuse(index, "is not yes or no. Correct it, or pass", "categorical")
        return np.array([TRUTH[word] for word in words]).reshape(-1, 1)
