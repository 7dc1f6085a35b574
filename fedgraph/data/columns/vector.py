"""A list of numbers in each cell, such as an embedding."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedgraph.data.columns.column import Column
from fedgraph.data.columns.kind import Measured
from fedgraph.data.columns.number import MAX_VALUE
from fedgraph.errors import require

MAX_LENGTH = 2**16
BETWEEN = re.compile(r"[\s,;|]+")


def items(text: str) -> list[str]:
    return BETWEEN.split(text.strip("[](){} \r\n"))


def parse_vector(text: str) -> list[float] | None:
    """A cell's numbers, if it holds nothing else. graph-tool writes them in hexadecimal."""
    try:
        return [float.fromhex(item) if "0x" in item else float(item) for item in items(text)]
    except (ValueError, OverflowError):
        return None


@dataclass(frozen=True)
class Vector(Measured):
    name = "vector"
    why = "each cell is a list of numbers, and each item a feature"

    length: int = 0

    @classmethod
    def recognise(cls, column: Column) -> Self | None:
        sample = [text for text, _ in column.filled(column.measures, 200) if text != "[]"]
        # NumPy prints a long array with a gap. That is a vector too, and is then refused.
        vectors = [v for text in sample if (v := parse_vector(text.replace("...", "0")))]
        if 2 * len(vectors) <= len(sample) or max(map(len, vectors)) < 2:
            return None
        # Whole numbers are tags, unless they come in brackets, and always as many.
        regular = sample[0][0] in "[({" and len(set(map(len, vectors))) == 1
        return cls.of(column) if regular or any("." in text for text in sample) else None

    @classmethod
    def of(cls, column: Column) -> Self:
        filled = (index for index, text in enumerate(column.measures) if text not in ("", "[]"))
        if (first := next(filled, None)) is None:
            return cls()
        if (length := len(items(column.measures[first]))) > MAX_LENGTH:
            problem = f"has {length:,} numbers; the limit is {MAX_LENGTH:,}. To leave it out, pass"
            raise column.refuse(first, problem, "ignore")
        return cls(length)

    @classmethod
    def merged(cls, column: str, kinds: Mapping[str, Self]) -> Self:
        lengths = {kind.length: site for site, kind in kinds.items() if kind.length}
        listed = " and ".join(f"{length} at site '{site}'" for length, site in lengths.items())
        require(len(lengths) <= 1, f"The vectors in column '{column}' have the lengths {listed}.")
        return cls(next(iter(lengths), 0))

    @property
    def width(self) -> int:
        return self.length

    def numbers(self, column: Column) -> np.ndarray:
        rows = np.full((len(column.values), self.length), np.nan, np.float32)
        for index, text in enumerate(column.measures):
            if text in ("", "[]"):
                continue
            vector = parse_vector(text)
            if not vector or len(vector) != self.length or max(map(abs, vector)) > MAX_VALUE:
                problem = f"is not a list of {self.length} finite numbers. Correct it, or pass"
                raise column.refuse(index, problem, "ignore")
            rows[index] = vector
        return rows
