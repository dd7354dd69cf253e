"""Chains for the schedules of APScheduler 3, Celery beat and dateutil.

Their classes are known by name, so their packages are not imported.
"""

# ruff: noqa: SLF001 (their objects keep what we need in private fields)

from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import groupby
from typing import Any, TypeAlias, overload

from fluentsched import Chain, ChainError, ParseError, Scheduler, SyncScheduler
from fluentsched.chain import SyncChain

AnyScheduler: TypeAlias = Scheduler | SyncScheduler
AnyChain: TypeAlias = Chain | SyncChain

_WITHOUT_EQUAL = {
    "apscheduler.triggers.combining.AndTrigger": "a chain has one repeat; narrow it with only()",
    "apscheduler.triggers.combining.OrTrigger": "a chain has one repeat; set a timer for each",
    "celery.schedules.solar": "no chain follows the sun",
}
_EXPECTED = (
    "expected an APScheduler 3 trigger, a Celery crontab or schedule, a timedelta or a dateutil "
    "rule, and no subclass, which may fire at other times"
)

_WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
_STILL_FIRES = timedelta(minutes=1)
"""A chain's start is a firing until it is this old. A trigger's is not, once it has passed."""

_WEEKLY = 2

RANGES = {
    "second": range(60),
    "minute": range(60),
    "hour": range(24),
    "day": range(1, 32),
    "month": range(1, 13),
    "day_of_week": range(7),
    "year": range(1970, 10_000),
    "week": range(1, 54),
}
LAST_DAY = -1


@overload
def chain_for(scheduler: Scheduler, thing: object) -> Chain: ...
@overload
def chain_for(scheduler: SyncScheduler, thing: object) -> SyncChain: ...
def chain_for(scheduler: AnyScheduler, thing: object) -> AnyChain:
    """Return the chain for an APScheduler 3 trigger, a Celery `crontab` or `schedule`, a
    `timedelta` or a dateutil rule.

    It fires when the original would, outside clock changes. If no chain does, this raises a
    `ChainError` that names the difference.
    """
    name = f"{type(thing).__module__}.{type(thing).__qualname__}"
    try:
        if isinstance(thing, timedelta):
            return scheduler.every(thing)
        if name not in _READERS:
            raise ChainError(_WITHOUT_EQUAL.get(name, _EXPECTED))
        return _READERS[name](scheduler, thing)
    except (ChainError, ParseError) as error:
        raise ChainError(f"cannot convert this {type(thing).__name__}: {error}") from None


def _from_date_trigger(scheduler: AnyScheduler, trigger: Any) -> AnyChain:
    return scheduler.at(trigger.run_date)


def _from_interval_trigger(scheduler: AnyScheduler, trigger: Any) -> AnyChain:
    start, step = trigger.start_date.astimezone(UTC), trigger.interval
    [now] = scheduler.now().preview(1)
    if 0 < now.timestamp() - start.timestamp() <= _STILL_FIRES.total_seconds():
        start -= step * (_STILL_FIRES // step + 1)
    chain = _in_zone(scheduler, trigger.timezone).starting(start).every(step)
    return _with_end_and_jitter(chain, trigger)


def _from_calendar_trigger(scheduler: AnyScheduler, trigger: Any) -> AnyChain:
    """A recurrence rule passes over a month that lacks the day, as the trigger does."""
    months, days = trigger.years * 12 + trigger.months, trigger.weeks * 7 + trigger.days
    if months and days:
        raise ChainError(
            "it adds months and days to each firing in turn, and a chain counts from its start"
        )
    start = datetime.combine(trigger.start_date, trigger._time)
    rule = f"FREQ={'MONTHLY' if months else 'DAILY'};INTERVAL={months or days}"
    chain = _in_zone(scheduler, trigger.timezone).rrule(
        f"DTSTART:{start:%Y%m%dT%H%M%S}\nRRULE:{rule}"
    )
    return _with_end_and_jitter(chain, trigger)


def _from_cron_trigger(scheduler: AnyScheduler, trigger: Any) -> AnyChain:
    terms = {field.name: field.expressions for field in trigger.fields}
    fields = {
        name: {value for term in terms[name] for value in _values(term, possible)}
        for name, possible in RANGES.items()
    }
    chain = _in_zone(scheduler, trigger.timezone)
    if positions := [str(term) for term in terms["day"] if hasattr(term, "weekday")]:
        # No rule has both "2nd tue" and "15" as alternatives, and a weekday that must match too.
        chain = chain.only(*positions, *map(_day_pattern, sorted(fields["day"])))
        fields["day"] = set(RANGES["day"])
    if fields["week"] == set(RANGES["week"]):
        chain = chain.cron(_cron_rule(**fields))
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
        years = _spans(fields["year"])
        chain = chain.only(*(f"{date(low, 1, 1)} to {date(high, 12, 31)}" for low, high in years))
    return chain.rrule(rule)


def _with_end_and_jitter(chain: AnyChain, trigger: Any) -> AnyChain:
    if end := trigger.end_date:
        chain = chain.until(end.astimezone(UTC) if isinstance(end, datetime) else end)
    return chain.jitter(timedelta(seconds=trigger.jitter)) if trigger.jitter else chain


def _from_celery_crontab(scheduler: AnyScheduler, entry: Any) -> AnyChain:
    rule = _cron_rule(
        second={0},
        minute=entry.minute,
        hour=entry.hour,
        day=entry.day_of_month,
        month=entry.month_of_year,
        day_of_week={(from_sunday - 1) % 7 for from_sunday in entry.day_of_week},
    )
    return _in_zone(scheduler, entry.tz).cron(rule)


def _from_celery_schedule(scheduler: AnyScheduler, entry: Any) -> AnyChain:
    if entry.relative:
        raise ChainError(
            "relative=True rounds each firing down to a whole minute, hour or day, and an interval "
            "does not; write a cron rule, or give every() a start"
        )
    return scheduler.every(entry.run_every)


def _from_dateutil_rule(scheduler: AnyScheduler, rules: Any) -> AnyChain:
    for each in getattr(rules, "_rrule", [rules]):
        if difference := _difference(each):
            raise ChainError(f"{difference}; scheduler.rrule() takes it, and follows RFC 5545")
    return scheduler.rrule(rules)


def _difference(rule: Any) -> str | None:
    """Say how dateutil reads a rule otherwise than RFC 5545 does, if it does."""
    if rule._byweekday and rule._bynweekday:
        return "where BYDAY has plain and numbered weekdays, dateutil wants a day to match both"
    if rule._freq == _WEEKLY and rule._bysetpos and rule._dtstart.weekday() != rule._wkst:
        return "dateutil counts BYSETPOS in the first week from the start, not from the week's"
    if 53 in (rule._byweekno or ()):
        return "dateutil's BYWEEKNO=53 also matches January days that end some years of 52 weeks"
    return None


def _in_zone(scheduler: AnyScheduler, zone: tzinfo) -> AnyChain:
    """A fixed offset has no name, so it is given as text."""
    if not (offset := zone.utcoffset(None)):
        return scheduler.in_timezone(zone)
    hours, minutes = divmod(int(abs(offset).total_seconds()) // 60, 60)
    return scheduler.in_timezone(f"{'-' if offset.days < 0 else '+'}{hours:02}:{minutes:02}")


def _cron_rule(**fields: Collection[int]) -> str:
    """Write the rule for the instants at which each field has one of its values. Monday is 0."""
    for name, values in fields.items():
        if not values:
            raise ChainError(f"it matches no {name}")
    second, minute, hour, month, year = (
        _field(fields.get(name, RANGES[name]), RANGES[name])
        for name in ("second", "minute", "hour", "month", "year")
    )
    days = [_field(numbers, RANGES["day"])] if (numbers := {*fields["day"]} - {LAST_DAY}) else []
    day = ",".join(days + ["L"] * (LAST_DAY in fields["day"]))
    weekday = "*"
    if len(fields["day_of_week"]) < 7:
        both = "" if day == "*" else "+"  # Without it, either day field would do.
        weekday = both + _listed({(each + 1) % 7 for each in fields["day_of_week"]})
    return f"{second} {minute} {hour} {day} {month} {weekday} {year}"


def _spans(values: Collection[int]) -> Iterator[tuple[int, int]]:
    """Yield the first and the last of each run of consecutive values."""
    for _, pairs in groupby(enumerate(sorted(values)), lambda pair: pair[1] - pair[0]):
        run = [value for _, value in pairs]
        yield run[0], run[-1]


def _field(values: Collection[int], possible: range) -> str:
    ordered = sorted(values)
    if len(ordered) > 2:
        first, step, last = ordered[0], ordered[1] - ordered[0], ordered[-1]
        if ordered == list(range(first, last + 1, step)):
            span = "*" if ordered == list(possible[::step]) else f"{first}-{last}"
            return span if step == 1 else f"{span}/{step}"
    return _listed(values)


def _listed(values: Collection[int]) -> str:
    return ",".join(f"{low}" if low == high else f"{low}-{high}" for low, high in _spans(values))


_READERS: dict[str, Callable[[AnyScheduler, Any], AnyChain]] = {
    "apscheduler.triggers.calendarinterval.CalendarIntervalTrigger": _from_calendar_trigger,
    "apscheduler.triggers.cron.CronTrigger": _from_cron_trigger,
    "apscheduler.triggers.date.DateTrigger": _from_date_trigger,
    "apscheduler.triggers.interval.IntervalTrigger": _from_interval_trigger,
    "celery.schedules.crontab": _from_celery_crontab,
    "celery.schedules.schedule": _from_celery_schedule,
    "dateutil.rrule.rrule": _from_dateutil_rule,
    "dateutil.rrule.rruleset": _from_dateutil_rule,
}
