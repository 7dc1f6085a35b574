"""Periods that cover a log, chosen from sums, so that no site tells its first or last event."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from fedgraph.data.logs.events import Events
from fedgraph.data.logs.times import SLACK, as_days, as_moments

# The periods reach this many standard deviations to either side of the mean time.
REACH, MOST_PERIODS = 4.0, 200
# The name, NumPy's unit and the number of those.
CALENDAR = (
    *(("minute", "m", 1), ("10 minutes", "m", 10), ("hour", "h", 1), ("day", "D", 1)),
    *(("week", "D", 7), ("month", "M", 1), ("year", "Y", 1), ("century", "Y", 100)),
)
FIRST_MONDAY = 4


@dataclass(frozen=True)
class Periods:
    """Consecutive periods.

    Attributes:
        name: How long one is, such as `week`.
        borders: Each one's start, and the last one's end, in the log's units.
        labels: Each one's start, for a reader.
    """

    name: str
    borders: np.ndarray
    labels: list[str] | list[float]


def time_sums(events: Events | None, least: int) -> np.ndarray:
    """The number of timed events, and the sum of their times and of their squares."""
    if not (events and events.times):
        return np.zeros(3)
    times, known = events.times, ~np.isnan(events.times.values)
    counts = np.bincount(times.codes, events.counts, len(known))[known]
    nodes = np.count_nonzero(np.bincount(events.sources[known[times.codes]]))
    return np.array([counts @ times.values[known] ** power for power in range(3)]) * (
        nodes >= least
    )


def periods_of(sums: np.ndarray, dated: bool) -> Periods | None:
    """The shortest round periods, of which not too many cover nearly all events."""
    events, total, squares = sums
    if events < 0.5:
        return None
    mean = total / events
    reach = REACH * np.sqrt(max(squares / events - mean**2, 0)) or 1.0
    if not dated:
        power = int(np.floor(np.log10(2 * reach / MOST_PERIODS)))
        steps = (factor * 10.0**k for k in count(power) for factor in (1, 2, 5))
        step = next(step for step in steps if 2 * reach / step <= MOST_PERIODS)
        borders = np.arange((mean - reach) // step, (mean + reach) // step + 2) * step
        return Periods(f"{step:g}", borders, [float(f"{start:.12g}") for start in borders[:-1]])
    ends = as_moments(np.array([mean - reach, mean + reach]))
    for name, unit, step in CALENDAR:
        first, last = ends.astype(f"datetime64[{unit}]").astype(np.int64)
        if (last - first) / step <= MOST_PERIODS:
            first -= (first - FIRST_MONDAY * (name == "week")) % step
            starts = np.arange(first, last + step + 1, step).astype(f"datetime64[{unit}]")
            shown = starts[:-1].astype("datetime64[m]" if unit == "h" else starts.dtype)
            return Periods(name, as_days(starts) - SLACK, shown.astype(str).tolist())
    return None
