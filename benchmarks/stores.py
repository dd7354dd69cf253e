"""Empty stores to measure in, under $TMPDIR, which should be a real disk."""

import os
import platform
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any

import psycopg

from tests.servers import Postgres
from tests.sql import timer_count

TITLES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}


class Stores(ExitStack):
    @cached_property
    def _server(self) -> Postgres:
        """With PostgreSQL's own defaults, so every commit is synced."""
        server = self.enter_context(closing(Postgres()))
        os.sync()  # Or the first measurement would share the disk with what initdb wrote.
        return server

    @contextmanager
    def fresh(self, store: str) -> Iterator[str]:
        """The path or URL of a store that is removed afterwards."""
        if store == "sqlite":
            with TemporaryDirectory(prefix="fluentsched-") as folder:
                yield f"{folder}/timers.db"
            return
        name = self._server.create_database()
        try:
            yield self._server.url(name)
        finally:
            self._server.drop_database(name)

    def describe(self, stores: list[str]) -> str:
        parts = [
            f"{os.cpu_count()} cores",
            f"{platform.system()} {platform.machine()}",
            f"Python {platform.python_version()}",
            f"SQLite {sqlite3.sqlite_version}",
        ]
        if "postgres" in stores:
            version = ask(self._server.url("postgres"), "SHOW server_version")
            parts.append(f"PostgreSQL {version.split()[0]}")
        return ", ".join(parts)


def is_postgres(url: str) -> bool:
    return url.startswith("postgresql://")


def connect(url: str) -> Any:
    if is_postgres(url):
        return closing(psycopg.connect(url, autocommit=True))
    return closing(sqlite3.connect(url, isolation_level=None))


def ask(url: str, sql: str) -> Any:
    """One value, read on a connection that is not the measured system's."""
    with connect(url) as connection:
        return connection.execute(sql).fetchone()[0]


def settle(url: str) -> None:
    """Do what a server would have done by itself some minutes after a store was filled."""
    if is_postgres(url):
        with connect(url) as connection:
            connection.execute("VACUUM ANALYZE")
            connection.execute("CHECKPOINT")


def expect_stored(url: str, timers: int) -> None:
    if (found := timer_count(url)) != timers:
        raise RuntimeError(f"the store holds {found:,} timers, and should hold {timers:,}")
