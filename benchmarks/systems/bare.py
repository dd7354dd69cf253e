"""The floor: the least that a durable timer takes, as a plain loop over a driver.

It commits a claim before a run and a history row after it, and callers that arrive together share
a commit. It has no keys, leases, retries or tasks.
"""

import asyncio
import json
import time
from abc import abstractmethod
from datetime import datetime

from benchmarks.systems.base import Context, System

Row = tuple[float, str]


class Bare(System):
    _waiting: list[Row] | None = None
    _is_stopping = False

    @abstractmethod
    async def insert(self, rows: list[Row]) -> None:
        """Store rows of due time and context, synced to disk."""

    @abstractmethod
    async def exchange(self, finished: list[int], now: float) -> list[tuple[int, str]]:
        """In one transaction, move these to history and claim ids and contexts that are due."""

    @abstractmethod
    async def next_due(self) -> float | None: ...

    async def set(self, context: Context, due: datetime | None) -> None:
        if self._waiting is None:
            self._waiting, self._commit = [], asyncio.create_task(self._insert_waiting())
        self._waiting.append(_row(context, due))
        await self._commit

    async def set_many(self, contexts: list[Context], due: datetime | None) -> None:
        await self.insert([_row(context, due) for context in contexts])

    async def set_each(self, timers: list[tuple[Context, datetime]]) -> None:
        await self.insert([_row(context, due) for context, due in timers])

    async def start(self) -> None:
        self._worker = asyncio.create_task(self._work())

    async def stop(self) -> None:
        self._is_stopping = True
        await self._worker

    async def _insert_waiting(self) -> None:
        rows, self._waiting = self._waiting, None
        await self.insert(rows)

    async def _work(self) -> None:
        finished: list[int] = []
        while finished or not self._is_stopping:
            claimed = await self.exchange(finished, time.time())
            for _, context in claimed:
                self.note(json.loads(context))
            finished = [number for number, _ in claimed]
            if not finished:
                due = await self.next_due()
                await asyncio.sleep(min(self.poll, due - time.time()) if due else self.poll)


def _row(context: Context, due: datetime | None) -> Row:
    return due.timestamp() if due else time.time(), json.dumps(context)
