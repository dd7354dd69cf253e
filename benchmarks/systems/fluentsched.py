"""fluentsched, on either store: the defaults, history included, but for `concurrency`."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta

from benchmarks.kinds import Kind, customers, handler_name
from benchmarks.systems.base import CONCURRENCY, Context, System
from fluentsched import Chain, Scheduler
from fluentsched.testing import FakeClock

SET_AGO = timedelta(days=30)


def setter(url: str) -> Scheduler:
    # It would warn that the new store has never had a worker.
    logging.getLogger("fluentsched").setLevel(logging.ERROR)
    return Scheduler(url, timezone="UTC")


class Adapter(System):
    async def open(self, *, create: bool) -> None:
        # It would warn that the new store has never had a worker.
        logging.getLogger("fluentsched").setLevel(logging.WARNING if self.note else logging.ERROR)
        self.scheduler = Scheduler(self.url, timezone="UTC", concurrency=CONCURRENCY, create=create)

        async def note(context: Context) -> None:
            self.note(context)

        for index in range(self.handlers):
            self.scheduler.handler(name=handler_name(index))(note)
        self.blocking = self.scheduler.sync
        await self.scheduler.get("any key")  # The first use connects.

    async def set(self, context: Context, due: datetime | None) -> None:
        await self._chain(due).call("note", context)

    async def set_many(self, contexts: list[Context], due: datetime | None) -> None:
        chain = self._chain(due)
        await self.scheduler.call_many((chain, "note", context) for context in contexts)

    async def set_each(self, timers: list[tuple[Context, datetime]]) -> None:
        at = self.scheduler.at
        await self.scheduler.call_many((at(due), "note", context) for context, due in timers)

    def set_blocking(self, context: Context, due: datetime | None) -> None:
        self.blocking.at(due).call("note", context)

    async def fill(self, kind: Kind, numbers: Sequence[int], now: datetime) -> None:
        """Repeats are set under a clock that stands in the past."""
        clock = FakeClock(now - SET_AGO) if kind.repeats else None
        scheduler = Scheduler(self.url, timezone="UTC", clock=clock)
        for first in range(0, len(numbers), kind.batch):
            await scheduler.call_many(
                (kind.chain(scheduler, each), kind.handler(each), {"user": each.number})
                for each in customers(numbers[first : first + kind.batch], now)
            )
            if clock:
                await clock.advance("1s")
        await scheduler.stop()

    async def start(self) -> None:
        await self.scheduler.start()

    async def stop(self) -> None:
        await self.scheduler.stop()

    def _chain(self, due: datetime | None) -> Chain:
        return self.scheduler.at(due) if due else self.scheduler.now()
