"""Migrating a PostgreSQL database that is in use, replicated, or run by a DBA."""

import asyncio
from contextlib import closing

import psycopg
import pytest

from fluentsched import ChainError, Scheduler, StoreError
from fluentsched.stores.postgres import routines
from fluentsched.stores.schema import load_migrations
from tests.promises.helpers import drained
from tests.servers import Postgres
from tests.sql import execute
from tests.waiting import until

VERSION = "SELECT version FROM fluentsched_meta"
FIRST, *_ = SCRIPTS = load_migrations("fluentsched.stores.postgres")


@pytest.fixture
def schema_1(empty_postgres_url):
    execute(empty_postgres_url, f"{FIRST} UPDATE fluentsched_meta SET version = 1")
    return empty_postgres_url


async def assert_works(scheduler):
    seen = []
    scheduler.handler(name="note")(lambda context: seen.append(context))
    await scheduler.start()
    await scheduler.now().call("note", 1)
    await drained(scheduler)
    assert seen == [1]


@pytest.mark.parametrize("before", ["empty_postgres_url", "schema_1"])
async def test_a_publication_of_all_tables(open_scheduler, request, before):
    url = request.getfixturevalue(before)
    execute(url, "CREATE PUBLICATION p FOR ALL TABLES")
    await assert_works(open_scheduler(url))
    keyless = """
        SELECT relname FROM pg_class c WHERE relname LIKE 'fluentsched%' AND relkind = 'r'
        AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"""
    assert execute(url, keyless) == []


async def test_a_primary_key_that_was_added_by_hand(open_scheduler, schema_1):
    execute(schema_1, "ALTER TABLE fluentsched_meta ADD PRIMARY KEY (store_id)")
    await assert_works(open_scheduler(schema_1))


async def test_a_migration_that_waits_for_a_lock_lets_others_by(open_scheduler, schema_1):
    waits = "SELECT 1 FROM pg_locks WHERE relation = 'fluentsched_timers'::regclass AND NOT granted"
    with psycopg.connect(schema_1) as report:
        report.execute("SELECT FROM fluentsched_timers")
        migrating = asyncio.ensure_future(open_scheduler(schema_1).migrate())
        await until(lambda: execute(schema_1, waits))
        assert execute(schema_1, "SELECT count(*) FROM fluentsched_timers") == [(0,)]
        assert not migrating.done()
    await migrating
    assert execute(schema_1, VERSION) == [(len(SCRIPTS),)]


@pytest.mark.slow
async def test_autovacuum_gives_way_to_a_migration(open_scheduler):
    with closing(Postgres(fsync="off", autovacuum_naptime="1s")) as server:
        execute(
            url := server.url("postgres"),
            f"""{FIRST} UPDATE fluentsched_meta SET version = 1;
            ALTER TABLE fluentsched_runs
                SET (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1);
            INSERT INTO fluentsched_runs
                (run_id, key, handler, zone, due, attempt, started, finished, outcome, worker)
            SELECT n, n, 'h', 'UTC', 0, 1, 0, 0, 'succeeded', 'w' FROM generate_series(1, 5e4) n""",
        )
        vacuums = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'autovacuum%fluentsched_runs%'"
        await until(lambda: execute(url, vacuums))
        await open_scheduler(url).migrate()
        assert execute(url, VERSION) == [(len(SCRIPTS),)]


async def test_the_upgrade_as_a_script_keeps_a_restricted_role_working(open_scheduler, schema_1):
    role = schema_1.rpartition("/")[2]
    execute(
        schema_1,
        f"""CREATE ROLE {role}; REVOKE CREATE ON SCHEMA public FROM PUBLIC;
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role};
        GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO {role}""",
    )
    restricted = open_scheduler(f"{schema_1}?role={role}")
    with pytest.raises(StoreError, match="run `fluentsched migrate` as its owner"):
        await restricted.timers()
    execute(schema_1, Scheduler(schema_1).migration_sql(since=1))
    restricted.handler(name="fail", retries=0)(lambda: 1 / 0)
    await assert_works(restricted)
    await restricted.now().call("fail")
    await until(lambda: execute(schema_1, "SELECT 1 FROM fluentsched_failures"))


@pytest.mark.parametrize("since", [-1, len(SCRIPTS) + 1, "1"])
def test_a_script_for_a_version_that_never_was(since):
    with pytest.raises(ChainError, match="a schema version is 0 to"):
        Scheduler(":memory:").migration_sql(since)


async def test_an_edited_routine_is_installed_beside_the_old(
    open_scheduler, postgres_url, monkeypatch
):
    edited = routines._source().replace("its worker died", "its worker perished")
    monkeypatch.setattr(routines, "_source", lambda: edited)
    routines.name_of.cache_clear()
    try:
        await assert_works(open_scheduler(postgres_url))
    finally:
        routines.name_of.cache_clear()
    reapers = "SELECT prosrc LIKE '%perished%' FROM pg_proc WHERE proname LIKE 'fluentsched_reap_%'"
    assert sorted(execute(postgres_url, reapers)) == [(False,), (True,)]
