"""Cron rules, and their next match on the wall clock and in a zone."""

from array import array
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from fluentsched.timemath.cron_calendar import CronCalendar
from fluentsched.timemath.cron_fields import (
    ANY,
    HOURS,
    MINUTES,
    SECONDS,
    FieldTerms,
    numbers,
    starts_with_star,
)
from fluentsched.timemath.duration import DAY, SECOND
from fluentsched.timemath.seconds import bits_of
from fluentsched.timemath.walls import EARLIEST, year_of
from fluentsched.timemath.zones import clocks_around, is_representable, steady_until, to_wall

_SECONDS_A_DAY = DAY // SECOND
# A leap looks for clock changes all the way, even if the count ends early or matches are rare.
_LONGEST_LEAP = 31 * DAY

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

    seconds: FieldTerms
    minutes: FieldTerms
    hours: FieldTerms
    days: FieldTerms
    months: FieldTerms
    weekdays: FieldTerms
    years: FieldTerms
    insists_on_both: bool = field(default=False, kw_only=True)
    """Whether a day must match both day fields, though neither starts with a star."""

    calendar: CronCalendar = field(init=False, repr=False, compare=False)
    _clock: "_Clock" = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        dates = self.days, self.months, self.weekdays, self.years
        object.__setattr__(self, "calendar", _calendar_of(*dates, both=self.needs_both_days))
        object.__setattr__(self, "_clock", _clock_of(self.seconds, self.minutes, self.hours))

    @property
    def follows_real_time(self) -> bool:
        """Whether it matches in both copies of a repeated hour, and not at all in a skipped one."""
        return self._clock.follows_real_time

    @property
    def only_time(self) -> int | None:
        """Its time of day, if it has just one and keeps to the wall clock."""
        clock = self._clock
        return None if clock.size > 1 or clock.follows_real_time else clock.opening * SECOND

    @property
    def fields(self) -> tuple[FieldTerms, ...]:
        clock = self.seconds, self.minutes, self.hours
        return *clock, self.days, self.months, self.weekdays, self.years

    @property
    def needs_both_days(self) -> bool:
        # Debian cron looks only at the first character, so `*/2` is as much a star as `*`.
        return (
            self.insists_on_both or starts_with_star(self.days) or starts_with_star(self.weekdays)
        )

    def next_wall(self, wall: int) -> int | None:
        """The first match strictly after a wall time, or None if the year 9999 ends first."""
        earliest = (wall if wall >= EARLIEST else EARLIEST - 1) // SECOND + 1
        today = earliest // _SECONDS_A_DAY
        time = self._clock.first_from(earliest % _SECONDS_A_DAY)
        day = self.calendar.first_from(today + 1 if time is None else today)
        if day is None:
            return None
        if time is None or day != today:
            time = self._clock.opening
        return day * DAY + time * SECOND

    def next_match(self, instant: int, zone: str) -> int | None:
        """The first match strictly after an instant, with clock changes as in Debian cron."""
        if zone == "UTC":
            return self.next_wall(instant)
        change, before, after = clocks_around(instant // DAY, zone)
        setback = before - after
        if setback > 0 and change - setback <= instant < change + setback:
            found = self._next_in_repeated_time(instant, zone)
        else:
            wall = instant + (before if instant < change else after)
            found = self._first_showing_after(wall, zone)
        return found if found is not None and is_representable(found, zone) else None

    def seconds_on(self, day: int) -> int:
        """A bit for each second of a day that matches on the wall clock."""
        is_match = day * DAY >= EARLIEST and self.calendar.first_from(day) == day
        return self._clock.bits if is_match else 0

    def earlier_today(self, instant: int, zone: str) -> int | None:
        """The wall time of the day's latest match by an instant. None near a clock change."""
        _, before, after = clocks_around(instant // DAY, zone)
        today, time = divmod((instant + before) // SECOND, _SECONDS_A_DAY)
        count = self._clock.count_through(time) if before == after else 0
        if not (
            count and instant + before >= EARLIEST and self.calendar.first_from(today) == today
        ):
            return None
        return today * DAY + self._clock.nth(count) * SECOND

    def leap(self, zone: str, match: int, until: int, most: int) -> tuple[int, int]:
        """Pass at most so many matches after one, none later than `until` or a clock change.

        Returns the last of them and their number, which is 0 if they must be found one by one.
        """
        offset, clock = to_wall(match, zone) - match, self._clock
        until = steady_until(match, min(until, match + _LONGEST_LEAP), zone)
        today, time = divmod((match + offset) // SECOND, _SECONDS_A_DAY)
        last_day, last_time = divmod((until + offset) // SECOND, _SECONDS_A_DAY)
        behind = clock.count_through(time)
        passed, day = 0, self.calendar.first_from(today)
        landing = None
        while day is not None and day <= last_day and passed < most:
            skipped = behind if day == today else 0
            reached = clock.size if day < last_day else clock.count_through(last_time)
            if (count := min(reached - skipped, most - passed)) > 0:
                passed, landing = passed + count, (day, skipped + count)
            day = self.calendar.first_from(day + 1)
        if landing is None:
            return match, 0
        return landing[0] * DAY + clock.nth(landing[1]) * SECOND - offset, passed

    def _next_in_repeated_time(self, instant: int, zone: str) -> int | None:
        change, before, after = clocks_around(instant // DAY, zone)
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
            change, before, after = clocks_around(wall // DAY, zone)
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

    def __init__(self, seconds: FieldTerms, minutes: FieldTerms, hours: FieldTerms) -> None:
        self._seconds = numbers(seconds, SECONDS)
        past = numbers(minutes, MINUTES)
        self._minutes = array("H", [h * 60 + m for h in numbers(hours, HOURS) for m in past])
        self.opening = self._minutes[0] * 60 + self._seconds[0]
        self.size = len(self._minutes) * len(self._seconds)
        self.follows_real_time = starts_with_star(minutes) or starts_with_star(hours)

    @cached_property
    def bits(self) -> int:
        return bits_of([minute * 60 + each for minute in self._minutes for each in self._seconds])

    def nth(self, number: int) -> int:
        minute, second = divmod(number - 1, len(self._seconds))
        return self._minutes[minute] * 60 + self._seconds[second]

    def count_through(self, time: int) -> int:
        minute, second = divmod(time, 60)
        earlier = bisect_left(self._minutes, minute)
        is_listed = earlier < len(self._minutes) and self._minutes[earlier] == minute
        return earlier * len(self._seconds) + is_listed * bisect_right(self._seconds, second)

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


# Rules that differ for each timer still have their days, or their times, in common.
_calendar_of = lru_cache(1_024)(CronCalendar)
_clock_of = lru_cache(2_048)(_Clock)
