"""Cron rules in English. The words go by what the fields come to, not by how they are spelt."""

from collections.abc import Callable, Sequence
from itertools import pairwise, product

from fluentsched.syntax import names
from fluentsched.syntax.format.cron import weekday_name
from fluentsched.timemath.cron import CronRule, OnStart
from fluentsched.timemath.cron_fields import (
    ANY,
    DAYS,
    HOURS,
    LAST,
    MINUTES,
    MONTHS,
    SECONDS,
    WEEKDAYS,
    YEARS,
    Field,
    FieldTerms,
    LastDay,
    NearestWeekday,
    NthWeekday,
    numbers,
)
from fluentsched.timemath.duration import SECOND

# More than this many times, or evenly spaced numbers, are described rather than listed.
_MOST_LISTED = 4
_WEEKS = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", LAST: "last"}
_WORKING_WEEK = (1, 2, 3, 4, 5)
_WEEKEND = (0, 6)


def explain_cron(rule: CronRule | OnStart) -> str:
    """Return a phrase such as 'at 09:00 on weekdays', with no capital and no zone."""
    if isinstance(rule, OnStart):
        return f"{_delay(rule.delay // SECOND)} each worker starts"
    seconds, minutes, hours = map(numbers, rule.fields, (SECONDS, MINUTES, HOURS))
    if len(seconds) * len(minutes) * len(hours) <= _MOST_LISTED:
        times = _and([_clock(*time) for time in product(hours, minutes, seconds)])
        words = [f"at {times}", _days(rule) or "every day"]
    else:
        words = [_rhythm(seconds, minutes, hours), _days(rule)]
    if rule.years != ANY:
        words.append(f"in {_series(numbers(rule.years, YEARS), str, 'year')}")
    return " ".join(filter(None, words))


def _delay(seconds: int) -> str:
    if not seconds:
        return "when"
    units = (("hour", 3_600), ("minute", 60), ("second", 1))
    unit, length = next(unit for unit in units if seconds % unit[1] == 0)
    return f"{_count(seconds // length, unit)} after"


def _rhythm(seconds: Sequence[int], minutes: Sequence[int], hours: Sequence[int]) -> str:
    rhythm = _within_the_hour(seconds, minutes)
    if len(hours) == HOURS.size:
        return rhythm
    runs = _runs(hours, HOURS)
    if len(minutes) == len(seconds) == 1:
        times = [_clock(hour, minutes[0], seconds[0]) for hour in hours]
        if every := _every(hours, HOURS):
            return every if times[0] == "00:00" else f"{every} from {times[0]}"
        if (step := _step(hours)) is not None:
            return f"every {_period(step, 'hour')} from {times[0]} to {times[-1]}"
        if len(runs) > 2 or min(map(len, runs)) == 1:
            return f"at {_and(times)}"
    if len(runs) > 2:
        return f"{rhythm} during {_numbered(hours, 'hour')}"
    windows = [
        f"from {_clock(run[0], minutes[0], seconds[0])} "
        f"to {_clock(run[-1], minutes[-1], seconds[-1])}"
        for run in runs
    ]
    return f"{rhythm} {_and(windows)}"


def _within_the_hour(seconds: Sequence[int], minutes: Sequence[int]) -> str:
    each_minute = _every(minutes, MINUTES)
    if tuple(seconds) == (0,):
        return each_minute or _past(minutes, "minute", "hour")
    each_second = _every(seconds, SECONDS) if len(seconds) > 1 else ""
    rhythm = each_second or _past(seconds, "second", "minute")
    if len(minutes) == MINUTES.size:
        return rhythm
    if each_minute and len(seconds) == 1:
        return f"{each_minute} at {_count(seconds[0], 'second')} past"
    return f"{rhythm} during {_numbered(minutes, 'minute')} of the hour"


def _days(rule: CronRule) -> str:
    months = numbers(rule.months, MONTHS)
    named = _series(months, _month, "month") if len(months) < MONTHS.size else ""
    of_months, in_months = f" of {named or 'every month'}", f" in {named}" if named else ""
    if named and len(months) > 2 and _step(months) == 1:
        of_months, in_months = f" of every month from {named}", f" from {named}"
    any_date = len(numbers(rule.days, DAYS)) == DAYS.size
    any_weekday = len(numbers(rule.weekdays, WEEKDAYS)) == WEEKDAYS.size
    both = rule.needs_both_days

    if (any_date and any_weekday) if both else (any_date or any_weekday):
        return f"every day{in_months}" if named else ""
    weekly, monthly = _weekly(rule.weekdays), _monthly(rule.weekdays)
    weekdays = [weekly + in_months] if weekly else []
    weekdays += [monthly + of_months] if monthly else []
    if any_date:
        return f"on {_and(weekdays)}"
    dates = f"on {_dates(rule.days)}{of_months}"
    if any_weekday:
        return dates
    if both:
        return f"{dates}, but only on {_and([*filter(None, (weekly, monthly))])}"
    return f"{dates} and also on {_and(weekdays)}"


def _dates(terms: FieldTerms) -> str:
    days = numbers(terms, DAYS)
    dates = [_series(days, lambda day: f"the {_ordinal(day)}", "day")] if days else []
    for term in terms:
        match term:
            case NearestWeekday(day):
                dates.append(f"the weekday nearest the {_ordinal(day)}")
            case LastDay(0, nearest_weekday):
                dates.append("the last weekday" if nearest_weekday else "the last day")
            case LastDay(days_before, nearest_weekday):
                date = f"the {_ordinal(days_before + 1)} to last day"
                dates.append(f"the weekday nearest {date}" if nearest_weekday else date)
    return _and(dates)


def _weekly(terms: FieldTerms) -> str:
    days = numbers(terms, WEEKDAYS)
    if days in (_WORKING_WEEK, _WEEKEND):
        return "weekends" if days == _WEEKEND else "weekdays"
    from_monday = sorted(days, key=lambda day: (day - 1) % 7)
    return _and([f"{weekday_name(day).title()}s" for day in from_monday])


def _monthly(terms: FieldTerms) -> str:
    return _and(
        [
            f"the {_WEEKS[term.nth]} {weekday_name(term.weekday).title()}"
            for term in terms
            if isinstance(term, NthWeekday)
        ]
    )


def _every(values: Sequence[int], field: Field) -> str:
    """Say 'every 15 minutes', but only if the beat holds as the field wraps: `*/45` does not."""
    step = _step([*values, field.size])
    if values[0] or step is None:
        return ""
    return "every hour" if step == field.size else f"every {_period(step, field.name)}"


def _past(values: Sequence[int], unit: str, whole: str) -> str:
    if len(values) > _MOST_LISTED and (step := _step(values)):
        return f"every {_period(step, unit)} from {values[0]} to {values[-1]} past the {whole}"
    units = unit if tuple(values) == (1,) else f"{unit}s"
    return f"every {whole} at {_series(values, str, unit)} {units} past"


def _numbered(values: Sequence[int], unit: str) -> str:
    series = _series(values, str, unit)
    return series if _is_progression(values) else f"{unit}{'s' * (len(values) > 1)} {series}"


def _series(values: Sequence[int], name: Callable[[int], str], unit: str) -> str:
    """Say '1, 5 and 7 to 9', or 'every 2nd day from the 1st to the 31st'."""
    if _is_progression(values):
        step = _ordinal(values[1] - values[0])
        return f"every {step} {unit} from {name(values[0])} to {name(values[-1])}"
    parts: list[str] = []
    for run in _runs(values):
        parts += [f"{name(run[0])} to {name(run[-1])}"] if len(run) > 2 else map(name, run)
    return _and(parts)


def _is_progression(values: Sequence[int]) -> bool:
    return len(values) > _MOST_LISTED and _step(values) not in (None, 1)


def _step(values: Sequence[int]) -> int | None:
    steps = {later - earlier for earlier, later in pairwise(values)}
    return steps.pop() if len(steps) == 1 else None


def _runs(values: Sequence[int], wrapping: Field | None = None) -> list[list[int]]:
    """Return the stretches of consecutive numbers."""
    runs: list[list[int]] = []
    for value in values:
        if not runs or value != runs[-1][-1] + 1:
            runs.append([])
        runs[-1].append(value)
    if wrapping and len(runs) > 1 and values[-1] - values[0] + 1 == wrapping.size:
        runs[-1].extend(runs[0])
        del runs[0]
    return runs


def _clock(hour: int, minute: int, second: int) -> str:
    return f"{hour:02}:{minute:02}" + (f":{second:02}" if second else "")


def _month(number: int) -> str:
    return names.MONTHS[number - 1].title()


def _period(amount: int, unit: str) -> str:
    return unit if amount == 1 else _count(amount, unit)


def _count(amount: int, unit: str) -> str:
    return f"{amount} {unit}{'' if amount == 1 else 's'}"


def _ordinal(number: int) -> str:
    suffixes = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"


def _and(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)
