"""Lending an application's scheduler to a test."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import date, time

from fluentsched.fake_clock import FakeClock
from fluentsched.scheduler import Scheduler
from fluentsched.sync import SyncScheduler


@asynccontextmanager
async def override(
    scheduler: Scheduler | SyncScheduler, now: str | date | time | None = None
) -> AsyncIterator[FakeClock]:
    """Run an application's own scheduler on a memory store and a `FakeClock`, then put it back.

    The clock keeps the scheduler's calendar. The scheduler's real store is not touched.
    """
    scheduler = scheduler.sync.aio
    clock = FakeClock(now, timezone=scheduler.timezone)
    with scheduler._diverted(clock):
        await scheduler.start()
        try:
            yield clock
        finally:
            await scheduler.stop(grace="1s")
