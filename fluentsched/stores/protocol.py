"""The verbs of a store."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, Protocol

from fluentsched.errors import StoreError
from fluentsched.runtime.clock import HOUR
from fluentsched.stores.guests import Guest
from fluentsched.stores.rows import (
    Backlog,
    Declared,
    Dumped,
    Exchange,
    Exchanged,
    Heartbeat,
    NewEvent,
    NewTimer,
    Restoring,
    Revision,
    Roster,
    RunRow,
    Selection,
    Stats,
    TallyRow,
    TimerRow,
    WorkerRow,
)

PATIENCE = 5.0
"""How many seconds a request waits for a lock or a connection before it fails."""

SWEEP_STEP = 1_000

DEDUPE_SPAN = HOUR

Action = Literal["remove", "pause", "resume", "trigger", "retry"]

Decide = Callable[[list[Declared], list[WorkerRow]], Revision]

Take = Callable[[Dumped | Backlog | RunRow], None]

Hint = Callable[[dict[str, int] | None], None]
"""Hears when each handler has new work, or with None that anything may have changed."""


def most_elected(turn: Exchange) -> int:
    """How many lanes or subscriptions an exchange looks at: its own, and some of any backlog."""
    return 2 * len(turn.settlements) + 500


class Contended(StoreError):
    """Someone else holds one of the rows. Nothing was written, and other rows are free."""


class Blocked(Contended):
    """The lock is on no row of theirs: any other request of the same verb would have met it."""


class Rejected(StoreError):
    """The store refuses this data, so the same write would fail again."""


class Visit(Protocol):
    """The store's writes, made in the application's transaction and on its thread."""

    async def put(
        self, batches: Iterable[Sequence[NewTimer]], *, report: bool
    ) -> list[TimerRow]: ...

    async def remove(self, key: str) -> bool: ...

    async def publish(self, event: NewEvent) -> list[str]: ...

    async def roster(self) -> Roster: ...


class Store(Protocol):
    """Every verb but `now` blocks, is safe from any thread, and fails only with `StoreError`.

    Each is one transaction. A store opens and migrates itself on first use, also after `close`.
    """

    @property
    def location(self) -> str:
        """Where the store is, fit to be shown: in full, and with no password."""

    @property
    def is_ready(self) -> bool:
        """Whether `now` can be trusted. If not, call `open`."""

    def now(self) -> int:
        """The time by the clock that all of the store's workers share."""

    def open(self) -> None: ...

    def close(self) -> None: ...

    def visit(self, guest: Guest) -> Visit:
        """Does no I/O. The store must be ready."""

    def put(self, batches: Iterable[Sequence[NewTimer]], *, report: bool) -> list[TimerRow]:
        """Store all the timers or none, synced to disk. Keys are distinct within a batch.

        With `report`, returns the timers that were there already and were not replaced.
        """

    def remove(self, keys: Sequence[str]) -> list[str]:
        """Delete timers, and return the keys that were there."""

    def publish(self, published: Sequence[NewEvent]) -> list[str]:
        """Add events to every backlog that they match, synced to disk.

        Their `dedupe` values are distinct. Returns those that had not been seen of late.
        """

    def control(self, action: Action, selection: Selection, now: int, run_id: str) -> int:
        """Act on the selected timers and count them. `run_id` names a triggered firing."""

    def dump(self, take: Take, history: bool) -> None:
        """Hand over timers in order of setting, backlogs, and maybe history, as of one moment."""

    def restore(self, rows: Restoring) -> None:
        """Like `put`, and then pause or fail some of them, and add to backlogs and history."""

    def migration_sql(self) -> str:
        """What makes a new store. Does no I/O on it."""

    def note(self, name: str, body: str | None) -> None:
        """Keep a text under a name or, with None, drop it."""

    def notes(self) -> dict[str, str]: ...

    def revise(self, decide: Decide) -> None:
        """Show `decide` the declarations and the live workers, and apply its answer, under lock."""

    def exchange(self, turn: Exchange) -> Exchanged:
        """Settle finished runs, claim due ones, and look ahead for each of the handlers."""

    def heartbeat(self, beat: Heartbeat) -> list[tuple[str, str]]:
        """Renew a worker's lease, and return the key and token of each claim that it holds."""

    def leave(self, worker: str) -> None: ...

    def reap(self, now: int) -> int:
        """Drop workers whose lease ran out, record their runs as lost, and count those."""

    def sweep(self, now: int, max_age: int, max_rows: int) -> bool:
        """Prune one step of history, and say whether there may be more."""

    def watch(self, on_change: Hint, until: threading.Event) -> None:
        """Report that other processes may have set timers. A hint: polling must suffice."""

    def timers(
        self, selection: Selection, limit: int, after: tuple[int, str] | None
    ) -> list[TimerRow]:
        """A page in order of due time, then key."""

    def runs(self, selection: Selection, limit: int, before: int | None) -> list[RunRow]:
        """A page of history, newest first."""

    def will_run(self, key: str) -> bool:
        """Whether a run under this key is under way or still to come."""

    def roster(self) -> Roster: ...

    def stats(self, now: int) -> Stats: ...

    def tallies(self, period: int | None, since: int) -> list[TallyRow]:
        """Runs from a minute on, by periods of so many minutes, or with None by handler."""
