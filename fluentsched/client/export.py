"""Exporting a store and restoring it, both in flat memory."""

from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from io import IOBase
from typing import Any, Protocol

from fluentsched.client.bulk_buffer import BulkBuffer
from fluentsched.client.calendars import find, follow_calendar
from fluentsched.client.store_client import StoreClient
from fluentsched.codec import export_lines
from fluentsched.codec.calendars import UNNAMED, Resolved, check_opens, key_of, resolve
from fluentsched.codec.export_lines import Record
from fluentsched.errors import FluentschedError, ParseError
from fluentsched.runtime.threads import pause
from fluentsched.stores import export, history
from fluentsched.stores.expectations import Expectation
from fluentsched.stores.export import Dedupe, Delivery, Exported, ExportedFiring, Hold, Note, Starts
from fluentsched.stores.rows import Declared, NewTimer, RunRow, StoredCalendar
from fluentsched.timemath import to_datetime

# They are in the order of `export.Restoring`.
_KINDS: tuple[Any, ...] = (
    *(StoredCalendar, NewTimer, ExportedFiring, Hold, Delivery),
    *(Declared, Dedupe, Starts, Expectation, Note, RunRow),
)
_UNKEYED = ExportedFiring, Delivery, Starts, RunRow


class Writable(Protocol):
    def write(self, text: str, /) -> object: ...


async def write(client: StoreClient, file: Writable, with_history: bool) -> int:
    count = 0

    def take(row: Exported) -> None:
        nonlocal count
        for line in export_lines.write(row):
            file.write(line)
            count += 1

    def dump() -> None:
        file.write(export_lines.opening(history.kept_for(client.store)))
        export.dump(client.store, take, with_history=with_history)
        file.write(export_lines.CLOSING)

    await client.read(dump)
    if isinstance(file, IOBase):  # A file that is never closed may not be flushed at exit.
        await client.ask(file.flush)
    return count


async def restore(client: StoreClient, lines: Iterable[str], zone: str) -> int:
    await client.ready_to_write()
    with closing(_Reader(client, zone)) as reader:
        for number, line in enumerate(lines, start=1):
            if reader.add(line, number):
                await pause(0)
        reader.check_ended()
        # A shorter setting would prune the runs that this store was told to keep.
        is_open_to_change = reader.history and client.history is None
        if is_open_to_change and reader.history > (
            await client.ask(history.kept_for, client.store) or 0
        ):
            reader.buffers[Note].add(Note(history.SETTING, str(reader.history)))
        rows = export.Restoring(*reader.buffers.values())
        verb = partial(export.restore, client.store.sql, rows, client.now())
        await client.write_alone(partial(client.store.perform, "load", verb))
        for key in reader.calendars:
            await client.ask(follow_calendar, client, key)
        return reader.count


class _Reader:
    """It reads the lines of an export into what one transaction will store."""

    def __init__(self, client: StoreClient, zone: str) -> None:
        self.count = 0
        self.buffers = {
            kind: BulkBuffer[Any](kind._make, is_keyed=kind not in _UNKEYED) for kind in _KINDS
        }
        self.calendars: set[str] = set()
        self.history = 0
        self._began_at: int | None = None
        self._zone = zone
        self._now = client.now()
        self._client = client
        self._resolved: dict[str, Resolved] = {}
        self._subscriptions: set[str] = set()
        # One field tells each kind of line. A timer's has none of these.
        self._by_field: dict[str, Callable[[Record], tuple[Any, ...]]] = {
            "calendar": self._read_calendar,
            "run_of": export_lines.read_run,
            "failure_of": export_lines.read_failure,
            "request_of": export_lines.read_request,
            "backlog_of": partial(export_lines.read_delivery, subscriptions=self._subscriptions),
            "declaration_of": export_lines.read_declaration,
            "dedupe": export_lines.read_dedupe,
            "dedupe_sha256": export_lines.read_dedupe_digest,
            "rate_limit": export_lines.read_starts,
            "expectation_of": export_lines.read_expectation,
            "note": export_lines.read_note,
        }

    def add(self, line: str, number: int) -> bool:
        """Read a line, and return whether this is a good moment to let other tasks run."""
        if not (line := line.removeprefix("\ufeff").strip()):
            return False
        try:
            record = export_lines.read_record(line)
            if "export" in record:
                self._read_frame(record, number)
                return False
            readers = (read for field, read in self._by_field.items() if field in record)
            row = next(readers, self._read_timer)(record)
        except FluentschedError as error:
            ending = " Nothing" if str(error).endswith("?") else "; nothing"
            raise type(error)(f"line {number}: {error}{ending} was stored") from None
        if isinstance(row, ExportedFiring):
            row = row._replace(line=number)
        self.count += 1
        return self.buffers[type(row)].add(row, len(line))

    def check_ended(self) -> None:
        if self._began_at is not None:
            raise ParseError(f"{self._cut_short()}; nothing was stored")

    def close(self) -> None:
        for buffer in self.buffers.values():
            buffer.close()

    def _cut_short(self) -> str:
        return (
            f"the export that begins on line {self._began_at} is cut short; to import only a part "
            "of it, leave out that line"
        )

    def _read_frame(self, record: Record, number: int) -> None:
        begins, kept_for = export_lines.read_frame(record)
        if begins and self._began_at is not None:
            raise ParseError(self._cut_short())
        self._began_at = number if begins else None
        self.history = max(self.history, kept_for or 0)

    def _read_calendar(self, record: Record) -> StoredCalendar:
        calendar = export_lines.read_calendar(record)
        check_opens(*calendar, to_datetime(self._now, "UTC").date())
        self.calendars.add(calendar.key)
        self._resolved[calendar.key] = resolve(*calendar)
        return calendar

    def _read_timer(self, record: Record) -> NewTimer:
        timer, hold = export_lines.read_timer(
            record, self._zone, self._now, self._client.new_id(), self._find
        )
        if timer.kind == "subscription":
            self._subscriptions.add(timer.key)
        if any(hold[1:]):
            self.buffers[Hold].add(hold, len(hold.failure or ""))
        return timer

    def _find(self, name: str | None) -> Resolved:
        """The calendar of an earlier line comes before the store's."""
        if name is None:
            return UNNAMED
        if (key := key_of(name)) not in self._resolved:
            self._resolved[key] = find(self._client.store, name)
        return self._resolved[key]
