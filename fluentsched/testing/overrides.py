"""Lending an application's scheduler to a test, with or without async."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import (
    AsyncContextDecorator,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    contextmanager,
)
from functools import partial
from typing import TYPE_CHECKING, Any

from fluentsched.errors import ChainError
from fluentsched.runtime.threads import HostThread
from fluentsched.scheduler import Scheduler
from fluentsched.shards import Shards, SyncShards
from fluentsched.sync import SyncScheduler
from fluentsched.syntax import DurationLike, MomentLike
from fluentsched.testing.fake_clock import FakeClock
from fluentsched.testing.memory_store import MemoryStore
from fluentsched.worker.lifecycle import RunningWorker

if TYPE_CHECKING:
    from pendulum import DateTime

_GRACE_SECONDS = 1


def override(
    scheduler: Scheduler | SyncScheduler | Shards | SyncShards, now: MomentLike | None = None
) -> "Override":
    """Run an application's own scheduler on a memory store and a fake clock, then put it back.

    `async with` gives a `FakeClock`, and a plain `with` gives a `SyncClock`. The clock keeps the
    scheduler's calendar. The scheduler's real store is not touched. Shards get a store each.
    """
    return Override(scheduler.sync.aio, now)


class SyncClock:
    """A `FakeClock` without `await`. Handlers run only while it moves, plain ones in its thread."""

    def __init__(
        self, clock: FakeClock, host: HostThread, stores: list[MemoryStore], worker: RunningWorker
    ) -> None:
        self._clock = clock
        self._host = host
        self._stores = stores
        self._loop = worker.task.get_loop()

    def now(self) -> "DateTime":
        """Where the clock stands."""
        return self._clock.now()

    def advance(self, duration: DurationLike, *, raise_errors: bool = True) -> None:
        """Run every firing on the way, in order, each at its own time.

        Stops at the first handler that fails and raises its error, unless told not to.
        """
        self._move(partial(self._clock.advance, duration, raise_errors=raise_errors))

    def jump(self, duration: DurationLike, *, raise_errors: bool = True) -> None:
        """Downtime: move the time first, then run what is due."""
        self._move(partial(self._clock.jump, duration, raise_errors=raise_errors))

    def __repr__(self) -> str:
        return f"<SyncClock at {self.now()}>"

    def _move(self, move: Callable[[], Coroutine[Any, Any, None]]) -> None:
        if self._host.is_dismissed:
            raise ChainError("this clock's `with override` block has ended")
        errors: list[BaseException] = []

        def keep_all() -> None:
            """In a `TestCase` nothing commits, so what still stands by now is taken to have."""
            for store in self._stores:
                store.journal.keep_all()

        async def moved() -> None:
            try:
                await move()
            except BaseException as error:  # A handler's `SystemExit` would end the worker's loop.
                errors.append(error)

        def begin() -> Future[None]:
            keep_all()
            return asyncio.run_coroutine_threadsafe(moved(), self._loop)

        self._host.serve(begin)
        keep_all()
        if errors:
            raise errors[0]

    def _before_waiting(self, method: str) -> None:
        if self._host.is_current:
            self.advance("0s", raise_errors=False)
        elif not self._host.is_serving:
            raise ChainError(
                f"{method} would never end here, since under `with override` "
                "handlers run only while the test moves the clock"
            )


class Override(AsyncContextDecorator):
    """What `override` returns."""

    def __init__(self, scheduler: Scheduler | Shards, now: MomentLike | None) -> None:
        self._scheduler = scheduler
        self._now = now
        self._stack = ExitStack()
        self._async_stack = AsyncExitStack()

    def __enter__(self) -> SyncClock:
        return self._stack.enter_context(_in_this_thread(self._scheduler, self._clock()))

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    async def __aenter__(self) -> FakeClock:
        lent = _on_this_loop(self._scheduler, self._clock())
        return await self._async_stack.enter_async_context(lent)

    async def __aexit__(self, *_: object) -> None:
        await self._async_stack.aclose()

    def _clock(self) -> FakeClock:
        return FakeClock(self._now, timezone=self._scheduler.timezone)


def _members(lent: Scheduler | Shards) -> list[Scheduler]:
    return list(lent.values()) if isinstance(lent, Shards) else [lent]


@asynccontextmanager
async def _on_this_loop(lent: Scheduler | Shards, clock: FakeClock) -> AsyncIterator[FakeClock]:
    with ExitStack() as diversions:
        for scheduler in _members(lent):
            diversions.enter_context(scheduler._diverted(clock))
        await lent.start()
        try:
            for scheduler in _members(lent):  # `Shards.start` does not wait for a slow one.
                await scheduler.start()
            yield clock
        finally:
            await lent.stop(grace=f"{_GRACE_SECONDS}s")


@contextmanager
def _in_this_thread(lent: Scheduler | Shards, clock: FakeClock) -> Iterator[SyncClock]:
    host = HostThread()
    stores = {scheduler: MemoryStore(host.turnstile) for scheduler in _members(lent)}
    with ExitStack() as diversions:
        for scheduler, store in stores.items():
            diversions.enter_context(scheduler._diverted(clock, store))
            scheduler._client.host = host
        lent.sync.start()
        for scheduler in stores:  # `Shards.start` does not wait for a slow one.
            scheduler.sync.start()
        workers = [worker for scheduler in stores if (worker := scheduler._service.worker)]
        sync_clock = SyncClock(clock, host, list(stores.values()), workers[0])
        for scheduler in stores:
            scheduler._client.check_may_block = sync_clock._before_waiting
        try:
            yield sync_clock
        finally:
            for store, worker in zip(stores.values(), workers, strict=True):
                store.watcher.close()
                store.journal.keep_all()
                worker.stop(_GRACE_SECONDS)
            host.dismiss()
            for worker in workers:
                worker.stopped.result()
