"""`forget` leaves nothing of one customer, and takes nothing of another."""

import asyncio
import io
import json
import random
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from fluentsched import ChainError, Fail
from tests import sql
from tests.waiting import until

ZELDA = {"prefix": "zelda:", "entity": "zelda"}


def traces(url, name="zelda"):
    """Return the rows that have the name, and SQLite's files that do once it has a checkpoint."""
    found = [row for row in sql.every_row(url) if name in repr(row)]
    if not url.startswith("postgresql://"):
        sql.execute(url, "PRAGMA wal_checkpoint")
        # Closing the file in this process would drop SQLite's locks on it.
        search = ["grep", "-lsF", name, url, f"{url}-wal"]
        found += subprocess.run(search, capture_output=True, check=False).stdout.split()
    return found


async def test_nothing_is_left_in_any_table(scheduler, open_scheduler, url, clock):
    @scheduler.handler(keep_result=True, rate="1/day", rate_key=str)
    async def greet(context):
        return context

    @scheduler.handler
    async def fail(context):
        raise Fail(context)

    @scheduler.on_failure
    async def alert(run, context):
        raise Fail(context)

    @scheduler.handler
    async def take(events):
        pass

    @scheduler.every("1day").with_key("zelda:declared")
    async def declared():
        pass

    for who in "zelda", "link":
        now = scheduler.now()
        for name in "done", "limited":
            await now.with_key(f"{who}:{name}").call(greet, who)
        await now.every("1day").with_key(f"{who}:failing").call(fail, who)
        await now.with_key(f"{who}:failed").call(fail, who)
        await scheduler.subscribe("sold").in_batches(9, within="1h").with_key(f"{who}:s").call(take)
        await scheduler.publish("sold", who, ancestors=[who], dedupe=who)
    await clock.advance("1s", raise_errors=False)
    # Only history still tells of this timer, and of its hook's call.
    for run in await scheduler.failures():
        if "zelda" in run.error and run.key != "zelda:failing":
            await scheduler.dismiss(run.key, run.id)
    await scheduler.stop()
    client = open_scheduler(url, clock=clock)
    client.expect_handler("fail")
    for name in "in a lane", "unscheduled":
        await client.now().in_lane(f"zelda {name}").with_key(f"zelda:{name}").call("fail")
    await client.unschedule("zelda:unscheduled")
    await client.backfill("zelda:failing", "2020-01-01", "2020-01-03")
    others = [row for row in sql.every_row(url) if "link" in repr(row) and "zelda" not in repr(row)]
    tallies = await client.tallies("handler")

    assert await client.forget(**ZELDA) > 15
    assert traces(url) == []
    assert [row for row in sql.every_row(url) if "link" in repr(row)] == others
    assert await client.tallies("handler") == tallies
    assert await client.forget(**ZELDA) == 0
    assert await client.publish("sold", dedupe="zelda") is None


async def test_only_what_is_named_goes(scheduler, runs, clock):
    for key in "a", "ab", "b%1", "bx1", "B%1":
        await scheduler.now().every("1day").with_key(key).call("note")
    await clock.advance("1s")
    assert await scheduler.forget(key="a", prefix="b%") == 6  # Each has a firing and a run too.
    for left in await scheduler.timers(), await scheduler.history():
        assert {each.key for each in left} == {"ab", "bx1", "B%1"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "say whom to forget"),
        ({"prefix": ""}, "a prefix cannot be empty"),
        ({"key": "k", "entity": ""}, "an entity cannot be empty"),
        ({"key": 42}, "a key is a string"),
    ],
)
async def test_it_must_be_told_whom(scheduler, runs, given, message):
    await scheduler.after("1h").with_key("k").call("note")
    with pytest.raises(ChainError, match=message):
        await scheduler.forget(**given)
    assert await scheduler.get("k")


@pytest.mark.parametrize("others", [[], ["link", "zelda2"]], ids=["alone", "shared"])
@pytest.mark.parametrize("state", ["failed", "running", "backing off"])
async def test_the_rest_of_a_batch_is_still_handled(scheduler, url, clock, state, others):
    seen, began, alerts = [], asyncio.Event(), []
    scheduler.on_failure(lambda run: alerts.append(run))

    @scheduler.handler(backoff="1min")
    async def take(events):
        if "secret" not in [each.data for each in events]:
            return seen.extend(each.entity for each in events)
        began.set()
        if state == "running":
            await asyncio.Event().wait()
        raise (Fail if state == "failed" else OSError)(events)

    await scheduler.subscribe("sold").in_batches(9, within="1s").with_key("sales").call(take)
    await scheduler.publish("sold", "secret", entity="order", ancestors=["zelda"])
    for entity in others:
        await scheduler.publish("sold", ["zelda"], entity=entity)
    advancing = asyncio.create_task(clock.advance("2s", raise_errors=False))
    await (began.wait() if state == "running" else advancing)
    assert await scheduler.forget(entity="zelda")
    assert traces(url, "secret") == []
    await advancing
    assert len(await scheduler.failures()) == (state == "failed" and bool(others))
    await scheduler.retry("sales")
    await scheduler.publish("sold", entity="later")
    await clock.advance("1h")
    assert (seen, len(alerts)) == ([*others, "later"], state == "failed")
    assert {run.outcome for run in await scheduler.history()} == {"succeeded"}


@pytest.mark.parametrize("fails", [False, True], ids=["succeeds", "fails"])
async def test_a_thread_keeps_its_lane_and_leaves_no_record(scheduler, url, clock, runs, fails):
    began, may_end, alerts = threading.Event(), threading.Event(), []
    scheduler.on_failure(lambda run: alerts.append(run))

    @scheduler.handler(keep_result=True)
    def slow(context):
        began.set()
        may_end.wait(30)
        if fails:
            raise Fail(context)
        return context

    await scheduler.now().in_lane("printer").with_key("k").call(slow, "zelda")
    await scheduler.now().in_lane("printer").with_key("next").call("note")
    advancing = asyncio.create_task(clock.advance("1s", raise_errors=False))
    await until(began.is_set)
    await scheduler.forget(key="k")
    await scheduler.now().with_key("k").call("note")
    await until(lambda: scheduler.history("k"))
    assert ([run.key for run in runs], traces(url)) == (["k"], [])
    assert not await scheduler.running()
    await scheduler.export(exported := io.StringIO())
    assert "slow" not in exported.getvalue()
    may_end.set()
    await advancing
    assert [run.key for run in await scheduler.history()] == ["next", "k"]
    assert (alerts, traces(url), sql.execute(url, f"SELECT id FROM {sql.FIRINGS}")) == ([], [], [])


async def test_a_hooks_call_under_way_is_cancelled(scheduler, url, clock):
    began = asyncio.Event()

    @scheduler.handler
    async def fail():
        raise Fail("no")

    @scheduler.on_failure
    async def alert():
        began.set()
        await asyncio.Event().wait()

    await scheduler.now().with_key("zelda:1").call(fail)
    advancing = asyncio.create_task(clock.advance("1s", raise_errors=False))
    await began.wait()
    await scheduler.forget(**ZELDA)
    await advancing
    assert (traces(url), list(await scheduler.history())) == ([], [])


async def test_a_run_in_another_process_is_cancelled(open_scheduler, url, tmp_path):
    (journal := tmp_path / "journal").touch()
    client = open_scheduler(url)
    client.expect_handler("work")
    endless = {"seconds": 600, "failures": 0, "name": "zelda"}
    timer = await client.now().in_lane("zelda").with_key("zelda:1").call("work", endless)
    command = [sys.executable, "-m", "tests.workers.process", url, journal]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as worker:
        try:
            await until(journal.read_text)
            waiting = asyncio.ensure_future(timer.wait(30))
            await client.forget(**ZELDA)
            assert (await waiting, traces(url)) == (None, [])
            await until(lambda: not sql.execute(url, f"SELECT id FROM {sql.FIRINGS}"))
        finally:
            worker.kill()
    assert (traces(url), list(await client.history())) == ([], [])


async def test_it_commits_or_rolls_back_with_the_application(scheduler, url, runs):
    await scheduler.after("1h").with_key("zelda:1").call("note")
    connect = psycopg.connect if url.startswith("postgresql://") else sqlite3.connect
    with closing(connect(sql.for_libpq(url))) as connection:
        for end, is_kept in (connection.rollback, True), (connection.commit, False):
            assert await scheduler.forget(**ZELDA, connection=connection) == 2
            end()
            assert bool(await scheduler.get("zelda:1")) == is_kept
    assert await scheduler.notes() == {}
    scheduler._client.store.sweep(0, 1, 1)  # As a worker does before long.
    assert traces(url) == []


async def test_a_job_files_note_is_cleared(open_scheduler, url, clock):
    scheduler = open_scheduler(url, clock=clock)
    await scheduler.set_note("fluentsched:file:1", {"file": "a", "jobs": {"zelda:1": {}, "b": {}}})
    await scheduler.set_note("fluentsched:file:2", {"file": "zelda", "jobs": {"zelda:2": {}}})
    await scheduler.forget(**ZELDA)
    assert await scheduler.notes() == {"fluentsched:file:1": {"file": "a", "jobs": {"b": {}}}}


@pytest.fixture
def _lax_build(monkeypatch):
    """Only some builds of SQLite overwrite what is deleted without being told to."""
    connect = sqlite3.connect

    def lax(*args, **options):
        connection = connect(*args, **options)
        connection.execute("PRAGMA secure_delete = OFF")
        return connection

    monkeypatch.setattr(sqlite3, "connect", lax)


@pytest.mark.usefixtures("_lax_build")
async def test_an_applications_file_is_cleared_but_not_rewritten(open_scheduler, sqlite_url):
    scheduler = open_scheduler(sqlite_url)
    scheduler.expect_handler("work")
    for key in "zelda:1", "zelda:2", "zelda:3":
        await scheduler.after("1h").with_key(key).call("work", "zelda " * 1_000)
    await scheduler.unschedule("zelda:1")
    with closing(sqlite3.connect(sqlite_url)) as connection:
        with connection:
            connection.execute("CREATE TABLE orders (item)")
            connection.execute("INSERT INTO orders (rowid, item) VALUES (7, 'sword')")
            await scheduler.unschedule("zelda:2", connection=connection)
        assert connection.execute("PRAGMA secure_delete").fetchall() == [(0,)]
    assert await scheduler.forget(**ZELDA) == 2
    assert traces(sqlite_url) == []
    assert sql.execute(sqlite_url, "SELECT rowid FROM orders") == [(7,)]


@pytest.mark.usefixtures("_lax_build")
async def test_a_large_file_is_cleared_but_not_rewritten(open_scheduler, sqlite_url):
    scheduler = open_scheduler(sqlite_url)
    scheduler.expect_handler("work")
    later = scheduler.after("1h")
    await scheduler.call_many(
        (later.with_key(f"zelda:{n}"), "work", "zelda " * 10_000) for n in range(150)
    )
    await scheduler.forget(**ZELDA)
    assert traces(sqlite_url) == []
    assert sql.execute(sqlite_url, "PRAGMA freelist_count")[0][0] > 8_000


async def test_a_small_file_loses_even_what_others_left(open_scheduler, sqlite_url):
    scheduler, dice = open_scheduler(sqlite_url), random.Random(0)
    scheduler.expect_handler("work")
    keys = [f"{dice.getrandbits(32)}:{dice.choice(['zelda', 'link'])}" for _ in range(1_000)]
    await scheduler.call_many((scheduler.after("1h").with_key(key), "work", key) for key in keys)
    with closing(sqlite3.connect(sqlite_url)) as connection, connection:
        connection.execute("PRAGMA secure_delete = OFF")  # Some builds have it on.
        for table in sql.FIRINGS, "fluentsched_keys":
            connection.execute(f"DELETE FROM {table} WHERE key LIKE '%zelda'")
    assert traces(sqlite_url)
    assert await scheduler.forget(**ZELDA) == 0
    assert traces(sqlite_url) == []


async def test_dedupe_values_move_as_digests(scheduler, open_scheduler, clock):
    await scheduler.publish("sold", dedupe="zelda")
    await scheduler.export(exported := io.StringIO())
    assert "zelda" not in exported.getvalue()
    other = open_scheduler(":memory:", clock=clock)
    await other.restore(exported.getvalue().splitlines())
    await other.restore([json.dumps({"dedupe": "older", "at": clock.now().isoformat()})])
    assert [await other.publish("sold", dedupe=each) for each in ("zelda", "older")] == [None] * 2
    with pytest.raises(ChainError, match="64 lowercase hex digits"):
        await other.restore([json.dumps({"dedupe_sha256": "zelda", "at": "2027-01-01T00:00Z"})])


async def test_the_key_may_be_given_by_position(scheduler):
    for key in "k", "kept":
        await scheduler.after("1h").with_key(key).call("elsewhere")
    assert await scheduler.forget("k")
    assert [timer.key for timer in await scheduler.timers()] == ["kept"]
