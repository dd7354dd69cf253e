"""Test code that uses timers, on the real worker and a clock that moves only when told to."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from fluentsched.runtime.clock import Clock, system_now
from fluentsched.scheduler import Scheduler
from fluentsched.syntax import DurationLike, MomentLike, read_duration, read_instant
from fluentsched.timemath import add, to_datetime

if TYPE_CHECKING:
    from pendulum import DateTime

__all__ = ["FakeClock", "override"]


class FakeClock(Clock):
    """Stands at `now`, by default the real time. Its own calendar is UTC's."""

    def __init__(self, now: MomentLike | None = None) -> None:
        super().__init__(system_now() if now is None else read_instant(now, "UTC"))
        self._zone = "UTC"

    def now(self) -> DateTime:
        return to_datetime(self.instant, self._zone)

    async def advance(self, duration: DurationLike, *, raise_errors: bool = True) -> None:
        """Run every firing on the way, in order, each at its own time.

        Stops at the first handler that fails and raises its error, unless told not to.
        """
        end = add(self.instant, read_duration(duration), self._zone)
        await self._review()
        while (upcoming := await self._catch_up(raise_errors)) is not None and upcoming <= end:
            self.instant = upcoming
        await self._land(end, raise_errors)

    async def jump(self, duration: DurationLike, *, raise_errors: bool = True) -> None:
        """Downtime: move the time first, then run what is due."""
        end = add(self.instant, read_duration(duration), self._zone)
        await self._review()
        await self._land(end, raise_errors)

    def __repr__(self) -> str:
        return f"<FakeClock at {self.now()}>"

    async def _review(self) -> None:
        for worker in list(self.followers):
            await worker.review()

    async def _land(self, instant: int, raise_errors: bool) -> None:
        self.instant = instant
        await self._catch_up(raise_errors)
        for worker in list(self.followers):
            await worker.prune()

    async def _catch_up(self, raise_errors: bool) -> int | None:
        workers = list(self.followers)
        # With several, one's run may set a timer for another that has already been asked.
        for _ in workers:
            outlooks = [await worker.catch_up() for worker in workers]
        errors, self.handler_errors = self.handler_errors, []
        if errors and raise_errors:
            raise errors[0]
        return min((at for at in outlooks if at is not None), default=None) if workers else None


@asynccontextmanager
async def override(scheduler: Scheduler, now: MomentLike | None = None) -> AsyncIterator[FakeClock]:
    """Run an application's own scheduler on a memory store and a `FakeClock`, then put it back.

    The clock keeps the scheduler's calendar. The scheduler's real store is not touched.
    """
    clock = FakeClock()
    clock._zone = scheduler.timezone
    if now is not None:
        clock.instant = read_instant(now, scheduler.timezone)
    with scheduler._diverted(clock):
        await scheduler.start()
        try:
            yield clock
        finally:
            await scheduler.stop(grace="1s")
