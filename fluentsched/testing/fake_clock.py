"""A clock that moves only when told to, and takes the real worker along."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fluentsched.runtime.clock import Clock, system_now
from fluentsched.syntax import (
    DurationLike,
    MomentLike,
    ZoneLike,
    read_duration,
    read_instant,
    read_zone,
)
from fluentsched.timemath import add, to_datetime

if TYPE_CHECKING:
    from pendulum import DateTime


class FakeClock(Clock):
    """Stands at `now`, by default the real time, and counts days and months in `timezone`."""

    def __init__(self, now: MomentLike | None = None, *, timezone: ZoneLike = "UTC") -> None:
        self._zone = read_zone(timezone)
        super().__init__(system_now() if now is None else read_instant(now, self._zone))

    def now(self) -> DateTime:
        """Where the clock stands."""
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
