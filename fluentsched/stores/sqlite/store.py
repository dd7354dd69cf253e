"""The store on a SQLite file."""

import json
import threading
from collections.abc import Iterable, Sequence
from contextlib import closing, nullcontext, suppress
from functools import partial
from sqlite3 import Connection
from typing import Any, TypeVar

from fluentsched.errors import StoreError
from fluentsched.runtime.clock import DAY, MINUTE, system_now
from fluentsched.stores import external, timers
from fluentsched.stores.declarations import ERASURE_NOTE
from fluentsched.stores.history import ADD_TO_TALLY
from fluentsched.stores.listing import RUNNING
from fluentsched.stores.rows import (
    ClaimRef,
    Exchange,
    Exchanged,
    Heartbeat,
    NewTimer,
    TimerRow,
    sole_plain_timer,
)
from fluentsched.stores.sqlite import schema, statistics, turns
from fluentsched.stores.sqlite.database import Database, answer, room_for_a_load
from fluentsched.stores.sqlite.external import SqliteTransaction
from fluentsched.stores.sqlite.sql import SqliteSql, add_plain_timer
from fluentsched.stores.statements import Parameters, Verb, drive
from fluentsched.stores.store import DEDUPE_SPAN, SWEEP_STEP, Dump, Hint, Scope, Store

T = TypeVar("T")

# Each look wakes a thread, which is most of what an idle worker costs.
_BUSY_WATCH_SECONDS = 0.05
_QUIET_WATCH_SECONDS = 0.15
_WATCH_SLOWING = 1.05

_HEARTBEAT = (
    """
    INSERT INTO fluentsched_workers (id, handlers, declarations, started, expected, expires)
    VALUES (:worker, :handlers, :declarations, :now, :now + :lease / 2, :now + :lease)
    ON CONFLICT DO UPDATE SET
        handlers = excluded.handlers, declarations = excluded.declarations,
        expected = excluded.expected, expires = excluded.expires""",
    "UPDATE fluentsched_meta SET ever_served = 1 WHERE NOT ever_served",
)
_CLAIM_REFS = f"""
SELECT json_group_array(json_array(id, token, key)) FROM fluentsched_firings
WHERE {RUNNING} AND worker = ?"""

_FOLD_TALLIES = (
    f"""
    INSERT INTO fluentsched_tallies
        (minute, handler, outcome, late_digits, time_digits, runs, late_sum, time_sum, events,
         last_finished)
    SELECT 0, handler, outcome, late_digits, time_digits, sum(runs), sum(late_sum), sum(time_sum),
           sum(events), max(last_finished)
    FROM fluentsched_tallies old WHERE minute BETWEEN 1 AND ? GROUP BY 2, 3, 4, 5
    ON CONFLICT {ADD_TO_TALLY}""",
    "DELETE FROM fluentsched_tallies WHERE minute BETWEEN 1 AND ?",
)
_PRUNE = """
DELETE FROM fluentsched_runs WHERE id IN (
    SELECT id FROM (SELECT id, finished FROM fluentsched_runs ORDER BY id LIMIT ?)
    WHERE finished < ? OR id <= (SELECT max(id) FROM fluentsched_runs) - ?
)"""
_FORGET = """
DELETE FROM fluentsched_dedupes WHERE value IN (
    SELECT value FROM fluentsched_dedupes WHERE at <= ? LIMIT ?
)"""
_ERASURE = f"FROM fluentsched_notes WHERE name = '{ERASURE_NOTE}'"


class SqliteStore(Store):
    """What users write is synced. What workers write is not: a power cut ends them too."""

    sql = SqliteSql()
    now = staticmethod(system_now)

    def __init__(self, path: str, *, create: bool = True) -> None:
        self.location = path
        self._database = Database(path, create=create)

    @property
    def may_exist(self) -> bool:
        return self._database.may_exist

    def open(self) -> int | None:
        self._database.migrated_from = None
        self._database.glance(_data_version)
        return self._database.migrated_from

    def close(self) -> None:
        self._database.close()

    def migration_sql(self, version: int) -> str:
        return schema.script(version)

    def fetch(self, sql: str, parameters: Parameters) -> list[Any]:
        return self._database.read(lambda db: db.execute(sql, parameters).fetchall())

    def dump(self, dumps: Iterable[Dump]) -> None:
        def work(db: Connection) -> None:
            with db:
                db.execute("BEGIN")
                for query, take in dumps:
                    with closing(db.execute(query)) as rows:
                        for row in rows:
                            take(*row)

        self._database.read(work)

    def perform(self, scope: Scope, verb: Verb[T]) -> T:
        def work(db: Connection) -> T:
            with room_for_a_load(db) if scope == "load" else nullcontext():
                return drive(verb(), partial(answer, db.execute))

        return self._database.write(work, synced=scope != "worker")

    def external(self, connection: external.Connection) -> external.ExternalTransaction:
        return SqliteTransaction(self.location, connection)

    def put(
        self, batches: Iterable[Sequence[NewTimer]], now: int, *, report: bool
    ) -> list[TimerRow]:
        if (new := sole_plain_timer(batches)) is None:
            return super().put(batches, now, report=report)

        def work(db: Connection) -> list[TimerRow]:
            if add_plain_timer(db, new):
                return []
            verb = timers.put(self.sql, batches, now, report=report)
            return drive(verb, partial(answer, db.execute))

        return self._database.write(work, synced=True)

    def exchange(self, turn: Exchange) -> Exchanged:
        is_idle = not (turn.settlements or turn.wants)
        seen = self._database.glance(lambda db: turns.look(db, turn)) if is_idle else None
        return seen or self._database.write(lambda db: turns.take(db, turn), synced=False)

    def heartbeat(self, beat: Heartbeat) -> list[ClaimRef]:
        def work(db: Connection) -> list[ClaimRef]:
            # A newer release may have shut us out since.
            schema.usable_version(db.execute, self.location)
            for statement in _HEARTBEAT:
                db.execute(statement, beat._asdict() | {"now": system_now()})
            [(claims,)] = db.execute(_CLAIM_REFS, (beat.worker,))
            return list(map(ClaimRef._make, json.loads(claims)))

        return self._database.write(work, synced=False)

    def sweep(self, now: int, max_age: int, max_rows: int) -> bool:
        def work(db: Connection) -> bool:
            statistics.forget(db)
            for statement in _FOLD_TALLIES:
                db.execute(statement, ((now - DAY) // MINUTE,))
            pruned = db.execute(_PRUNE, (SWEEP_STEP, now - max_age, max_rows)).rowcount
            forgotten = db.execute(_FORGET, (now - DEDUPE_SPAN, SWEEP_STEP)).rowcount
            return SWEEP_STEP in (pruned, forgotten)

        if not (has_more := self._database.write(work, synced=False)):
            self.scrub()  # An erasure in the application's transaction leaves that to us.
        return has_more

    def scrub(self) -> None:
        if noted := self._database.glance(lambda db: list(db.execute(f"SELECT value {_ERASURE}"))):
            self._database.scrub()
            clear = f"DELETE {_ERASURE} AND value = ?"
            self._database.write(lambda db: db.execute(clear, noted[0]), synced=False)

    def watch(self, on_change: Hint, until: threading.Event) -> None:
        seen, pause = None, _BUSY_WATCH_SECONDS
        while not until.wait(pause):
            pause = min(pause * _WATCH_SLOWING, _QUIET_WATCH_SECONDS)
            with suppress(StoreError):  # The worker meets the same fault, and reports it.
                version = self._database.glance(_data_version)
                if version != seen:
                    seen, pause = version, _BUSY_WATCH_SECONDS
                    on_change(None)


def _data_version(db: Connection) -> object:
    """Return a value that changes whenever another connection commits."""
    return db.execute("PRAGMA data_version").fetchall()
