"""Writing in the application's own transaction, whichever library has it. None is imported.

Statements go through the object that we were given, never around it to its driver, so that its
transaction is begun as it would be for the application's own writes.
"""

import inspect
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, closing, contextmanager
from functools import partial
from typing import Any, Protocol, TypeVar

from fluentsched.errors import ChainError, FluentschedError, StoreError
from fluentsched.stores import timers
from fluentsched.stores.rows import NewEvent, NewTimer, TimerRow
from fluentsched.stores.statements import Sql, Verb

T = TypeVar("T")


class Result(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchall(self) -> list[Any]: ...


Execute = Callable[[str, Sequence[Any] | Mapping[str, Any]], Result]


class ExternalTransaction(ABC):
    """The store's writes, made in the application's transaction and on its thread."""

    sql: Sql
    locks_the_store = False
    """Whether it may keep every other connection from writing."""

    @abstractmethod
    async def perform(self, verb: Verb[T]) -> T: ...

    async def put(
        self, batches: Iterable[Sequence[NewTimer]], now: int, *, report: bool
    ) -> list[TimerRow]:
        return await self.perform(partial(timers.put, self.sql, batches, now, report=report))

    async def publish(self, event: NewEvent) -> list[str]:
        return await self.perform(partial(self.sql.publish, [event]))


class Connection:
    """The application's connection. Each kind does the methods that its databases call for."""

    def __init__(self, connection: Any, library: str = "sqlite3") -> None:
        self._connection = connection
        self.library = library

    async def connection(self) -> Any:
        """The library's own connection, behind any session or proxy."""
        return self._connection

    @property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self._connection.close)

    async def on_sqlite(self, work: Callable[[Execute], T]) -> T | None:
        """Do blocking work with it. None if it leads to another kind of database."""
        return None

    async def on_postgres(self, sql: str, *arguments: object) -> Any:
        """The one value of a statement with `{}` for each argument. None if there is no row,
        or if it leads to another kind of database.
        """
        return None


class _Sqlite3(Connection):
    async def on_sqlite(self, work: Callable[[Execute], T]) -> T | None:
        with closing(self._connection.cursor()) as cursor:
            cursor.row_factory = None
            return work(cursor.execute)


class _Asyncpg(Connection):
    async def on_postgres(self, sql: str, *arguments: object) -> Any:
        return await self._connection.fetchval(_marked(sql, arguments, numbered=True), *arguments)


class _Psycopg(Connection):
    async def on_postgres(self, sql: str, *arguments: object) -> Any:
        cursor = self._connection.cursor()
        try:
            await self._execute(cursor, sql, arguments)
            row = await _result(cursor.fetchone()) if cursor.description else None
        finally:
            await _result(cursor.close())
        return next(iter(row.values() if isinstance(row, Mapping) else row or ()), None)

    async def _execute(self, cursor: Any, sql: str, arguments: Sequence[object]) -> None:
        # A raw cursor, from the connection's `cursor_factory`, takes the server's own marks.
        is_raw = _is_a(cursor, "RawCursor") or _is_a(cursor, "AsyncRawCursor")
        await _result(cursor.execute(_marked(sql, arguments, numbered=is_raw), arguments))


class _Psycopg3(_Psycopg):
    async def _execute(self, cursor: Any, sql: str, arguments: Sequence[object]) -> None:
        cursor.row_factory = lambda _: tuple
        async with AsyncExitStack() as stack:
            # In a pipeline the result comes later. The end of a nested one waits for it.
            if self._connection.pgconn.pipeline_status:
                enter = stack.enter_async_context if self.is_async else stack.enter_context
                await _result(enter(self._connection.pipeline()))
            await super()._execute(cursor, sql, arguments)


class _Django(_Psycopg):
    async def connection(self) -> Any:
        return self._connection.cursor.__self__

    async def on_sqlite(self, work: Callable[[Execute], T]) -> T | None:
        if self._connection.vendor != "sqlite":
            return None
        # Its cursors rewrite placeholders. It has begun its transaction on the driver itself.
        self._connection.ensure_connection()
        self._connection.validate_no_broken_transaction()
        return await _Sqlite3(self._connection.connection).on_sqlite(work)

    async def on_postgres(self, sql: str, *arguments: object) -> Any:
        if self._connection.vendor != "postgresql":
            return None
        return await super().on_postgres(sql, *arguments)


class _SqlAlchemy(Connection):
    async def connection(self) -> Any:
        connection = await self._connected()
        return getattr(connection, "sync_connection", connection)

    async def on_sqlite(self, work: Callable[[Execute], T]) -> T | None:
        return await self._on("sqlite", lambda connection: work(connection.exec_driver_sql))

    async def on_postgres(self, sql: str, *arguments: object) -> Any:
        def query(connection: Any) -> Any:
            numbered = connection.dialect.paramstyle == "numeric_dollar"
            result = connection.exec_driver_sql(
                _marked(sql, arguments, numbered=numbered), arguments
            )
            return result.scalar() if result.returns_rows else None

        return await self._on("postgresql", query)

    async def _connected(self) -> Any:
        is_session = not hasattr(self._connection, "exec_driver_sql")
        return await _result(self._connection.connection()) if is_session else self._connection

    async def _on(self, dialect: str, work: Callable[[Any], T]) -> T | None:
        connection = await self._connected()
        if connection.dialect.name != dialect:
            return None
        return (
            await connection.run_sync(work) if hasattr(connection, "run_sync") else work(connection)
        )


# The library, and what tells its connections from its pools and engines.
_KINDS: dict[tuple[str, str], type[Connection]] = {
    ("asyncpg", "is_in_transaction"): _Asyncpg,
    ("psycopg", "commit"): _Psycopg3,
    ("psycopg2", "commit"): _Psycopg,
    ("django", "vendor"): _Django,
    ("sqlalchemy", "commit"): _SqlAlchemy,
}


def adapt(connection: object) -> Connection:
    if isinstance(connection, sqlite3.Connection):
        return _Sqlite3(connection)
    libraries = {kind.__module__.partition(".")[0] for kind in type(connection).__mro__}
    for (library, mark), kind in _KINDS.items():
        if library in libraries and hasattr(connection, mark):
            return kind(connection, library)
    raise ChainError(
        "connection= takes a connection or session of sqlite3, asyncpg, psycopg, SQLAlchemy or "
        f"Django, not an object of type {type(connection).__name__}"
    )


def elsewhere(location: str) -> StoreError:
    return StoreError(f"connection= leads to another database than the scheduler's, {location}")


@contextmanager
def driver_errors() -> Iterator[None]:
    try:
        yield
    except FluentschedError:
        raise
    except Exception as error:
        if _is_a(error, "SynchronousOnlyOperation"):
            raise ChainError(
                "Django forbids its connection on an event loop; use scheduler.sync, without "
                "await, in a plain function, which async code can call through sync_to_async"
            ) from error
        cause = str(error).partition("\n")[0]
        raise StoreError(f"connection= failed: {cause}; roll its transaction back") from error


def _marked(sql: str, arguments: Sequence[object], *, numbered: bool) -> str:
    if numbered:
        return sql.format(*(f"${index + 1}" for index in range(len(arguments))))
    return sql.replace("%", "%%").format(*["%s"] * len(arguments))


def _is_a(value: object, name: str) -> bool:
    return any(kind.__name__ == name for kind in type(value).__mro__)


async def _result(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
