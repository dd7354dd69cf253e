"""Noticing that a store's files were deleted or replaced while they were open.

SQLite goes on writing to such a file, and nobody can read it afterwards.
"""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress

_STAMP_GRAIN_NS = 20_000_000

Files = dict[str, os.stat_result]
"""What each path led to when it was opened."""


def open_files(connection: sqlite3.Connection, path: str) -> Files:
    """The file, and the two that WAL mode keeps beside it for as long as a connection is open."""
    connection.execute("PRAGMA schema_version").fetchall()  # They are made by the first read.
    (_, _, target), *_ = connection.execute("PRAGMA database_list").fetchall()
    files = {}
    for name in path, f"{target}-wal", f"{target}-shm":
        with suppress(FileNotFoundError):
            files[name] = os.stat(name)  # noqa: PTH116
    return files


def first_lost(files: Files) -> str | None:
    """A path that no longer leads to its file. Opening one to look would drop SQLite's locks."""
    for name, opened in files.items():
        try:
            if not os.path.samestat(os.stat(name), opened):  # noqa: PTH116
                return name
        except PermissionError:
            continue  # A process that has given up privileges keeps what it had open.
        except OSError:
            return name
    return None


def folders_of(files: Files) -> list[str]:
    return list(set(map(os.path.dirname, files)))


def folder_mark(folders: Sequence[str]) -> object:
    """Equal to an earlier mark only if, within this second, no file in them has come or gone.

    Looking at the log itself has Linux stamp its next write anew, which slows the sync by a sixth.
    """
    now = time.time_ns()
    try:
        stamps = [os.stat(folder).st_mtime_ns for folder in folders]  # noqa: PTH116
    except OSError:
        return object()
    is_settled = not stamps or now - max(stamps) > _STAMP_GRAIN_NS
    return (stamps, now // 10**9) if is_settled else object()
