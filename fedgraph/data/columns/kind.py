"""What a kind of column is."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fedgraph.data.columns.column import Column


@dataclass(frozen=True)
class Kind:
    """A way to read a column. Its fields are what all sites must share; they hold no value.

    Attributes:
        name: Its name in settings, and in the table of columns.
        why: How it is recognised and used, for that table.
    """

    name: ClassVar[str]
    why: ClassVar[str]

    @classmethod
    def recognise(cls, column: Column) -> Self | None:
        """This kind, if the column looks like it."""
        return None

    @classmethod
    def of(cls, column: Column) -> Self:
        """This kind, for a column that is known to be of it."""
        return cls()

    @classmethod
    def merged(cls, column: str, kinds: Mapping[str, Self]) -> Self:
        """One kind for all sites, from each site's."""
        return next(iter(kinds.values()))

    def to_send(self, column: Column, least: int) -> Self:
        """This kind without any text of the column's that fewer than `least` nodes have."""
        return self

    def explain(self) -> str:
        return self.why

    def remarks(self, column: Column) -> list[str]:
        """What the user should know about how one site's cells were read."""
        return []


@dataclass(frozen=True)
class Measured(Kind):
    """A kind that becomes a fixed number of feature columns."""

    @property
    def width(self) -> int:
        return 1

    def numbers(self, column: Column) -> np.ndarray:
        """A row for each of the column's values, shape (values, width). NaN is an empty cell."""
        raise NotImplementedError


@dataclass(frozen=True)
class Hashed(Kind):
    """A kind that becomes tokens, which sites hash into shared columns."""

    joiner: ClassVar[str] = " = "

    def terms(self, column: Column) -> Iterator[list[str]]:
        """The terms of each of the column's values. A token is the name, `joiner` and a term."""
        raise NotImplementedError
