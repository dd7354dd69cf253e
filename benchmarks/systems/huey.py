"""huey on SQLite in WAL mode, keeping no results.

As with APScheduler, a process that only sets timers syncs each one, and a worker syncs nothing.
Its calls block and share one lock, so more threads, whether callers or workers, only slow it down.
Its scheduler looks for due tasks once a second, which is the shortest interval that it allows.
"""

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
