"""The triggers of APScheduler 3."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from typing import Any

from fluentsched import ChainError
from fluentsched.convert.parts import (
    LAST_DAY,
    RANGES,
    AnyChain,
    AnyScheduler,
    cron_rule,
    in_zone,
    spans,
)

_WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
_STILL_FIRES = timedelta(minutes=1)
"""A chain's start is a firing until it is this old. A trigger's is not, once it has passed."""


def once(scheduler: AnyScheduler, trigger: Any) -> AnyChain:
    return scheduler.at(trigger.run_date)


def interval(scheduler: AnyScheduler, trigger: Any) -> AnyChain:
    start, step = trigger.start_date.astimezone(UTC), trigger.interval
    [now] = scheduler.now().preview(1)
    if 0 < now.timestamp() - start.timestamp() <= _STILL_FIRES.total_seconds():
        start -= step * (_STILL_FIRES // step + 1)
    chain = in_zone(scheduler, trigger.timezone).starting(start).every(step)
    return _with_end_and_jitter(chain, trigger)


def calendar(scheduler: AnyScheduler, trigger: Any) -> AnyChain:
    """A recurrence rule passes over a month that lacks the day, as the trigger does."""
    months, days = trigger.years * 12 + trigger.months, trigger.weeks * 7 + trigger.days
    if months and days:
        raise ChainError(
            "it adds months and days to each firing in turn, and a chain counts from its start"
        )
    start = datetime.combine(trigger.start_date, trigger._time)  # noqa: SLF001
    rule = f"FREQ={'MONTHLY' if months else 'DAILY'};INTERVAL={months or days}"
    chain = in_zone(scheduler, trigger.timezone).rrule(
        f"DTSTART:{start:%Y%m%dT%H%M%S}\nRRULE:{rule}"
    )
    return _with_end_and_jitter(chain, trigger)


def cron(scheduler: AnyScheduler, trigger: Any) -> AnyChain:
    terms = {field.name: field.expressions for field in trigger.fields}
    fields = {
        name: {value for term in terms[name] for value in _values(term, possible)}
        for name, possible in RANGES.items()
    }
    chain = in_zone(scheduler, trigger.timezone)
    if positions := [str(term) for term in terms["day"] if hasattr(term, "weekday")]:
        # No rule has both "2nd tue" and "15" as alternatives, and a weekday that must match too.
        chain = chain.only(*positions, *map(_day_pattern, sorted(fields["day"])))
        fields["day"] = set(RANGES["day"])
    if fields["week"] == set(RANGES["week"]):
        chain = chain.cron(cron_rule(**fields))
    else:
        chain = _in_weeks(chain, fields)
    if trigger.start_date:
        chain = chain.starting(trigger.start_date.astimezone(UTC))
    return _with_end_and_jitter(chain, trigger)


def _values(term: Any, possible: range) -> Iterable[int]:
    if hasattr(term, "weekday"):
        return ()
    if str(term) == "last":
        return (LAST_DAY,)
    first, last = getattr(term, "first", possible[0]), getattr(term, "last", None)
    return range(first, possible.stop if last is None else last + 1, term.step or 1)


def _day_pattern(day: int) -> str:
    if day == LAST_DAY:
        return "last day"
    ending = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}.get(day, "th")
    return f"{day}{ending} day of the month"


def _in_weeks(chain: AnyChain, fields: dict[str, set[int]]) -> AnyChain:
    """Cron has no field for the week of the year, and a recurrence rule none for the year."""
    parts = {"WEEKNO": "week", "HOUR": "hour", "MINUTE": "minute", "SECOND": "second"}
    for part, name in ("MONTH", "month"), ("MONTHDAY", "day"):
        if fields[name] != set(RANGES[name]):
            parts[part] = name
    rule = "FREQ=YEARLY;BYDAY=" + ",".join(_WEEKDAYS[day] for day in fields["day_of_week"])
    for part, name in parts.items():
        rule += f";BY{part}={','.join(map(str, fields[name]))}"
    if fields["year"] != set(RANGES["year"]):
        years = spans(fields["year"])
        chain = chain.only(*(f"{date(low, 1, 1)} to {date(high, 12, 31)}" for low, high in years))
    return chain.rrule(rule)


def _with_end_and_jitter(chain: AnyChain, trigger: Any) -> AnyChain:
    if end := trigger.end_date:
        chain = chain.until(end.astimezone(UTC) if isinstance(end, datetime) else end)
    return chain.jitter(timedelta(seconds=trigger.jitter)) if trigger.jitter else chain
