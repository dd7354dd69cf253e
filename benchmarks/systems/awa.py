"""awa, whose worker is in Rust, on its queue storage, which is the quicker of its two engines.

It has a pool of ten connections and takes jobs 500 at a time. A batch has one due time.
"""

from dataclasses import dataclass
from datetime import datetime

from awa import AsyncClient, Job

from benchmarks.systems.base import CONCURRENCY, Context, System


@dataclass
class Note:
    user: int


class Adapter(System):
    async def open(self, *, create: bool) -> None:
        self.client = AsyncClient(self.url)
        if create:
            await self.client.migrate()
            await self.client.install_queue_storage()

    async def set(self, context: Context, due: datetime | None) -> None:
        await self.client.insert(Note(**context), run_at=due)

    async def set_many(self, contexts: list[Context], due: datetime | None) -> None:
        await self.client.enqueue_many_copy([Note(**context) for context in contexts], run_at=due)

    async def start(self) -> None:
        @self.client.task(Note)
        async def note(job: Job) -> None:
            self.note({"user": job.args.user})

        poll = round(self.poll * 1e3)
        queue = {"name": "default", "max_workers": CONCURRENCY, "claim_batch_size": CONCURRENCY}
        await self.client.start([queue], poll_interval_ms=poll, promote_interval_ms=poll)

    async def stop(self) -> None:
        await self.client.shutdown()
