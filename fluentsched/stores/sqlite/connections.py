"""Connections that threads take turns at, and that are closed around a fork.

SQLite keeps one record of a file's locks for each process, but the locks themselves are not
inherited. A child with an open connection would take none, even on connections of its own.
"""

import os
import sqlite3
import threading
import weakref

from fluentsched.stores.sqlite.files import Files

_on_files: weakref.WeakSet["SharedConnection"] = weakref.WeakSet()
# Reentrant: in a child, another fork hook may make a store before ours has let go.
_registry = threading.RLock()
_closed: list["SharedConnection"] = []


class SharedConnection:
    """A connection that is opened on demand and used by one thread at a time."""

    def __init__(self, *, is_file: bool) -> None:
        self.lock = threading.Lock()
        self.connection: sqlite3.Connection | None = None
        self.synced: bool | None = None
        self.files: Files = {}
        self.folders: list[str] = []
        self.checked_at: object = None
        if is_file:
            with _registry:
                _on_files.add(self)

    def __del__(self) -> None:
        self.close()  # `:memory:` stays open as long as its scheduler, and Python warns of that.

    def close(self) -> None:
        """The caller holds the lock."""
        self.files = {}
        if self.connection is not None:
            self.connection.close()
        self.connection = self.synced = None


def _before_fork() -> None:
    _registry.acquire()
    for shared in list(_on_files):
        shared.lock.acquire()
        _closed.append(shared)
        shared.close()


def _after_fork() -> None:
    while _closed:
        _closed.pop().lock.release()
    _registry.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
