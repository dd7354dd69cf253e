"""Exporting a store and restoring it, both in flat memory."""

from collections.abc import Iterable
from contextlib import closing
from functools import partial
from typing import Protocol

from fluentsched.client.bulk_buffer import BulkBuffer
from fluentsched.client.calendars import find
from fluentsched.client.following import follow_calendar
from fluentsched.client.store_client import StoreClient
from fluentsched.codec import export_lines
from fluentsched.codec.calendars import UNNAMED, Resolved, check_opens, key_of, resolve
from fluentsched.errors import FluentschedError
from fluentsched.runtime.log import log
from fluentsched.runtime.threads import pause
from fluentsched.stores.protocol import Exported
from fluentsched.stores.rows.exports import Delivery, Dumped, Hold, Request, Restoring
from fluentsched.stores.rows.kinds import ON_EVENT
from fluentsched.stores.rows.reading import Failure, RunRow
from fluentsched.stores.rows.setting import NewTimer, StoredCalendar
from fluentsched.timemath import to_datetime


class Writable(Protocol):
    def write(self, text: str, /) -> object: ...


async def export(client: StoreClient, file: Writable, history: bool, failures: bool) -> int:
    """Failures and requests must be asked for: programs count on lines being timers and events."""
    count = left_out = 0

    def take(row: Exported) -> None:
        nonlocal count, left_out
        if not failures and isinstance(row, Failure | Request):
            left_out += 1
            return
        if not failures and isinstance(row, Dumped) and row.is_spent:
            return  # It stays only for its requests.
        for line in export_lines.write(row):
            file.write(line)
            count += 1

    await client.read(client.store.dump, take, history)
    if left_out:
        log.warning(
            "the export has no lines for open failures and requested runs (%d in all); "
            "ask for them with failures=True, or --failures",
            left_out,
        )
    return count


async def restore(client: StoreClient, lines: Iterable[str], zone: str) -> int:
    await client.ready_to_write()
    with closing(_Gathered(client, zone)) as gathered:
        for number, line in enumerate(lines, start=1):
            if gathered.add(line, number):
                await pause(0)
        await client.write_alone(partial(client.store.restore, gathered.rows))
        for calendar in gathered.rows.calendars:
            await client.ask(follow_calendar, client, calendar.key)
        return gathered.count


class _Gathered:
    """The lines of an export, read into what one transaction will store."""

    def __init__(self, client: StoreClient, zone: str) -> None:
        self._zone = zone
        self._now = client.now()
        self._client = client
        self._calendars: list[StoredCalendar] = []
        self._resolved: dict[str, Resolved] = {}
        self._timers = BulkBuffer(NewTimer._make)
        self._holds = BulkBuffer(Hold._make)
        self._deliveries = BulkBuffer(Delivery._make)
        self._runs = BulkBuffer(RunRow._make)
        self._failures = BulkBuffer(Failure._make)
        self._requests = BulkBuffer(Request._make)
        self._subscriptions: set[str] = set()
        self.rows = Restoring(
            self._timers,
            self._holds,
            self._deliveries,
            self._runs,
            self._calendars,
            self._failures,
            self._requests,
        )

    @property
    def count(self) -> int:
        lines = self._timers, self._deliveries, self._runs, self._failures, self._requests
        return len(self._calendars) + sum(buffer.count for buffer in lines)

    def add(self, line: str, number: int) -> bool:
        """Says whether this is a good moment to let other tasks run."""
        line = line.removeprefix("\ufeff").strip()
        try:
            return bool(line) and self._add(line)
        except FluentschedError as error:
            ending = " Nothing" if str(error).endswith("?") else "; nothing"
            raise type(error)(f"line {number}: {error}{ending} was stored") from None

    def close(self) -> None:
        for buffer in (
            self._timers,
            self._holds,
            self._deliveries,
            self._runs,
            self._failures,
            self._requests,
        ):
            buffer.close()

    def _add(self, line: str) -> bool:
        record = export_lines.read_record(line)
        if "calendar" in record:
            calendar = export_lines.read_calendar(record)
            check_opens(*calendar, to_datetime(self._now, "UTC").date())
            self._calendars.append(calendar)
            self._resolved[calendar.key] = resolve(*calendar)
            return True
        if "run_of" in record:
            return self._runs.add(export_lines.read_run(record, self._runs.count), len(line))
        if "failure_of" in record:
            return self._failures.add(export_lines.read_failure(record), len(line))
        if "request_of" in record:
            return self._requests.add(export_lines.read_request(record), len(line))
        if "backlog_of" in record:
            delivery = export_lines.read_delivery(record, self._subscriptions)
            return self._deliveries.add(delivery, len(line))
        timer, hold = export_lines.read_timer(
            record, self._zone, self._now, self._client.new_id(), self._find
        )
        if timer.due == ON_EVENT:
            self._subscriptions.add(timer.key)
        if hold.paused or hold.failure or hold.is_spent:
            self._holds.add(hold, len(hold.failure or ""))
        return self._timers.add(timer, len(line))

    def _find(self, name: str | None) -> Resolved:
        """That of an earlier line comes first."""
        if name is None:
            return UNNAMED
        if (key := key_of(name)) not in self._resolved:
            self._resolved[key] = find(self._client.store, name)
        return self._resolved[key]
