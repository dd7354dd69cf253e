"""On PostgreSQL, what one connection holds or leaves behind must not stop the workers."""

import asyncio
import gc
from itertools import count as counting

import psycopg
import pytest

from fluentsched import Scheduler
from fluentsched.runtime import threads
from tests import sql
from tests.promises.helpers import Gate, drained, outcomes
from tests.waiting import until

WAITS = "SELECT wait_event FROM pg_stat_activity WHERE datname = current_database()"


@pytest.mark.slow
async def test_a_worker_that_stops_reading_its_claims_loses_its_locks(open_scheduler, postgres_url):
    scheduler, count = open_scheduler(postgres_url), 30
    # An answer that fits in the sockets' buffers is committed whether or not it is read.
    await scheduler.call_many((scheduler.now(), "big", "x" * 1_000_000) for _ in range(count))
    claim = sql.prepare_to_claim(postgres_url, "big", count)
    frozen = psycopg.connect(postgres_url)
    try:
        frozen.pgconn.send_query(claim.encode())
        await until(lambda: ("ClientWrite",) in sql.execute(postgres_url, WAITS))
        scheduler.handler(name="big", concurrency=count)(lambda: None)
        await scheduler.start()
        await drained(scheduler)
    finally:
        frozen.close()
    assert len(await scheduler.history(outcome="succeeded")) == count


async def test_an_ended_run_whose_row_is_locked_frees_its_handler(open_scheduler, postgres_url):
    scheduler, gate = open_scheduler(postgres_url), Gate()
    scheduler.handler(name="single", concurrency=1)(gate.task)
    await scheduler.start()
    await scheduler.now().with_key("locked").call("single", "hold")
    await gate.reached()
    with psycopg.connect(postgres_url) as application:
        await scheduler.unschedule("locked", connection=application)
        gate.open()
        await scheduler.now().with_key("next").call("single")
        await until(lambda: outcomes(scheduler, "next"))
        application.rollback()
    await drained(scheduler)
    assert [run.key for run in gate.runs] == ["locked", "next"]


@pytest.mark.parametrize("table", [sql.EVENTS, sql.DEDUPES])
async def test_events_that_meet_a_lock_keep_their_order(
    open_scheduler, postgres_url, monkeypatch, table
):
    scheduler = open_scheduler(postgres_url)
    await scheduler.subscribe("t").call("take")
    store, application = scheduler._client.store, psycopg.connect(postgres_url)
    publish, attempts = store.publish, counting(1)

    def publish_and_unlock_in_the_end(events):
        if next(attempts) == 6:
            application.close()
        return publish(events)

    monkeypatch.setattr(store, "publish", publish_and_unlock_in_the_end)
    application.execute(f"LOCK TABLE {table}")
    await asyncio.gather(*(scheduler.publish("t", n, dedupe=str(n)) for n in range(8)))
    assert sql.unbatched_events(postgres_url) == list(range(8))


async def test_a_dedupe_value_that_is_held_lets_others_pass(open_scheduler, postgres_url):
    scheduler = open_scheduler(postgres_url)
    await scheduler.subscribe("t").call("take")
    with psycopg.connect(postgres_url) as application:
        await scheduler.publish("t", "undone", dedupe="d", connection=application)
        twin = asyncio.create_task(scheduler.publish("t", "twin", dedupe="d"))
        await asyncio.gather(*(scheduler.publish("t", n) for n in range(3)))
        application.rollback()
    await twin
    assert sql.unbatched_events(postgres_url) == [0, 1, 2, "twin"]


async def test_emptying_a_lane_leaves_workers_nothing_to_wade_through(open_scheduler, postgres_url):
    scheduler = open_scheduler(postgres_url)
    waiting = scheduler.after("1day").in_lane("long")
    await scheduler.call_many((waiting, "work", None) for _ in range(1_000))
    assert sql.lanes_to_look_at(postgres_url) == ["long"]
    assert await scheduler.unschedule_all(handler="work") == 1_000
    assert sql.lanes_to_look_at(postgres_url) == ["long"] * 2  # Once for each call.


async def test_two_loads_of_the_same_keys_do_not_deadlock(open_scheduler, postgres_url):
    async def load(numbers):
        scheduler = open_scheduler(postgres_url)
        later = scheduler.after("1h")
        return await scheduler.call_many((later.with_key(f"{n:05}"), "h", None) for n in numbers)

    numbers = range(10_000)
    assert await asyncio.gather(load(numbers), load(reversed(numbers))) == [10_000] * 2


async def test_a_lock_on_a_declared_timer_does_not_stop_a_start(open_scheduler, postgres_url):
    scheduler = open_scheduler(postgres_url)
    await scheduler.every("1h").with_key("k").call("report")
    scheduler.every("2h").with_key("k")(lambda: None)
    with psycopg.connect(postgres_url) as connection:
        await scheduler.unschedule("k", connection=connection)
        await scheduler.start()
    await until(lambda: scheduler.get("k"))


async def test_a_lock_on_a_start_timer_delays_no_takeover(open_scheduler, postgres_url):
    scheduler, gate = open_scheduler(postgres_url, lease="600ms"), Gate()
    scheduler.handler(gate.task)
    await scheduler.start()
    await scheduler.cron("@start+3600").with_key("warm").call("task")
    await scheduler.now().with_key("orphan").call("task", "hold")
    await gate.reached()
    await until(lambda: "warm" in sql.unfinished_keys(postgres_url, idle_handler=""))
    with psycopg.connect(postgres_url) as application:
        await scheduler.pause("warm", connection=application)
        sql.add_dead_worker(postgres_url)
        sql.give_claims_to_a_dead_worker(postgres_url)
        await gate.reached(2)
        # The worker may have given up the run, and begun it again, before its next reaping.
        await until(lambda: "gone" not in sql.known_workers(postgres_url))
        gate.open()
        await scheduler.stop()
        assert sql.known_workers(postgres_url) == []
        application.rollback()
    await open_scheduler(postgres_url, lease="600ms").start()
    await until(lambda: sql.unfinished_keys(postgres_url, idle_handler="") == [])


async def test_the_default_isolation_does_not_matter(
    open_scheduler, postgres, database, postgres_url, caplog
):
    postgres.execute(f"ALTER DATABASE {database} SET default_transaction_isolation = serializable")
    workers = [open_scheduler(postgres_url) for _ in range(3)]
    for worker in workers:
        worker.handler(name="h", concurrency=2)(lambda: None)
        await worker.start()
    await worker.call_many((worker.after("100ms"), "h", None) for _ in range(60))
    await drained(worker)
    assert caplog.records == []


@pytest.mark.filterwarnings("error")
async def test_a_scheduler_that_is_dropped_closes_its_connections(postgres_url, monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 0.01)
    await Scheduler(postgres_url, timezone="UTC").timers()
    await until(lambda: gc.collect() >= 0 and len(sql.execute(postgres_url, WAITS)) == 1)
