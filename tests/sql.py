"""Raw SQL, for the tests that must damage or inspect a store behind the scheduler's back."""

import sqlite3
from contextlib import closing

import psycopg


def execute(url, sql):
    """Commit one statement of standard SQL, and return its rows."""
    if url.startswith("postgresql://"):
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []
    with closing(sqlite3.connect(url, timeout=30, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


def schema_version(url):
    [(version,)] = execute(url, "SELECT version FROM fluentsched_meta")
    return version


def timer_keys(url):
    """Of the timers and subscriptions that a user sees, in order."""
    rows = execute(url, "SELECT key FROM fluentsched_timers WHERE parent IS NULL")
    return sorted(key for (key,) in rows)
