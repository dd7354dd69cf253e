"""Starting and stopping a scheduler's worker, on the caller's loop or on one of its own."""

from __future__ import annotations

import asyncio
import atexit
import os
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Protocol, TypeVar

from fluentsched.client.caller import note_cause
from fluentsched.client.store_client import StoreClient
from fluentsched.errors import ChainError
from fluentsched.handlers.registry import Registry
from fluentsched.runtime.clock import SECOND
from fluentsched.runtime.signals import on_signals
from fluentsched.runtime.threads import follow, is_blocking
from fluentsched.stores.external import ExternalTransaction
from fluentsched.stores.store import PATIENCE
from fluentsched.syntax import DurationLike, read_duration
from fluentsched.worker import stragglers
from fluentsched.worker.declarations import Declarer
from fluentsched.worker.settings import Settings

if TYPE_CHECKING:
    from fluentsched.worker.lifecycle import RunningWorker

GRACE_AT_EXIT = 5.0
GRACE_SECONDS = 30

_started_in_ipython: dict[str, Service] = {}

# It is registered this early so that it runs late, just before the handlers' threads end.
atexit.register(stragglers.give_up)


class Stoppable(Protocol):
    task: asyncio.Task[None]
    stopped: Future[None]

    def stop(self, grace: float) -> None: ...


W = TypeVar("W", bound=Stoppable)


class Service:
    may_start = True
    """It is false in a handler's process, which may import a module that starts a worker."""

    def __init__(
        self, url: str, client: StoreClient, registry: Registry, settings: Settings
    ) -> None:
        self.worker: RunningWorker | None = None
        self._url = url
        self._client = client
        self._registry = registry
        self._declarer = Declarer(client)
        client.check_may_block = self.check_not_held_up
        self._settings = settings
        self._starting = threading.Lock()

    @property
    def is_working(self) -> bool:
        return self.worker is not None and self.worker.is_working

    async def start(self) -> None:
        if not self.may_start:
            return
        if _is_in_ipython():
            # Running a set-up cell again makes a new scheduler, and leaves no name for the old.
            earlier = _started_in_ipython.get(self._url, self)
            _started_in_ipython[self._url] = self
            if earlier is not self:
                await earlier.stop("1s")
        with self._starting:
            worker = running = self.worker
            if worker is None or not worker.is_working:
                worker = start_in_background(self._make) if is_blocking() else self._make()
                self.worker = worker
        await follow(worker.started)
        if worker is not running:
            note_cause(worker.started_at)

    async def stop(self, grace: DurationLike) -> None:
        seconds = read_duration(grace).nominal_micros / SECOND
        if self.is_left_to_the_test():
            return
        if (worker := self.worker) is not None:
            worker.stop(seconds)
            if worker.waits_for_the_caller:
                return
            await follow(worker.stopped)
        await self._client.close()

    async def serve(self) -> None:
        self.check_not_held_up("serve")
        requests = 0

        def heed(more: int = 1) -> None:
            nonlocal requests
            requests += more
            if requests and self.worker is not None:
                self.worker.stop(GRACE_SECONDS if requests == 1 else 0)

        with on_signals(heed):
            try:
                await self.start()
                heed(0)  # A signal may have come before there was a worker.
                if self.worker is not None:
                    await follow(self.worker.stopped)
            finally:
                await self.stop(f"{GRACE_SECONDS}s")

    def ready_to_publish(self, external: ExternalTransaction | None) -> Awaitable[None]:
        """An event reaches only stored subscriptions, and no worker may have stored ours yet."""
        if self.worker is not None and self.worker.started.done() and self.worker.is_working:
            return self._client.ready_to_write()
        return self._declarer.subscribe(self._registry.declarations, external)

    def check_not_held_up(self, method: str) -> None:
        if self.worker is not None and self.worker.is_working and self.worker.is_held_up:
            raise ChainError(f"sync.{method} would block the worker's loop; await {method} instead")

    def _make(self) -> RunningWorker:
        from fluentsched.worker.lifecycle import RunningWorker  # Many programs only set timers.

        return RunningWorker(self._client, self._registry, self._settings)

    def is_left_to_the_test(self) -> bool:
        """An application that a test client starts and stops must not end `override`'s worker."""
        if not (self._client.is_overridden and self.worker and self.worker.is_working):
            return False
        if self._client.host is not None:
            return True
        return not is_blocking() and asyncio.get_running_loop() is not self.worker.task.get_loop()

    def handlers_changed(self) -> None:
        if self.worker is not None:
            self.worker.handlers_changed()

    def feeds_changed(self) -> None:
        if self.worker is not None:
            self.worker.feeds_changed()


def _is_in_ipython() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and ipython.get_ipython() is not None


def start_in_background(make: Callable[[], W]) -> W:
    made: Future[W] = Future()
    process = os.getpid()

    def stop_at_exit() -> None:
        if os.getpid() == process:
            made.result().stop(GRACE_AT_EXIT)
            wait([made.result().stopped], GRACE_AT_EXIT + PATIENCE)

    async def live() -> None:
        try:
            made.set_result(make())
        except Exception as error:
            made.set_exception(error)
            return
        # Otherwise its runs would wait out a lease, and count as deaths.
        atexit.register(stop_at_exit)
        try:
            await made.result().task
        finally:
            atexit.unregister(stop_at_exit)

    threading.Thread(target=asyncio.run, args=[live()], name="fluentsched", daemon=True).start()
    return made.result()
