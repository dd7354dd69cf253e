"""A worker for each shard, on one loop. One whose store is down joins when that is back."""

import asyncio
from collections.abc import Collection, Mapping
from concurrent.futures import Future

from fluentsched.client.membership import Misplaced
from fluentsched.errors import StoreError
from fluentsched.runtime.log import log
from fluentsched.runtime.threads import call_on
from fluentsched.worker.outage import Outage
from fluentsched.worker.service import Service

RETRY_SECONDS = 1.0

_SLOW_START_SECONDS = 1.0
"""Once one shard has started, `started` waits no longer than this for the rest."""


class Crew:
    """Starts on the running loop when it is made. It cannot be started again once stopped."""

    def __init__(self, services: Mapping[str, Service]) -> None:
        self.started: Future[None] = Future()
        self.stopped: Future[None] = Future()
        self.services = services
        self.left: set[str] = set()
        """The shards whose workers it has seen end, as by a `stop` of their own."""
        self._loop = asyncio.get_running_loop()
        self._is_stopping = False
        self._wake = asyncio.Event()
        self._first_tries: dict[str, Exception | None] = {}
        self.task = self._loop.create_task(self._live(), name="fluentsched-shards")

    @property
    def is_working(self) -> bool:
        return not (self._is_stopping or self.stopped.done() or self._loop.is_closed())

    def stop(self, grace: float) -> None:
        """Begin to stop, from any thread. `stopped` says when it is over."""
        self._is_stopping = True
        call_on(self._loop, self._wake.set)
        for service in self.services.values():
            if service.worker is not None:
                service.worker.stop(grace)

    async def _live(self) -> None:
        try:
            await asyncio.gather(*map(self._work, self.services))
        finally:
            self._announce()
            self.stopped.set_result(None)

    async def _work(self, name: str) -> None:
        service, outage = self.services[name], Outage(name)
        while not self._is_stopping:
            try:
                await service.start()
            except Exception as error:
                self._note_try(name, error)
                if not self._is_stopping:
                    outage.failed("start", "could not start, and will keep trying", error)
                alarm = asyncio.create_task(self._wake.wait())
                await asyncio.wait([alarm], timeout=RETRY_SECONDS)
                alarm.cancel()
                continue
            outage.succeeded("start")
            self._note_try(name, None)
            if worker := service.worker:
                if self._is_stopping and worker.is_working:  # It was made just after `stop` looked.
                    worker.stop(0)
                if worker.task.get_loop() is self._loop:
                    worker.stopped.add_done_callback(lambda _: self.left.add(name))
                    await asyncio.wait([worker.task])
            return

    def _note_try(self, name: str, error: Exception | None) -> None:
        if self.started.done():
            return
        tries = self._first_tries
        tries[name] = error
        is_down = isinstance(error, StoreError) and not isinstance(error, Misplaced)
        if error is not None and not is_down:
            self._refuse(error)
        elif len(tries) < len(self.services):
            if error is None:
                self._loop.call_later(_SLOW_START_SECONDS, self._go_on_without_the_slow)
        elif all(tries.values()):
            self._refuse(failure_of(tries))
        else:
            self._announce()

    def _go_on_without_the_slow(self) -> None:
        if not self.started.done():
            slow = ", ".join(repr(name) for name in self.services if name not in self._first_tries)
            log.info("going on while these shards start: %s", slow)
            self._announce()

    def _announce(self) -> None:
        if not self.started.done():
            self.started.set_result(None)

    def _refuse(self, error: Exception) -> None:
        self.stop(0)
        self.started.set_exception(error)


def failure_of(errors: Mapping[str, object], done: Collection[str] = ()) -> StoreError:
    """One error that names each shard that had one, and those that did their part."""
    causes = "; ".join(f"shard {name!r}: {error}" for name, error in sorted(errors.items()))
    if done:
        names = ", ".join(map(repr, done))
        return StoreError(f"it was done in {names}, but not in {causes}", maybe_stored=True)
    maybe_stored = any(getattr(error, "maybe_stored", False) for error in errors.values())
    return StoreError(causes, maybe_stored=maybe_stored)
