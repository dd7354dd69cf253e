"""The wall times of a recurrence. The search goes by years, never from one instance to the next."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import MAXYEAR
from functools import partial

from fluentsched.timemath.duration import DAY, SECOND
from fluentsched.timemath.rrule import Recurrence, Rule, RuleTime
from fluentsched.timemath.rrule_days import (
    LONGEST_YEAR,
    RuleDays,
    day_parts,
    days_of,
    year_numbered,
)
from fluentsched.timemath.rrule_periods import periods
from fluentsched.timemath.seconds import below, bit_at, bits_of
from fluentsched.timemath.walls import LATEST, start_of_day, year_of
from fluentsched.timemath.zones import clocks_around, resolve, to_wall


class Instances:
    """Those of the rule up to its UNTIL, with the RDATEs and without the EXDATEs."""

    def __init__(self, recurrence: Recurrence, start: int, zone: str) -> None:
        self._zone = zone
        self._removed = recurrence.removed
        self._added = sorted(_wall(rule_time, start % DAY, zone) for rule_time in recurrence.added)
        self._last_instant = None
        match recurrence.rule.until:
            case None:
                last = LATEST
            case RuleTime(instant, "utc"):
                last, self._last_instant = min(instant + DAY, LATEST), instant
            case until:
                last = _wall(until, DAY - 1, zone)
        self._ruled = _Ruled(recurrence.rule, start, last)

    def next_wall(self, after: int) -> int | None:
        while (wall := self._next_listed(after)) is not None and self._removed:
            if (start_of_day(wall), "date") in self._removed:
                after = start_of_day(wall) + DAY - 1
            elif self._removed & {(wall, "local"), (resolve(wall, self._zone), "utc")}:
                after = wall
            else:
                break
        return wall

    def seconds_on(self, day: int) -> int:
        """A bit for each second of a day that is one of the wall times."""
        midnight = day * DAY
        if (midnight, "date") in self._removed:
            return 0
        bits = self._ruled.seconds_on(day)
        change, before, after = clocks_around(day, self._zone)
        if (last := self._last_instant) is not None:
            early, end = below(change + max(before, after) - midnight), last + 1 - midnight
            bits &= early & below(end + before) | ~early & below(end + after)
        for wall in self._added:
            bits |= bit_at(wall - midnight)
        for micros, kind in self._removed:
            for wall in (micros + before, micros + after) if kind == "utc" else (micros,):
                bit = bit_at(wall - midnight)
                if bit and (kind == "local" or (resolve(wall, self._zone), kind) in self._removed):
                    bits &= ~bit
        return bits

    def _next_listed(self, after: int) -> int | None:
        ruled = self._next_ruled(after)
        index = bisect_right(self._added, after)
        if index < len(self._added) and (ruled is None or self._added[index] < ruled):
            return self._added[index]
        return ruled

    def _next_ruled(self, after: int) -> int | None:
        while (wall := self._ruled.next_wall(after)) is not None:
            if self._last_instant is None:
                return wall
            if (instant := resolve(wall, self._zone)) <= self._last_instant:
                return wall
            if to_wall(instant, self._zone) == wall:
                break
            after = wall  # A skipped 02:30 is 03:30, so 03:10 may yet be in time.
        return None


def dtstart(recurrence: Recurrence, start: int, time: int | None) -> int:
    """The wall time that a rule counts from, given the chain's start and the time that it names."""
    wall = start if recurrence.start is None else _wall(recurrence.start, time or 0, "UTC")
    return wall - wall % SECOND


def _wall(rule_time: RuleTime, time_of_date: int, zone: str) -> int:
    if rule_time.kind == "utc":
        return to_wall(rule_time.micros, zone)
    return rule_time.micros + (time_of_date if rule_time.kind == "date" else 0)


class _Ruled:
    """The wall times of a rule alone, from `start` to `last` or to the end of its COUNT."""

    def __init__(self, rule: Rule, start: int, last: int) -> None:
        self._start = start
        self._last = last
        self._periods = periods(rule, start)
        self._day_parts = day_parts(rule.with_day_of(start))
        self._times_a_day = len(self._periods.times_on(0)) if self._day_parts.bysetpos else 0
        # A year that is still to be counted, and how much of COUNT is left for it. One value, so
        # that threads never see a year with the count of another.
        self._uncounted = None
        if rule.limit is not None:
            self._uncounted = year_of(start), rule.limit + self._count_before_start()

    def next_wall(self, after: int) -> int | None:
        earliest = max(after + 1, self._start)
        today, time = divmod(-(-earliest // SECOND), DAY // SECOND)
        for year in range(year_of(earliest), MAXYEAR + 1):
            if year_numbered(year)[0] * DAY > self._last:
                break
            for day, times in self._times_by_day(year, today):
                index = bisect_left(times, time) if day == today else 0
                if index < len(times):
                    self._count_through(year)
                    wall = day * DAY + times[index] * SECOND
                    return wall if wall <= self._last else None
        return None

    def seconds_on(self, day: int) -> int:
        midnight = day * DAY
        if not self._start - DAY < midnight <= self._last:
            return 0
        year = year_of(midnight)
        found, times = next(self._times_by_day(year, day), (None, ()))
        if found != day:
            return 0
        self._count_through(year)
        return bits_of(times) & ~below(self._start - midnight) & below(self._last + 1 - midnight)

    def _named(self, year: int) -> RuleDays:
        return days_of(self._day_parts, year_numbered(year)[1], self._times_a_day)

    def _times_by_day(self, year: int, since: int) -> Iterator[tuple[int, Sequence[int]]]:
        new_year = year_numbered(year)[0]
        bits, places, _ = self._named(year)
        bits &= self._periods.days_in(year) & -1 << max(since - new_year, 0)
        while bits:
            number = (bits & -bits).bit_length() - 1
            bits &= bits - 1
            times = self._periods.times_on(new_year + number)
            yield new_year + number, times if places is None else [times[i] for i in places[number]]

    def _count(self, year: int, days: int = LONGEST_YEAR) -> int:
        """How many wall times there are in the first days of a year."""
        named = self._named(year)
        groups, bits = named.by_count, (1 << days) - 1
        if groups is None:
            groups, bits = self._periods.by_count(year), bits & named.bits
        else:
            bits &= self._periods.days_in(year)
        return sum(count * (bits & group).bit_count() for count, group in groups.items())

    def _count_before_start(self) -> int:
        year, (today, time) = year_of(self._start), divmod(self._start, DAY)
        day, times = next(self._times_by_day(year, today), (None, ()))
        earlier_today = bisect_left(times, time // SECOND) if day == today else 0
        return self._count(year, today - year_numbered(year)[0]) + earlier_today

    def _count_through(self, year: int) -> None:
        """Bring `_last` forward if COUNT runs out by the end of a year."""
        while (uncounted := self._uncounted) and uncounted[0] <= year:
            counting, left = uncounted
            if (in_year := self._count(counting)) < left:
                self._uncounted = counting + 1, left - in_year
            else:
                self._last = min(self._last, self._nth_of(counting, left))
                self._uncounted = None

    def _nth_of(self, year: int, nth: int) -> int:
        days_before = bisect_left(range(LONGEST_YEAR), nth, key=partial(self._count, year)) - 1
        day, times = next(self._times_by_day(year, year_numbered(year)[0] + days_before))
        return day * DAY + times[nth - self._count(year, days_before) - 1] * SECOND
