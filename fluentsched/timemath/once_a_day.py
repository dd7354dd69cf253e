"""Firings at one time of day. Their days are the same at any time and in any zone, so timers that
differ only in those share the search for them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from fluentsched.timemath.duration import DAY, Duration
from fluentsched.timemath.matches import Matches
from fluentsched.timemath.rrule import RuleTime
from fluentsched.timemath.walls import months_after
from fluentsched.timemath.zones import clocks_around, resolve


@dataclass(slots=True)
class OnceADay:
    midnights: Matches
    """The same rule, at midnight in UTC."""
    time: int
    zone: str
    base: int
    """What its marks have over those of `midnights`."""
    resolve: Callable[[int, str], int] = resolve
    first_day: int | None = None
    last_day: int | None = None
    """Either may be given if nothing moves the days of `midnights`."""

    def end_with(self, until: RuleTime) -> None:
        if until.kind == "utc":
            self.last_day = _latest_day(until.micros, self.time, self.zone, self.resolve)
        else:
            self.last_day = (until.micros - (self.time if until.kind == "local" else 0)) // DAY

    def next_after(self, instant: int) -> int | None:
        day = _latest_day(instant, self.time, self.zone, self.resolve)
        if self.first_day is not None:
            day = max(day, self.first_day - 1)
        return self._on(_next_midnight(self.midnights, day))

    def intent(self, instant: int) -> int:
        day = _latest_day(instant, self.time, self.zone, self.resolve)
        if self.last_day is not None:
            day = min(day, self.last_day)
        return _mark(self.midnights, day) + self.base

    def next_beyond(self, intent: int) -> int | None:
        mark = intent - self.base
        if self.first_day is not None:
            mark = max(mark, self.first_day * DAY - 1)
        return self._on(self.midnights.next_beyond(mark))

    def _on(self, midnight: int | None) -> int | None:
        if midnight is None or (self.last_day is not None and midnight > self.last_day * DAY):
            return None
        return self.resolve(midnight + self.time, self.zone)


class DayStride:
    """A `CalendarCadence` whose step is months and days, forwards, with no adjustment."""

    __slots__ = ("_base", "_day", "_days", "_first_index", "_mean", "_months", "_time", "_zone")

    def __init__(self, wall: int, step: Duration, zone: str, base: int, first_index: int) -> None:
        self._day, self._time = divmod(wall, DAY)
        self._months, self._days, self._mean = step.months, step.days, step.mean_micros
        self._zone = zone
        self._base = base
        self._first_index = first_index

    def next_after(self, instant: int) -> int:
        return self._beat(self._index_after(instant))

    def intent(self, instant: int) -> int:
        return self._base + (self._index_after(instant) - 1) * self._mean

    def next_beyond(self, intent: int) -> int:
        return self._beat(max((intent - self._base) // self._mean + 1, self._first_index))

    def _index_after(self, instant: int) -> int:
        day = _latest_day(instant, self._time, self._zone, resolve)
        # Months stray from their mean by a few days at most, so the nearest beat is this one.
        index = ((day - self._day) * DAY + self._mean // 2) // self._mean
        if index < self._first_index:
            return self._first_index
        return index + 1 if self._day_at(index) <= day else index

    def _day_at(self, index: int) -> int:
        day = months_after(self._day, index * self._months) if self._months else self._day
        return day + index * self._days

    def _beat(self, index: int) -> int:
        return resolve(self._day_at(index) * DAY + self._time, self._zone)


def _latest_day(instant: int, time: int, zone: str, resolve: Callable[[int, str], int]) -> int:
    """The last on which a time of day has come by an instant."""
    _, before, after = clocks_around(instant // DAY, zone)
    if before == after:
        return (instant + before - time) // DAY
    day = (instant + max(before, after) - time) // DAY
    while resolve(day * DAY + time, zone) > instant:
        day -= 1
    return day


@lru_cache(1_024)
def _next_midnight(midnights: Matches, day: int) -> int | None:
    return midnights.next_after(day * DAY)


@lru_cache(1_024)
def _mark(midnights: Matches, day: int) -> int:
    return midnights.intent(day * DAY)
