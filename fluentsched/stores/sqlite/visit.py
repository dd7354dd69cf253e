"""Writing in the application's own transaction on a SQLite file.

It may hold the file's only write lock, so nothing here uses a connection of ours, even to migrate.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from fluentsched.runtime.clock import system_now
from fluentsched.stores import queries
from fluentsched.stores.guests import Execute, Guest, driver_errors, elsewhere
from fluentsched.stores.rows.reading import Roster, TimerRow
from fluentsched.stores.rows.setting import NewEvent, NewTimer
from fluentsched.stores.sqlite import events, schema, writes
from fluentsched.stores.verbs import Statement, Verb, drive

T = TypeVar("T")


class SqliteVisit:
    def __init__(self, path: str, guest: Guest) -> None:
        self._path = path
        self._guest = guest

    async def put(self, batches: Iterable[Sequence[NewTimer]], *, report: bool) -> list[TimerRow]:
        return await self._write(lambda execute: writes.put(execute, batches, report=report))

    async def remove(self, key: str) -> bool:
        return bool(await self._write(lambda execute: writes.remove(execute, [key])))

    async def publish(self, event: NewEvent) -> list[str]:
        return await self._write(lambda execute: events.publish(execute, [event]))

    async def perform(self, verb: Verb[T]) -> T:
        return await self._write(lambda execute: drive(verb(), partial(_answer, execute)))

    async def roster(self) -> Roster:
        return await self._do(
            lambda execute: queries.roster(lambda *query: execute(*query).fetchall(), system_now())
        )

    async def calendars(self, key: str | None) -> dict[str, str]:
        sql = "SELECT key, definition FROM fluentsched_calendars WHERE key = coalesce(?, key)"
        return await self._write(lambda execute: dict(execute(sql, (key,)).fetchall()))

    async def _write(self, work: Callable[[Execute], T]) -> T:
        def write(execute: Execute) -> T:
            # Where the driver begins transactions by itself it must do so before our savepoint,
            # whose release would otherwise commit.
            if not _lock(execute):
                self._create(execute)
                _lock(execute)
            with _savepoint(execute):
                _lock(execute)  # In autocommit, the first was let go at once.
                schema.migrate(execute, self._path)
                return work(execute)

        return await self._do(write)

    async def _do(self, work: Callable[[Execute], T]) -> T:
        def checked(execute: Execute) -> list[T]:
            (_, _, file), *_ = execute("PRAGMA database_list", ()).fetchall()
            is_ours = file and Path(self._path).exists() and Path(file).samefile(self._path)
            return [work(execute)] if is_ours else []

        with driver_errors():
            results = await self._guest.on_sqlite(checked)
        if not results:
            raise elsewhere(self._path)
        return results[0]

    def _create(self, execute: Execute) -> None:
        with _savepoint(execute):
            execute("CREATE TABLE fluentsched_lock (unused)", ())  # As `_lock`, with no table yet.
            execute("DROP TABLE fluentsched_lock", ())
            schema.migrate(execute, self._path)


def _answer(execute: Execute, statement: Statement) -> object:
    if statement.kind == "announce":
        return None  # Workers watch the file for every commit.
    result = execute(statement.sql, statement.parameters)
    return result.fetchall() if statement.kind == "fetch" else result.rowcount


def _lock(execute: Execute) -> bool:
    """Take the write lock by changing nothing, and say whether the file holds a store.

    SQLite waits for that lock only in a transaction that has not read yet, so this comes first.
    """
    try:
        execute("DELETE FROM fluentsched_meta WHERE 0", ())
    except Exception as error:  # Each library has a class of its own for this.
        if "no such table" not in str(error):
            raise
        return False
    return True


@contextmanager
def _savepoint(execute: Execute) -> Iterator[None]:
    """All or nothing, whether or not the application has a transaction open."""
    execute("SAVEPOINT fluentsched", ())
    try:
        yield
        execute("RELEASE fluentsched", ())
    except BaseException:
        with suppress(Exception):  # Some faults have rolled everything back already.
            execute("ROLLBACK TO fluentsched", ())
            execute("RELEASE fluentsched", ())
        raise
