"""The English for durations, days and times, from which `explain` makes its sentences."""

from collections.abc import Sequence
from typing import assert_never

from fluentsched.syntax.format.days import ordinal, sort_days, whole_months
from fluentsched.syntax.names import MONTHS, PERIODS, RELATIVE_DAYS, WEEKDAYS
from fluentsched.timemath.day_maps import Roll
from fluentsched.timemath.days import (
    ALL_WEEK,
    WEEKEND,
    WORKDAYS,
    BusinessDay,
    DayPattern,
    Days,
    InMonths,
    Pattern,
    is_missing_from_some_months,
)
from fluentsched.timemath.duration import HOUR, MILLISECOND, MINUTE, SECOND, Duration
from fluentsched.timemath.expression import Date, Day, DayRule, RelativeDay, RelativePeriod, Weekday

# More excluded dates than this are summed up.
_MOST_LISTED = 3


def describe_duration(duration: Duration) -> str:
    """Say '5 minutes', '1 hour and 30 minutes' or '1 day minus 1 hour'."""
    forward = Duration(*(max(part, 0) for part in duration))
    back = forward.plus(duration.times(-1))
    if not any(back):
        return _amounts(forward)
    ahead = f"{_amounts(forward)} " if any(forward) else ""
    return f"{ahead}minus {_amounts(back)}"


def describe_day(day: Day) -> str:
    """Say 'tomorrow', 'next Friday', 'June 13' or 'October 2027'."""
    match day:
        case RelativeDay(days_ahead):
            return RELATIVE_DAYS[days_ahead]
        case RelativePeriod(months, is_next):
            return f"{'next' if is_next else 'this'} {PERIODS[months]}"
        case Weekday(number, never_today):
            return f"{'next ' if never_today else ''}{WEEKDAYS[number].title()}"
        case Date(year, month, number):
            words = [MONTHS[month - 1].title()] if month else []
            if number:
                words.append(f"{number}," if year else str(number))
            return " ".join([*words, str(year)] if year else words)
        case _:
            assert_never(day)


def describe_rule(rule: DayRule, *, once: bool = False) -> str:
    """Say 'every Tuesday', 'the 1st and the 15th of every month' or 'Friday of every 2nd week'."""
    patterns = sort_days(rule.patterns).patterns
    monthly = sorted((each for each in patterns if each.nth), key=lambda each: (each.nth or 0) % 32)
    months, days, _, _ = rule.period
    period = f"every {ordinal(months or days // 7)} {'week' if days else 'month'}"
    weekly = [_kind_of_day(each) for each in patterns if not each.nth]
    parts = [f"every {listed(weekly)}"] if weekly else []
    if monthly:
        parts.append(listed([_nth_day(each) for each in monthly]))
    text = " and ".join(parts)
    if months or days:
        text += f" of {period}"
    elif monthly:
        text += f" of {'the' if once else 'every'} month"
    if once or not (missing := [each for each in monthly if is_missing_from_some_months(each)]):
        return text
    which = "" if len(patterns) == 1 else f"{listed([_nth_day(each) for each in missing])} in "
    return f"{text} (passing over {which}shorter months)"


def describe_days(days: Days) -> str:
    """Say what follows "except" or "only": 'on weekends and December 25', 'in June'."""
    dates, yearly, patterns, ranges = sort_days(days)
    parts = [part for pattern in reversed(patterns) for part in _recurring(pattern)]
    parts += (describe_day(Date(None, *day)) for day in yearly)
    if len(dates) > _MOST_LISTED:
        first, last = describe_day(Date(*dates[0])), describe_day(Date(*dates[-1]))
        parts.append(f"{len(dates):,} dates from {first} to {last}")
    else:
        parts += (describe_day(Date(*date)) for date in dates)
    months, spans = [], []
    for each in ranges:
        ends = [name.title() for name in whole_months(each)]
        if len(ends) == 1:
            months += ends
        else:
            spans.append(" to ".join(ends or map(describe_day, (each.first, each.last))))
    groups = {"on": parts, "in": months, "from": spans}
    phrases = [f"{word} {listed(group)}" for word, group in groups.items() if group]
    return listed(phrases + sorted(_in_months(day) for day in days if isinstance(day, InMonths)))


def _in_months(days: InMonths) -> str:
    months = [MONTHS[month - 1].title() for month in sorted(days.months)]
    return f"{describe_days(days.patterns)} in {listed(months)}"


def describe_roll(roll: Roll) -> str:
    ways = ["next", "previous"][:: roll.direction]
    text = f"moved to the {ways[0]} business day if closed"
    return f"{text} (the {ways[1]} if that leaves the month)" if roll.keeps_month else text


def listed(parts: Sequence[str]) -> str:
    """Say 'a', 'a and b' or 'a, b and c'."""
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last


def _kind_of_day(pattern: Pattern) -> str:
    if isinstance(pattern, BusinessDay):
        return "business day"
    names = [WEEKDAYS[number].title() for number in sorted(pattern.weekdays)]
    return {ALL_WEEK: "day", WORKDAYS: "weekday"}.get(pattern.weekdays) or listed(names)


def _nth_day(pattern: Pattern) -> str:
    nth, kind = pattern.nth or 0, _kind_of_day(pattern)
    if isinstance(pattern, DayPattern) and pattern.or_last:
        return f"the {ordinal(nth)} (or else the last day)"
    return f"the {ordinal(nth)}" if kind == "day" and nth > 0 else f"the {ordinal(nth)} {kind}"


def _recurring(pattern: Pattern) -> list[str]:
    if pattern.nth is not None:
        return [f"{_nth_day(pattern)} of the month"]
    if isinstance(pattern, BusinessDay):
        return ["business days"]
    if named := {WORKDAYS: "weekdays", WEEKEND: "weekends"}.get(pattern.weekdays):
        return [named]
    return [f"{WEEKDAYS[number].title()}s" for number in sorted(pattern.weekdays)]


def _amounts(duration: Duration) -> str:
    months, days, micros, business_days = duration
    amounts: list[tuple[float, str]] = [
        (months, "month") if months % 12 else (months // 12, "year"),
        (days, "day") if days % 7 else (days // 7, "week"),
        (business_days, "business day"),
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
