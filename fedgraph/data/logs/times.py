"""The times of a log's events, and the window that picks some of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedgraph.data.columns.column import Column
from fedgraph.data.columns.number import read_numbers
from fedgraph.data.columns.time import ORDERS, ORIGIN, Time
from fedgraph.data.layout import Layout
from fedgraph.errors import FedGraphError, require

DAY = np.timedelta64(1, "D")
UNIX_ORIGIN = (np.datetime64("1970-01-01") - np.datetime64(ORIGIN)) / DAY
# Numbers in this range are Unix times from 1979 to 2096, in seconds or a thousandth part of one.
UNIX_SECONDS = 3e8, 4e9
# A millisecond, in days. A bound and an equal time may differ by rounding.
SLACK = 1e-8


@dataclass(frozen=True, eq=False)
class Times:
    """A time for each row.

    Attributes:
        values: The distinct times. NaN is an empty cell.
        codes: Each row's position in `values`.
        dated: Whether they are days since `ORIGIN`. If not, they are the user's own numbers.
    """

    values: np.ndarray
    codes: np.ndarray
    dated: bool

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, codes=self.codes[rows])


def read_times(column: Column) -> Times:
    """A column of dates, of Unix times, or of other numbers such as a simulation's steps."""
    if holds_dates(column):
        return Times(Time().numbers(column).ravel(), column.codes, dated=True)
    numbers = read_numbers(column, otherwise="").numbers
    if per_day := unix_units(numbers):
        return Times(numbers / per_day + UNIX_ORIGIN, column.codes, dated=True)
    return Times(numbers, column.codes, dated=False)


def holds_dates(column: Column) -> bool:
    return column.declared in ORDERS or bool(Time.recognise(column))


def unix_units(numbers: np.ndarray) -> float:
    """How many of these numbers' units make a day, or 0 if they are no Unix times."""
    known = numbers[~np.isnan(numbers)]
    typical, (low, high) = np.median(known) if len(known) else 0, UNIX_SECONDS
    return next((86400 * parts for parts in (1, 1e3, 1e6, 1e9) if low < typical / parts < high), 0)


def as_moments(days: np.ndarray) -> np.ndarray:
    """Days since `ORIGIN` as NumPy's times, to the second."""
    return np.datetime64(ORIGIN, "s") + (days * 86400).round().astype("timedelta64[s]")


def as_days(moments: np.ndarray) -> np.ndarray:
    return (moments - np.datetime64(ORIGIN)) / DAY


def window(layout: Layout, dated: bool) -> tuple[float, float]:
    """The lowest and highest time to keep. `until` covers all of the day or month that it names."""
    low = -np.inf if layout.since is None else _span("since", layout.since, dated)[0]
    high = np.inf if layout.until is None else _span("until", layout.until, dated)[1]
    require(low <= high, f"--data.since {layout.since} is after --data.until {layout.until}.")
    return low, high


def _span(flag: str, given: object, dated: bool) -> tuple[float, float]:
    """The first and last time that a bound stands for."""
    text = str(given).removesuffix(".0")
    try:
        if not dated:
            return float(text), float(text)
        if text.isdecimal() and (per_day := unix_units(np.array([float(text)]))):
            day = float(text) / per_day + UNIX_ORIGIN
            return day - SLACK, day + SLACK
        start = np.datetime64(text.removesuffix("Z"))
        if 1000 < start.astype("datetime64[Y]").astype(int) + 1970 < 3000:
            first, after = as_days(np.array([start, start + 1]))
            return first - SLACK, after - SLACK
    except ValueError:
        pass
    wanted = "a date such as 2024-03 or 2024-03-14" if dated else "a number"
    raise FedGraphError(f"--data.{flag} must be {wanted}, as the log's times are, not '{given}'.")
