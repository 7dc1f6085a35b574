"""A column of text cells, held as its distinct values so that each is read only once."""

import json
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np

from fedgraph.errors import FedGraphError

T = TypeVar("T")

EMPTY_CELLS = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "<na>", "\\n"})
# Among numbers, dates and booleans, these can mean nothing else either.
PLACEHOLDERS = frozenset({"-", "--", "\u2013", "\u2014", "?", ".", "none"})


@dataclass(frozen=True, eq=False)
class Column:
    """One column of one file. A part of it, from `take`, still knows how the whole is spelled.

    Attributes:
        name: The column's name.
        values: Its distinct cells.
        codes: Each row's position in `values`.
        counts: How many rows of the whole file have each value.
        first_rows: The row of the file in which each value first occurs.
        where: The site and file, for messages.
        declared: The kind that the user gave it, or "".
        aside: Why it is no feature unless the user says so, or "".
        text_model: The sentence-transformers model that the user named, or "".
    """

    name: str
    values: list[str]
    codes: np.ndarray
    counts: np.ndarray
    first_rows: np.ndarray
    where: str
    declared: str = ""
    aside: str = ""
    text_model: str = ""
    _memo: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, name: str, cells: Iterable[str], where: str, rows: np.ndarray | None = None
    ) -> Self:
        positions: dict[str, int] = {}
        codes = np.array([positions.setdefault(cell, len(positions)) for cell in cells], np.int32)
        rows = np.arange(1, len(codes) + 1) if rows is None else rows
        return cls.coded(name, list(positions), codes, where, rows)

    @classmethod
    def coded(
        cls, name: str, values: list[str], codes: np.ndarray, where: str, rows: np.ndarray
    ) -> Self:
        """The column of `values[codes]`. Values that no row has are dropped."""
        used, first, codes, counts = np.unique(
            codes, return_index=True, return_inverse=True, return_counts=True
        )
        kept = [values[code] for code in used.tolist()]
        return cls(name, kept, codes.astype(np.int32), counts, rows[first], where)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, codes=self.codes[rows])

    def cells(self) -> np.ndarray:
        return np.array(self.values, object)[self.codes]

    def remember(self, key: object, work: Callable[[], T]) -> T:
        """The result of `work` on the values, which all parts of the file share."""
        if key not in self._memo:
            self._memo[key] = work()
        return self._memo[key]

    @property
    def texts(self) -> list[str]:
        """The values without padding, and "" for each that marks an empty cell."""
        return self.remember("texts", self._texts)

    @property
    def measures(self) -> list[str]:
        """The same, for a column in which a dash or `None` cannot be a value."""
        return self.remember(
            "measures", lambda: ["" if own.lower() in PLACEHOLDERS else own for own in self.texts]
        )

    def filled(self, texts: list[str], most: int = 2000) -> list[tuple[str, int]]:
        """An even sample of the texts that are not empty, each with its count."""
        pairs = [pair for pair in zip(texts, self.counts.tolist(), strict=True) if pair[0]]
        return pairs[:: len(pairs) // most + 1]

    def share(self, texts: list[str], test: Callable[[str], object]) -> float:
        """About what share of the filled cells passes a test."""
        pairs = self.filled(texts)
        return sum(count for text, count in pairs if test(text)) / (sum(n for _, n in pairs) or 1)

    def variety(self) -> tuple[int, int]:
        """The numbers of distinct values and of filled cells."""
        filled = np.array([bool(text) for text in self.texts], bool)
        return int(filled.sum()), int(self.counts[filled].sum())

    def refuse(self, index: int, problem: str, kind: str = "") -> FedGraphError:
        """An error about one of the values. `kind` is a kind under which it would be read."""
        value = self.values[index].strip()
        shown = value if len(value) <= 60 else f"{value[:57]}..."
        advice = f" {self.advice(kind)}" if kind else ""
        return FedGraphError(
            f"{self.where}, row {self.first_rows[index]}: '{shown}' in column '{self.name}' "
            f"{problem}{advice}"
        )

    def advice(self, kind: str) -> str:
        return kind_flag(self.name, kind)

    def _texts(self) -> list[str]:
        texts = [value.strip() for value in self.values]
        # Among other codes of two capitals, NA is a country or a continent.
        codes = sum(len(text) == 2 and text.isalpha() and text.isupper() for text in texts)
        real = "NA" if codes > max(1, len(texts) / 2) else None
        return ["" if len(t) < 5 and t.lower() in EMPTY_CELLS and t != real else t for t in texts]


def kind_flag(column: str, kind: str) -> str:
    """The flag that gives a column a kind, as a shell takes it."""
    return "--data.column_kinds " + shlex.quote(json.dumps({column: kind}, ensure_ascii=False))
