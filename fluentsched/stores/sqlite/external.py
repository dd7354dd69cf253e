"""Writing in the application's own transaction on a SQLite file.

It may hold the file's only write lock, so nothing here uses a connection of ours, even to migrate.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from fluentsched.stores.external import (
    Connection,
    Execute,
    ExternalTransaction,
    driver_errors,
    elsewhere,
)
from fluentsched.stores.sqlite import schema
from fluentsched.stores.sqlite.database import answer
from fluentsched.stores.sqlite.sql import SqliteSql
from fluentsched.stores.statements import Verb, drive

T = TypeVar("T")


class SqliteTransaction(ExternalTransaction):
    sql = SqliteSql()
    locks_the_store = True

    def __init__(self, path: str, connection: Connection) -> None:
        self._path = path
        self._connection = connection

    async def perform(self, verb: Verb[T]) -> T:
        return await self._write(lambda execute: drive(verb(), partial(answer, execute)))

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

        def checked(execute: Execute) -> list[T]:
            (_, _, file), *_ = execute("PRAGMA database_list", ()).fetchall()
            is_ours = file and Path(self._path).exists() and Path(file).samefile(self._path)
            if not is_ours:
                return []
            with _secure_delete(execute):
                return [write(execute)]

        with driver_errors():
            results = await self._connection.on_sqlite(checked)
        if not results:
            raise elsewhere(self._path)
        return results[0]

    def _create(self, execute: Execute) -> None:
        with _savepoint(execute):
            execute("CREATE TABLE fluentsched_lock (unused)", ())  # As `_lock`, with no table yet.
            execute("DROP TABLE fluentsched_lock", ())
            schema.migrate(execute, self._path)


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
def _secure_delete(execute: Execute) -> Iterator[None]:
    """Overwrite the rows that we delete or move, as our own connections do."""
    [(was,)] = execute("PRAGMA main.secure_delete", ()).fetchall()
    execute("PRAGMA main.secure_delete = ON", ()).fetchall()
    try:
        yield
    finally:
        execute(f"PRAGMA main.secure_delete = {('OFF', 'ON', 'FAST')[was]}", ()).fetchall()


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
