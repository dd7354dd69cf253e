"""What a handler's `run` can ask of its worker while the attempt lasts."""

import asyncio
import json
import threading
from collections.abc import Awaitable, Coroutine
from functools import partial
from typing import Any, NamedTuple, TypeVar

from fluentsched.client.store_client import StoreClient
from fluentsched.codec.context import to_json
from fluentsched.errors import Conflict
from fluentsched.runtime.threads import run_blocking
from fluentsched.stores import workers
from fluentsched.worker.attempt import Attempt

T = TypeVar("T")


class LiveRun(NamedTuple):
    attempt: Attempt
    client: StoreClient
    worker_stopping: threading.Event

    def is_cancelled(self) -> bool:
        return self.attempt.is_cancelled()

    def is_stopping(self) -> bool:
        return self.worker_stopping.is_set()

    def is_last_attempt(self) -> bool:
        return self.attempt.firing.would_give_up(self.attempt.handler.limits, self.client.now())

    def progress(self) -> Any:
        return self.attempt.progress

    def set_progress(self, value: Any) -> Awaitable[None] | None:
        return as_the_caller_can(self._store_progress(to_json(value, "progress")))

    async def _store_progress(self, text: str) -> None:
        client, claim = self.client, self.attempt.firing.claim
        stored = None if text == "null" else text
        verb = partial(workers.set_progress, client.store.sql, claim, stored, client.now())
        if not await client.perform(verb, claim.key):
            raise Conflict(
                f"this run of timer {claim.key!r} has ended or lost its claim, "
                "so its progress was not stored"
            )
        self.attempt.progress = json.loads(text)


def as_the_caller_can(coroutine: Coroutine[Any, Any, T]) -> Awaitable[T] | T:
    """Decided at the call, since a plain decorator may hide an async function."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return coroutine
    return run_blocking(coroutine)
