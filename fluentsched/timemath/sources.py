"""The intended firings of a rule, before anything moves them, each with its mark.

A mark orders intended firings and is the same under any zone data and any calendar.
"""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Protocol, TypeAlias

from fluentsched.timemath.calendars import BusinessCalendar
from fluentsched.timemath.cron import CronRule
from fluentsched.timemath.cron_calendar import CronCalendar
from fluentsched.timemath.days import (
    MONTHS,
    Days,
    DaySet,
    is_monthly,
    masks_of,
    needs_calendar,
    place_of,
    shape_of,
)
from fluentsched.timemath.duration import DAY, SECOND, ZERO, Duration
from fluentsched.timemath.point import Point
from fluentsched.timemath.searches import Search, next_change, resolved
from fluentsched.timemath.seconds import Seconds
from fluentsched.timemath.walls import EARLIEST, add_months
from fluentsched.timemath.zones import first_reached, resolve, to_wall

Times: TypeAlias = tuple[int, ...]
"""Microseconds from a day's midnight, in order and less than a day apart."""

_THURSDAY = 3  # The weekday of day 0.
_MOST_EMPTY_PERIODS = 1_000


class Source(Protocol):
    @property
    def walls(self) -> Search | None:
        """The intended wall times, unless the rule follows real time."""

    @property
    def instants(self) -> Search | None:
        """The instants, if they are not just those wall times resolved."""

    @property
    def seconds(self) -> Seconds | None:
        """The wall times that the rule names, if a day can have very many."""

    def first_beyond(self, mark: int) -> tuple[int, Point] | None:
        """The first intended firing with a later mark: its own mark, and where it is."""

    def mark_at(self, instant: int) -> int:
        """The mark of the intended firing at an instant. Between firings, a mark near it."""


@dataclass(slots=True)
class Walls:
    """Wall times. Each is its own mark, unless `mark` says otherwise."""

    walls: Search
    zone: str
    mark: Callable[[int], int] = int
    rewind: Callable[[int], int] = int
    """For a mark, a wall time that all firings with later marks come after."""
    instants: None = None
    seconds: Seconds | None = None

    def first_beyond(self, mark: int) -> tuple[int, Point] | None:
        wall = self.walls(self.rewind(mark))
        while wall is not None and (own := self.mark(wall)) <= mark:
            wall = self.walls(wall)
        return None if wall is None else (own, Point.at_wall(wall, self.zone))

    def mark_at(self, instant: int) -> int:
        return self.mark(to_wall(instant, self.zone))


class Cron:
    """A rule's matches, marked by wall time.

    Matches are whole seconds, so those in the second copy of a repeated hour can be marked by the
    microseconds that follow the last second of the first copy.
    """

    def __init__(self, rule: CronRule, zone: str) -> None:
        self._rule = rule
        self._zone = zone
        self.walls = None if rule.follows_real_time else rule.next_wall
        self.seconds = rule.seconds_on

    def instants(self, after: int) -> int | None:
        return self._rule.next_match(after, self._zone)

    def first_beyond(self, mark: int) -> tuple[int, Point] | None:
        zone = self._zone
        if self.walls:
            wall = self.walls(mark)
            return None if wall is None else (wall, Point(self._shown(wall), wall))
        second, repeated = mark - mark % SECOND, mark % SECOND * SECOND
        found = self.instants(
            min(resolve(second, zone) + repeated, self._shown(second + SECOND) - 1)
        )
        return None if found is None else (self.mark_at(found), Point(found))

    def mark_at(self, instant: int) -> int:
        wall = to_wall(instant, self._zone)
        if (first_copy := resolve(wall, self._zone)) == instant:
            return wall
        change = next_change(first_copy, self._zone)
        return to_wall(change - SECOND, self._zone) + 1 + (instant - change) // SECOND

    def latest_mark(self, instant: int) -> int | None:
        """That of the last match by an instant, if it takes no search."""
        return self._rule.earlier_today(instant, self._zone)

    def _shown(self, wall: int) -> int:
        return first_reached(wall, self._zone)


def on_patterns(
    patterns: Days,
    times: Times,
    zone: str,
    calendar: BusinessCalendar,
    period: Duration = ZERO,
    opening: int | None = None,
) -> Walls:
    """The times on the days of any pattern.

    With a period, only in every nth week or month from that of the `opening` day.
    """
    days: Search = day_set(patterns, calendar).after
    if opening is not None:
        days = partial(_every_nth, days, period, opening)
    walls = partial(_at_times, days, times)
    if not (needs_calendar(patterns) and is_monthly(patterns)):
        return Walls(walls, zone)

    each = [day_set(frozenset([pattern]), calendar) for pattern in patterns]

    def by_rank(wall: int) -> int:
        """As if the month's matches were its first days."""
        month, bit = place_of(wall // DAY)
        if month not in MONTHS:
            return wall
        rank = sum(bool(days.mask(month) & (2 << bit) - 1) for days in each)
        return wall + (rank - 1 - bit) * DAY

    return Walls(walls, zone, by_rank)


def opening_day(
    patterns: Days, time: int, zone: str, calendar: BusinessCalendar, since: int
) -> int | None:
    """The day of the first match after an instant."""
    first = resolved(partial(_at_times, day_set(patterns, calendar).after, (time,)), zone, since)
    return None if first is None else to_wall(first - time + DAY // 2, zone) // DAY


def on_cron_days(days: CronCalendar, zone: str) -> Walls:
    return Walls(
        lambda after: _midnight(days.first_from(max(after, EARLIEST - 1) // DAY + 1)), zone
    )


def _midnight(day: int | None) -> int | None:
    return None if day is None else day * DAY


def at_stride(
    origin: int, step: Duration, first_index: int | None, earlier: Times, base: int, zone: str
) -> Walls:
    """The wall times `origin + k * step`, and others on those days: `earlier` are their distances.

    k counts from `first_index`, or has no lower end. Firing k is marked `base + k` mean steps.
    """
    origin_day, time = divmod(origin, DAY)
    times = (*(time - distance for distance in earlier), time)
    mean = step.mean_micros

    def day_at(index: int) -> int:
        day = add_months(origin, index * step.months) // DAY if step.months else origin_day
        return day + index * step.days

    def first_after(day: int) -> tuple[int, int]:
        # Months stray from their mean by less than four days, however many are summed.
        index = (day - origin_day - (4 if step.months else 0)) * DAY // mean + 1
        index = index if first_index is None else max(index, first_index)
        while (found := day_at(index)) <= day:
            index += 1
        return index, found

    def mark(wall: int) -> int:
        index, day = first_after((wall - times[0]) // DAY - 1)
        return base + index * mean + wall - day * DAY - time

    walls = partial(_at_times, lambda day: first_after(day)[1], times)
    slack = 4 * DAY if step.months else 0
    return Walls(walls, zone, mark, lambda later: origin + later - base - slack)


def on_one_day(wall: int, earlier: Times, zone: str) -> Walls:
    walls = (*(wall - distance for distance in earlier), wall)
    return Walls(lambda after: next((each for each in walls if each > after), None), zone)


@lru_cache(1_024)
def day_set(patterns: Days, calendar: BusinessCalendar) -> DaySet:
    return DaySet(masks_of(patterns, calendar.open_days.mask), calendar.open_days.settled)


def _at_times(days: Search, times: Times, after: int) -> int | None:
    day = days((after - times[-1]) // DAY)
    return None if day is None else day * DAY + times[bisect_right(times, after - day * DAY)]


def _every_nth(days: Search, period: Duration, opening: int, after: int) -> int | None:
    after = max(after, opening - 1)
    for _ in range(_MOST_EMPTY_PERIODS):
        if (day := days(after)) is None:
            break
        if period.months:
            month = place_of(day)[0]
            if not (ahead := (place_of(opening)[0] - month) % period.months):
                return day
            if month + ahead not in MONTHS:
                break
            after = shape_of(month + ahead).first_day - 1
        else:
            into = (day - opening + (opening + _THURSDAY) % 7) % period.days
            if into < 7:
                return day
            after = day - into + period.days - 1
    return None
