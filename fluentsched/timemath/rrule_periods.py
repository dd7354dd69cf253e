"""Every n-th period from a rule's start: which days they cover, and at what times.

Days are counted from 1970, and times in seconds from midnight.
"""

from abc import ABC, abstractmethod
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from math import gcd

from fluentsched.timemath.duration import DAY, SECOND
from fluentsched.timemath.rrule import Frequency, Rule
from fluentsched.timemath.rrule_days import (
    LONGEST_YEAR,
    at_positions,
    group_by_count,
    months_of,
    year_numbered,
)
from fluentsched.timemath.walls import to_naive, weekday_of

_Clock = tuple[tuple[int, ...], ...]


class Periods(ABC):
    @abstractmethod
    def days_in(self, year: int) -> int:
        """A bit for each day that is covered, from January 1. Those past the year mean nothing."""

    @abstractmethod
    def times_on(self, day: int) -> Sequence[int]:
        """The times of a day that is covered, in order."""

    @abstractmethod
    def by_count(self, year: int) -> Mapping[int, int]:
        """The days of `days_in`, by how many times they have."""


def periods(rule: Rule, start: int) -> Periods:
    if rule.freq >= Frequency.MONTHLY:
        return _Months(rule, start)
    return _Days(rule, start) if rule.freq >= Frequency.DAILY else _PartsOfDays(rule, start)


class _WholeDays(Periods):
    def __init__(self, rule: Rule, start: int) -> None:
        positions = rule.bysetpos if rule.freq == Frequency.DAILY else ()
        self._times = _times(rule.clock_from(start), positions)

    def times_on(self, day: int) -> Sequence[int]:
        return self._times

    def by_count(self, year: int) -> Mapping[int, int]:
        return {len(self._times): self.days_in(year)}


class _Months(_WholeDays):
    """Months or years."""

    def __init__(self, rule: Rule, start: int) -> None:
        super().__init__(rule, start)
        day = to_naive(start)
        self._length = 12 if rule.freq == Frequency.YEARLY else 1
        self._step = self._length * rule.interval
        self._first = (day.year * 12 + day.month - 1) // self._length * self._length

    def days_in(self, year: int) -> int:
        if self._step == self._length:
            return -1
        months = months_of(year_numbered(year)[1].length)
        return sum(
            (1 << months[month + self._length - 1].stop) - (1 << months[month].start)
            for month in range((self._first - year * 12) % self._step, 12, self._step)
        )


class _Days(_WholeDays):
    """Days or weeks."""

    def __init__(self, rule: Rule, start: int) -> None:
        super().__init__(rule, start)
        length = rule.freq // Frequency.DAILY
        self._first = start // DAY - (weekday_of(start) - rule.wkst) % length
        self._cycle = length * rule.interval
        self._bits = _repeated((1 << length) - 1, self._cycle) if self._times else 0

    def days_in(self, year: int) -> int:
        return self._bits >> (year_numbered(year)[0] - self._first) % self._cycle


class _PartsOfDays(Periods):
    """Hours, minutes or seconds. Where the interval does not divide a day, days differ."""

    def __init__(self, rule: Rule, start: int) -> None:
        self._interval = rule.interval
        self._in_a_day = Frequency.DAILY // rule.freq
        self._first = start // SECOND // rule.freq
        self._phases = _phases(rule.freq, rule.interval, rule.clock_from(start), rule.bysetpos)
        self._cycle = rule.interval // gcd(rule.interval, self._in_a_day)
        groups = group_by_count((day, self.times_on(day)) for day in range(self._cycle))
        self._groups = {count: _repeated(bits, self._cycle) for count, bits in groups.items()}

    def days_in(self, year: int) -> int:
        return sum(self.by_count(year).values())

    def by_count(self, year: int) -> Mapping[int, int]:
        passed = year_numbered(year)[0] % self._cycle
        return {count: bits >> passed for count, bits in self._groups.items()}

    def times_on(self, day: int) -> Sequence[int]:
        return self._phases.get((self._first - day * self._in_a_day) % self._interval, ())


def _repeated(bits: int, cycle: int) -> int:
    """A cycle of days, over and over, until a whole year follows each day of the first."""
    length = cycle
    while length < cycle + LONGEST_YEAR:
        bits |= bits << length
        length *= 2
    return bits


@lru_cache(256)
def _times(clock: _Clock, positions: tuple[int, ...]) -> Sequence[int]:
    hours, minutes, seconds = clock
    times = [(h * 60 + m) * 60 + s for h in hours for m in minutes for s in seconds]
    return array("i", sorted(set(at_positions(times, positions))) if positions else times)


@lru_cache(256)
def _phases(
    freq: Frequency, interval: int, clock: _Clock, positions: tuple[int, ...]
) -> Mapping[int, Sequence[int]]:
    """The times of a day, by the number of the first period on it that the interval reaches."""
    fields = [
        values or tuple(range(size)) for values, size in zip(clock, (24, 60, 60), strict=True)
    ]
    split = (Frequency.HOURLY, Frequency.MINUTELY, Frequency.SECONDLY).index(freq) + 1
    zeros = [(0,)] * 3
    within = _times((*zeros[:split], *fields[split:]), positions)
    phases: dict[int, array[int]] = defaultdict(partial(array, "i"))
    for period in _times((*fields[:split], *zeros[split:]), ()):
        phases[period // freq % interval].extend([period + time for time in within])
    return dict(phases)
