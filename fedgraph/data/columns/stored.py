"""A column that its file stores as an array of numbers, which need not pass through text."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from fedgraph.data.columns.column import Column


class NumberTexts(Sequence[str]):
    """Numbers that are spelled only when one is asked for. NaN is an empty cell."""

    def __init__(self, numbers: np.ndarray) -> None:
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        number = self.numbers[index]
        return "" if np.isnan(number) else str(number)


class StoredNumbers(Column):
    """It takes the memory of its numbers, where text would take twenty times as much."""

    values: Any  # NumberTexts

    @classmethod
    def of_array(cls, name: str, cells: np.ndarray, where: str, declared: str) -> Self:
        numbers, first, codes, counts = np.unique(
            cells, return_index=True, return_inverse=True, return_counts=True
        )
        values: Any = NumberTexts(numbers)
        rows = first.astype(np.int32) + 1
        return cls(name, values, codes.astype(np.int32), counts, rows, where, declared)

    @property
    def texts(self) -> list[str]:
        return self.values

    measures = keys = texts

    def has(self, texts: list[str]) -> np.ndarray:
        return ~np.isnan(self.values.numbers)
