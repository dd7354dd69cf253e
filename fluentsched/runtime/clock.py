"""Where "now" and "here" come from."""

import time
import warnings
from collections.abc import Awaitable
from contextlib import suppress
from datetime import datetime
from typing import Protocol
from zoneinfo import ZoneInfo

MILLISECOND = 1_000
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR


def system_now() -> int:
    """This machine's time, in UTC microseconds."""
    return time.time_ns() // 1_000


def machine_zone() -> str:
    """The IANA name of this machine's zone; UTC, with a warning, if it has none."""
    from pendulum.tz.local_timezone import get_local_timezone

    with suppress(KeyError, OSError, RuntimeError, TypeError, ValueError):
        zone = ZoneInfo(get_local_timezone().name)
        # Given a $TZ that is a rule and not a name, pendulum answers with the system's zone.
        if datetime.now(zone).utcoffset() == datetime.now().astimezone().utcoffset():
            return zone.key
    warnings.warn(
        "this machine's time zone has no IANA name, so timers use UTC; "
        "pass Scheduler(timezone=...) to choose one",
        stacklevel=2,
    )
    return "UTC"


class Follower(Protocol):
    """A worker, as the clock that drives it sees it."""

    def review(self) -> Awaitable[None]:
        """Do now what it would do at its next renewal."""

    def catch_up(self) -> Awaitable[int | None]:
        """Run all that is due, then say when something next will be."""

    def prune(self) -> Awaitable[None]:
        """Drop the history that is too old by now."""


class Clock:
    """Time that stands still until it is moved. `FakeClock` is its public face."""

    def __init__(self, instant: int) -> None:
        self.instant = instant
        self.followers: list[Follower] = []
        self.handler_errors: list[BaseException] = []
