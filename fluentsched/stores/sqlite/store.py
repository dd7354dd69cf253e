"""The store's verbs, each as a transaction on a SQLite file."""

import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, nullcontext, suppress
from sqlite3 import Connection
from typing import Any, TypeVar

from fluentsched.errors import StoreError
from fluentsched.runtime.clock import system_now
from fluentsched.stores import moving
from fluentsched.stores.guests import Guest
from fluentsched.stores.protocol import (
    Hint,
    Parameters,
    Purpose,
    Take,
    Transaction,
    Visit,
    most_elected,
)
from fluentsched.stores.rows.exports import Restoring
from fluentsched.stores.rows.reading import TimerRow
from fluentsched.stores.rows.setting import NewEvent, NewTimer
from fluentsched.stores.rows.turns import Exchange, Exchanged, Heartbeat
from fluentsched.stores.sqlite import (
    claiming,
    events,
    exchange,
    lanes,
    schema,
    staging,
    upkeep,
    writes,
)
from fluentsched.stores.sqlite.database import Database, room_for_a_load
from fluentsched.stores.sqlite.visit import SqliteVisit
from fluentsched.stores.store import Store

T = TypeVar("T")

# Each look wakes a thread, which is most of what an idle worker costs.
_BUSY_WATCH_SECONDS = 0.05
_QUIET_WATCH_SECONDS = 0.15
_WATCH_SLOWING = 1.05

# History's index is by stretch and then by key, so a key is sought in each stretch.
_STRETCH = "id >> 12"
_STRETCHES = """
WITH RECURSIVE stretches (nth) AS (
    SELECT max(id) >> 12 FROM fluentsched_runs
    UNION ALL
    SELECT nth - 1 FROM stretches WHERE nth > (SELECT min(id) >> 12 FROM fluentsched_runs)
)
SELECT nth FROM stretches"""


class SqliteStore(Store):
    """What users write is synced. What workers write is not: a power cut ends them too."""

    has_statistics = False
    run_of_key = f"key = :key AND {_STRETCH} IN ({_STRETCHES})"
    newest_run_of_key = f"{_STRETCH} DESC, id DESC"
    now = staticmethod(system_now)

    def __init__(self, path: str, *, create: bool = True) -> None:
        self.location = path
        self._database = Database(path, staging.SESSION_SQL, create=create)

    @property
    def may_exist(self) -> bool:
        return self._database.may_exist

    def open(self) -> None:
        self._database.glance(_data_version)

    def close(self) -> None:
        self._database.close()

    def migration_sql(self, version: int) -> str:
        return schema.script(version)

    def prefix_bound(self, prefix: str) -> Parameters:
        """SQLite's LIKE ignores case."""
        if not (stem := prefix.rstrip(chr(sys.maxunicode))):
            return {}
        following = ord(stem[-1]) + 1
        past_surrogates = 0xE000 if following == 0xD800 else following
        return {"prefix_end": stem[:-1] + chr(past_surrogates)}

    def fetch(self, sql: str, parameters: Parameters) -> list[Any]:
        return self._database.read(lambda db: db.execute(sql, parameters).fetchall())

    def transact(self, purpose: Purpose, work: Callable[[Transaction], T]) -> T:
        return self._database.write(lambda db: work(_transaction(db)), synced=purpose != "pace")

    def visit(self, guest: Guest) -> Visit:
        return SqliteVisit(self.location, guest)

    def put(self, batches: Iterable[Sequence[NewTimer]], *, report: bool) -> list[TimerRow]:
        match batches:
            case [[timer]] if insert := writes.plain_insert(timer):
                if self._database.try_alone(*insert):
                    return []

        def work(db: Connection) -> list[TimerRow]:
            with nullcontext() if report else room_for_a_load(db):  # Only `call` asks for a report.
                return writes.put(db.execute, batches, report=report)

        return self._database.write(work, synced=True)

    def remove(self, keys: Sequence[str]) -> list[str]:
        return self._database.write(lambda db: writes.remove(db.execute, keys), synced=True)

    def publish(self, published: Sequence[NewEvent]) -> list[str]:
        return self._database.write(lambda db: events.publish(db.execute, published), synced=True)

    def dump(self, take: Take, history: bool) -> None:
        def work(db: Connection) -> None:
            with db:
                db.execute("BEGIN")
                for sql, make in moving.dumps(history):
                    with closing(db.execute(sql)) as rows:
                        for row in rows:
                            take(make(row))

        self._database.read(work)

    def restore(self, rows: Restoring) -> None:
        def work(db: Connection) -> None:
            with room_for_a_load(db):
                writes.put(db.execute, rows.timers, report=False)
            moving.finish_restoring(_transaction(db).fetch, rows)

        self._database.write(work, synced=True)

    def exchange(self, turn: Exchange) -> Exchanged:
        def now() -> int:
            return system_now() if turn.now is None else turn.now

        def look(db: Connection) -> Exchanged | None:
            if lanes.are_stirred(db):
                return None
            return exchange.look_ahead(db, turn, now())

        def work(db: Connection) -> Exchanged:
            instant = now()
            if turn.settlements:
                exchange.settle(db, turn.settlements)
            elected, has_more = lanes.elect(db, most_elected(turn))
            has_more |= claiming.gather(db, turn, instant)
            claims, is_laden = claiming.claim(db, turn, instant) if turn.wants else ([], False)
            has_more |= is_laden
            wider = turn._replace(handlers=[*turn.handlers, *elected.difference(turn.handlers)])
            answer = exchange.look_ahead(db, wider, instant)
            return answer._replace(claims=claims, has_more=has_more)

        seen = None if turn.settlements or turn.wants else self._database.glance(look)
        return seen or self._database.write(work, synced=False)

    def heartbeat(self, beat: Heartbeat) -> list[tuple[str, str]]:
        def work(db: Connection) -> list[tuple[str, str]]:
            schema.pending(db.execute, self.location)  # A newer release may have shut us out since.
            return upkeep.heartbeat(db, beat)

        return self._database.write(work, synced=False)

    def reap(self, now: int) -> int:
        asked = system_now()  # A lock that keeps us waiting keeps the others from renewing too.
        return self._database.write(lambda db: exchange.reap(db, now, asked), synced=False)

    def sweep(self, now: int, max_age: int, max_rows: int) -> bool:
        return self._database.write(
            lambda db: upkeep.sweep(db, now, max_age, max_rows), synced=False
        )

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
    """Changes whenever another connection commits."""
    return db.execute("PRAGMA data_version").fetchall()


def _transaction(db: Connection) -> Transaction:
    return Transaction(
        fetch=lambda sql, parameters: db.execute(sql, parameters).fetchall(),
        change=lambda sql, parameters: db.execute(sql, parameters).rowcount,
        put=lambda timers: writes.put(db.execute, [timers], report=False),
        announce=lambda: None,  # Workers watch the file for every commit.
    )
