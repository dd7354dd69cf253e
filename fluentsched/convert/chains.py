"""Which reader an object needs. Classes are known by name, so their packages are not imported."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, overload

from fluentsched import Chain, ChainError, ParseError, Scheduler, SyncScheduler
from fluentsched.chain import SyncChain
from fluentsched.convert import from_apscheduler, from_celery, from_dateutil
from fluentsched.convert.parts import AnyChain, AnyScheduler

_READERS: dict[str, Callable[[AnyScheduler, Any], AnyChain]] = {
    "apscheduler.triggers.calendarinterval.CalendarIntervalTrigger": from_apscheduler.calendar,
    "apscheduler.triggers.cron.CronTrigger": from_apscheduler.cron,
    "apscheduler.triggers.date.DateTrigger": from_apscheduler.once,
    "apscheduler.triggers.interval.IntervalTrigger": from_apscheduler.interval,
    "celery.schedules.crontab": from_celery.crontab,
    "celery.schedules.schedule": from_celery.schedule,
    "dateutil.rrule.rrule": from_dateutil.rule,
    "dateutil.rrule.rruleset": from_dateutil.rule,
}
_WITHOUT_EQUAL = {
    "apscheduler.triggers.combining.AndTrigger": "a chain has one repeat; narrow it with only()",
    "apscheduler.triggers.combining.OrTrigger": "a chain has one repeat; set a timer for each",
    "celery.schedules.solar": "no chain follows the sun",
}
_EXPECTED = (
    "expected an APScheduler 3 trigger, a Celery crontab or schedule, a timedelta or a dateutil "
    "rule, and no subclass, which may fire at other times"
)


@overload
def chain_for(scheduler: Scheduler, thing: object) -> Chain: ...
@overload
def chain_for(scheduler: SyncScheduler, thing: object) -> SyncChain: ...
def chain_for(scheduler: AnyScheduler, thing: object) -> AnyChain:
    """The chain for an APScheduler 3 trigger, a Celery `crontab` or `schedule`, a `timedelta` or
    a dateutil rule.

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
