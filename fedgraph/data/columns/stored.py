"""Columns that hold their numbers in an array, and spell them only when they are asked to.

A column is held so only if the rules for text are sure to find the same numbers in it.
"""

import re
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np

from fedgraph.data.columns.category import CODE_NAME
from fedgraph.data.columns.column import EMPTY_CELLS, PLACEHOLDERS, Column, TypedNumber
from fedgraph.data.columns.left_out import IDENTIFIER_NAME
from fedgraph.data.database import shared_database
from fedgraph.data.names import column_key

# With no more different cells than this in a sample, a column is smaller as text.
FEW_VALUES = 500
# The sample is this many numbers, or a few stretches of this many characters.
SAMPLE, STRETCHES = 8000, 8
# A cell's shape has a 9 for each digit. Even a long column has only a few shapes.
TO_SHAPE = bytes.maketrans(b"012345678", b"999999999")
PLAIN_SHAPE = re.compile(r" *[-+]?9+([.,]9+)?([eE][-+]?9+)? *")
LEADING_ZERO = re.compile(r"\0 *0\d")
# A mark that groups no thousands, as in 0.123, 1234.567 and 1.23.
CERTAIN_MARK = re.compile(r"[.,](?<=\d.)((?<=\D0.)|(?<=\d{4}.)|(?!\d{3}\D))")
# It rounds as `float` does, in half the time.
PARSE = "select coalesce(try_cast(cell as double), 'nan') as number from cells"


class NumberTexts(Sequence[str]):
    """Numbers that are spelled only when one is asked for. NaN is an empty cell.

    Attributes:
        numbers: The numbers.
        mark: Their decimal mark, or "" if their file holds them as numbers.
        packed: Their file's spelling, compressed, if it is not Python's.
    """

    def __init__(self, numbers: np.ndarray, mark: str = "", packed: bytes = b"") -> None:
        self.numbers, self.mark, self.packed = numbers, mark, packed

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        if self.packed:
            cell = _unpacked(self.packed)[index]
        else:
            cell = "" if np.isnan(number := self.numbers[index]) else number
        return cell if self.mark else TypedNumber(cell)

    def __iter__(self) -> Iterator[str]:
        return iter(_unpacked(self.packed)) if self.mark else super().__iter__()


class StoredNumbers(Column):
    """It takes a fraction of the memory of text. Its values need not be distinct."""

    values: Any  # NumberTexts

    @classmethod
    def of_array(cls, name: str, cells: np.ndarray, where: str, declared: str) -> Self:
        numbers, first, codes, counts = np.unique(
            cells, return_index=True, return_inverse=True, return_counts=True
        )
        values: Any = NumberTexts(numbers)
        rows = first.astype(np.int32) + 1
        return cls(name, values, codes.astype(np.int32), counts, rows, where, declared)

    @classmethod
    def by_row(cls, name: str, values: Any, where: str, rows: np.ndarray) -> Self:
        """The column with a value for each row."""
        return cls(name, values, _each(len(rows)), np.broadcast_to(1, len(rows)), rows, where)

    def has(self, measured: bool) -> np.ndarray:
        return ~np.isnan(self.values.numbers) if measured else super().has(measured)

    def variety(self) -> tuple[int, int]:
        return Column.of(self.name, np.array(self.values, object).repeat(self.counts), "").variety()


def from_text(name: str, text: str, where: str, rows: np.ndarray, typed: bool = False) -> Column:
    """The column whose cells have NULs between them. With `typed`, they are `TypedNumber`s."""
    starts = range(0, len(text), max(len(text) // STRETCHES, SAMPLE))
    sample = "".join(text[start : start + SAMPLE] for start in starts).split("\0")
    if _is_worth_storing(name, sample) and (values := _plain_numbers(text, typed)):
        return StoredNumbers.by_row(name, values, where, rows)
    return Column.of(name, map(TypedNumber if typed else str, text.split("\0")), where, rows)


def from_numbers(name: str, numbers: np.ndarray, where: str, rows: np.ndarray) -> Column | None:
    """The column of fractions that a file holds as such, unless it is better read as text."""
    sample = numbers[:: len(numbers) // SAMPLE + 1]
    if not _is_worth_storing(name, sample[~np.isnan(sample)].tolist()):
        return None
    return StoredNumbers.by_row(name, NumberTexts(numbers), where, rows)


def joined(name: str, parts: Sequence[Column], where: str, rows: np.ndarray) -> Column:
    """One column of all the parts' cells."""
    stored = [part for part in parts if isinstance(part, StoredNumbers)]
    if len(stored) == len(parts) and not any(part.values.packed for part in stored):
        numbers = np.concatenate([part.values.numbers[part.codes] for part in stored])
        return StoredNumbers.by_row(name, NumberTexts(numbers), where, rows)
    cells = np.concatenate([part.cells() for part in parts]).tolist()
    types = set(map(type, filter(None, cells)))
    if stored and len(types) == 1 and (text := "\0".join(cells)).count("\0") < len(cells):
        return from_text(name, text, where, rows, TypedNumber in types)
    return Column.of(name, cells, where, rows)


def _is_worth_storing(name: str, sample: list[Any]) -> bool:
    suspect = any(pattern.search(column_key(name)) for pattern in (IDENTIFIER_NAME, CODE_NAME))
    return len(set(sample)) > FEW_VALUES and not suspect


def _plain_numbers(text: str, typed: bool) -> NumberTexts | None:
    """The numbers, if each cell is empty or a bare number, and they neither count nor are codes."""
    content, closed = text.encode(), f"\0{text}\0"
    shapes = {shape.decode() for shape in set(content.translate(TO_SHAPE).split(b"\0"))}
    plain = set(filter(PLAIN_SHAPE.fullmatch, shapes))
    marks = {mark for shape in plain for mark in ".," if mark in shape}
    if (
        not {gap.strip().lower() for gap in shapes - plain} <= EMPTY_CELLS | PLACEHOLDERS
        or len(marks) > 1
        or (marks and not typed and not CERTAIN_MARK.search(closed))
        or LEADING_ZERO.search(closed)
    ):
        return None
    with shared_database().cursor() as database:
        database.register("cells", {"cell": np.array(text.replace(",", ".").split("\0"), object)})
        numbers = database.execute(PARSE).fetchnumpy()["number"]
    if (np.diff(numbers) == 1).all():
        return None
    packer = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)  # Digits have no repeats to look for.
    mark = "" if typed else max(marks, default=".")
    return NumberTexts(numbers, mark, packer.compress(content) + packer.flush())


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> list[str]:
    return zlib.decompress(packed).decode().split("\0")


@lru_cache(maxsize=1)  # A table's columns share it.
def _each(count: int) -> np.ndarray:
    return np.arange(count, dtype=np.int32)
