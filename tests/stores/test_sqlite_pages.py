"""How many pages SQLite writes for a firing, and that history's index still finds every run."""

import random
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

_COPY_RUNS = """
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
INSERT INTO fluentsched_runs
    (run_id, key, handler, zone, due, attempt, started, finished, outcome, worker)
SELECT n, 'user:' || lower(hex(randomblob(16))), handler, zone, due, attempt, started, finished,
       outcome, worker
FROM numbers, (SELECT * FROM fluentsched_runs LIMIT 1)
"""


@pytest.fixture
def url(sqlite_url):
    return sqlite_url


@pytest.fixture
def db(scheduler):
    @scheduler.handler
    async def note():
        pass

    with closing(sqlite3.connect(scheduler._client.store.location, isolation_level=None)) as db:
        yield db


@contextmanager
def measuring_the_log(db):
    """While a reader holds its snapshot the log cannot start over, so its size is the total."""
    [(_, _, path)] = db.execute("PRAGMA database_list")
    assert db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall() == [(0, 0, 0)]
    db.execute("BEGIN")
    db.execute("SELECT * FROM fluentsched_meta").fetchall()
    yield lambda: Path(f"{path}-wal").stat().st_size
    db.execute("COMMIT")


def random_keys(count):
    dice = random.Random(0)
    return [f"user:{dice.getrandbits(128):032x}" for _ in range(count)]


async def test_a_lone_firing_logs_under_20_kilobytes(scheduler, clock, db):
    await scheduler.call_many(
        (scheduler.after(f"{number}s").every("1day").with_key(key), "note", None)
        for number, key in enumerate(random_keys(50), 1)
    )
    with measuring_the_log(db) as logged:
        await clock.advance("1min")
        assert len(await scheduler.history()) == 50
        assert logged() / 50 < 20_000


async def test_a_long_history_adds_little_to_what_a_backlog_logs(scheduler, clock, db):
    async def backlog():
        chain = scheduler.after("1s")
        await scheduler.call_many((chain.with_key(key), "note", None) for key in random_keys(500))
        with measuring_the_log(db) as logged:
            await clock.advance("1s")
            return logged()

    at_first = await backlog()
    db.execute(_COPY_RUNS, (8 * 4_096 - 500,))
    assert await backlog() < 1.15 * at_first


async def test_a_key_has_its_runs_from_every_stretch_of_history(scheduler, clock, db):
    timer = await scheduler.every("1h").with_key("hourly").call("note")
    for _ in range(4):
        await clock.advance("1h")
        db.execute(_COPY_RUNS, (3_000,))

    newest = await scheduler.history("hourly", limit=3)
    older = await scheduler.history("hourly", after=newest[-1])
    assert [run.due.hour for run in (*newest, *older)] == [4, 3, 2, 1]
    assert await timer.wait() == older[0]
