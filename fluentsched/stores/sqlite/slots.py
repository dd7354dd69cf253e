"""Holders of connections, which are emptied around a fork.

SQLite keeps one record of a file's locks for each process, but the locks themselves are not
inherited. A child with an open connection would take none, even on connections of its own.
"""

import os
import sqlite3
import threading
import weakref

_on_files: weakref.WeakSet["Slot"] = weakref.WeakSet()
_registry = threading.RLock()  # A child may make slots before `_after_fork` has had its turn.
_emptied: list["Slot"] = []


class Slot:
    """A connection that is opened on demand and used by one thread at a time."""

    def __init__(self, *, is_file: bool) -> None:
        self.lock = threading.Lock()
        self.connection: sqlite3.Connection | None = None
        self.synced: bool | None = None
        if is_file:
            with _registry:
                _on_files.add(self)

    def close(self) -> None:
        """The caller holds the lock."""
        if self.connection is not None:
            self.connection.close()
        self.connection = self.synced = None


def _before_fork() -> None:
    _registry.acquire()
    for slot in list(_on_files):
        slot.lock.acquire()
        _emptied.append(slot)
        slot.close()


def _after_fork() -> None:
    while _emptied:
        _emptied.pop().lock.release()
    _registry.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
