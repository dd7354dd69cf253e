"""Sources of events, which run for as long as a worker does."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Protocol

from fluentsched.handlers.registry import Feed
from fluentsched.runtime.log import log
from fluentsched.stores.store import PATIENCE


class EventSource(Protocol):
    """Two with the same `repr` are the same source."""

    async def feed(self, scheduler: Any, ready: asyncio.Event) -> None:
        """Publish until cancelled. Set `ready` after the first attempt to connect."""


class Sources:
    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._ready: list[asyncio.Event] = []
        self._is_over = False

    def start(self, feeds: Mapping[str, Feed]) -> None:
        """Start those that have not been started."""
        for name, feed in feeds.items():
            if name not in self._tasks and not self._is_over:
                self._ready.append(ready := asyncio.Event())
                self._tasks[name] = asyncio.create_task(_run(name, feed, ready))

    async def ready(self) -> None:
        """So that what happens once `start()` has returned is heard."""
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                for ready in self._ready:
                    await ready.wait()

    def stop(self) -> list[asyncio.Task[None]]:
        self._is_over = True
        for task in self._tasks.values():
            task.cancel()
        return list(self._tasks.values())


async def _run(name: str, feed: Feed, ready: asyncio.Event) -> None:
    try:
        await feed(ready)
    except Exception:
        log.exception("no longer listening to %s", name)
    finally:
        ready.set()
