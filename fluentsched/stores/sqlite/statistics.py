"""Keeping the planner's statistics away from our tables.

An application that shares the file may run `ANALYZE` or `PRAGMA optimize`. What it learns while the
tables are small would have SQLite scan them once they are large. With none, it uses the indexes.
"""

from sqlite3 import Connection

_TABLES = "SELECT name FROM sqlite_master WHERE name IN ('sqlite_stat1', 'sqlite_stat4')"
_OURS = "FROM {} WHERE tbl GLOB 'fluentsched_*'"

# Connections keep what they have read until the schema changes, and this one until it is reset.
_RELOAD = (
    "CREATE VIEW fluentsched_reload AS SELECT 1",
    "DROP VIEW fluentsched_reload",
    "PRAGMA writable_schema = RESET",
)


def find(db: Connection) -> list[str]:
    """Return the tables that hold some about ours."""
    tables = [name for (name,) in db.execute(_TABLES).fetchall()]
    return [name for name in tables if db.execute(f"SELECT 1 {_OURS.format(name)}").fetchall()]


def forget(db: Connection) -> None:
    """Delete them, in the caller's transaction."""
    if tables := find(db):
        for statement in *(f"DELETE {_OURS.format(name)}" for name in tables), *_RELOAD:
            db.execute(statement)
