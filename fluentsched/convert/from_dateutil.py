"""The rules of dateutil, less those that it reads otherwise than RFC 5545 does."""

# ruff: noqa: SLF001 (a rule has no public fields)

from typing import Any

from fluentsched import ChainError
from fluentsched.convert.parts import AnyChain, AnyScheduler

_WEEKLY = 2


def rule(scheduler: AnyScheduler, rules: Any) -> AnyChain:
    for each in getattr(rules, "_rrule", [rules]):
        if difference := _difference(each):
            raise ChainError(f"{difference}; scheduler.rrule() takes it, and follows RFC 5545")
    return scheduler.rrule(rules)


def _difference(rule: Any) -> str | None:
    if rule._byweekday and rule._bynweekday:
        return "where BYDAY has plain and numbered weekdays, dateutil wants a day to match both"
    if rule._freq == _WEEKLY and rule._bysetpos and rule._dtstart.weekday() != rule._wkst:
        return "dateutil counts BYSETPOS in the first week from the start, not from the week's"
    if 53 in (rule._byweekno or ()):
        return "dateutil's BYWEEKNO=53 also matches January days that end some years of 52 weeks"
    return None
