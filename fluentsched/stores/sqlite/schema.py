"""Bringing a SQLite file up to date, on any connection to it."""

import sqlite3
from collections.abc import Iterator

from fluentsched.runtime.clock import system_now
from fluentsched.stores import schema
from fluentsched.stores.external import Execute
from fluentsched.stores.store import dedupe_digest

_SCHEMA = ["schema.sql"]

# SQLite has no digest function, so an upgrade's script only marks the old values.
_PLAIN_DEDUPES = "FROM fluentsched_dedupes WHERE value > 'plain:'"
_ADD_DEDUPE = "INSERT OR REPLACE INTO fluentsched_dedupes (value, at) VALUES (?, ?)"


def script(version: int) -> str:
    steps = schema.scripts(__package__, version, _SCHEMA)
    return schema.as_one_script("SQLite", version, "BEGIN IMMEDIATE", steps)


def usable_version(execute: Execute, path: str, *, create: bool = True) -> int:
    """Return the file's schema version, 0 for no store, or raise if it must be left as it is."""
    version = 0
    if execute("SELECT 1 FROM sqlite_master WHERE name = 'fluentsched_meta'", ()).fetchall():
        meta = execute("SELECT version FROM fluentsched_meta", ()).fetchall()
        if (version := schema.known_version(path, meta)) < schema.VERSION:
            workers = execute(schema.LIVE_WORKERS.format(now=system_now()), ()).fetchall()
            schema.refuse_if_served(path, version, workers)
    elif not create:
        raise schema.no_store(path)
    return version


def migrate(execute: Execute, path: str) -> int | None:
    """Migrate in the caller's transaction. Return the version before, or None if it was current."""
    version = usable_version(execute, path)
    for step in schema.scripts(__package__, version, _SCHEMA):
        for statement in _statements(step):
            execute(statement, ())
    if has_plain_dedupes(execute):
        for value, at in execute(f"DELETE {_PLAIN_DEDUPES} RETURNING value, at", ()).fetchall():
            execute(_ADD_DEDUPE, (dedupe_digest(value.removeprefix("plain:")), at))
    return version if version < schema.VERSION else None


def has_plain_dedupes(execute: Execute) -> bool:
    return bool(execute(f"SELECT 1 {_PLAIN_DEDUPES} LIMIT 1", ()).fetchall())


def _statements(script: str) -> Iterator[str]:
    """Split a script, since `executescript` would commit the transaction that guards it."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
