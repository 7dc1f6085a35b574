"""Dates and times, as days on one axis."""

import re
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
# Hours east of UTC. CST, IST and BST are missing, since each names several zones.
ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
ZONES |= {"MSK": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11}
ZONES |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
ZONE = rf"{'|'.join(ZONES)}|(utc|gmt)[-+]\d|(utc|gmt)?[-+]\d\d(:?\d\d)?"
CLOCK = rf"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?({ZONE}))?"
# dateutil would read GMT+1 as one hour west.
BEFORE_OFFSET = re.compile(r"(utc|gmt)(?=[-+]\d)", re.IGNORECASE)
# A year of two digits is one of the hundred from this one on, as in Excel.
FIRST_YEAR = 1930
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
        return _read(column)[0]

    def remarks(self, column: Column) -> list[str]:
        if not (years := _read(column)[1]):
            return []
        return [
            f"{column.where}: the two-digit years in column '{column.name}' are read as "
            f"{min(years)} to {max(years)}."
        ]


class _Calendar(parser.parserinfo):
    """Gives a year of two digits its century, which dateutil would choose by today's date."""

    def __init__(self) -> None:
        super().__init__()
        self.completed: set[int] = set()

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        if year < 100 and not century_specified:
            year = FIRST_YEAR + (year - FIRST_YEAR) % 100
            self.completed.add(year)
        return year


def _read(column: Column) -> tuple[np.ndarray, set[int]]:
    """Each value in days, shape (values, 1), and the years that were written with two digits."""
    return column.remember(("days", column.declared), lambda: _days(column))


def _days(column: Column) -> tuple[np.ndarray, set[int]]:
    day_first, days = _day_first(column), np.full((len(column.values), 1), np.nan)
    calendar = _Calendar()
    for index, text in enumerate(column.measures):
        try:
            if text:
                days[index] = (_moment(text, day_first, calendar) - ORIGIN) / timedelta(1)
        except KeyError as error:
            problem = f"has the time zone {error}, which is unclear. Write it as +01:00, or pass"
            raise column.refuse(index, problem, "ignore") from error
        except (ValueError, OverflowError) as error:
            problem = "is not a date or time. Correct it, or pass"
            raise column.refuse(index, problem, "categorical") from error
    years = calendar.completed
    # Years such as 29 and 30 are far more likely neighbours than a century apart.
    if years and max(years) - min(years) > 96 and not column.alone:
        problem = (
            f"is one of dates whose two-digit years would be read as {min(years)} to {max(years)}. "
            "Write the years with four digits, or pass"
        )
        raise column.refuse(int(np.nanargmax(days)), problem, "ignore")
    return days, years


def _moment(text: str, day_first: bool, calendar: _Calendar) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = parser.parse(
            BEFORE_OFFSET.sub("", text).upper(),
            calendar,
            default=ORIGIN,
            dayfirst=day_first and bool(DAY_OR_MONTH_FIRST.match(text)),
            tzinfos=_offset,
        )
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _offset(zone: str | None, seconds: int | None) -> int | None:
    """A time's seconds east of UTC. dateutil would know a zone only if it is the machine's."""
    return 3600 * ZONES[zone] if zone and seconds is None else seconds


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
        problem = (
            "could have the day or the month first. For the month, the kind is time-mdy; for the "
            "day, pass"
        )
        raise column.refuse(next(iter(dates)), problem, "time-dmy")
    if (not day_first) in orders:
        first = "day" if day_first else "month"
        raise column.refuse(
            orders[not day_first], f"does not have the {first} first, as others do."
        )
    return bool(day_first)
