"""pgqueuer on asyncpg, with its default, durable tables.

It has a pool of ten connections, takes jobs 500 at a time, and has no cap on concurrency.
"""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import asyncpg
from pgqueuer import AsyncpgPoolDriver, Job, Queries, QueueManager

from benchmarks.systems.base import CONCURRENCY, Context, System


class Adapter(System):
    async def open(self, *, create: bool) -> None:
        pool = await asyncpg.create_pool(self.url, reset=_keep_session)
        self.queries = Queries(AsyncpgPoolDriver(pool))
        if create:
            await self.queries.install()

    async def set(self, context: Context, due: datetime | None) -> None:
        await self.queries.enqueue("note", json.dumps(context).encode(), 0, _delay(due))

    async def set_many(self, contexts: list[Context], due: datetime | None) -> None:
        payloads, count = [json.dumps(context).encode() for context in contexts], len(contexts)
        await self.queries.enqueue(["note"] * count, payloads, [0] * count, [_delay(due)] * count)

    async def set_each(self, timers: list[tuple[Context, datetime]]) -> None:
        payloads, now = [json.dumps(context).encode() for context, _ in timers], datetime.now(UTC)
        delays = [due - now for _, due in timers]
        await self.queries.enqueue(["note"] * len(timers), payloads, [0] * len(timers), delays)

    async def start(self) -> None:
        self.manager = QueueManager(self.queries)

        @self.manager.entrypoint("note")
        async def note(job: Job) -> None:
            self.note(json.loads(job.payload))

        self.worker = asyncio.create_task(
            self.manager.run(dequeue_timeout=timedelta(seconds=self.poll), batch_size=CONCURRENCY)
        )

    async def stop(self) -> None:
        self.manager.shutdown.set()
        await self.worker


async def _keep_session(connection: asyncpg.Connection) -> None:
    """By default the pool resets a connection after each use, which costs a round trip."""


def _delay(due: datetime | None) -> timedelta | None:
    return due - datetime.now(UTC) if due else None
