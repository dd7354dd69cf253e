"""The store's verbs, each as a transaction on a PostgreSQL database."""

import threading
import time
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any, cast

import psycopg

from fluentsched.runtime.clock import DAY, MINUTE
from fluentsched.stores import declaring, moving, queries
from fluentsched.stores.guests import Guest
from fluentsched.stores.postgres import writes
from fluentsched.stores.postgres.address import read_address
from fluentsched.stores.postgres.hints import CHANNEL, Hints
from fluentsched.stores.postgres.pool import PATIENT, Pool
from fluentsched.stores.postgres.schema import migrations, pending
from fluentsched.stores.postgres.session import BRIEF, LENGTHY, Session
from fluentsched.stores.postgres.visit import PostgresVisit
from fluentsched.stores.protocol import (
    SWEEP_STEP,
    Action,
    Blocked,
    Contended,
    Decide,
    Hint,
    Take,
    Visit,
    most_elected,
)
from fluentsched.stores.rows import (
    FORMAT,
    Claim,
    Exchange,
    Exchanged,
    Heartbeat,
    NewEvent,
    NewTimer,
    Outlook,
    Restoring,
    Selection,
    TimerRow,
)
from fluentsched.stores.schema import as_one_script

# Requests that share a commit give way at once, and are tried again apart.
_HASTY = "20ms"
_RESUME_SECONDS = 0.25

# Keys are locked in order only within a batch, so two loads of many batches could deadlock.
_ONE_LOAD_AT_A_TIME = """
SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(hashtext('fluentsched load'), 0)
"""

# It holds no lock, so a slow reader may take its time.
_BEGIN_DUMP = """
BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = 0
"""


class PostgresStore(queries.Reads):
    """Every write is synced: a claim lost in the server's crash would outlive it in its worker."""

    def __init__(self, url: str, *, create: bool = True) -> None:
        self._pool = Pool(read_address(url), create=create)
        self._hints = Hints(self._pool)
        self.location = self._pool.address.location
        self._resumes: dict[str, list[int]] = {}
        self._resumes_expire = 0.0

    @property
    def is_ready(self) -> bool:
        return self._pool.knows_the_time

    def now(self) -> int:
        return self._pool.now()

    def open(self) -> None:
        with self._pool.session() as session:
            self._pool.read_clock(session)

    def close(self) -> None:
        self._hints.drop_unsent()
        self._pool.close()

    def visit(self, guest: Guest) -> Visit:
        return PostgresVisit(self._pool, self._hints, guest)

    def put(self, batches: Iterable[Sequence[NewTimer]], *, report: bool) -> list[TimerRow]:
        rest = iter(batches)
        first = list(islice(rest, 2))
        if len(first) == 1:
            request = writes.request(first[0], self.now(), report=report)
            return writes.kept(self._pool.call("put", request, _HASTY if report else PATIENT))
        with self._pool.transaction() as session:
            session.execute(_ONE_LOAD_AT_A_TIME, timeout=LENGTHY)
            return [
                row for batch in chain(first, rest) for row in self._put(session, batch, report)
            ]

    def remove(self, keys: Sequence[str]) -> list[str]:
        removed: list[str] = self._pool.call("remove", keys, _HASTY)
        return removed

    def publish(self, published: Sequence[NewEvent]) -> list[str]:
        try:
            unseen: list[str] = self._pool.call("publish", published, _HASTY)
        except Contended as error:
            # In a wait for a row, the server's context begins with that row's table.
            context = cast(psycopg.Error, error.__cause__).diag.context or ""
            if "fluentsched_dedupes" in context.partition("\n")[0]:
                raise
            raise Blocked(str(error)) from error.__cause__
        return unseen

    def control(self, action: Action, selection: Selection, now: int, run_id: str) -> int:
        is_bulk = selection.key is None
        with self._pool.transaction(PATIENT if is_bulk else _HASTY) as session:
            query = queries.control(action, selection, now, run_id)
            count = session.count(*query, timeout=LENGTHY if is_bulk else BRIEF)
            if count and action != "remove":
                session.execute(f"NOTIFY {CHANNEL}")
            return count

    def dump(self, take: Take, history: bool) -> None:
        with self._pool.session() as session:
            session.execute(_BEGIN_DUMP)
            for sql, make in moving.dumps(history):
                session.execute(f"DECLARE dumped NO SCROLL CURSOR FOR {sql}")
                while rows := session.fetch("FETCH 200 FROM dumped", {}):
                    for row in rows:
                        take(make(row))
                session.execute("CLOSE dumped")
            session.execute("COMMIT")

    def restore(self, rows: Restoring) -> None:
        with self._pool.transaction() as session:
            session.execute(_ONE_LOAD_AT_A_TIME, timeout=LENGTHY)
            for batch in rows.timers:
                self._put(session, batch, False)
            session.execute("SET LOCAL enable_seqscan = off")  # Statistics have not seen them yet.
            moving.finish_restoring(session.fetch, rows)

    def migration_sql(self) -> str:
        return as_one_script(migrations())

    def note(self, name: str, body: str | None) -> None:
        with self._pool.transaction() as session:
            session.fetch(*queries.note(name, body))

    def revise(self, decide: Decide) -> None:
        with self._pool.transaction() as session:
            session.execute("SELECT pg_advisory_xact_lock(hashtext('fluentsched declarations'), 0)")
            # An application's lock on a declared timer must not keep the lease's thread waiting.
            session.execute("SET LOCAL lock_timeout = '200ms'")
            declaring.revise(
                session.fetch,
                lambda timers: self._put(session, timers, False, "200ms"),
                decide,
                self.now(),
            )

    def exchange(self, turn: Exchange) -> Exchanged:
        if time.monotonic() > self._resumes_expire:
            # What became due behind the resuming points waits no longer than this.
            self._resumes, self._resumes_expire = {}, time.monotonic() + _RESUME_SECONDS
        request = turn._asdict() | {
            "handlers": self._pool.holdable(turn.handlers),
            "format": FORMAT,
            "most_elected": most_elected(turn),
            "resumes": self._resumes,
        }
        grants, outlooks, deferred, has_more, self._resumes = self._pool.call("exchange", request)
        claims = list(map(Claim._make, chain.from_iterable(grants)))
        return Exchanged(claims, list(map(Outlook._make, outlooks)), deferred, has_more)

    def heartbeat(self, beat: Heartbeat) -> list[tuple[str, str]]:
        with self._pool.session() as session:
            pending(session, self.location)  # A newer release may have shut us out since.
        return [(key, token) for key, token in self._pool.call("heartbeat", beat._asdict())]

    def leave(self, worker: str) -> None:
        with self._pool.transaction() as session:
            session.fetch("DELETE FROM fluentsched_workers WHERE id = :id", {"id": worker})

    def reap(self, now: int) -> int:
        return int(self._pool.call("reap", {"now": now}))

    def sweep(self, now: int, max_age: int, max_rows: int) -> bool:
        request = {
            "last_minute": (now - DAY) // MINUTE,
            "before": now - max_age,
            "now": now,
            "max_rows": max_rows,
            "step": SWEEP_STEP,
        }
        return bool(self._pool.call("sweep", request))

    def watch(self, on_change: Hint, until: threading.Event) -> None:
        self._hints.watch(on_change, until)

    def _put(
        self, session: Session, timers: Sequence[NewTimer], report: bool, lock_wait: str = PATIENT
    ) -> list[TimerRow]:
        request = writes.request(timers, self.now(), report=report)
        return writes.kept(self._pool.call_in(session, "put", request, lock_wait))

    def _fetch(self, sql: str, parameters: queries.Parameters) -> Sequence[Sequence[Any]]:
        with self._pool.session() as session:
            return session.fetch(sql, parameters)
