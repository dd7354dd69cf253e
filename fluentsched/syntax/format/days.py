"""Writing day patterns and lists of days. Stores keep this text: it must not change."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from fluentsched.syntax.names import MONTHS, WEEKDAYS
from fluentsched.timemath.days import ALL_WEEK, LAST, WEEKEND, WORKDAYS, DayPattern
from fluentsched.timemath.expression import Date, ExcludedDay

# A year with more dates than this is written in the compact form.
_MOST_SPELLED_OUT = 2
_NAMED_WEEKDAYS = {WORKDAYS: "weekday", WEEKEND: "weekend", ALL_WEEK: "mon-sun"}


def write_pattern(pattern: DayPattern) -> str:
    if pattern.nth is None:
        return _write_weekdays(pattern.weekdays)
    if pattern.weekdays == ALL_WEEK:
        return "last day" if pattern.nth == LAST else ordinal(pattern.nth)
    return f"{ordinal(pattern.nth)} {_write_weekdays(pattern.weekdays)}"


def write_days(days: frozenset[ExcludedDay]) -> str:
    """Dates come first: after "december 25", a year would read as part of it."""
    dates, yearly, patterns = sort_days(days)
    parts = [text for year, group in groupby(dates, lambda d: d[0]) for text in _year(year, group)]
    parts += (f"{MONTHS[month - 1]} {day}" for month, day in yearly)
    parts += map(write_pattern, patterns)
    return ", ".join(parts)


def sort_days(
    days: frozenset[ExcludedDay],
) -> tuple[list[tuple[int, int, int]], list[tuple[int, int]], list[DayPattern]]:
    """The full dates, the days of every year and the patterns, with days of the week as one."""
    dates = sorted((d.year or 0, d.month or 1, d.day or 1) for d in days if isinstance(d, Date))
    patterns = [day for day in days if isinstance(day, DayPattern)]
    monthly = sorted((p for p in patterns if p.nth), key=lambda p: (p.nth, sorted(p.weekdays)))
    weekdays = frozenset(number for p in patterns if not p.nth for number in p.weekdays)
    return (
        [date for date in dates if date[0]],
        [(month, day) for year, month, day in dates if not year],
        [*monthly, DayPattern(weekdays)] if weekdays else monthly,
    )


def ordinal(number: int) -> str:
    if number == LAST:
        return "last"
    suffixes = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"


def _write_weekdays(numbers: frozenset[int]) -> str:
    if len(numbers) == 1:  # In full, since "mon" alone is a month.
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
