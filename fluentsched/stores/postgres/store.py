"""The store's verbs, each as a transaction on a PostgreSQL database."""

import re
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar, cast

import psycopg

from fluentsched.runtime.clock import DAY, MINUTE
from fluentsched.stores import moving
from fluentsched.stores.guests import Guest
from fluentsched.stores.postgres import endings, schema, writes
from fluentsched.stores.postgres.address import read_address
from fluentsched.stores.postgres.bookmarks import Bookmarks
from fluentsched.stores.postgres.hints import CHANNEL, Hints
from fluentsched.stores.postgres.pool import PATIENT, Pool
from fluentsched.stores.postgres.session import BRIEF, LENGTHY, Session
from fluentsched.stores.postgres.visit import PostgresVisit
from fluentsched.stores.protocol import (
    SWEEP_STEP,
    Blocked,
    Contended,
    EndHint,
    Hint,
    Parameters,
    Purpose,
    Take,
    Transaction,
    Visit,
    most_elected,
)
from fluentsched.stores.rows.exports import Restoring
from fluentsched.stores.rows.kinds import FORMAT
from fluentsched.stores.rows.reading import Selection, TimerRow
from fluentsched.stores.rows.setting import NewEvent, NewTimer
from fluentsched.stores.rows.turns import Claim, Exchange, Exchanged, Heartbeat, Outlook
from fluentsched.stores.store import Store

T = TypeVar("T")

# Requests that share a commit give way at once, and are tried again apart.
_HASTY = "20ms"
# An application's lock on a declared timer must not keep a worker from starting.
_LOCK_WAITS: dict[Purpose, str] = {
    "one": _HASTY,
    "many": PATIENT,
    "declare": "200ms",
    "pace": "200ms",
}
_NOTHING = Selection(key="")

# Keys are locked in order only within a batch, so two loads of many batches could deadlock.
_ONE_LOAD_AT_A_TIME = """
SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(hashtext('fluentsched load'), 0)
"""

_ONE_DECLARER_AT_A_TIME = f"""
SET LOCAL lock_timeout = '{PATIENT}';
SELECT pg_advisory_xact_lock(hashtext('fluentsched declarations'), 0);
SET LOCAL lock_timeout = '{_LOCK_WAITS["declare"]}'
"""

# Claiming leaves the timer's row as it is, so only a conflict on the claim itself can tell.
_EXPOSE_CLAIMS = (
    """
    INSERT INTO fluentsched_claims (
        key, token, worker, generation, handler, is_limited, zone, run_id, due, attempt, ready_at,
        claimed
    )
    SELECT CAST(:key AS text), '', '', '', '', false, '', '', 0, 0, 0, 0
    WHERE current_setting('transaction_isolation') <> 'read committed' ON CONFLICT DO NOTHING""",
    "DELETE FROM fluentsched_claims WHERE key = :key AND token = ''",
)

# It holds no lock, so a slow reader may take its time.
_BEGIN_DUMP = """
BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = 0
"""


class PostgresStore(Store):
    """Every write is synced: a claim lost in the server's crash would outlive it in its worker."""

    lock_rows = "FOR UPDATE"
    share_rows = "FOR SHARE"
    expose_claims = _EXPOSE_CLAIMS
    lock_free_rows = "FOR UPDATE SKIP LOCKED"

    def __init__(self, url: str, *, create: bool = True) -> None:
        self._pool = Pool(read_address(url), create=create)
        self._hints = Hints(self._pool)
        self.location = self._pool.address.location
        self._bookmarks = Bookmarks()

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

    def migration_sql(self, version: int) -> str:
        return schema.script(version)

    def prefix_bound(self, prefix: str) -> Parameters:
        """Keys are in the order of the database's encoding, which need not be Unicode's."""
        return {"pattern": re.sub(r"[%_\\]", r"\\\g<0>", prefix) + "%"}

    def bind(self, selection: Selection, **others: Any) -> Parameters:
        may_match = all(map(self._pool.can_hold, selection))
        return super().bind(selection if may_match else _NOTHING, **others)

    def fetch(self, sql: str, parameters: Parameters) -> Sequence[Sequence[Any]]:
        if not all(map(self._pool.can_hold, parameters.values())):
            return []
        with self._pool.session() as session:
            return session.fetch(sql, parameters)

    def transact(self, purpose: Purpose, work: Callable[[Transaction], T]) -> T:
        lock_wait = _LOCK_WAITS[purpose]
        with self._pool.transaction(lock_wait) as session:
            if purpose == "declare":
                session.execute(_ONE_DECLARER_AT_A_TIME)
            transaction = Transaction(
                fetch=session.fetch,
                change=partial(session.count, timeout=LENGTHY if purpose == "many" else BRIEF),
                put=partial(self._put, session, report=False, lock_wait=lock_wait),
                announce=partial(session.execute, f"NOTIFY {CHANNEL}"),
            )
            return work(transaction)

    def visit(self, guest: Guest) -> Visit:
        return PostgresVisit(self._pool, self._hints, guest)

    def put(self, batches: Iterable[Sequence[NewTimer]], *, report: bool) -> list[TimerRow]:
        rest = iter(batches)
        first = list(islice(rest, 2))
        if len(first) == 1:
            request = writes.request(first[0], self.now(), report=report)
            return writes.reported(self._pool.call("put", request, _HASTY if report else PATIENT))
        with self._pool.transaction() as session:
            session.execute(_ONE_LOAD_AT_A_TIME, timeout=LENGTHY)
            return [
                row for batch in chain(first, rest) for row in self._put(session, batch, report)
            ]

    def remove(self, keys: Sequence[str]) -> list[str]:
        removed: list[str] = self._pool.call(
            "remove", list(filter(self._pool.can_hold, keys)), _HASTY
        )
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
                request = writes.request(batch, self.now(), report=False, are_restored=True)
                self._pool.call_in(session, "put", request)
            session.execute("SET LOCAL enable_seqscan = off")  # Statistics have not seen them yet.
            moving.finish_restoring(session.fetch, rows)

    def exchange(self, turn: Exchange) -> Exchanged:
        bookmarks = self._bookmarks
        request = turn._asdict() | bookmarks.recall()
        request |= {
            "handlers": self._pool.holdable(turn.handlers),
            "format": FORMAT,
            "most_elected": most_elected(turn),
        }
        answer = self._pool.call("exchange", request)
        claims, outlooks, deferred, has_more, cancelled, resumes, floors = answer
        now = self.now()
        outlooks = [bookmarks.qualify(Outlook._make(each), now) for each in outlooks]
        bookmarks.note_resumes(resumes)
        if turn.now is None:  # A fake clock does not wait for a floor to lapse.
            bookmarks.note_floors(floors, outlooks)
        return Exchanged(list(map(Claim._make, claims)), outlooks, deferred, has_more, cancelled)

    def heartbeat(self, beat: Heartbeat) -> list[tuple[str, str]]:
        with self._pool.session() as session:
            schema.pending(session, self.location)  # A newer release may have shut us out since.
        return [(key, token) for key, token in self._pool.call("heartbeat", beat._asdict())]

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

    def watch_endings(self, on_end: EndHint, until: threading.Event) -> None:
        endings.watch(self._pool, on_end, until)

    def _put(
        self, session: Session, timers: Sequence[NewTimer], report: bool, lock_wait: str = PATIENT
    ) -> list[TimerRow]:
        request = writes.request(timers, self.now(), report=report)
        return writes.reported(self._pool.call_in(session, "put", request, lock_wait))
