"""Bringing a SQLite file up to date, on any connection to it."""

import sqlite3
from collections.abc import Iterator

from fluentsched.stores.guests import Execute
from fluentsched.stores.schema import (
    as_one_script,
    known_version,
    load_migrations,
    no_store,
    steps_after,
)


def script(version: int) -> str:
    return as_one_script("SQLite", version, load_migrations(__package__))


def pending(execute: Execute, path: str, *, create: bool = True) -> list[str]:
    scripts = load_migrations(__package__)
    if not execute("SELECT 1 FROM sqlite_master WHERE name = 'fluentsched_meta'", ()).fetchall():
        if not create:
            raise no_store(path)
        return steps_after(0, scripts)
    meta = execute("SELECT version, min_reader FROM fluentsched_meta", ()).fetchall()
    return steps_after(known_version(path, meta, len(scripts)), scripts)


def migrate(execute: Execute, path: str) -> None:
    """The caller holds a transaction, in which what is pending is asked anew."""
    for step in pending(execute, path):
        for statement in _statements(step):
            execute(statement, ())


def _statements(script: str) -> Iterator[str]:
    """Split a script, since `executescript` would commit the transaction that guards it."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
