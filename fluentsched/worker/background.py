"""A worker on an event loop of its own, for programs that have none."""

import asyncio
import atexit
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

from fluentsched.stores.protocol import PATIENCE
from fluentsched.worker.lifecycle import Worker

GRACE_AT_EXIT = 5.0


def start_in_background(make: Callable[[], Worker]) -> Worker:
    made: Future[Worker] = Future()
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
