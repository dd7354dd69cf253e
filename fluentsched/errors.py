"""Every error that fluentsched raises on its own account, and the two that a handler raises."""

from datetime import date, timedelta
from typing import Protocol, runtime_checkable

MORE_YEARS = "upgrade the holidays package, or use a calendar of your own that has no base"


class FluentschedError(Exception):
    """The base of all fluentsched errors."""


class ParseError(FluentschedError, ValueError):
    """Text, or an object given in its place, does not read as a time."""


class ChainError(FluentschedError, ValueError):
    """The steps of a chain contradict each other, or a key, option or filter is invalid."""


class NeverFires(FluentschedError, ValueError):
    """The chain is well formed but has no firing at all."""


class ContextError(FluentschedError, ValueError):
    """A context is not JSON, is too large or too deep, or would not arrive as it was given."""


class Conflict(FluentschedError):
    """Nothing was done, since a timer no longer has its `if_version`, or a run its claim."""


class StoreError(FluentschedError):
    """The store could not do what was asked.

    It is unreachable, locked, full, read-only, not a database or from a newer release, or its URL
    or password is wrong.
    """

    def __init__(self, message: str, *, maybe_stored: bool = False) -> None:
        super().__init__(message)
        self.maybe_stored = maybe_stored
        """Whether the write may have been committed all the same."""


@runtime_checkable
class ChainLike(Protocol):
    """A `Retry` needs this much of a chain."""

    def _first_firing(self, now: int, zone: str) -> int: ...


class Retry(Exception):
    """Raise it in a handler to be tried again `after` a duration, or as Retry-After says.

    `after` may also be a date, a datetime, or a chain, whose first firing in the timer's zone is
    the time. One of those that cannot be worked out is a failure at once, as is a date or a chain
    that is past. Other unreadable waits, and a past datetime or header, get the backoff.
    With `count=False` that uses up no attempt, and is no failure.
    """

    def __init__(
        self, after: str | timedelta | float | date | ChainLike, *, count: bool = True
    ) -> None:
        super().__init__(after)
        self.after = after
        self.count = count

    def __str__(self) -> str:
        return str(self.after) if isinstance(self.after, ChainLike) else f"after {self.after}"


class Fail(Exception):
    """Raise it in a handler to make the firing a failure at once, with no retry."""
