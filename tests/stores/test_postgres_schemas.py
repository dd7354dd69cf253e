"""The schemas of one database are separate stores."""

import asyncio
from contextlib import closing

import psycopg
import pytest

from fluentsched import StoreError
from tests.servers import PgBouncer
from tests.sql import execute, for_libpq
from tests.waiting import until

STORES = "SELECT schemaname FROM pg_tables WHERE tablename = 'fluentsched_meta' ORDER BY 1"
WAITING = """
SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'
"""


@pytest.fixture
def urls(empty_postgres_url):
    execute(empty_postgres_url, "CREATE SCHEMA east; CREATE SCHEMA west")
    return [f"{empty_postgres_url}?search_path={name}" for name in ("east", "west")]


@pytest.fixture
async def stores(open_scheduler, urls, clock):
    stores = [open_scheduler(url, clock=clock) for url in urls]
    await asyncio.gather(*(each.migrate() for each in stores))
    return stores


async def test_one_key_is_a_timer_in_each(stores, clock):
    ran = []
    for name, store in zip(("east", "west"), stores, strict=True):
        assert store.location.endswith(f"?search_path={name}")
        store.handler(name="note")(lambda context, name=name: ran.append((name, context)))
        await store.after("1h").with_key("k").call("note", name)
        await store.start()
    await clock.advance("1h")
    assert sorted(ran) == [("east", "east"), ("west", "west")]


async def test_a_slow_migration_holds_up_no_other(open_scheduler, urls):
    with psycopg.connect(for_libpq(urls[0])) as rival:
        rival.execute("CREATE TABLE fluentsched_keys ()")
        stuck = asyncio.ensure_future(open_scheduler(urls[0]).migrate())
        await until(lambda: execute(urls[0], WAITING))
        await asyncio.wait_for(open_scheduler(urls[1]).migrate(), 30)
        assert execute(urls[0], STORES) == [("west",)]
        rival.rollback()
    await stuck
    assert execute(urls[0], STORES) == [("east",), ("west",)]


async def test_a_turn_holds_up_no_other_store(stores, urls, clock):
    ran = []
    west = stores[1]
    west.handler(name="note", concurrency=1)(lambda: ran.append(1))
    with psycopg.connect(for_libpq(urls[0])) as east:
        east.execute("""
            SELECT pg_advisory_xact_lock(fluentsched_lock('handler'), hashtext('note')),
                   pg_advisory_xact_lock(fluentsched_lock('declare'), 0)""")
        await west.after("1h").call("note")
        await west.start()
        await clock.advance("1h")
        assert ran == [1]


async def test_a_notification_stays_in_its_store(stores, urls):
    [east], [west] = (execute(url, "SELECT fluentsched_channel('work')")[0] for url in urls)
    with psycopg.connect(for_libpq(urls[0]), autocommit=True) as listener:
        listener.execute(f"LISTEN {east}; LISTEN {west}")
        await stores[1].now().call("note")
        await stores[0].now().call("note")
        heard = [each.channel for each in listener.notifies(timeout=30, stop_after=2)]
    assert heard == [west, east] != [east, west]


async def test_a_connection_writes_only_to_its_own_store(open_scheduler, stores, urls):
    # As if one schema were restored from a dump of the other.
    execute(urls[0], "UPDATE fluentsched_meta SET store_id = 'copied'")
    execute(urls[1], "UPDATE fluentsched_meta SET store_id = 'copied'")
    east, west = map(open_scheduler, urls)
    async with await psycopg.AsyncConnection.connect(for_libpq(urls[0])) as connection:
        with pytest.raises(StoreError, match="search_path to another store"):
            await west.after("1h").with_key("refused").call("note", connection=connection)
        await east.after("1h").with_key("east").call("note", connection=connection)
        await connection.execute("SET LOCAL search_path = west")
        await west.after("1h").with_key("west").call("note", connection=connection)
    assert [[timer.key for timer in await each.timers()] for each in stores] == [["east"], ["west"]]


async def test_a_schema_that_does_not_exist(open_scheduler, empty_postgres_url):
    with pytest.raises(StoreError, match=r"search_path=eats: .*CREATE SCHEMA"):
        await open_scheduler(f"{empty_postgres_url}?search_path=eats").timers()
    assert execute(empty_postgres_url, STORES) == []


@pytest.mark.parametrize(
    ("ignored", "cause"),
    [("extra_float_digits", "a pooler refuses"), ("options", "a pooler has dropped")],
)
async def test_a_pooler_never_leads_to_another_store(
    open_scheduler, postgres, empty_database, urls, ignored, cause
):
    with closing(PgBouncer(postgres, ignore_startup_parameters=ignored)) as pooler:
        with pytest.raises(StoreError, match=f"{cause}.* on the role"):
            await open_scheduler(f"{pooler.url(empty_database)}?search_path=east").timers()
        assert execute(urls[0], STORES) == []


async def test_a_role_chooses_the_store_behind_a_pooler(
    open_scheduler, pgbouncer, empty_database, urls
):
    execute(
        urls[0],
        f"ALTER ROLE CURRENT_USER IN DATABASE {empty_database} SET search_path = west",
    )
    await open_scheduler(pgbouncer.url(empty_database)).after("1h").with_key("k").call("note")
    assert execute(urls[0], STORES) == [("west",)]
    assert await open_scheduler(urls[1]).get("k")
