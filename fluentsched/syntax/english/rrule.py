"""A recurrence in English."""

from collections.abc import Iterable, Iterator
from itertools import product
from math import prod

from fluentsched.syntax.english.phrases import describe_day, listed
from fluentsched.syntax.format.days import ordinal
from fluentsched.syntax.format.expressions import write_clock
from fluentsched.syntax.names import MONTHS, WEEKDAYS
from fluentsched.timemath.duration import DAY, HOUR, MINUTE, SECOND
from fluentsched.timemath.expression import Date
from fluentsched.timemath.rrule import Frequency, Recurrence, Rule, RuleTime, RuleWeekday
from fluentsched.timemath.walls import to_naive

_UNITS = dict(
    zip(Frequency, ("second", "minute", "hour", "day", "week", "month", "year"), strict=True)
)
_WORKWEEK = tuple(map(RuleWeekday, range(5)))
# More than these are summed up.
_MOST_TIMES = 6
_MOST_DATES = 3


def explain_rrule(recurrence: Recurrence, time: int | None) -> str:
    """Say 'every 2 weeks on Tuesday at 09:00, 4 times in all'. `time` is the chain's own."""
    rule, start, _, added, removed = recurrence
    if start is not None:
        rule = rule.with_day_of(start.micros)
        time = (time or 0) if start.kind == "date" else start.micros % DAY
    unit = _UNITS[rule.freq]
    every = f"every {unit}" if rule.interval == 1 else f"every {rule.interval:,} {unit}s"
    clauses = [" ".join([every, *_days(rule), *_clock(rule, time)])]
    if rule.bysetpos:
        clauses.append(f"but only the {_positions(rule.bysetpos)} of these in each {unit}")
    if rule.wkst and (rule.byweekno or (unit == "week" and (rule.interval > 1 or rule.bysetpos))):
        clauses.append(f"in weeks that begin on {WEEKDAYS[rule.wkst].title()}")
    if start is not None:
        is_whole_day = rule.freq >= Frequency.DAILY and not any(_given_clock(rule))
        clauses.append(
            f"from {_rule_time(RuleTime(start.micros, 'date') if is_whole_day else start)}"
        )
    if rule.limit is not None:
        count = {1: "once", 2: "twice"}.get(rule.limit, f"{rule.limit:,} times")
        clauses.append(f"{count} counted from its start")
    if rule.until is not None:
        clauses.append(
            f"{'through' if rule.until.kind == 'date' else 'until'} {_rule_time(rule.until)}"
        )
    if added:
        clauses.append(f"and also on {_rule_times(added)}")
    if removed:
        clauses.append(f"but not on {_rule_times(removed)}")
    return ", ".join(clauses)


def _days(rule: Rule) -> Iterator[str]:
    if rule.bymonth:
        yield f"in {listed([MONTHS[month - 1].title() for month in rule.bymonth])}"
    if rule.byweekno:
        yield f"in the {_positions(rule.byweekno)} week"
    conditions = []
    if rule.byday:
        conditions.append(_weekdays(rule.byday))
    if rule.bymonthday:
        conditions.append(f"the {_positions(rule.bymonthday)} day of the month")
    if rule.byyearday:
        conditions.append(f"the {_positions(rule.byyearday)} day of the year")
    if conditions:
        yield f"on {' if that is '.join(conditions)}"


def _weekdays(days: tuple[RuleWeekday, ...]) -> str:
    if days == _WORKWEEK:
        return "weekdays"
    names = ((nth, WEEKDAYS[weekday].title()) for weekday, nth in days)
    return listed([f"the {_positions([nth])} {name}" if nth else name for nth, name in names])


def _given_clock(rule: Rule) -> tuple[tuple[int, ...], ...]:
    return rule.byhour, rule.byminute, rule.bysecond


def _clock(rule: Rule, time: int | None) -> Iterator[str]:
    fields = _given_clock(rule) if time is None else rule.clock_from(time)
    if all(fields) and prod(map(len, fields)) <= _MOST_TIMES:
        times = (h * HOUR + m * MINUTE + s * SECOND for h, m, s in product(*fields))
        yield f"at {listed([write_clock(each) for each in times])}"
        return
    parts = [
        f"{unit}{'s' if len(values) > 1 else ''} {listed([str(value) for value in values])}"
        for unit, values in zip(("hour", "minute", "second"), fields, strict=True)
        if values and (unit, values, rule.bysecond) != ("second", (0,), ())
    ]
    if parts:
        yield f"at {', '.join(parts)}"


def _positions(numbers: Iterable[int]) -> str:
    """Say '1st, 2nd to last and last'."""
    in_order = sorted(numbers, key=lambda number: (number < 0, number))
    return listed([f"{ordinal(-n)} to last" if n < -1 else ordinal(n) for n in in_order])


def _rule_times(rule_times: frozenset[RuleTime]) -> str:
    if len(rule_times) <= _MOST_DATES:
        return listed([_rule_time(rule_time) for rule_time in sorted(rule_times)])
    first, last = _rule_time(min(rule_times)), _rule_time(max(rule_times))
    return f"{len(rule_times):,} dates from {first} to {last}"


def _rule_time(rule_time: RuleTime) -> str:
    date = to_naive(rule_time.micros)
    day = describe_day(Date(date.year, date.month, date.day))
    if rule_time.kind == "date":
        return day
    return (
        f"{day} at {write_clock(rule_time.micros % DAY)}{' UTC' if rule_time.kind == 'utc' else ''}"
    )
