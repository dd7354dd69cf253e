"""The store's verbs, each as a transaction on a PostgreSQL database."""

import threading
from collections.abc import Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import TypeVar, cast

import psycopg

from fluentsched.runtime.clock import DAY, MINUTE
from fluentsched.stores import timers
from fluentsched.stores.external import Connection, ExternalTransaction
from fluentsched.stores.postgres import schema
from fluentsched.stores.postgres.address import read_address
from fluentsched.stores.postgres.bookmarks import Bookmarks
from fluentsched.stores.postgres.external import PostgresTransaction
from fluentsched.stores.postgres.hints import NOTIFY, Hints
from fluentsched.stores.postgres.pool import BY_INDEX, PATIENT
from fluentsched.stores.postgres.quota import Quota, RationedPool
from fluentsched.stores.postgres.session import BRIEF, LENGTHY, Session
from fluentsched.stores.postgres.sql import PostgresSql, request, sole_batch
from fluentsched.stores.rows import (
    Claim,
    ClaimRef,
    Exchange,
    Exchanged,
    Heartbeat,
    NewEvent,
    NewTimer,
    Outlook,
    Settlement,
    TimerRow,
)
from fluentsched.stores.statements import Parameters, Rows, Statement, Verb, drive, to_json
from fluentsched.stores.store import (
    DEDUPE_SPAN,
    SWEEP_STEP,
    Blocked,
    Contended,
    Dump,
    EndHint,
    Hint,
    Scope,
    Store,
)

T = TypeVar("T")

# Requests that share a commit give way at once, and are tried again apart. An application's lock
# must keep a worker neither from starting nor from its other runs.
_HASTY = "20ms"
_LOCK_WAITS: dict[Scope, str] = {
    "one": _HASTY,
    "many": PATIENT,
    "load": PATIENT,
    "declare": "200ms",
    "worker": "200ms",
}

# Keys are locked in order only within a batch, so two loads of many batches could deadlock.
_ONE_AT_A_TIME: dict[Scope, str] = {
    scope: f"""
        SET LOCAL lock_timeout = '{wait}';
        SELECT pg_advisory_xact_lock(fluentsched_lock('{scope}'), 0);
        SET LOCAL lock_timeout = '{_LOCK_WAITS[scope]}'"""
    for scope, wait in cast(dict[Scope, str], {"load": "0", "declare": PATIENT}).items()
}

_MOST_MENDED = 200
"""How many subscriptions' nudges a sweep checks. The next goes on from there."""

_FREELY = "".join(f"SET LOCAL {setting} = on;" for setting in BY_INDEX)

# It holds no lock, so a slow reader may take its time.
_BEGIN_DUMP = """
BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = 0
"""

_FINDS_A_CLAIM = ("id", "token", "firing_row", "timer_row")


class PostgresStore(Store):
    """Every write is synced: a claim lost in the server's crash would outlive it in its worker."""

    is_remote = True

    def __init__(self, url: str, *, create: bool = True) -> None:
        self._pool = RationedPool(read_address(url), create=create)
        self._hints = Hints(self._pool)
        self._bookmarks = Bookmarks()
        self._mended_to = ""
        self.location = self._pool.address.location
        self.sql = PostgresSql(self._pool)

    @property
    def is_ready(self) -> bool:
        return self._pool.knows_the_time

    def now(self) -> int:
        return self._pool.now()

    def open(self) -> int | None:
        self._pool.migrated_from = None
        with self._pool.session() as session:
            self._pool.read_clock(session)
            self._pool.mend_sequences(session)
        return self._pool.migrated_from

    def close(self) -> None:
        self._hints.drop_unsent()
        self._pool.close()

    def limit_connections(self) -> None:
        self._pool.quota = Quota()

    def migration_sql(self, version: int) -> str:
        return schema.script(version)

    def fetch(self, sql: str, parameters: Parameters) -> Rows:
        if not all(map(self._pool.can_hold, parameters.values())):
            return []
        with self._pool.session() as session:
            return session.fetch(sql, parameters)

    def scan(self, sql: str) -> Rows:
        with self._pool.session() as session:
            return session.fetch_last(_FREELY + sql)

    def dump(self, dumps: Iterable[Dump]) -> None:
        with self._pool.session() as session:
            session.execute(_BEGIN_DUMP)
            for query, take in dumps:
                session.execute(f"DECLARE dumped NO SCROLL CURSOR FOR {query}")
                while rows := session.fetch("FETCH 200 FROM dumped", {}):
                    for row in rows:
                        take(*row)
                session.execute("CLOSE dumped")
            session.execute("COMMIT")

    def perform(self, scope: Scope, verb: Verb[T]) -> T:
        timeout = LENGTHY if scope in ("many", "load") else BRIEF
        place = self._pool.place(is_workers=scope == "worker")
        with place, self._pool.transaction(_LOCK_WAITS[scope]) as session:
            if scope in _ONE_AT_A_TIME:
                session.execute(_ONE_AT_A_TIME[scope], timeout=timeout)
            return drive(verb(), partial(_answer, session, timeout))

    def external(self, connection: Connection) -> ExternalTransaction:
        return PostgresTransaction(self._pool, self._hints, connection)

    def put(
        self, batches: Iterable[Sequence[NewTimer]], now: int, *, report: bool
    ) -> list[TimerRow]:
        """Most keys are free, and then one batch takes one round trip."""
        if not (batch := sole_batch(batches)):
            return super().put(batches, now, report=report)
        scope: Scope = "one" if report else "many"
        if not self._pool.call("add", request(batch, now, is_whole=True), _LOCK_WAITS[scope]):
            return []
        return self.perform(scope, partial(timers.put, self.sql, [batch], now, report=report))

    def remove(self, keys: Sequence[str]) -> list[str]:
        storable = list(filter(self._pool.can_hold, keys))
        removed: list[str] | None = self._pool.call("remove", storable, _HASTY)
        return super().remove(keys) if removed is None else removed

    def publish(self, events: Sequence[NewEvent]) -> list[str]:
        try:
            unseen: list[str] = self._pool.call("deliver", events, _HASTY)
        except Contended as error:
            # In a wait for a row, the server's context begins with that row's table.
            context = cast(psycopg.Error, error.__cause__).diag.context or ""
            if "fluentsched_dedupes" in context.partition("\n")[0]:
                raise
            raise Blocked(str(error)) from error.__cause__
        return unseen

    def exchange(self, turn: Exchange) -> Exchanged:
        bookmarks = self._bookmarks
        given = turn._asdict() | bookmarks.recall()
        given["handlers"] = self._pool.holdable(turn.handlers)
        given["settlements"] = _by_column(turn.settlements)
        given["most_lines"] = turn.most_lines
        del given["meanwhile"]
        with self._pool.place(is_workers=True):
            answer = self._pool.call("turn", given, meanwhile=turn.meanwhile)
        claims, outlooks, *others, resumes, floors = answer
        now = self.now()
        outlooks = [bookmarks.qualify(Outlook._make(each), now) for each in outlooks]
        bookmarks.note_resumes(resumes)
        if turn.now is None:  # A fake clock does not wait for a floor to lapse.
            bookmarks.note_floors(floors, outlooks)
        return Exchanged(list(map(Claim._make, zip(*claims, strict=True))), outlooks, *others)

    def heartbeat(self, beat: Heartbeat) -> list[ClaimRef]:
        with self._pool.place(is_workers=True), self._pool.session() as session:
            # A newer release may have shut us out since.
            schema.usable_version(session, self.location)
            if not session.is_direct:
                self._pool.mend_sequences(session)
        with self._pool.place(is_workers=True):
            return list(map(ClaimRef._make, self._pool.call("renew", beat._asdict())))

    def sweep(self, now: int, max_age: int, max_rows: int) -> bool:
        given = {
            "last_minute": (now - DAY) // MINUTE,
            "before": now - max_age,
            "seen_by": now - DEDUPE_SPAN,
            "max_rows": max_rows,
            "step": SWEEP_STEP,
            "mended_to": self._mended_to,
            "most_mended": _MOST_MENDED,
        }
        has_more, self._mended_to = self._pool.call("prune", given)
        return bool(has_more)

    def watch(self, on_change: Hint, until: threading.Event) -> None:
        self._hints.watch(on_change, until)

    def watch_endings(self, on_end: EndHint, until: threading.Event) -> None:
        self._hints.watch_endings(on_end, until)


def _answer(session: Session, timeout: float, statement: Statement) -> object:
    if statement.kind == "announce":
        session.call(NOTIFY, "")
        return None
    run = session.fetch if statement.kind == "fetch" else session.count
    return run(statement.sql, statement.parameters, timeout)


def _by_column(ends: Sequence[Settlement]) -> list[object]:
    """Lay out plain settlements for the routine `succeed`.

    The server reads an array's text in a third of the time that it takes for JSON's numbers.
    """
    claims = [end.claim for end in ends]
    arrays = (
        *(list(map(attrgetter(name), claims)) for name in _FINDS_A_CLAIM),
        [end.started for end in ends],
        [end.finished for end in ends],
    )
    rest = [
        (end.result, end.following and end.following[:2] + end.following[3:], end.missed)
        if end.following or end.result or end.missed
        else None
        for end in ends
    ]
    texts = [f"{{{to_json(values)[1:-1]}}}" for values in arrays]
    return [*texts, [claim.zone for claim in claims], rest] if ends else []
