"""Hearing how the application's transactions end, for a test's store that is no part of them.

It listens and never asks, since by then a connection may be closed, or in use on another thread.
"""

import re
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, Literal

from fluentsched.stores.external import Connection


class Write:
    """One of our writes in the application's transaction."""

    fate: Literal["open", "kept", "undone"] = "open"


class Transactions:
    """One connection's open writes. A savepoint that it has not heard of is older than them all."""

    def __init__(self, on_end: Callable[[], None]) -> None:
        self._on_end = on_end
        self._writes: list[Write] = []
        self._savepoints: list[tuple[str | None, int]] = []

    def write(self) -> Write:
        self._writes.append(write := Write())
        return write

    def savepoint(self, name: str | None = None) -> None:
        self._savepoints.append((name, len(self._writes)))

    def release(self, name: str | None = None) -> None:
        del self._savepoints[max(self._depth(name) - 1, 0) :]

    def roll_back_to(self, name: str | None = None) -> None:
        del self._savepoints[self._depth(name) :]
        self._end("undone", self._savepoints[-1][1] if self._savepoints else 0)

    def commit(self) -> None:
        self._savepoints.clear()
        self._end("kept", 0)

    def roll_back(self) -> None:
        self._savepoints.clear()
        self._end("undone", 0)

    def hear(self, sql: str) -> None:
        if not (match := _CONTROL.match(sql)):
            return
        verb, name = match["verb"].upper(), match["name"] and match["name"].lower()
        if verb == "SAVEPOINT":
            self.savepoint(name)
        elif verb == "RELEASE":
            self.release(name)
        elif verb != "ROLLBACK":
            self.commit()  # Before a BEGIN, releasing the outermost savepoint may have done so.
        elif name:
            self.roll_back_to(name)
        else:
            self.roll_back()

    def _depth(self, name: str | None) -> int:
        depths = (at for at, (each, _) in enumerate(self._savepoints, 1) if each == name)
        return max(depths, default=0)

    def _end(self, fate: Literal["kept", "undone"], first: int) -> None:
        ended, self._writes[first:] = self._writes[first:], []
        for write in ended:
            if write.fate == "open":
                write.fate = fate
        self._on_end()


_CONTROL = re.compile(
    r"""\s*(?P<verb>BEGIN|COMMIT|END|ROLLBACK|SAVEPOINT|RELEASE)\b
    (\s+(TRANSACTION|WORK)\b)? (\s+TO\b)? (\s+SAVEPOINT\b)? (\s+["'`\[]?(?P<name>[\w-]+))?""",
    re.IGNORECASE | re.VERBOSE,
)


class Watcher:
    """Listens to each connection from our first write through it until `close`."""

    def __init__(self, on_end: Callable[[], None]) -> None:
        self._on_end = on_end
        self._heard: dict[Any, Transactions] = {}
        self._undo = ExitStack()
        self.close = self._undo.close

    async def join(self, given: Connection) -> Write | None:
        """Begin a transaction if a real write would. None if there is none that can be heard."""
        connection = await given.connection()
        match given.library:
            case "django":
                connection.validate_no_broken_transaction()
                is_open, listen = not connection.get_autocommit(), _listen_to_django
            case "sqlalchemy":
                if not connection.in_transaction():
                    await given.on_postgres("SELECT 1")
                    await given.on_sqlite(lambda execute: execute("SELECT 1", ()))
                is_open, listen = not connection._is_autocommit_isolation(), _listen_to_sqlalchemy
            case "sqlite3":
                is_manual = getattr(connection, "autocommit", -1) == -1  # Python 3.12 added it.
                if is_manual and not (
                    connection.in_transaction or connection.isolation_level is None
                ):
                    connection.execute("BEGIN")
                is_open, listen = connection.in_transaction, _listen_to_sqlite3
            case "psycopg":
                await given.on_postgres("SELECT 1")
                is_open = connection.info.transaction_status.name != "IDLE"
                listen = _listen_to_psycopg
            case _:
                return None
        if not is_open:
            return None
        if connection not in self._heard:
            self._heard[connection] = Transactions(self._on_end)
            listen(connection, self._heard[connection], self._undo)
        return self._heard[connection].write()


def _listen_to_django(connection: Any, heard: Transactions, undo: ExitStack) -> None:
    # Django names no two savepoints alike, so one that is released need not be heard of.
    for method, listener in {
        "_savepoint": heard.savepoint,
        "_savepoint_rollback": heard.roll_back_to,
        "_commit": heard.commit,
        "_rollback": heard.roll_back,
        "_close": heard.roll_back,
    }.items():
        _after(connection, method, listener, undo)


def _listen_to_sqlalchemy(connection: Any, heard: Transactions, undo: ExitStack) -> None:
    from sqlalchemy import event

    def listen(name: str, *steps: Callable[[], None]) -> None:
        def listener(*_: object) -> None:
            for step in steps:
                step()

        event.listen(connection, name, listener)
        undo.callback(event.remove, connection, name, listener)

    listen("savepoint", heard.savepoint)
    listen("release_savepoint", heard.release)
    listen("rollback_savepoint", heard.roll_back_to, heard.release)
    listen("commit", heard.commit)
    listen("rollback", heard.roll_back)


def _listen_to_sqlite3(connection: Any, heard: Transactions, undo: ExitStack) -> None:
    def stop() -> None:
        with suppress(sqlite3.ProgrammingError):  # It is closed, or another thread's.
            connection.set_trace_callback(None)

    connection.set_trace_callback(heard.hear)
    undo.callback(stop)


def _listen_to_psycopg(connection: Any, heard: Transactions, undo: ExitStack) -> None:
    def hear(command: Any, *_: object) -> None:
        sql = command.as_bytes(connection) if hasattr(command, "as_bytes") else command
        heard.hear(sql.decode() if isinstance(sql, bytes) else sql)

    _after(connection, "_exec_command", hear, undo)
    _after(connection, "close", heard.roll_back, undo)


def _after(owner: Any, name: str, listener: Callable[..., None], undo: ExitStack) -> None:
    method = getattr(owner, name)

    def heard(*args: object, **kwargs: object) -> object:
        result = method(*args, **kwargs)
        listener(*args)
        return result

    setattr(owner, name, heard)
    undo.callback(delattr, owner, name)
