"""What a timer takes in the store, and what its firing writes there."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.kinds import MONTHLY, PLAIN, SPACED, SPACING_MILLISECONDS
from benchmarks.measures import Backlog, Result, running
from benchmarks.roles import Trial
from benchmarks.stores import Stores, ask, connect, is_postgres
from benchmarks.systems import find_entrant
from benchmarks.tables import Rows, number
from tests import sql

LONE_FIRINGS = Backlog(SPACED, 200)

# Opens a store for watching, and gives a function that reads a running total.
Meter = Callable[[str], AbstractContextManager[Callable[[], float]]]

_SQLITE_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'fluentsched_*'"
_OTHER_SESSIONS = """
SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
"""


def footprint(stores: Stores, store: str, timers: int) -> Rows:
    @contextmanager
    def filled(backlog: Backlog) -> Iterator[Trial]:
        with stores.fresh(store) as url:
            trial = Trial(find_entrant(store), url)
            backlog.fill(trial)
            yield trial

    repeats = Backlog(MONTHLY, timers)
    with filled(repeats) as trial:
        yield ["bytes per stored repeat", _bytes_per_row(trial.url, sql.TIMERS)]
        running(trial, repeats).checked()
        yield ["bytes per history row", _bytes_per_row(trial.url, sql.HISTORY)]

    rows, log = (
        (_postgres_rows, _postgres_wal) if store == "postgres" else (_sqlite_rows, _sqlite_wal)
    )
    paces = {
        "a repeat in a backlog": repeats,
        "a one-shot in a backlog": Backlog(PLAIN, timers),
        "a one-shot on its own": LONE_FIRINGS,
    }
    meters: dict[str, Meter] = {"rows written": rows, "WAL bytes": log}
    for (unit, meter), (pace, backlog) in product(meters.items(), paces.items()):
        with filled(backlog) as trial:
            written, result = _metered(trial, backlog, meter)
        result.checked()
        yield [f"{unit} for {pace}", number(written)]


def lone_log(trial: Trial) -> Result:
    """What a firing writes to SQLite's log when no other shares its commits."""
    written, result = _metered(trial, LONE_FIRINGS, _sqlite_wal)
    return Result({"log": written / 1e3}, result.timers, result.confirmed)


def _metered(trial: Trial, backlog: Backlog, meter: Meter) -> tuple[float, Result]:
    with meter(trial.url) as total:
        before = total()
        result = running(trial, backlog)
        if backlog.kind is SPACED and result.figures["rate"] > 1_000 / SPACING_MILLISECONDS:
            raise RuntimeError("the worker started too late, so firings shared their commits")
        return (total() - before) / result.timers, result


def _bytes_per_row(url: str, table: str) -> str:
    """With its indexes."""
    if is_postgres(url):
        size = ask(url, f"SELECT pg_total_relation_size('{table}')")
    else:
        pages = f"dbstat JOIN sqlite_master USING (name) WHERE tbl_name = '{table}'"
        size = ask(url, f"SELECT sum(pgsize) FROM {pages}")
    return number(size / ask(url, f"SELECT count(*) FROM {table}"))


@contextmanager
def _sqlite_rows(url: str) -> Iterator[Callable[[], float]]:
    """SQLite keeps no count across connections, so triggers do."""
    with connect(url) as db:
        tables = db.execute(_SQLITE_TABLES).fetchall()
        db.execute("CREATE TABLE written AS SELECT 0 AS total")
        for (table,), verb in product(tables, ("INSERT", "UPDATE", "DELETE")):
            db.execute(
                f"CREATE TRIGGER count_{verb}_{table} AFTER {verb} ON {table} "
                "BEGIN UPDATE written SET total = total + 1; END"
            )
    yield partial(ask, url, "SELECT total FROM written")


@contextmanager
def _sqlite_wal(url: str) -> Iterator[Callable[[], float]]:
    """While a reader holds its snapshot the log cannot start over, so its size is the total."""
    with connect(url) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        db.execute("BEGIN")
        db.execute(f"SELECT * FROM {sql.META}").fetchall()
        yield lambda: Path(f"{url}-wal").stat().st_size


@contextmanager
def _postgres_rows(url: str) -> Iterator[Callable[[], float]]:
    def total() -> float:
        while ask(url, _OTHER_SESSIONS):  # A session reports the last of its counts as it ends.
            time.sleep(0.05)
        rows = "SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_user_tables"
        return float(ask(url, rows))

    yield total


@contextmanager
def _postgres_wal(url: str) -> Iterator[Callable[[], float]]:
    """This follows a checkpoint, so it includes the images of the pages that are touched."""
    yield lambda: float(ask(url, "SELECT pg_current_wal_insert_lsn() - '0/0'"))
