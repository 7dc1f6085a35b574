"""Numbers, with either decimal mark, and with a currency sign, a percent sign or one unit."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
import regex

from fedgraph.data.columns.column import Column, Doubt, TypedNumber, not_empty
from fedgraph.data.columns.kind import Measured
from fedgraph.data.columns.stored import StoredNumbers
from fedgraph.errors import require

MAX_VALUE = float(np.finfo(np.float32).max)
QUANTITY = regex.compile(
    r"(?P<open>\()?(?P<sign>[-+\u2212])?(?P<before>(US|[ACR])?\p{Sc}|(USD|EUR|GBP|CHF)(?=\s))?\s?"
    r"(?P<sign>[-+\u2212])?"
    r"(?P<digits>(\d{1,3}([.,'\u2019\s]\d{2,3})*[.,'\u2019\s]\d{3}|\d*)([.,]\d*)?(?<=\d[.]?))"
    r"(?P<power>[eE][-+]?\d+)?(?P<gap>\s?)(?P<after>\p{Sc}|[%\u2030]|[\p{L}°][\p{L}°/²³]{0,9})?"
    r"(?(open)\))"
)
# Such as 1,234 or 1.234: a fraction, or over a thousand.
EITHER = regex.compile(r"[1-9]\d{0,2}[.,]\d{3}")
MARKS = {"numeric-point": ".", "numeric-comma": ","}
# A word beside fewer numbers than this, where most have none, is somebody's remark and no unit.
FEWEST_WITH_UNIT = 5


@dataclass(frozen=True)
class Reading:
    """A column's values as numbers, with its unit and the position of any doubtful `1.234`."""

    numbers: np.ndarray
    unit: str = ""
    doubtful: int | None = None


@dataclass(frozen=True)
class Number(Measured):
    """One feature column.

    Attributes:
        unit: The sign or unit that stands with the numbers, if any.
        spelling: What matters for agreeing with other sites: `0/1`, `whole` for whole numbers
            that reach a thousand, `1.234` if every point might group thousands, or "".
    """

    name = "numeric"
    why = "most cells are numbers"

    unit: str = ""
    spelling: str = ""

    @classmethod
    def recognise(cls, column: Column) -> Self | None:
        if column.share(column.measures, QUANTITY.fullmatch) <= 0.5:
            return None
        matches = [
            m for text, _ in column.filled(column.measures) if (m := QUANTITY.fullmatch(text))
        ]
        units = Counter(m["after"].casefold() for m in matches if m["after"])
        glued = any(m["after"] and m["after"].isalpha() and not m["gap"] for m in matches)
        # Such as 3A and 3B, 1st and 2nd, or 12 Elm and 7 Oak.
        return None if len(units) > (1 if glued else 3) else cls.of(column)

    @classmethod
    def of(cls, column: Column) -> Self:
        reading = read_numbers(column)
        known = reading.numbers[~np.isnan(reading.numbers)]
        if reading.doubtful is not None:
            return cls(reading.unit, "1.234")
        if np.isin(known, (0, 1)).all() and not reading.unit:
            return cls("", "0/1")
        whole = (known == known.round()).all() and np.abs(known).max() >= 1000
        return cls(reading.unit, "whole" * bool(whole))

    @classmethod
    def merged(cls, column: str, kinds: Mapping[str, Self]) -> Self:
        units = {kind.unit: site for site, kind in kinds.items()}
        if "%" not in units and len(units) > 1:  # A bare 0.12 may or may not be 12%.
            units.pop("", None)
        listed = " and ".join(f"'{unit}' at site '{site}'" for unit, site in units.items())
        require(len(units) == 1, f"Column '{column}' has the unit {listed}. Convert it to one.")
        spellings = {kind.spelling: site for site, kind in kinds.items()}
        if {"whole", "1.234"} <= spellings.keys():
            problem = (
                f"Column '{column}' has whole numbers at site '{spellings['whole']}', and numbers "
                f"such as 1.200 at site '{spellings['1.234']}'. For a decimal point, the kind is "
                "numeric-point; if the point groups thousands, pass"
            )
            raise Doubt.about(column, problem, "numeric-comma")
        return cls(next(iter(units)))

    def numbers(self, column: Column) -> np.ndarray:
        reading = read_numbers(column)
        require(
            reading.unit == self.unit or not (reading.unit and (self.unit or reading.unit == "%")),
            f"{column.where}: column '{column.name}' has the unit '{reading.unit}', and the model "
            f"'{self.unit}'. Convert it.",
        )
        return reading.numbers[:, None]

    def to_send(self, column: Column, least: int) -> Self:
        if not self.unit.strip("%"):
            return self
        holders, filled = self._holders(column)
        stray = holders < min(FEWEST_WITH_UNIT, filled / 2) and self.unit.isalpha()
        return replace(self, unit="") if stray or holders < least else self

    def remarks(self, column: Column) -> list[str]:
        if self.unit or column.alone or not read_numbers(column).unit:
            return []
        holders, filled = self._holders(column)
        return [
            f"{column.where}: {holders:,} of the {filled:,} numbers in column '{column.name}' "
            "have text beside them. That is too few for a unit, so only the numbers are read."
        ]

    @staticmethod
    def _holders(column: Column) -> tuple[int, int]:
        """How many of this site's cells have the unit, and how many are filled."""
        texts = column.measures
        marked = column.remember("with unit", lambda: np.array([_has_unit(text) for text in texts]))
        return int(marked[column.codes].sum()), int(not_empty(texts)[column.codes].sum())

    def explain(self) -> str:
        return f"{self.why}, in {self.unit}" if self.unit else self.why


def read_numbers(column: Column, otherwise: str = "categorical") -> Reading:
    """The column's values as float64, or a refusal of the first that is no number.

    Args:
        column: The column.
        otherwise: A kind to advise if it holds other text, or "".
    """
    return column.remember(("numbers", column.declared), lambda: _read(column, otherwise))


def _read(column: Column, otherwise: str) -> Reading:
    if isinstance(column, StoredNumbers):
        mark = column.values.mark
        if not mark or mark == MARKS.get(column.declared, "." if column.alone else mark):
            return Reading(_finite(column, column.values.numbers.astype(float, copy=False)))
    # A number that the file holds as such has no spelling to tell, or to be misread by.
    typed = [isinstance(value, TypedNumber) for value in column.values]
    if not any(typed):
        return _read_spelled(column, column.measures, otherwise)
    texts = [
        "" if is_typed else text for text, is_typed in zip(column.measures, typed, strict=True)
    ]
    reading = _read_spelled(column, texts, otherwise)
    reading.numbers[typed] = [float(text or "nan") for text in compress(column.measures, typed)]
    return replace(reading, numbers=_finite(column, reading.numbers))


def _read_spelled(column: Column, texts: list[str], otherwise: str) -> Reading:
    try:  # Most columns are plain, and this is many times faster.
        plain = np.array([float(text) if text else np.nan for text in texts])
        marked = [text for text in texts if "." in text]
        point = MARKS.get(column.declared, "." if column.alone or not _all_either(marked) else "")
        if point == "." and not any("_" in text for text in texts):
            return Reading(_finite(column, plain))
    except ValueError:
        pass

    matches = {}
    for index, text in enumerate(texts):
        if text and (match := QUANTITY.fullmatch(text)):
            matches[index] = match
        elif text:
            remedy = " Correct it, or pass" * bool(otherwise)
            raise column.refuse(index, f"is not a number.{remedy}", otherwise)
    digits = {index: match["digits"] for index, match in matches.items()}
    mark, doubtful = _decimal_mark(column, digits)
    numbers = np.full(len(texts), np.nan)
    for index, match in matches.items():
        whole, _, fraction = digits[index].partition(mark)
        groups = regex.split(r"\D", whole)
        grouped_well = len(groups) == 1 or (len(groups[-1]) == 3 and groups[0].strip("0"))
        if not ((fraction or "0").isdecimal() and grouped_well):
            raise column.refuse(index, f"is not a number whose decimal mark is '{mark}'.")
        negative = match["open"] or (match["sign"] or "+") != "+"
        numbers[index] = float(
            f"{'-' * bool(negative)}{''.join(groups)}.{fraction}{match['power'] or ''}"
        )
    return Reading(_finite(column, numbers), _unit(column, matches, otherwise), doubtful)


def _has_unit(text: str) -> bool:
    return bool((match := QUANTITY.fullmatch(text)) and (match["before"] or match["after"]))


def _all_either(marked: list[str]) -> bool:
    return bool(marked) and all(EITHER.fullmatch(text.lstrip("+-")) for text in marked)


def _decimal_mark(column: Column, digits: dict[int, str]) -> tuple[str, int | None]:
    """The decimal mark, and a value whose point might yet group thousands."""
    if column.declared in MARKS:
        return MARKS[column.declared], None
    if column.alone:
        for index in (index for index, text in digits.items() if "," in text):
            problem = "has a comma. Declare the decimal mark: numeric-point, or"
            raise column.refuse(index, problem, "numeric-comma")
        return ".", None
    marked = {index: text for index, text in digits.items() if "." in text or "," in text}
    for text in marked.values():
        if not EITHER.fullmatch(text):
            last = max(".,", key=text.rfind)
            return last if text.count(last) == 1 else ".,".replace(last, ""), None
    # A program that writes 1.200 for 1.2 also writes 950.000, and never 950.
    bare = len(marked) < len(digits)
    for index, text in marked.items():
        if "," in text or (bare and text.endswith("0")):
            meaning = "numeric-point" if "," in text else "numeric-comma"
            other = next(name for name in MARKS if name != meaning)
            problem = (
                "could be a fraction, or have a thousands separator. For a fraction, the kind is "
                f"{other}; for thousands, pass"
            )
            raise column.refuse(index, problem, meaning)
    return ".", next(iter(marked), None)


def _unit(column: Column, matches: dict[int, regex.Match], otherwise: str) -> str:
    units: dict[str, int] = {}
    for index, match in matches.items():
        units.setdefault(((match["before"] or "") + (match["after"] or "")).casefold(), index)
    first, *others = [unit for unit in units if unit] or [""]
    if others:
        remedy = "Convert the column to one unit" + (", or pass" if otherwise else ".")
        raise column.refuse(
            units[others[0]], f"has another unit than '{first}'. {remedy}", otherwise
        )
    return first


def _finite(column: Column, numbers: np.ndarray) -> np.ndarray:
    if (bad := np.flatnonzero(np.abs(numbers) > MAX_VALUE)).size:
        raise column.refuse(bad[0], "is not a finite number.")
    return numbers
