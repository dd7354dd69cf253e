"""The English for durations, days and times, from which `explain` makes its sentences."""

from collections.abc import Sequence
from typing import assert_never

from fluentsched.syntax.format.days import ordinal, sort_days
from fluentsched.syntax.names import MONTHS, RELATIVE_DAYS, WEEKDAYS
from fluentsched.timemath.days import ALL_WEEK, WEEKEND, WORKDAYS, DayPattern
from fluentsched.timemath.duration import HOUR, MILLISECOND, MINUTE, SECOND, Duration
from fluentsched.timemath.expression import Date, Day, ExcludedDay, RelativeDay, Weekday

# More excluded dates than this are summed up.
_MOST_LISTED = 3


def describe_duration(duration: Duration) -> str:
    """'5 minutes', '1 hour and 30 minutes', '1 day minus 1 hour'."""
    forward = Duration(*(max(part, 0) for part in duration))
    back = forward.plus(duration.times(-1))
    if not any(back):
        return _amounts(forward)
    ahead = f"{_amounts(forward)} " if any(forward) else ""
    return f"{ahead}minus {_amounts(back)}"


def describe_day(day: Day) -> str:
    """'tomorrow', 'next Friday', 'June 13', 'October 2027'."""
    match day:
        case RelativeDay(days_ahead):
            return RELATIVE_DAYS[days_ahead]
        case Weekday(number, never_today):
            return f"{'next ' if never_today else ''}{WEEKDAYS[number].title()}"
        case Date(year, month, number):
            words = [MONTHS[month - 1].title()] if month else []
            if number:
                words.append(f"{number}," if year else str(number))
            return " ".join([*words, str(year)] if year else words)
        case _:
            assert_never(day)


def describe_pattern(pattern: DayPattern) -> str:
    """'every Tuesday', 'the last weekday of every month'."""
    names = [WEEKDAYS[number].title() for number in sorted(pattern.weekdays)]
    days = {ALL_WEEK: "day", WORKDAYS: "weekday"}.get(pattern.weekdays) or listed(names)
    if pattern.nth is None:
        return f"every {days}"
    if pattern.weekdays == ALL_WEEK and pattern.nth > 0:
        return f"the {ordinal(pattern.nth)} of every month"
    return f"the {ordinal(pattern.nth)} {days} of every month"


def describe_days(days: frozenset[ExcludedDay]) -> str:
    """What follows "except on": 'weekends and December 25'."""
    dates, yearly, patterns = sort_days(days)
    parts = [part for pattern in reversed(patterns) for part in _recurring(pattern)]
    parts += (describe_day(Date(None, *day)) for day in yearly)
    if len(dates) > _MOST_LISTED:
        first, last = describe_day(Date(*dates[0])), describe_day(Date(*dates[-1]))
        parts.append(f"{len(dates):,} dates from {first} to {last}")
    else:
        parts += (describe_day(Date(*date)) for date in dates)
    return listed(parts)


def listed(parts: Sequence[str]) -> str:
    """'a', 'a and b', 'a, b and c'."""
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last


def _recurring(pattern: DayPattern) -> list[str]:
    if pattern.nth is not None:
        return [describe_pattern(pattern).replace("every", "the")]
    if named := {WORKDAYS: "weekdays", WEEKEND: "weekends"}.get(pattern.weekdays):
        return [named]
    return [f"{WEEKDAYS[number].title()}s" for number in sorted(pattern.weekdays)]


def _amounts(duration: Duration) -> str:
    months, days, micros = duration
    amounts: list[tuple[float, str]] = [
        (months, "month") if months % 12 else (months // 12, "year"),
        (days, "day") if days % 7 else (days // 7, "week"),
    ]
    for unit, length in (("hour", HOUR), ("minute", MINUTE)):
        amount, micros = divmod(micros, length)
        amounts.append((amount, unit))
    unit, length = ("millisecond", MILLISECOND) if micros < SECOND else ("second", SECOND)
    amounts.append((micros / length, unit))
    parts = [f"{n:,.12g} {unit}{'' if n == 1 else 's'}" for n, unit in amounts if n]
    return listed(parts or ["0 seconds"])


def describe_zone(zone: str) -> str:
    """IANA's 'Etc/GMT-3' is east of Greenwich, so it is said as everyone else says that."""
    hours_west = zone.removeprefix("Etc/GMT")
    return f"UTC{-int(hours_west):+03}:00" if hours_west.startswith(("+", "-")) else zone
