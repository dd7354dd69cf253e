"""A test's memory store, which takes back what was written in a transaction that is rolled back.

A write takes effect at once. While any is open, the store keeps a copy of itself from before it and
the statements since, so that it can go back and repeat those that still stand.
"""

import sqlite3
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import copy
from functools import partial
from typing import Any, TypeVar, cast

from fluentsched.stores.external import Connection, Execute, ExternalTransaction, driver_errors
from fluentsched.stores.rows import Exchange, Exchanged
from fluentsched.stores.sqlite.database import MEMORY, Database, Work
from fluentsched.stores.sqlite.external import SqliteTransaction
from fluentsched.stores.sqlite.store import SqliteStore
from fluentsched.testing.transactions import Watcher, Write

T = TypeVar("T")


class MemoryStore(SqliteStore):
    def __init__(self, turnstile: AbstractContextManager[object]) -> None:
        super().__init__(MEMORY)
        self._turnstile = turnstile
        self._database = self.journal = _Journal()
        self.watcher = Watcher(self.journal.review)

    def external(self, connection: Connection) -> ExternalTransaction:
        return _Transaction(self, connection)

    def exchange(self, turn: Exchange) -> Exchanged:
        with self._turnstile:
            return super().exchange(turn)


class _Transaction(SqliteTransaction):
    def __init__(self, store: MemoryStore, connection: Connection) -> None:
        super().__init__(MEMORY, connection)
        self._store = store

    async def _write(self, work: Callable[[Execute], T]) -> T:
        with driver_errors():
            write = await self._store.watcher.join(self._connection)
        return self._store.journal.record(lambda db: work(db.execute), write)


class _Recording:
    """A transaction's statements, and the application's write that they stand or fall with."""

    def __init__(self, write: Write | None) -> None:
        self.write = write
        self.statements: list[tuple[str, Any]] = []

    @property
    def fate(self) -> str:
        return self.write.fate if self.write else "kept"

    def make(self, work: Work[T], db: sqlite3.Connection) -> T:
        self._db = db
        self.statements.clear()
        return work(cast(sqlite3.Connection, self))

    def execute(self, sql: str, parameters: Any = ()) -> sqlite3.Cursor:
        cursor = self._db.execute(sql, parameters)
        self.statements.append((sql, copy(parameters)))
        return cursor

    def repeat(self, db: sqlite3.Connection) -> None:
        for sql, parameters in self.statements:
            db.execute(sql, parameters).fetchall()


class _Journal(Database):
    def __init__(self) -> None:
        super().__init__(MEMORY, create=True)
        self._lock = threading.RLock()
        self._before: sqlite3.Connection | None = None
        self._since: list[_Recording] = []

    def write(self, work: Work[T], *, synced: bool) -> T:
        return self.record(work, None)

    def glance(self, work: Work[T]) -> T:
        with self._lock:
            return super().glance(work)

    def record(self, work: Work[T], write: Write | None) -> T:
        with self._lock:
            if write and not self._before:
                self._before = sqlite3.connect(MEMORY, check_same_thread=False)
                self.glance(partial(_copy, to=self._before))
            recording = _Recording(write)
            result = super().write(partial(recording.make, work), synced=False)
            if self._before:
                self._since.append(recording)
            return result

    def review(self) -> None:
        """A transaction or a savepoint has ended."""
        with self._lock:
            standing = [each for each in self._since if each.fate != "undone"]
            if self._before and len(standing) < len(self._since):
                self.glance(self._before.backup)
                self._since = standing
                for recording in standing:
                    super().write(recording.repeat, synced=False)
            if all(each.fate == "kept" for each in standing):
                self.keep_all()

    def keep_all(self) -> None:
        """Count every open write as committed."""
        with self._lock:
            if self._before:
                self._before.close()
            self._before, self._since = None, []


def _copy(db: sqlite3.Connection, to: sqlite3.Connection) -> None:
    db.backup(to)
