"""The time and the zone data, as this process sees them."""

import time
import zoneinfo
from collections.abc import Awaitable
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from importlib.resources import files
from pathlib import Path
from typing import Protocol

MILLISECOND = 1_000
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR


def system_now() -> int:
    """Return this machine's time, in UTC microseconds."""
    return time.time_ns() // 1_000


class DrivenWorker(Protocol):
    """A fake clock drives a worker through these methods."""

    def review(self) -> Awaitable[None]:
        """Do now what it would do at its next renewal."""

    def catch_up(self) -> Awaitable[int | None]:
        """Run all that is due, then say when something next will be."""

    def prune(self) -> Awaitable[None]:
        """Drop the history that is too old by now."""


class Clock:
    """This time stands still until it is moved. Users know it as `FakeClock`."""

    def __init__(self, instant: int) -> None:
        self.instant = instant
        self.followers: list[DrivenWorker] = []
        self.handler_errors: list[BaseException] = []


@cache
def zone_data_version(zone: str) -> str:
    """Return a digest of the zone's file, which `zoneinfo` also reads once. An offset has none."""
    for folder in [*map(Path, zoneinfo.TZPATH), files("tzdata.zoneinfo")]:
        with suppress(OSError):
            return blake2b(folder.joinpath(zone).read_bytes(), digest_size=4).hexdigest()
    return ""
