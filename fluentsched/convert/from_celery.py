"""The schedules of Celery beat."""

from typing import Any

from fluentsched import ChainError
from fluentsched.convert.parts import AnyChain, AnyScheduler, cron_rule, in_zone


def crontab(scheduler: AnyScheduler, entry: Any) -> AnyChain:
    rule = cron_rule(
        second={0},
        minute=entry.minute,
        hour=entry.hour,
        day=entry.day_of_month,
        month=entry.month_of_year,
        day_of_week={(from_sunday - 1) % 7 for from_sunday in entry.day_of_week},
    )
    return in_zone(scheduler, entry.tz).cron(rule)


def schedule(scheduler: AnyScheduler, entry: Any) -> AnyChain:
    if entry.relative:
        raise ChainError(
            "relative=True rounds each firing down to a whole minute, hour or day, and an interval "
            "does not; write a cron rule, or give every() a start"
        )
    return scheduler.every(entry.run_every)
