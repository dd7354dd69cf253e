"""What an export reads from a store, and a restore writes to one."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fluentsched.stores.rows.reading import (
    Failure,
    RunRow,
)
from fluentsched.stores.rows.setting import (
    NewTimer,
    StoredCalendar,
)


class Delivery(NamedTuple):
    """An event that a subscription has not acknowledged."""

    text: str
    subscription: str
    at: int


class Dumped(NamedTuple):
    """All of a timer that is worth moving to another store."""

    key: str
    generation: str
    expression: str
    zone: str
    anchor: int
    handler: str
    context: str
    options: str
    lane: str | None
    due: int
    paused: int
    has_failed: int
    error: str | None
    rules: str | None = None
    place: str | None = None
    is_spent: int = False


class Backlog(NamedTuple):
    """Some of a subscription's events, as a JSON list."""

    subscription: str
    events: str


class Request(NamedTuple):
    """A run that waits outside a series. The last three are None for its timer's."""

    key: str
    run_id: str
    purpose: int
    due: int
    at: int
    attempts: int
    handler: str | None
    zone: str | None
    context: str | None


class Hold(NamedTuple):
    """What keeps a restored timer from running."""

    key: str
    paused: int
    failure: str | None
    is_spent: int
    """Whether it has no firing left, and stays for its requests."""


class Restoring(NamedTuple):
    """What to store in one transaction, each in batches."""

    timers: Iterable[Sequence[NewTimer]]
    holds: Iterable[Sequence[Hold]]
    deliveries: Iterable[Sequence[Delivery]]
    runs: Iterable[Sequence[RunRow]]
    calendars: Sequence[StoredCalendar] = ()
    failures: Iterable[Sequence[Failure]] = ()
    requests: Iterable[Sequence[Request]] = ()
