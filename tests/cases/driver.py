"""Runs a chain that is given as data: a list of steps, each a name and its arguments."""

from collections.abc import Iterable, Sequence
from typing import Any

from fluentsched import Scheduler
from fluentsched.syntax import steps
from fluentsched.timemath import Expression, Series

Steps = Iterable[Sequence[Any]]


def build(chain: Steps) -> Expression:
    expression = Expression()
    for name, *arguments in chain:
        expression = getattr(steps, "at" if name == "on" else name)(expression, *arguments)
    return expression


def walk(firings: Series, count: int) -> list[int]:
    instants = [firings.first()]
    while len(instants) < count and (following := firings.next_after(instants[-1])) is not None:
        instants.append(following)
    return instants


def preview(
    chain: Steps,
    zone: str,
    now: str,
    count: int,
    dialect: str | None = None,
    calendar: dict[str, Any] | None = None,
) -> list[str]:
    """The first firings in ISO 8601, for a scheduler in `zone`."""
    built = Scheduler(":memory:", timezone=zone)
    if calendar is not None:
        built.sync.set_calendar(**calendar)
    for name, *arguments in chain:
        options = {"dialect": dialect} if name == "cron" else {}
        built = getattr(built, name)(*arguments, **options)
    return [firing.isoformat() for firing in built.preview(count, now=now)]
