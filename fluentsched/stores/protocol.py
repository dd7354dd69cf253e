"""The verbs that a store needs of its database."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from fluentsched.errors import StoreError
from fluentsched.runtime.clock import HOUR
from fluentsched.stores.guests import Guest
from fluentsched.stores.rows.exports import Backlog, Dumped, Request, Restoring
from fluentsched.stores.rows.reading import Failure, Roster, RunRow, TimerRow, WorkerRow
from fluentsched.stores.rows.setting import Declared, NewEvent, NewTimer, Revision, StoredCalendar
from fluentsched.stores.rows.turns import Exchange, Exchanged, Heartbeat
from fluentsched.stores.verbs import Parameters as Parameters
from fluentsched.stores.verbs import Statement, Verb

T = TypeVar("T")

PATIENCE = 5.0
"""How many seconds a request waits for a lock or a connection before it fails."""

SWEEP_STEP = 1_000

DEDUPE_SPAN = HOUR

Action = Literal["remove", "pause", "resume", "trigger", "retry"]

Purpose = Literal["one", "many", "declare", "pace"]
"""What a transaction changes, and so how long it waits for a lock: one timer, any number of rows,
declarations, which one process at a time may change, or rate limiters, likewise."""

Fetch = Callable[[str, Parameters], Sequence[Sequence[Any]]]

Decide = Callable[[list[Declared], list[WorkerRow]], Revision]

Exported = StoredCalendar | Dumped | Backlog | RunRow | Failure | Request
Take = Callable[[Exported], None]

Hint = Callable[[dict[str, int] | None], None]
"""Hears when each handler has new work, or with None that anything may have changed."""

EndHint = Callable[[list[str] | None], None]
"""Hears the keys under which a firing may have ended, or None for any."""


def most_elected(turn: Exchange) -> int:
    """How many lanes or subscriptions an exchange looks at: its own, and some of any backlog."""
    return 2 * len(turn.settlements) + 500


class Unavailable(StoreError):
    """No server takes writes just now, so any other request would fare the same."""


class Contended(StoreError):
    """Someone else holds one of the rows. Nothing was written, and other rows are free."""


class Blocked(Contended):
    """The lock is on no row of theirs: any other request of the same verb would have met it."""


class Rejected(StoreError):
    """The store refuses this data, so the same write would fail again."""


class Transaction(NamedTuple):
    """Its SQL is standard, with parameters as `:name`."""

    fetch: Fetch
    change: Callable[[str, Parameters], int]
    """Says how many rows it changed."""
    put: Callable[[Sequence[NewTimer]], object]
    announce: Callable[[], None]
    """Has workers look again, once it commits."""

    def answer(self, statement: Statement) -> object:
        if statement.kind == "announce":
            return self.announce()
        run = self.fetch if statement.kind == "fetch" else self.change
        return run(statement.sql, statement.parameters)


class Visit(Protocol):
    """The store's writes, made in the application's transaction and on its thread."""

    async def put(
        self, batches: Iterable[Sequence[NewTimer]], *, report: bool
    ) -> list[TimerRow]: ...

    async def remove(self, key: str) -> bool: ...

    async def publish(self, event: NewEvent) -> list[str]: ...

    async def perform(self, verb: Verb[T]) -> T: ...

    async def roster(self) -> Roster: ...

    async def calendars(self, key: str | None) -> dict[str, str]:
        """The definitions of one or all. None of them changes until the transaction ends."""


class Dialect(ABC):
    """Every verb but `now` blocks, is safe from any thread, and fails only with `StoreError`.

    Each is one transaction. A store opens and migrates itself on first use, also after `close`.
    """

    location: str
    """Where the store is, fit to be shown: in full, and with no password."""

    has_statistics = True
    """Whether its planner can tell how many rows a filter matches."""

    run_of_key = "key = :key"
    """The condition by which its index finds a key's runs in history."""

    newest_run_of_key = "id DESC"
    """The order in which that index gives them, newest first."""

    lock_rows = ""
    """What makes a query lock its rows, unless a writer locks them all."""

    share_rows = ""
    """Likewise, against writers alone."""

    expose_claims: tuple[str, ...] = ()
    """Statements that fail if `:key` has a claim which the transaction's old snapshot hides."""

    lock_free_rows = ""
    """What makes a query lock its rows and skip the locked ones, unless a writer locks them all."""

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
        """The time by the clock that all of the store's workers share."""

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def migration_sql(self, version: int) -> str:
        """What brings a store of this version, 0 for none, up to date. Does no I/O on it."""

    @abstractmethod
    def prefix_bound(self, prefix: str) -> Parameters:
        """Where the keys that start with `prefix` end: a `prefix_end`, or a `pattern` for LIKE."""

    @abstractmethod
    def fetch(self, sql: str, parameters: Parameters) -> Sequence[Sequence[Any]]:
        """Read, with standard SQL."""

    @abstractmethod
    def transact(self, purpose: Purpose, work: Callable[[Transaction], T]) -> T:
        """Write, with standard SQL, synced to disk."""

    @abstractmethod
    def visit(self, guest: Guest) -> Visit:
        """Does no I/O. The store must be ready."""

    @abstractmethod
    def put(self, batches: Iterable[Sequence[NewTimer]], *, report: bool) -> list[TimerRow]:
        """Store all the timers or none, synced to disk. Keys are distinct within a batch.

        With `report`, returns the subscriptions, and the timers that were there and stay.
        """

    @abstractmethod
    def remove(self, keys: Sequence[str]) -> list[str]:
        """Delete timers, and return the keys that were there."""

    @abstractmethod
    def publish(self, published: Sequence[NewEvent]) -> list[str]:
        """Add events to every backlog that they match, synced to disk.

        Their `dedupe` values are distinct. Returns those that had not been seen of late.
        """

    @abstractmethod
    def dump(self, take: Take, history: bool) -> None:
        """Hand over timers in order of setting, backlogs, and maybe history, as of one moment."""

    @abstractmethod
    def restore(self, rows: Restoring) -> None:
        """Like `put`, and then pause or fail some of them, and add to backlogs and history."""

    @abstractmethod
    def exchange(self, turn: Exchange) -> Exchanged:
        """Settle finished runs, claim due ones, and look ahead for each of the handlers."""

    @abstractmethod
    def heartbeat(self, beat: Heartbeat) -> list[tuple[str, str]]:
        """Renew a worker's lease, and return the key and token of each claim that it holds."""

    @abstractmethod
    def reap(self, now: int) -> int:
        """Drop workers whose lease ran out, record their runs as lost, and count those."""

    @abstractmethod
    def sweep(self, now: int, max_age: int, max_rows: int) -> bool:
        """Prune one step of history, and say whether there may be more."""

    @abstractmethod
    def watch(self, on_change: Hint, until: threading.Event) -> None:
        """Report that other processes may have set timers. A hint: polling must suffice."""

    def watch_endings(self, on_end: EndHint, until: threading.Event) -> None:
        """Report that other processes may have ended firings. Also only a hint."""
        self.watch(lambda _: on_end(None), until)
