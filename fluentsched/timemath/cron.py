"""Cron rules, and their next match on the wall clock and in a zone."""

from bisect import bisect_left
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

from fluentsched.timemath.cron_calendar import CronCalendar
from fluentsched.timemath.cron_fields import (
    ANY,
    HOURS,
    MINUTES,
    SECONDS,
    Terms,
    numbers,
    starts_with_star,
)
from fluentsched.timemath.duration import DAY, SECOND
from fluentsched.timemath.walls import EARLIEST, year_of
from fluentsched.timemath.zones import is_representable, to_wall

_SECONDS_A_DAY = DAY // SECOND

# From this year on every zone follows one yearly rule, so it repeats itself when the calendar does.
_ZONES_SETTLE = 2100
_CALENDAR_CYCLE = 400


@dataclass(frozen=True, slots=True)
class OnStart:
    """Once on each worker, this many microseconds after it starts."""

    delay: int


@dataclass(frozen=True, slots=True)
class CronRule:
    """The seven fields of a rule. Sunday is weekday 0."""

    seconds: Terms
    minutes: Terms
    hours: Terms
    days: Terms
    months: Terms
    weekdays: Terms
    years: Terms
    insists_on_both: bool = field(default=False, kw_only=True)
    """Whether a day must match both day fields, though neither starts with a star."""

    follows_real_time: bool = field(init=False, repr=False, compare=False)
    """Whether it matches in both copies of a repeated hour, and not at all in a skipped one."""
    _hash: int = field(init=False, repr=False, compare=False)
    _calendar: CronCalendar = field(init=False, repr=False, compare=False)
    _clock: "_Clock" = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        derive = partial(object.__setattr__, self)
        derive("follows_real_time", starts_with_star(self.minutes) or starts_with_star(self.hours))
        derive("_hash", hash(self.fields))
        dates = self.days, self.months, self.weekdays, self.years
        derive("_calendar", CronCalendar(*dates, both=self.needs_both_days))
        derive("_clock", _Clock(self.seconds, self.minutes, self.hours))

    def __hash__(self) -> int:
        return self._hash

    @property
    def fields(self) -> tuple[Terms, ...]:
        clock = self.seconds, self.minutes, self.hours
        return *clock, self.days, self.months, self.weekdays, self.years

    @property
    def needs_both_days(self) -> bool:
        # Debian cron looks only at the first character, so `*/2` is as much a star as `*`.
        return self.insists_on_both or any(map(starts_with_star, (self.days, self.weekdays)))

    def next_wall(self, wall: int) -> int | None:
        """The first match strictly after a wall time, or None if the year 9999 ends first."""
        earliest = (wall if wall >= EARLIEST else EARLIEST - 1) // SECOND + 1
        today = earliest // _SECONDS_A_DAY
        time = self._clock.first_from(earliest % _SECONDS_A_DAY)
        day = self._calendar.first_from(today + 1 if time is None else today)
        if day is None:
            return None
        if time is None or day != today:
            time = self._clock.opening
        return day * DAY + time * SECOND

    def next_match(self, instant: int, zone: str) -> int | None:
        """The first match strictly after an instant, with clock changes as in Debian cron."""
        if zone == "UTC":
            return self.next_wall(instant)
        change, before, after = _clocks_around(instant // DAY, zone)
        setback = before - after
        if setback > 0 and change - setback <= instant < change + setback:
            found = self._next_in_repeated_time(instant, zone)
        else:
            wall = instant + (before if instant < change else after)
            found = self._first_showing_after(wall, zone)
        return found if found is not None and is_representable(found, zone) else None

    def _next_in_repeated_time(self, instant: int, zone: str) -> int | None:
        change, before, after = _clocks_around(instant // DAY, zone)
        end = change + before
        copies = [(instant, before)]
        if self.follows_real_time:
            copies.append((max(instant, change - 1), after))
        for since, offset in copies:
            wall = self.next_wall(since + offset)
            if wall is not None and wall < end:
                return wall - offset
        return self._first_showing_after(end - 1, zone)

    def _first_showing_after(self, since: int, zone: str) -> int | None:
        """The instant at which the clocks first show a match later than a wall time."""
        wall = self.next_wall(since)
        while wall is not None:
            change, before, after = _clocks_around(wall // DAY, zone)
            if wall - before < change:
                return wall - before
            if wall - after >= change:
                return wall - after
            if not self.follows_real_time:
                return change
            # A rule can name only times that are skipped, year after year.
            horizon = max(year_of(since), _ZONES_SETTLE) + _CALENDAR_CYCLE
            if self.years == ANY and year_of(wall) > horizon:
                break
            wall = self.next_wall(change + after - 1)
        return None


class _Clock:
    """The times of day at which a rule fires, as seconds since midnight."""

    def __init__(self, seconds: Terms, minutes: Terms, hours: Terms) -> None:
        self._seconds = numbers(seconds, SECONDS)
        past = numbers(minutes, MINUTES)
        self._minutes = [hour * 60 + minute for hour in numbers(hours, HOURS) for minute in past]
        self.opening = self._minutes[0] * 60 + self._seconds[0]

    def first_from(self, time: int) -> int | None:
        """This time if it matches, or else the next that does on the same day."""
        minute, second = time // 60, time % 60
        if second > self._seconds[-1]:
            minute, second = minute + 1, 0
        if minute > self._minutes[-1]:
            return None
        found = self._minutes[bisect_left(self._minutes, minute)]
        index = bisect_left(self._seconds, second) if found == minute else 0
        return found * 60 + self._seconds[index]


class _Clocks(NamedTuple):
    """A zone's offsets before and after an instant. They are equal where nothing changes."""

    change: int
    before: int
    after: int


@lru_cache(4_096)
def _clocks_around(day: int, zone: str) -> _Clocks:
    """What a zone does from the day before to the day after. None changes twice in three days."""
    early, late = (day - 1) * DAY, (day + 2) * DAY
    before, after = to_wall(early, zone) - early, to_wall(late, zone) - late
    if before == after:
        return _Clocks(early, before, after)
    moments = range(early, late + 1, SECOND)
    index = bisect_left(moments, True, key=lambda moment: to_wall(moment, zone) - moment != before)
    return _Clocks(moments[index], before, after)
