"""The writer of day patterns and lists of days. Stores keep this text: it must not change."""

from calendar import monthrange
from collections.abc import Iterable, Iterator
from dataclasses import astuple
from itertools import groupby
from typing import NamedTuple

from fluentsched.syntax.names import MONTHS, WEEKDAYS
from fluentsched.timemath.days import (
    A_LEAP_YEAR,
    ALL_WEEK,
    LAST,
    SHORTEST_MONTH,
    WEEKEND,
    WORKDAYS,
    BusinessDay,
    Date,
    DateRange,
    DayPattern,
    Days,
    InMonths,
    Pattern,
)

# A year with more dates than this is written in the compact form.
_MOST_SPELLED_OUT = 2
_NAMED_WEEKDAYS = {WORKDAYS: "weekday", WEEKEND: "weekend", ALL_WEEK: "mon-sun"}


class SortedDays(NamedTuple):
    dates: list[tuple[int, int, int]]
    yearly: list[tuple[int, int]]
    patterns: list[Pattern]
    """Put monthly patterns first, and the days of the week as one."""
    ranges: list[DateRange]


def write_pattern(pattern: Pattern) -> str:
    if isinstance(pattern, BusinessDay):
        return f"{ordinal(pattern.nth)} business day" if pattern.nth else "business day"
    if pattern.nth is None:
        return _write_weekdays(pattern.weekdays)
    if pattern.or_last:
        return f"{ordinal(pattern.nth)} or last day"
    if pattern.weekdays == ALL_WEEK:
        return f"{ordinal(pattern.nth)} day" if pattern.nth < 0 else ordinal(pattern.nth)
    return f"{ordinal(pattern.nth)} {_write_weekdays(pattern.weekdays)}"


def write_patterns(patterns: Days, *, after_on: bool = False) -> str:
    """After "on", a lone "tuesday" would be a start, and a bare "31st" any month's end."""
    words = []
    for pattern in sorted(sort_days(patterns).patterns, key=_is_bare_number):
        word = write_pattern(pattern)
        if after_on and word in WEEKDAYS:
            word += "s"
        elif after_on and _is_bare_number(pattern) and (pattern.nth or 0) > SHORTEST_MONTH:
            word += " day of the month"
        words.append(word)
    return ", ".join(words)


def write_days(days: Days, *, shares_units: bool = False) -> str:
    """Numbers never follow a name that could claim them, as "december 25" would a year."""
    dates, yearly, patterns, ranges = sort_days(days)
    parts = [_write_range(each) for each in ranges if each.first.year]
    parts += (text for year, group in groupby(dates, lambda d: d[0]) for text in _year(year, group))
    parts += (f"{MONTHS[month - 1]} {day}" for month, day in yearly)
    parts += map(write_pattern, sorted(patterns, key=_is_bare_number) if shares_units else patterns)
    parts += (_write_range(each) for each in ranges if not each.first.year)
    return ", ".join(parts)


def write_exclusions(days: Days) -> list[str]:
    """Write each list that needs an "excluding" of its own: "in august" must end its list."""
    in_months = {day for day in days if isinstance(day, InMonths)}
    lists = sorted(map(_write_in_months, in_months))
    return [write_days(days - in_months), *lists] if days - in_months else lists


def sort_days(days: Days) -> SortedDays:
    dates = sorted((d.year or 0, d.month or 1, d.day or 1) for d in days if isinstance(d, Date))
    plain = [day for day in days if isinstance(day, DayPattern)]
    business = sorted((d for d in days if isinstance(d, BusinessDay)), key=lambda d: d.nth or 0)
    monthly = sorted(
        (p for p in plain if p.nth), key=lambda p: (p.nth, sorted(p.weekdays), p.or_last)
    )
    weekdays = frozenset(number for p in plain if not p.nth for number in p.weekdays)
    ranges = (day for day in days if isinstance(day, DateRange))
    return SortedDays(
        [date for date in dates if date[0]],
        [(month, day) for year, month, day in dates if not year],
        [*business, *monthly, *([DayPattern(weekdays)] if weekdays else [])],
        sorted(ranges, key=lambda each: (each.first.year or 0, astuple(each))),
    )


def whole_months(days: DateRange) -> list[str]:
    """Name the month, or the first and last, if a range is whole months of every year."""
    first, last = days.first.month or 1, days.last.month or 1
    if days.first.year or (days.first.day, days.last.day) != (1, monthrange(A_LEAP_YEAR, last)[1]):
        return []
    return [MONTHS[month - 1] for month in dict.fromkeys((first, last))]


def ordinal(number: int) -> str:
    if number == LAST:
        return "last"
    if number < 0:
        return f"{ordinal(-number)} last"
    suffixes = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"


def _in_order(pattern: DayPattern) -> tuple[int, list[int], bool]:
    return pattern.nth or 0, sorted(pattern.weekdays), pattern.or_last


def _is_bare_number(pattern: Pattern) -> bool:
    """These go last: in "1st, 3rd monday", both would count Mondays."""
    return write_pattern(pattern) == ordinal(pattern.nth or 0)


def _write_in_months(days: InMonths) -> str:
    months = ", ".join(MONTHS[month - 1] for month in sorted(days.months))
    return f"{write_patterns(days.patterns)} in {months}"


def _write_range(days: DateRange) -> str:
    ends = (
        f"{end.year:04}-{end.month:02}-{end.day:02}"
        if end.year
        else f"{MONTHS[(end.month or 1) - 1]} {end.day}"
        for end in (days.first, days.last)
    )
    return " to ".join(whole_months(days) or ends)


def _write_weekdays(numbers: frozenset[int]) -> str:
    if len(numbers) == 1:  # Write it in full, since "mon" alone is a month.
        return WEEKDAYS[min(numbers)]
    return _NAMED_WEEKDAYS.get(numbers) or ",".join(WEEKDAYS[n][:3] for n in sorted(numbers))


def _year(year: int, group: Iterable[tuple[int, int, int]]) -> list[str]:
    dates = list(group)
    if len(dates) <= _MOST_SPELLED_OUT:
        return [f"{year:04}-{month:02}-{day:02}" for _, month, day in dates]
    months = (
        f"{month}/{','.join(_runs([day for _, _, day in days]))}"
        for month, days in groupby(dates, lambda date: date[1])
    )
    return [f"{year:04}({' '.join(months)})"]


def _runs(days: list[int]) -> Iterator[str]:
    for _, run in groupby(enumerate(days), lambda pair: pair[1] - pair[0]):
        first, *rest = (day for _, day in run)
        yield f"{first}-{rest[-1]}" if rest else str(first)
