"""Exporting a store and restoring it, both in flat memory."""

from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from typing import Protocol

from fluentsched.client.bulk_buffer import BulkBuffer
from fluentsched.client.store_client import StoreClient
from fluentsched.codec import export_lines
from fluentsched.errors import FluentschedError
from fluentsched.runtime.threads import pause
from fluentsched.stores.rows import (
    ON_EVENT,
    Backlog,
    Delivery,
    Dumped,
    Hold,
    NewTimer,
    Restoring,
    RunRow,
)


class Writable(Protocol):
    def write(self, text: str, /) -> object: ...


async def export(client: StoreClient, file: Writable, history: bool) -> int:
    count = 0

    def take(row: Dumped | Backlog | RunRow) -> None:
        nonlocal count
        for line in export_lines.write(row):
            file.write(line)
            count += 1

    await client.read(client.store.dump, take, history)
    return count


async def restore(client: StoreClient, lines: Iterable[str], zone: str) -> int:
    await client.ready_to_write()
    with closing(_Gathered(zone, client.now(), client.new_id)) as gathered:
        for number, line in enumerate(lines, start=1):
            if gathered.add(line, number):
                await pause(0)
        await client.write_alone(partial(client.store.restore, gathered.rows))
        return gathered.count


class _Gathered:
    """The lines of an export, read into what one transaction will store."""

    def __init__(self, zone: str, now: int, new_id: Callable[[], str]) -> None:
        self._zone = zone
        self._now = now
        self._new_id = new_id
        self._timers = BulkBuffer(NewTimer._make)
        self._holds = BulkBuffer(Hold._make)
        self._deliveries = BulkBuffer(Delivery._make)
        self._runs = BulkBuffer(RunRow._make)
        self._subscriptions: set[str] = set()
        self.rows = Restoring(self._timers, self._holds, self._deliveries, self._runs)

    @property
    def count(self) -> int:
        return self._timers.count + self._deliveries.count + self._runs.count

    def add(self, line: str, number: int) -> bool:
        """Says whether this is a good moment to let other tasks run."""
        line = line.removeprefix("\ufeff").strip()
        try:
            return bool(line) and self._add(line)
        except FluentschedError as error:
            ending = " Nothing" if str(error).endswith("?") else "; nothing"
            raise type(error)(f"line {number}: {error}{ending} was stored") from None

    def close(self) -> None:
        for buffer in (self._timers, self._holds, self._deliveries, self._runs):
            buffer.close()

    def _add(self, line: str) -> bool:
        record = export_lines.read_record(line)
        if "run_of" in record:
            return self._runs.add(export_lines.read_run(record, self._runs.count), len(line))
        if "backlog_of" in record:
            delivery = export_lines.read_delivery(record, self._subscriptions)
            return self._deliveries.add(delivery, len(line))
        timer, hold = export_lines.read_timer(record, self._zone, self._now, self._new_id())
        if timer.due == ON_EVENT:
            self._subscriptions.add(timer.key)
        if hold.paused or hold.failure:
            self._holds.add(hold, len(hold.failure or ""))
        return self._timers.add(timer, len(line))
