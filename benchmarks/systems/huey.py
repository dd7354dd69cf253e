"""huey on SQLite in WAL mode, keeping no results.

As with APScheduler, a process that only sets timers syncs each one, and a worker syncs nothing.
It delivers at most once: a task is deleted as it is taken, so a worker's death loses it.
Its calls block, so an awaiting caller makes them through `asyncio.to_thread`. They share one lock,
so more worker threads only slow it down.
Its scheduler looks for due tasks once a second, which is the shortest interval that it allows.
"""

import asyncio
from datetime import datetime

from huey import SqliteHuey

from benchmarks.systems.base import Context, System


class Adapter(System):
    async def open(self, *, create: bool) -> None:
        self.huey = SqliteHuey(filename=self.url, fsync=not self.may_skip_syncs, results=False)

        @self.huey.task()
        def note(context: Context) -> None:
            self.note(context)

        self.task = note

    async def set(self, context: Context, due: datetime | None) -> None:
        await asyncio.to_thread(self.set_blocking, context, due)

    async def set_many(self, contexts: list[Context], due: datetime | None) -> None:
        for context in contexts:
            self.set_blocking(context, due)

    def set_blocking(self, context: Context, due: datetime | None) -> None:
        if due:
            self.task.schedule((context,), eta=due)
        else:
            self.task(context)

    async def start(self) -> None:
        self.consumer = self.huey.create_consumer(
            periodic=False, initial_delay=self.poll, max_delay=self.poll
        )
        self.consumer.start()

    async def stop(self) -> None:
        self.consumer.stop(graceful=True)
