"""What the rest of the package needs of a database."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from hashlib import sha256
from typing import Literal, TypeVar

from fluentsched.errors import StoreError
from fluentsched.runtime.clock import HOUR
from fluentsched.stores import timers
from fluentsched.stores.external import Connection, ExternalTransaction
from fluentsched.stores.rows import (
    ClaimRef,
    Exchange,
    Exchanged,
    Heartbeat,
    NewEvent,
    NewTimer,
    TimerRow,
)
from fluentsched.stores.statements import Parameters, Rows, Sql, Verb

T = TypeVar("T")

PATIENCE = 5.0
"""How many seconds a request waits for a lock or a connection before it fails."""

SWEEP_STEP = 1_000

DEDUPE_SPAN = HOUR

Scope = Literal["one", "many", "load", "declare", "worker"]
"""What a transaction changes, and so how it waits for locks: one key, any number of rows, more keys
than can be locked in order, declarations, or the firings of a worker's claims."""

Hint = Callable[[dict[str, int] | None], None]
"""Hears when each handler has new work, or with None that anything may have changed."""

EndHint = Callable[[list[str] | None], None]
"""Hears the keys under which a firing may have ended, or None for any."""

Dump = tuple[str, Callable[..., None]]
"""A query, and what takes the columns of each of its rows."""


def dedupe_digest(value: str) -> str:
    """Return what is stored of a dedupe value, which may name someone. This is a stored format."""
    return sha256(value.encode()).hexdigest()


class Unavailable(StoreError):
    """No server takes writes just now, so any other request would fare the same."""


class Contended(StoreError):
    """Someone else holds one of the rows. Nothing was written, and other rows are free."""


class Blocked(Contended):
    """The lock is on no row of theirs: any other request of the same verb would have met it."""


class Rejected(StoreError):
    """The store refuses this data, so the same write would fail again."""


class Store(ABC):
    """Every method but `now` blocks, is safe from any thread, and fails only with `StoreError`.

    Each is one transaction. A store opens and migrates itself on first use, also after `close`.
    """

    location: str
    """Where the store is, fit to be shown: in full, and with no password."""

    sql: Sql

    is_remote = False
    """Whether a server does its work, so that a worker can do its own meanwhile."""

    @property
    def may_exist(self) -> bool:
        """False if it is plain, without opening it, that there is no store yet."""
        return True

    @property
    def is_ready(self) -> bool:
        """Whether `now` can be trusted. If not, call `open`."""
        return True

    @abstractmethod
    def now(self) -> int:
        """Return the time by the clock that all of the store's workers share."""

    @abstractmethod
    def open(self) -> int | None:
        """Connect. If that migrates the store, return the version that it had, 0 for none."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def migration_sql(self, version: int) -> str:
        """Return what brings a store of this version, 0 for none, up to date. It does no I/O."""

    @abstractmethod
    def fetch(self, sql: str, parameters: Parameters) -> Rows:
        """Read, by way of indexes."""

    def scan(self, sql: str) -> Rows:
        """Read, with a query that is meant to go through whole tables."""
        return self.fetch(sql, {})

    @abstractmethod
    def dump(self, dumps: Iterable[Dump]) -> None:
        """Run these queries in order, as of one moment and in flat memory."""

    @abstractmethod
    def perform(self, scope: Scope, verb: Verb[T]) -> T:
        """Run a verb as a transaction. It is synced to disk, unless it is a worker's on SQLite."""

    @abstractmethod
    def external(self, connection: Connection) -> ExternalTransaction:
        """Return the store as the application's connection reaches it. It must be ready."""

    def put(
        self, batches: Iterable[Sequence[NewTimer]], now: int, *, report: bool
    ) -> list[TimerRow]:
        """Run `timers.put` as a transaction."""
        verb = partial(timers.put, self.sql, batches, now, report=report)
        return self.perform("one" if report else "load", verb)

    def remove(self, keys: Sequence[str]) -> list[str]:
        """Run `timers.remove` as a transaction."""
        return self.perform("one", partial(timers.remove, self.sql, keys))

    def publish(self, events: Sequence[NewEvent]) -> list[str]:
        return self.perform("one", partial(self.sql.publish, events))

    @abstractmethod
    def exchange(self, turn: Exchange) -> Exchanged:
        """Take plain settlements, claim what is due, and look ahead for each of the handlers.

        It defers a settlement if its firing has been steered or is locked.
        """

    @abstractmethod
    def heartbeat(self, beat: Heartbeat) -> list[ClaimRef]:
        """Renew a worker's lease, and return the claims that it holds."""

    @abstractmethod
    def sweep(self, now: int, max_age: int, max_rows: int) -> bool:
        """Prune one step of history, and say whether there may be more."""

    def limit_connections(self) -> None:
        """Make do with few, since this process has many stores, perhaps all on one server."""
        return

    def scrub(self) -> None:
        """Overwrite the bytes of deleted rows, if an erasure has asked for that and we can."""
        return

    @abstractmethod
    def watch(self, on_change: Hint, until: threading.Event) -> None:
        """Report that other processes may have set timers. It is a hint: polling must suffice."""

    def watch_endings(self, on_end: EndHint, until: threading.Event) -> None:
        """Report that other processes may have ended firings. This too is only a hint."""
        self.watch(lambda _: on_end(None), until)
