"""The days of a year that a recurrence rule names, whatever its start and interval.

A day is a number, with January 1 as 0, and a set of days is an integer with those bits. Only 28
years differ, so a search that runs to the year 9999 works each of them out once.
"""

from calendar import isleap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

from fluentsched.timemath.rrule import Frequency, Rule

T = TypeVar("T")

LONGEST_YEAR = 366
_DAYS_BEFORE_1970 = 719_162
_THURSDAY = 3  # January 1, 1970.


class YearShape(NamedTuple):
    """All that a rule can tell about a year."""

    first_weekday: int
    length: int
    length_before: int
    length_after: int

    @property
    def before(self) -> "YearShape":
        """The year before, as far as its last week can tell."""
        weekday = (self.first_weekday - self.length_before) % 7
        return YearShape(weekday, self.length_before, 365, self.length)

    @property
    def after(self) -> "YearShape":
        """The year after, as far as its first week can tell."""
        return YearShape(
            (self.first_weekday + self.length) % 7, self.length_after, self.length, 365
        )


class RuleDays(NamedTuple):
    bits: int
    places: Mapping[int, Sequence[int]] | None = None
    """With BYSETPOS, which of its times each day keeps."""
    by_count: Mapping[int, int] | None = None
    """With BYSETPOS, the days by how many times they keep."""


@lru_cache(10_000)
def year_numbered(number: int) -> tuple[int, YearShape]:
    """Its first day, counted from 1970, and its shape."""
    past = number - 1
    first = past * 365 + past // 4 - past // 100 + past // 400 - _DAYS_BEFORE_1970
    lengths = (365 + isleap(each) for each in (number, number - 1, number + 1))
    return first, YearShape((first + _THURSDAY) % 7, *lengths)


@lru_cache(2)
def months_of(length: int) -> tuple[range, ...]:
    lengths = (31, 28 + length - 365, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
    return tuple(range(*ends) for ends in pairwise(accumulate(lengths, initial=0)))


def day_parts(rule: Rule) -> Rule:
    """The rule without what `days_of` ignores, so that many timers share its cache."""
    positions = rule.bysetpos if rule.freq > Frequency.DAILY else ()
    days = rule.bymonth, rule.byweekno, rule.byyearday, rule.bymonthday, rule.byday
    return Rule(rule.freq, 1, rule.wkst, *days, bysetpos=positions)


@lru_cache(16_384)
def days_of(rule: Rule, year: YearShape, times_a_day: int) -> RuleDays:
    days = _named(rule, year)
    if not rule.bysetpos:
        return RuleDays(_bits(days))
    if rule.freq == Frequency.WEEKLY:  # The first and last weeks reach into other years.
        days |= {day - year.length_before for day in _named(rule, year.before)}
        days |= {day + year.length for day in _named(rule, year.after)}
    places = defaultdict(list)
    for period in _periods(rule, year):
        named = [day for day in period if day in days]
        for place in sorted(set(at_positions(range(len(named) * times_a_day), rule.bysetpos))):
            if 0 <= (day := named[place // times_a_day]) < year.length:
                places[day].append(place % times_a_day)
    return RuleDays(_bits(places), dict(places), group_by_count(places.items()))


def group_by_count(times: Iterable[tuple[int, Sequence[int]]]) -> dict[int, int]:
    """The days that have each number of times, so that a year is counted without a walk."""
    groups: dict[int, int] = {}
    for day, of_day in times:
        if count := len(of_day):
            groups[count] = groups.get(count, 0) | 1 << day
    return groups


def at_positions(items: Sequence[T], positions: Iterable[int]) -> Iterator[T]:
    """The items that exist at these positions, where 1 is the first and -1 the last."""
    return (items[n - (n > 0)] for n in positions if abs(n) <= len(items))


def _named(rule: Rule, year: YearShape) -> set[int]:
    """The days that every BY part allows."""
    whole, months = range(year.length), months_of(year.length)
    if rule.bymonth:
        months = tuple(at_positions(months, rule.bymonth))
    days = set[int]().union(*months)
    if rule.byweekno:
        days.intersection_update(_in_weeks(rule, year))
    if rule.byyearday:
        days.intersection_update(at_positions(whole, rule.byyearday))
    if rule.bymonthday:
        days &= {day for month in months for day in at_positions(month, rule.bymonthday)}
    if rule.byday:
        spans = months if rule.bymonth or rule.freq == Frequency.MONTHLY else (whole,)
        days &= {day for span in spans for day in _on_weekdays(rule, year, span)}
    return days


def _on_weekdays(rule: Rule, year: YearShape, span: range) -> Iterator[int]:
    for weekday, nth in rule.byday:
        days = span[(weekday - year.first_weekday - span.start) % 7 :: 7]
        yield from at_positions(days, [nth]) if nth else days


def _in_weeks(rule: Rule, year: YearShape) -> Iterator[int]:
    """Week 1 has January 4. It may begin in December, as the last week may end in January."""
    new_years = (-year.length_before, 0, year.length, year.length + year.length_after)
    firsts = (_start_of_week(rule, year, new_year + 3) for new_year in new_years)
    for first, following in pairwise(firsts):
        for start in at_positions(range(first, following, 7), rule.byweekno):
            yield from range(start, start + 7)


def _periods(rule: Rule, year: YearShape) -> Iterable[range]:
    if rule.freq == Frequency.WEEKLY:
        starts = range(_start_of_week(rule, year, 0), year.length, 7)
        return (range(start, start + 7) for start in starts)
    return months_of(year.length) if rule.freq == Frequency.MONTHLY else [range(year.length)]


def _start_of_week(rule: Rule, year: YearShape, day: int) -> int:
    return day - (year.first_weekday + day - rule.wkst) % 7


def _bits(days: Iterable[int]) -> int:
    return sum(1 << day for day in days)
