"""The calendar, without zones.

A wall time is what a clock on the wall shows, as microseconds since it showed 1970-01-01 00:00.
Integers cannot overflow, so a sum may pass through year 10000 on its way to a valid result.
"""

from datetime import date, datetime, time, timedelta
from functools import lru_cache

import pendulum

from fluentsched.timemath.duration import DAY, SECOND

# The Gregorian calendar repeats itself exactly every 400 years.
_CYCLE_YEARS = 400
_CYCLE_MONTHS = 12 * _CYCLE_YEARS
_CYCLE = 146_097 * DAY

_EPOCH = datetime(1970, 1, 1)
_EPOCH_ORDINAL = _EPOCH.toordinal()


def midnight_of(day: date) -> int:
    return (day.toordinal() - _EPOCH_ORDINAL) * DAY


def time_of(clock: time | datetime) -> int:
    """Microseconds since midnight."""
    return ((clock.hour * 60 + clock.minute) * 60 + clock.second) * SECOND + clock.microsecond


def wall_of(value: datetime) -> int:
    """The wall time that a datetime shows, whatever its zone."""
    return midnight_of(value) + time_of(value)


# The range of a datetime.
EARLIEST = wall_of(datetime.min)
LATEST = wall_of(datetime.max)


def to_naive(wall: int) -> datetime:
    """The datetime for a wall time from EARLIEST to LATEST."""
    return _EPOCH + timedelta(0, 0, wall)


def start_of_day(wall: int) -> int:
    return wall - wall % DAY


def weekday_of(wall: int) -> int:
    """Monday is 0."""
    return (wall // DAY + _EPOCH.weekday()) % 7


def year_of(wall: int) -> int:
    cycles, rest = divmod(wall, _CYCLE)
    return to_naive(rest).year + cycles * _CYCLE_YEARS


def midnight_on(year: int, month: int, day: int) -> int | None:
    """The wall time at which a date begins, or None if there is no such date."""
    cycles, years = divmod(year - _EPOCH.year, _CYCLE_YEARS)
    try:
        return midnight_of(date(_EPOCH.year + years, month, day)) + cycles * _CYCLE
    except ValueError:
        return None


def start_of_year(wall: int) -> int:
    cycles, rest = divmod(wall, _CYCLE)
    return midnight_of(date(to_naive(rest).year, 1, 1)) + cycles * _CYCLE


def add_months(wall: int, months: int) -> int:
    """The same day and time in another month, or its last day if that month is too short."""
    day, time = divmod(wall, DAY)
    return _months_after(day, months) + time


@lru_cache(4_096)
def _months_after(day: int, months: int) -> int:
    cycles, rest = divmod(day * DAY, _CYCLE)
    more_cycles, months = divmod(months, _CYCLE_MONTHS)
    moved = pendulum.Date.fromordinal(_EPOCH_ORDINAL + rest // DAY).add(months=months)
    return midnight_of(moved) + (cycles + more_cycles) * _CYCLE
