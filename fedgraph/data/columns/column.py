"""A column of text cells, held as its distinct values so that each is read only once."""

import json
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import compress, count
from typing import Any, Self, TypeVar

import numpy as np

from fedgraph.errors import FedGraphError

T = TypeVar("T")

EMPTY_CELLS = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "<na>", "\\n"})
# Among numbers, dates and booleans, these can mean nothing else either.
PLACEHOLDERS = frozenset({"-", "--", "\u2013", "\u2014", "?", ".", "none"})
# The digits and marks that East Asian keyboards type, and those that they stand for.
FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
LONGEST_MARK = max(map(len, EMPTY_CELLS | PLACEHOLDERS))


class TypedNumber(str):
    """A cell that its file holds as a number. Its point is always a decimal point."""

    __slots__ = ()


class Doubt(FedGraphError):
    """A column that cannot be read as it is, with a kind under which it can.

    Attributes:
        problem: The message, up to the flag that ends it.
        column: The column's name.
        kind: The kind that the flag gives it.
    """

    problem: str
    column: str
    kind: str

    @classmethod
    def about(cls, column: str, problem: str, kind: str) -> Self:
        doubt = cls(f"{problem} {kinds_flag({column: kind})}")
        doubt.problem, doubt.column, doubt.kind = problem, column, kind
        return doubt


class Coder:
    """Numbers distinct texts in the order in which they first come, with no loop in Python."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = defaultdict(count().__next__)

    def __call__(self, texts: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self._codes.__getitem__, texts), np.int32)

    @property
    def values(self) -> list[str]:
        return list(self._codes)


@dataclass(frozen=True, eq=False)
class Column:
    """One column of one file. A part of it, from `take`, still knows how the whole is spelled.

    Attributes:
        name: The column's name, as its file spells it.
        values: Its distinct cells.
        codes: Each row's position in `values`.
        counts: How many rows of the whole file have each value.
        first_rows: The row of the file in which each value first occurs.
        where: The site and file, for messages.
        declared: The kind that the user gave it, or "".
        aside: Why it is no feature unless the user says so, or "".
        text_model: The sentence-transformers model that the user named, or "".
        alone: Whether each cell is read without regard to the others, as a private run needs.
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
    alone: bool = False
    _memo: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, name: str, cells: Iterable[str], where: str, rows: np.ndarray | None = None
    ) -> Self:
        coder = Coder()
        codes = coder(cells)
        rows = np.arange(1, len(codes) + 1) if rows is None else rows
        return cls.coded(name, coder.values, codes, where, rows)

    @classmethod
    def coded(
        cls, name: str, values: list[str], codes: np.ndarray, where: str, rows: np.ndarray
    ) -> Self:
        """The column of `values[codes]`. Values that no row has are dropped."""
        counts = np.bincount(codes, minlength=len(values))
        first = np.full(len(values), len(codes))
        np.minimum.at(first, codes, np.arange(len(codes)))
        used = counts > 0
        renumbered = (np.cumsum(used, dtype=np.int32) - 1)[codes]
        kept = list(compress(values, used.tolist()))
        return cls(name, kept, renumbered, counts[used], rows[first[used]], where)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, codes=self.codes[rows])

    def read_alone(self) -> Self:
        return self if self.alone else replace(self, alone=True, _memo=self.remember("alone", dict))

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
        return self.remember("measures", lambda: _blanked(_narrow(self.texts), PLACEHOLDERS))

    @property
    def keys(self) -> list[str]:
        """The values without padding, as ids are compared."""
        return self.remember("keys", lambda: list(map(str.strip, self.values)))

    def has(self, measured: bool) -> np.ndarray:
        """A mask of the values that are not empty, as `measures` or else as `texts`."""
        texts = self.measures if measured else self.texts
        return self.remember(("has", measured), lambda: not_empty(texts))

    def filled(self, texts: list[str], most: int = 2000) -> list[tuple[str, int]]:
        """An even sample of the texts that are not empty, each with its count."""
        sample = np.flatnonzero(self.has(texts is not self.texts))
        sample = sample[:: len(sample) // most + 1]
        chosen = map(texts.__getitem__, sample.tolist())
        return list(zip(chosen, self.counts[sample].tolist(), strict=True))

    def share(self, texts: list[str], test: Callable[[str], object]) -> float:
        """About what share of the filled cells passes a test."""
        pairs = self.filled(texts)
        return sum(count for text, count in pairs if test(text)) / (sum(n for _, n in pairs) or 1)

    def variety(self) -> tuple[int, int]:
        """The numbers of distinct values and of filled cells."""
        filled = self.has(measured=False)
        return int(filled.sum()), int(self.counts[filled].sum())

    def refuse(self, index: int, problem: str, kind: str = "") -> FedGraphError:
        """An error about one of the values. `kind` is a kind under which it would be read."""
        value = self.values[index].strip()
        shown = value if len(value) <= 60 else f"{value[:57]}..."
        where = f"{self.where}, row {self.first_rows[index]}"
        message = f"{where}: '{shown}' in column '{self.name}' {problem}"
        return Doubt.about(self.name, message, kind) if kind else FedGraphError(message)

    def _texts(self) -> list[str]:
        if self.alone:
            return _blanked(self.keys, EMPTY_CELLS, "NA" if self.declared == "categorical" else "")
        # Among other codes of two capitals, NA is a country or a continent.
        codes = sum(text.isalpha() and text.isupper() for text in self.keys if len(text) == 2)
        return _blanked(self.keys, EMPTY_CELLS, "NA" if codes > max(1, len(self.keys) / 2) else "")


def not_empty(texts: list[str]) -> np.ndarray:
    return np.fromiter(map(bool, texts), bool, len(texts))


def _narrow(texts: list[str]) -> list[str]:
    return [text if text.isascii() else text.translate(FULL_WIDTH) for text in texts]


def _blanked(texts: list[str], marks: frozenset[str], but: str = "") -> list[str]:
    return [
        "" if len(text) <= LONGEST_MARK and text.lower() in marks and text != but else text
        for text in texts
    ]


def kinds_flag(kinds: dict[str, str]) -> str:
    """The flag that gives columns their kinds, as a shell takes it."""
    return "--data.column_kinds " + shlex.quote(json.dumps(kinds, ensure_ascii=False))
