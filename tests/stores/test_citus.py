"""What only a distributed schema can show. It is collected if the environment names a cluster."""

import asyncio
from collections import Counter
from itertools import count
from uuid import uuid4

import psycopg
import pytest

from fluentsched import StoreError
from tests.citus import CITUS_URL
from tests.sql import FIRINGS, TIMERS, execute, for_libpq
from tests.waiting import until


@pytest.mark.parametrize("mode", ["auto", "block_writes"])
async def test_a_store_that_is_moved_while_its_timers_fire_loses_none(
    open_scheduler, distributed_store, citus_url, mode
):
    ran, numbers, given = Counter(), count(), []
    setter, *workers = (open_scheduler(citus_url) for _ in range(3))

    async def note(context):
        ran[context] += 1

    async def keep_setting():
        while not moving.done():
            batch = [next(numbers) for _ in range(20)]
            await setter.call_many([(setter.now(), "note", number) for number in batch])
            given.extend(batch)
            await asyncio.sleep(0.05)

    async def move_there_and_back():
        for _ in range(2):
            enough = ran.total() + 100
            await until(lambda enough=enough: ran.total() > enough)
            node = distributed_store.node
            await asyncio.to_thread(distributed_store.move, mode)
            assert distributed_store.node != node

    for worker in workers:
        worker.handler(name="note")(note)
        await worker.start()
    # A ctid from the old node would be one of these at the new.
    await setter.call_many([(setter.after("1day"), "note", -1) for _ in range(2_000)])
    moving = asyncio.ensure_future(move_there_and_back())
    await asyncio.gather(moving, keep_setting())

    await until(lambda: ran.keys() >= set(given))
    await asyncio.gather(*(worker.stop() for worker in workers))
    assert ran == Counter(given)
    assert execute(citus_url, f"SELECT count(*) FROM {TIMERS}") == [(2_000,)]
    states = f"SELECT state, count(*) FROM {FIRINGS} GROUP BY state"
    assert execute(citus_url, states) == [("waiting", 2_000)]


@pytest.mark.parametrize("opening", ["fluentsched_start('5s')", "fluentsched_identity()"])
def test_a_move_waits_for_a_transaction_that_has_not_written_yet(
    distributed_store, citus_url, opening
):
    with psycopg.connect(for_libpq(citus_url)) as connection:
        connection.execute(f"SELECT {opening}")
        with pytest.raises(psycopg.errors.LockNotAvailable):
            distributed_store.move("block_writes", patience="200ms")


async def test_a_wait_for_a_lock_on_the_node_is_limited(open_scheduler, citus_url):
    scheduler = open_scheduler(citus_url)
    await scheduler.after("1h").with_key("k").call("note")
    with psycopg.connect(for_libpq(citus_url)) as connection:
        connection.execute(f"SELECT FROM {TIMERS} FOR UPDATE")
        with pytest.raises(StoreError, match="holds a lock"):
            await scheduler.unschedule("k")


async def test_the_applications_transaction_decides(open_scheduler, citus_url):
    scheduler = open_scheduler(citus_url)
    async with await psycopg.AsyncConnection.connect(for_libpq(citus_url)) as connection:
        await scheduler.after("1h").with_key("undone").call("note", connection=connection)
        await connection.rollback()
        for key in ("kept", "removed"):
            await scheduler.after("1h").with_key(key).call("note", connection=connection)
        await scheduler.unschedule("removed", connection=connection)
    assert [timer.key for timer in await scheduler.timers()] == ["kept"]


async def test_a_node_is_refused(open_scheduler, distributed_store, citus_url):
    host, port = distributed_store.node
    with pytest.raises(StoreError, match="connect to the coordinator"):
        await open_scheduler(f"{citus_url}&host={host}&port={port}").now().call("note")


async def test_a_schema_that_was_distributed_too_soon(open_scheduler):
    schema = f"early_{uuid4().hex}"
    execute(CITUS_URL, f"CREATE SCHEMA {schema}")
    try:
        execute(CITUS_URL, f"SELECT citus_schema_distribute('{schema}')")
        with pytest.raises(StoreError, match="not distributed yet"):
            await open_scheduler(f"{CITUS_URL}?search_path={schema}").migrate()
    finally:
        execute(CITUS_URL, f"DROP SCHEMA {schema} CASCADE")
