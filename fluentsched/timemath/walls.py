"""The calendar, without zones.

A wall time is what a clock on the wall shows, as microseconds since it showed 1970-01-01 00:00.
Integers cannot overflow, so a sum may pass through year 10000 on its way to a valid result.
"""

from calendar import isleap
from datetime import date, datetime, time, timedelta
from functools import lru_cache

from fluentsched.timemath.duration import DAY, SECOND

# The Gregorian calendar repeats itself exactly every 400 years.
_CYCLE_YEARS = 400
_CYCLE = 146_097 * DAY

_MONTH_LENGTHS = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)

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


@lru_cache(4_096)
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
    return months_after(day, months) * DAY + time


@lru_cache(4_096)
def months_after(day: int, months: int) -> int:
    """As `add_months`, in days since 1970."""
    cycles, rest = divmod(day * DAY, _CYCLE)
    start = date.fromordinal(_EPOCH_ORDINAL + rest // DAY)
    years, month = divmod(start.month - 1 + months, 12)
    more_cycles, years = divmod(years, _CYCLE_YEARS)
    length = _MONTH_LENGTHS[month] + (month == 1 and isleap(start.year + years))
    moved = date(start.year + years, month + 1, min(start.day, length))
    return (midnight_of(moved) + (cycles + more_cycles) * _CYCLE) // DAY
