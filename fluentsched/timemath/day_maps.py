"""Moving a day to another. No map here reorders days, though it may put several on one."""

from collections.abc import Callable
from typing import NamedTuple

from fluentsched.timemath.calendars import BusinessCalendar
from fluentsched.timemath.days import place_of
from fluentsched.timemath.duration import DAY
from fluentsched.timemath.walls import add_months


class Roll(NamedTuple):
    """Where a closed day goes: to the next open day (1) or the previous one (-1)."""

    direction: int
    keeps_month: bool = False


class DayMap(NamedTuple):
    to: Callable[[int], int | None]
    """Where a day lands, or None if the calendar has run out of open days."""
    source: Callable[[int], int]
    """For a day, one before which nothing lands on it or later."""


def months_later(months: int) -> DayMap:
    return DayMap(
        lambda day: add_months(day * DAY, months) // DAY,
        lambda day: add_months(day * DAY, -months) // DAY,
    )


def business_days_later(count: int, calendar: BusinessCalendar) -> DayMap:
    after = calendar.open_days.after

    def source(day: int) -> int:
        found = after(day, -count) if count > 0 else after(day - 1, -count)
        return day if found is None else found

    return DayMap(lambda day: after(day, count), source)


def rolled(roll: Roll, calendar: BusinessCalendar) -> DayMap:
    after = calendar.open_days.after

    def to(day: int) -> int | None:
        found = after(day - roll.direction, roll.direction)
        if roll.keeps_month and (found is None or place_of(found)[0] != place_of(day)[0]):
            return after(day, -roll.direction)
        return found

    def source(day: int) -> int:
        found = after(day, -1) if roll.direction > 0 or roll.keeps_month else None
        return day if found is None else found + 1

    return DayMap(to, source)
