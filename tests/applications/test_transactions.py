"""The application's transactions beside a worker, and connections that cannot be used."""

import asyncio
import sqlite3
from contextlib import closing

import asyncpg
import django.db
import pytest
import sqlalchemy

from fluentsched import ChainError, ContextError, StoreError
from fluentsched.testing import override
from tests import sql
from tests.applications.libraries import (
    transact,
    with_asyncpg,
    with_django,
    with_psycopg,
    with_sqlite3,
)
from tests.waiting import until

LEASE = 0.6


def call(scheduler, connection):
    return scheduler.now().call("note", connection=connection)


@pytest.mark.parametrize(
    ("url", "library"),
    [("sqlite", with_sqlite3), ("postgres", with_psycopg), ("pgbouncer", with_psycopg)],
    indirect=["url"],
)
async def test_a_worker_notices_the_commit_by_itself(url, library, open_scheduler):
    scheduler = open_scheduler(url)
    scheduler.handler(name="note")(lambda: None)
    await scheduler.start()
    timer = await transact(library(url), scheduler, call)
    assert (await scheduler.wait(timer.key, timeout=30)).outcome == "succeeded"


@pytest.mark.parametrize("url", ["postgres", "pgbouncer"], indirect=True)
async def test_rows_held_open_delay_no_other_timer_and_cost_no_lease(url, open_scheduler, caplog):
    scheduler, rival = (open_scheduler(url, lease=f"{LEASE}s") for _ in range(2))
    began, may_end, is_over = [], asyncio.Event(), asyncio.Event()

    @scheduler.handler
    async def note(run):
        began.append(run.key)
        if run.key in ("ends", "lasts", "waits"):
            await (may_end if run.key == "ends" else is_over).wait()

    await scheduler.start()
    await rival.start()  # It would take a lease that ran out.
    for key in "ends", "lasts":
        await scheduler.now().with_key(key).call(note)
    await until(lambda: len(began) == 2)

    async with with_asyncpg(url) as connection:
        # One is held as it comes due, one as its run ends, and one all through its run.
        await scheduler.after(f"{2 * LEASE}s").with_key("waits").call(note)
        for key in "waits", "ends", "lasts":
            held = scheduler.now().with_key(key, if_exists="keep")
            await held.call(note, connection=connection)
        may_end.set()
        blocked = asyncio.create_task(scheduler.resume("waits"))
        loop = asyncio.get_running_loop()
        end = loop.time() + 3 * LEASE
        while loop.time() < end:
            other = await scheduler.now().call(note)
            assert (await scheduler.wait(other.key, timeout=30)).outcome == "succeeded"
        assert "waits" not in began
        assert not blocked.done()

    assert await blocked
    is_over.set()
    await until(lambda: sql.timer_count(url) == 0)
    assert len(began) == len(set(began))
    assert "waits" in began
    assert await scheduler.history(outcome="lost") == []
    assert caplog.messages == []


async def test_a_snapshot_that_hides_a_firing_cannot_steer_its_timer(
    postgres_url, open_scheduler, clock
):
    scheduler = open_scheduler(postgres_url, clock=clock)
    await scheduler.every("1day").with_key("k").call("note")
    await scheduler.pause("k")
    async with with_asyncpg(postgres_url) as connection:
        await connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        await scheduler.backfill("k", "2026-12-30T00:00Z", "2026-12-31T00:00Z")
        with pytest.raises(StoreError, match="could not serialize"):
            await scheduler.unschedule("k", connection=connection)
    assert await scheduler.unschedule("k")
    assert sql.unfinished_keys(postgres_url, idle_handler="") == []


@pytest.mark.parametrize("is_new", [False, True])
async def test_deferred_transactions_wait_their_turn_on_sqlite(is_new, sqlite_url, open_scheduler):
    """One that read before it wrote would be turned away at once while another is writing."""
    scheduler = open_scheduler(sqlite_url)
    if not is_new:
        await scheduler.migrate()
    with closing(sqlite3.connect(sqlite_url)) as rival:
        rival.execute("BEGIN IMMEDIATE")
        writing = asyncio.create_task(transact(with_django(sqlite_url), scheduler, call))
        await asyncio.wait([writing], timeout=0.3)
        rival.commit()
    assert await scheduler.get((await writing).key)


async def test_a_copy_of_the_database_is_another(postgres, database, postgres_url, open_scheduler):
    scheduler = open_scheduler(postgres_url)
    await scheduler.migrate()
    await scheduler.stop()
    postgres.execute(f"CREATE DATABASE {database}_copy TEMPLATE {database}")
    with pytest.raises(StoreError, match="another database"):
        await transact(with_psycopg(postgres.url(f"{database}_copy")), scheduler, call)


async def test_the_same_file_by_another_name_is_not(sqlite_url, open_scheduler, tmp_path):
    scheduler = open_scheduler(sqlite_url)
    (tmp_path / "link").symlink_to(tmp_path)
    alias = sqlite_url.replace(str(tmp_path), str(tmp_path / "link"))
    assert await scheduler.get((await transact(with_sqlite3(alias), scheduler, call)).key)


async def test_a_refusal_leaves_the_transaction_usable(postgres, postgres_url, open_scheduler):
    scheduler = open_scheduler(postgres_url)
    async with with_asyncpg(postgres.url("postgres")) as connection:
        with pytest.raises(StoreError, match="another database"):
            await call(scheduler, connection)
        with pytest.raises(ContextError):
            await scheduler.now().call("note", {1j}, connection=connection)
        assert await connection.fetchval("SELECT 7") == 7


async def test_advice_that_cannot_be_read_costs_no_timer(postgres_url, open_scheduler):
    scheduler = open_scheduler(postgres_url)
    await scheduler.migrate()
    with sql.out_of_reach(postgres_url, sql.WORKERS):
        timer = await transact(with_asyncpg(postgres_url), scheduler, call)
        assert await scheduler.get(timer.key)


async def test_a_newer_store_is_refused_and_left_untouched(sqlite_url, open_scheduler):
    scheduler = open_scheduler(sqlite_url)
    await scheduler.migrate()
    sql.make_schema_newer(sqlite_url, 99, oldest_reader=99)
    with with_sqlite3(sqlite_url) as connection, pytest.raises(StoreError, match="version 99"):
        await call(scheduler, connection)
    assert sql.timer_count(sqlite_url) == 0


async def test_what_is_no_connection_is_refused(postgres_url, open_scheduler):
    scheduler = open_scheduler(postgres_url)
    async with asyncpg.create_pool(postgres_url, min_size=0) as pool:
        for wrong in pool, sqlalchemy.create_engine("sqlite://"), postgres_url:
            with pytest.raises(ChainError, match=f"not an object of type {type(wrong).__name__}$"):
                await call(scheduler, wrong)


@pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
async def test_django_under_await_is_pointed_to_sync(url, open_scheduler):
    scheduler = open_scheduler(url)
    engine = "postgresql" if url.startswith("postgresql://") else "sqlite3"
    database = {"ENGINE": f"django.db.backends.{engine}", "NAME": "never_opened"}
    connection = django.db.ConnectionHandler({"default": database})["default"]
    with pytest.raises(ChainError, match=r"use scheduler\.sync.*sync_to_async"):
        await call(scheduler, connection)
    assert await scheduler.timers() == []


async def test_a_closed_connection_is_a_store_error(sqlite_url, open_scheduler):
    with with_sqlite3(sqlite_url) as connection:
        pass
    with pytest.raises(StoreError, match="closed database"):
        await call(open_scheduler(sqlite_url), connection)


async def test_an_overridden_scheduler_ignores_the_connection(sqlite_url, open_scheduler):
    scheduler, runs = open_scheduler(sqlite_url), []
    scheduler.handler(name="note")(lambda run: runs.append(run.key))
    async with override(scheduler) as clock:
        timer = await transact(with_sqlite3(sqlite_url), scheduler, call)
        await clock.advance("1s")
    assert runs == [timer.key]
    assert sql.execute(sqlite_url, "SELECT name FROM sqlite_master") == []
