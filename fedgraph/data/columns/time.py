"""Dates and times, as days on one axis."""

import re
import warnings
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

import numpy as np
from dateutil import parser

from fedgraph.data.columns.column import Column
from fedgraph.data.columns.kind import Measured

# Near today, so that float32 still tells minutes apart. A time with no date falls on this day.
ORIGIN = datetime(2020, 1, 1)
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|utc|gmt|[-+]\d\d(:?\d\d)?))?"
DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?)([-./])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
DATE = "|".join(
    [
        r"\d{4}[-./]\d\d?[-./]\d\d?",
        r"(19|20)\d\d-(0\d|1[0-2])",
        r"\d\d?[-./]\d\d?([-./]\d{4}|[-/]\d\d)",
        r"\d\d\.\d\d\.\d\d",
        rf"([a-z]+,? )?\d\d?[-. ]+{MONTH}[-, ]+\d{{2,4}}",
        rf"([a-z]+,? )?{MONTH} (\d\d?(st|nd|rd|th)?,? )?\d{{4}}",
    ]
)
MOMENT = re.compile(rf"({DATE})([t, ]+{CLOCK})?|{CLOCK}", re.IGNORECASE)
ORDERS = {"time-dmy": True, "time-mdy": False}


@dataclass(frozen=True)
class Time(Measured):
    name = "time"
    why = "most cells are dates or times, which count as a number of days"

    @classmethod
    def recognise(cls, column: Column) -> Self | None:
        return cls() if column.share(column.measures, MOMENT.fullmatch) > 0.5 else None

    def numbers(self, column: Column) -> np.ndarray:
        day_first, days = _day_first(column), np.full((len(column.values), 1), np.nan)
        for index, text in enumerate(column.measures):
            try:
                days[index] = (_moment(text, day_first) - ORIGIN) / timedelta(1) if text else np.nan
            except (ValueError, OverflowError, parser.UnknownTimezoneWarning) as error:
                problem = "is not a date or time. Correct it, or pass"
                raise column.refuse(index, problem, "categorical") from error
        return days


def _moment(text: str, day_first: bool) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
            day_first = day_first and bool(DAY_OR_MONTH_FIRST.match(text))
            moment = parser.parse(text, default=ORIGIN, dayfirst=day_first)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _day_first(column: Column) -> bool:
    """Whether 01/02/2024 is in February. It takes a day above 12 to tell, or points."""
    dates = {
        k: m for k, text in enumerate(column.measures) if (m := DAY_OR_MONTH_FIRST.match(text))
    }
    orders: dict[bool, int] = {}
    for index, match in dates.items():
        if int(match[3]) > 12:
            orders.setdefault(False, index)
        elif int(match[1]) > 12 or match[2] == ".":
            orders.setdefault(True, index)
    day_first = ORDERS.get(column.declared, None if column.alone else next(iter(orders), None))
    if day_first is None and dates:
        raise column.refuse(
            next(iter(dates)),
            "could have the day or the month first. For the day, pass "
            f"{column.advice('time-dmy')}; for the month, time-mdy.",
        )
    if (not day_first) in orders:
        first = "day" if day_first else "month"
        raise column.refuse(
            orders[not day_first], f"does not have the {first} first, as others do."
        )
    return bool(day_first)
