"""Migrating a PostgreSQL database that is in use, replicated, or run by a DBA."""

import asyncio
from contextlib import closing

import psycopg
import pytest

from fluentsched import Scheduler
from fluentsched.stores.schema import VERSION
from tests.release.pins import load_store
from tests.servers import Postgres
from tests.sql import execute
from tests.waiting import until

ITS_VERSION = "SELECT version FROM fluentsched_meta"


@pytest.fixture
def schema_1(empty_postgres_url):
    load_store("schema1", empty_postgres_url)
    return empty_postgres_url


async def assert_works(open_scheduler, url, clock):
    scheduler, seen = open_scheduler(url, clock=clock), []
    scheduler.handler(name="probe")(lambda context: seen.append(context))
    await scheduler.start()
    await scheduler.now().call("probe", 1)
    await clock.advance("0s")
    assert seen == [1]


@pytest.mark.parametrize("before", ["empty_postgres_url", "schema_1"])
async def test_a_publication_of_all_tables(open_scheduler, request, before, clock):
    url = request.getfixturevalue(before)
    execute(url, "CREATE PUBLICATION p FOR ALL TABLES")
    await assert_works(open_scheduler, url, clock)
    keyless = """
        SELECT relname FROM pg_class c WHERE relname LIKE 'fluentsched%' AND relkind = 'r'
        AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"""
    assert execute(url, keyless) == []


async def test_a_primary_key_that_was_added_by_hand(open_scheduler, schema_1, clock):
    execute(schema_1, "ALTER TABLE fluentsched_meta ADD PRIMARY KEY (store_id)")
    await assert_works(open_scheduler, schema_1, clock)


async def test_a_store_that_is_not_first_in_the_search_path(open_scheduler, schema_1):
    execute(schema_1, "CREATE SCHEMA AUTHORIZATION CURRENT_USER")
    await open_scheduler(schema_1).migrate()
    homes = "SELECT DISTINCT schemaname FROM pg_tables WHERE tablename LIKE 'fluentsched%'"
    assert execute(schema_1, homes) == [("public",)]


async def test_an_event_is_delivered_after_a_cut_over(open_scheduler, postgres_url, clock):
    """Logical replication copies the rows, and leaves each sequence at its start."""
    heard = []

    async def publish(number):
        scheduler = open_scheduler(postgres_url, clock=clock)
        scheduler.handler(name="hear")(lambda events: heard.extend(each.data for each in events))
        if not await scheduler.get("k"):
            await scheduler.subscribe("sold").with_key("k").call("hear")
        await scheduler.after("1year").call("hear")
        async with scheduler:
            await scheduler.publish("sold", number)
            await clock.advance("1min")
            return len(await scheduler.history())

    await publish(1)
    # A busy subscription comes to note that none of its deliveries will have a lower id.
    execute(postgres_url, "UPDATE fluentsched_keys SET drained_to = 1000 WHERE key = 'k'")
    execute(postgres_url, "SELECT setval(oid, 1, false) FROM pg_class WHERE relkind = 'S'")
    assert await publish(2) == 2
    assert heard == [1, 2]


@pytest.mark.parametrize("by_script", [False, True])
async def test_an_upgrade_that_waits_for_a_lock_lets_others_by(open_scheduler, schema_1, by_script):
    waits = "SELECT 1 FROM pg_locks WHERE relation = 'fluentsched_timers'::regclass AND NOT granted"
    scheduler = open_scheduler(schema_1)
    with psycopg.connect(schema_1) as report:
        report.execute("SELECT FROM fluentsched_timers")
        upgrade = asyncio.ensure_future(
            asyncio.to_thread(execute, schema_1, scheduler.migration_sql(since=1))
            if by_script
            else scheduler.migrate()
        )
        await until(lambda: execute(schema_1, waits))
        execute(schema_1, "SET lock_timeout = '20s'; UPDATE fluentsched_timers SET paused = 1")
        assert not upgrade.done()
    await upgrade
    assert execute(schema_1, "SELECT min(paused) FROM fluentsched_keys") == [(1,)]


def test_the_script_gives_up_its_wait_for_a_lock(schema_1):
    script = Scheduler(schema_1).migration_sql(since=1)
    assert script.count("interval '30s'") == 1
    with psycopg.connect(schema_1) as report:
        report.execute("SELECT FROM fluentsched_timers")
        with pytest.raises(psycopg.errors.LockNotAvailable):
            execute(schema_1, script.replace("interval '30s'", "interval '300ms'"))
    assert execute(schema_1, ITS_VERSION) == [(1,)]


@pytest.mark.slow
async def test_autovacuum_gives_way_to_an_upgrade(open_scheduler):
    with closing(Postgres(fsync="off", autovacuum_naptime="1s")) as server:
        load_store("schema1", url := server.url("postgres"))
        execute(
            url,
            """ALTER TABLE fluentsched_runs
                SET (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1);
            INSERT INTO fluentsched_runs
                (run_id, key, handler, zone, due, attempt, started, finished, outcome, worker)
            SELECT n, n, 'h', 'UTC', 0, 1, 0, 0, 'succeeded', 'w' FROM generate_series(1, 5e4) n""",
        )
        vacuums = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'autovacuum%fluentsched_runs%'"
        await until(lambda: execute(url, vacuums))
        await open_scheduler(url).migrate()
        assert execute(url, ITS_VERSION) == [(VERSION,)]
