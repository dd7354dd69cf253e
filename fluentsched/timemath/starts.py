"""Where a start or an end falls, seen from the anchor: the instant the timer is set."""

from collections.abc import Iterator
from datetime import date
from itertools import count
from typing import assert_never

from fluentsched.timemath.calendars import MONDAY_TO_FRIDAY, BusinessCalendar
from fluentsched.timemath.duration import DAY
from fluentsched.timemath.expression import (
    After,
    Date,
    Day,
    Fixed,
    Moment,
    Now,
    RelativeDay,
    RelativePeriod,
    Start,
    Weekday,
)
from fluentsched.timemath.point import Point
from fluentsched.timemath.walls import (
    add_months,
    midnight_of,
    midnight_on,
    start_of_day,
    to_naive,
    weekday_of,
    year_of,
)
from fluentsched.timemath.zones import resolve, to_wall


def locate(
    start: Start | None, anchor: int, zone: str, calendar: BusinessCalendar = MONDAY_TO_FRIDAY
) -> Point:
    if isinstance(start, Moment):
        return _locate_moment(start, anchor, zone)
    if isinstance(start, After):
        return _locate_delay(start, anchor, zone, calendar)
    return Point(start.instant if isinstance(start, Fixed) else anchor)


def locate_end(until: Moment | Fixed, start: int, anchor: int, zone: str) -> int:
    """The last instant of the first match that is still to come and not over by the start."""
    if isinstance(until, Fixed):
        return until.instant
    passed = max(start - 1, anchor)
    is_relative = isinstance(until.day, RelativeDay | RelativePeriod)
    seen_from = anchor if is_relative else max(start, anchor)
    for midnight in _matching_days(until.day, start_of_day(to_wall(seen_from, zone))):
        if until.time is None:
            end = resolve(_end_of(until.day, midnight), zone) - 1
        else:
            end = resolve(midnight + until.time, zone)
        if end > passed:
            break
    return end


def time_of_day(start: Start | None, zone: str) -> int | None:
    """The time that a start names, if it names one."""
    if isinstance(start, Fixed):
        return to_wall(start.instant, zone) % DAY
    return None if start is None or isinstance(start, Now) else start.time


def _end_of(day: Day | None, midnight: int) -> int:
    """The midnight that ends the year, month or day which begins at this one."""
    match day:
        case RelativePeriod(months):
            return add_months(midnight, months)
        case Date(month=None):
            return add_months(midnight, 12)
        case Date(day=None):
            return add_months(midnight, 1)
        case _:
            return midnight + DAY


def _locate_delay(after: After, anchor: int, zone: str, calendar: BusinessCalendar) -> Point:
    if after.time is None:
        if after.delay.is_elapsed:  # The commonest timer of all.
            return Point(anchor + after.delay.micros)
        return Point(anchor).moved(after.delay, zone, calendar)
    today = start_of_day(to_wall(anchor, zone))
    return Point.at_wall(today + after.time, zone).moved(after.delay, zone, calendar)


def _locate_moment(moment: Moment, anchor: int, zone: str) -> Point:
    """The first match after the anchor. An absolute moment has only one, which may be past."""
    day = moment.day
    if isinstance(day, Date) and day.year is not None:
        midnight = midnight_on(day.year, day.month or 1, day.day or 1)
        assert midnight is not None
        return Point.at_wall(midnight + (moment.time or 0), zone)
    for midnight in _matching_days(day, start_of_day(to_wall(anchor, zone))):
        wall = midnight + (moment.time or 0)
        if (instant := resolve(wall, zone)) > anchor:
            break
    return Point(instant, wall)


def _matching_days(day: Day | None, today: int) -> Iterator[int]:
    # A clock change can push a time late yesterday into today.
    yesterday = today - DAY
    match day:
        case None:
            yield from count(yesterday, DAY)
        case RelativeDay(days_ahead):
            yield today + days_ahead * DAY
        case RelativePeriod(months, is_next):
            now = to_naive(today)
            first = midnight_of(date(now.year, now.month - (now.month - 1) % months, 1))
            yield add_months(first, months) if is_next else first
        case Weekday(number, never_today):
            earliest = today + DAY if never_today else yesterday
            yield from count(earliest + (number - weekday_of(earliest)) % 7 * DAY, 7 * DAY)
        case Date():
            for year in count(year_of(yesterday)) if day.year is None else [day.year]:
                midnight = midnight_on(year, day.month or 1, day.day or 1)
                if midnight is not None:
                    yield midnight
        case _:
            assert_never(day)
