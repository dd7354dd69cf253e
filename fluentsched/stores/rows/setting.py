"""What is written when timers are set or declared, and events are published."""

from collections.abc import Iterable
from typing import NamedTuple

from fluentsched.choices import IfExists
from fluentsched.runtime.clock import SECOND
from fluentsched.stores.rows.kinds import (
    RowKind,
)


class NewTimer(NamedTuple):
    key: str
    generation: str
    expression: str
    zone: str
    anchor: int
    repeats: int
    handler: str
    context: str
    options: str
    due: int
    run_at: int
    lane: str | None
    format: int
    rules: str | None
    place: str | None
    kind: RowKind
    if_exists: IfExists


def soonest(timers: Iterable[NewTimer], now: int) -> dict[str, int]:
    """When each handler has work among these. What is further off, a poll finds in time."""
    horizon = now + 2 * SECOND
    soon: dict[str, int] = {}
    for timer in timers:
        if timer.run_at < soon.get(timer.handler, horizon):
            soon[timer.handler] = timer.run_at
    return soon


class NewEvent(NamedTuple):
    text: str
    at: int
    topics: list[str]
    senders: list[str]
    """The keys of the subscriptions that count it as their own."""
    dedupe: str | None


class Declared(NamedTuple):
    """A declaration as it was last stored. It outlives its timer."""

    key: str
    handler: str
    expression: str
    zone: str
    options: str
    lane: str | None
    anchor: int
    superseded: str
    """The fingerprints of earlier versions, as a JSON list."""
    due: int | None = None
    """That of its timer, if there is one."""


class Revision(NamedTuple):
    """Changes to declarations, applied in this order."""

    dropped: list[Declared]
    """Removed, each with its timer unless that has been set by hand since."""
    timers: list[NewTimer]
    declared: list[Declared]


class StoredCalendar(NamedTuple):
    key: str
    definition: str
