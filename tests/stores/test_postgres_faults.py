"""A server that cannot be used gives `StoreError`, loses nothing, and works again once it can."""

import asyncio
from collections import Counter
from contextlib import closing, contextmanager

import psycopg
import pytest

from fluentsched import StoreError
from fluentsched.stores.postgres import session
from fluentsched.stores.postgres.address import read_address
from fluentsched.stores.postgres.connecting import Connector
from fluentsched.stores.postgres.store import PostgresStore
from tests.conftest import require
from tests.promises.helpers import Gate, drained, outcomes
from tests.servers import Postgres
from tests.sql import TIMERS, WRITTEN_BY_A_WORKER, execute
from tests.stores.relay import Relay
from tests.waiting import until


@contextmanager
def holding(url, lock):
    with psycopg.connect(url) as connection:
        connection.execute(lock)
        yield


def locked(url):
    return holding(url, f"LOCK {', '.join(WRITTEN_BY_A_WORKER)} IN EXCLUSIVE MODE")


@contextmanager
def full(url):
    refusal = "RAISE disk_full USING MESSAGE = 'could not extend file: No space left on device'"
    execute(
        url,
        f"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {refusal}; END$$",
    )
    for table in WRITTEN_BY_A_WORKER:
        execute(
            url,
            f"CREATE TRIGGER refuse BEFORE INSERT OR UPDATE ON {table} EXECUTE FUNCTION refuse()",
        )
    yield
    for table in WRITTEN_BY_A_WORKER:
        execute(url, f"DROP TRIGGER refuse ON {table}")


@pytest.fixture
def gate():
    return Gate()


async def busy_workers(open_scheduler, url, gate):
    """Three, each in the middle of one run."""
    workers = [open_scheduler(url, lease="1s", concurrency=1) for _ in range(3)]
    for number, worker in enumerate(workers):
        worker.handler(gate.task)
        await worker.start()
        await worker.now().with_key(f"k{number}").call("task", "hold")
    await gate.reached(3)
    return workers


async def assert_each_ran_once(scheduler, gate):
    await asyncio.sleep(0.7)  # Time for the workers to take each other for dead.
    gate.open()
    await drained(scheduler)
    assert [await outcomes(scheduler, f"k{n}") for n in range(3)] == [["succeeded"]] * 3


@pytest.mark.parametrize(("fault", "cause"), [(full, "No space left"), (locked, "holds a lock")])
async def test_a_fault_longer_than_the_lease(
    open_scheduler, postgres_url, gate, monkeypatch, fault, cause
):
    monkeypatch.setattr("fluentsched.client.group_commit.PATIENCE", 0.3)
    scheduler, *_ = await busy_workers(open_scheduler, postgres_url, gate)
    with fault(postgres_url):
        with pytest.raises(StoreError, match=f"{cause}.*; nothing was stored") as caught:
            await scheduler.now().with_key("refused").call("task")
        assert not caught.value.maybe_stored
        assert len(await scheduler.timers()) == 3
        await asyncio.sleep(1.3)
    await scheduler.now().with_key("healed").call("task")
    await assert_each_ran_once(scheduler, gate)
    assert sorted(run.key for run in gate.runs) == ["healed", "k0", "k1", "k2"]


async def test_runs_that_end_on_a_full_disk_are_recorded_later(
    open_scheduler, postgres_url, gate, caplog, monkeypatch
):
    exchange, refusals = PostgresStore.exchange, Counter()

    def count_refusals(store, turn):
        try:
            return exchange(store, turn)
        except StoreError:
            refusals[turn.worker] += 1
            raise

    monkeypatch.setattr(PostgresStore, "exchange", count_refusals)
    scheduler, *_ = await busy_workers(open_scheduler, postgres_url, gate)
    with full(postgres_url):
        gate.open()
        await until(lambda: len(refusals) == 3 and min(refusals.values()) >= 3)
        assert caplog.text.count("will try again") == 3
        assert "is back" not in caplog.text
    await assert_each_ran_once(scheduler, gate)
    await until(lambda: caplog.text.count("the store is back after") == 3)


async def test_an_outage_logs_each_cause_once_and_then_its_end(open_scheduler, caplog):
    require("initdb")
    with closing(Postgres(fsync="off")) as server:
        scheduler = open_scheduler(server.url("postgres"), lease="1s")
        await scheduler.start()
        for _ in range(2):
            caplog.clear()
            server.crash()
            try:
                await until(lambda: caplog.text.count("was refused") >= 2)
                await asyncio.sleep(0.6)  # Time for several retries.
            finally:
                await asyncio.to_thread(server.start)
            await until(lambda: "the store is back after" in caplog.text)
            assert len(set(caplog.messages)) == len(caplog.messages)
        await scheduler.stop()


def test_a_farewell_is_heard_before_the_next_write(postgres_url):
    with closing(session.Session(Connector(read_address(postgres_url)))) as ours:
        assert ours.is_usable
        execute(postgres_url, f"SELECT pg_terminate_backend({ours.pid}, 5000), pg_sleep(0.01)")
        assert not ours.is_usable


def test_a_farewell_amid_a_write_is_told_plainly(postgres_url):
    with closing(session.Session(Connector(read_address(postgres_url)))) as ours:
        with pytest.raises(StoreError, match="terminating connection") as caught:
            ours.execute("SELECT pg_terminate_backend(pg_backend_pid())", commits=True)
        assert caught.value.maybe_stored
        assert not ours.is_usable


async def test_a_worker_frozen_amid_its_declarations_costs_the_others_no_lease(
    open_scheduler, postgres_url, gate
):
    scheduler, *_ = await busy_workers(open_scheduler, postgres_url, gate)
    its_lock = "SELECT pg_advisory_xact_lock(fluentsched_lock('declare'), 0)"
    with holding(postgres_url, its_lock):
        await asyncio.sleep(1.8)
        assert len((await scheduler.health()).workers) == 3
    await assert_each_ran_once(scheduler, gate)


async def test_a_crash_of_the_server_loses_no_timer_and_repeats_no_run(open_scheduler, gate):
    require("initdb")
    with closing(Postgres(synchronous_commit="off", wal_writer_delay="10s")) as server:
        workers = await busy_workers(open_scheduler, server.url("postgres"), gate)
        await workers[0].now().with_key("last").call("task")
        server.crash()
        try:
            with pytest.raises(StoreError, match=r"refused.*nothing was stored"):
                await workers[0].now().call("task")
            await asyncio.sleep(1.2)
        finally:
            server.start()
        await assert_each_ran_once(workers[0], gate)
        assert await outcomes(workers[0], "last") == ["succeeded"]
        await asyncio.gather(*(worker.stop() for worker in workers))


async def test_a_commit_whose_reply_is_lost_is_in_doubt(open_scheduler, postgres, database):
    async with Relay(postgres) as relay:
        scheduler = open_scheduler(relay.url(database))
        await scheduler.after("1h").call("note")
        relay.lose_replies()
        call = asyncio.ensure_future(scheduler.after("1h").with_key("k").call("note"))
        await until(lambda: open_scheduler(postgres.url(database)).get("k"))
        relay.cut()
        with pytest.raises(StoreError, match="may have been stored") as caught:
            await call
        assert caught.value.maybe_stored
        assert await scheduler.get("k")


async def test_connections_that_went_silent_together_cost_one_wait(
    open_scheduler, postgres, database, monkeypatch
):
    """As after a failover, or when a firewall forgets them."""
    async with Relay(postgres) as relay:
        scheduler = open_scheduler(relay.url(database))
        await scheduler.after("1h").call("note")
        with holding(postgres.url(database), f"LOCK {TIMERS}"):
            reads = asyncio.gather(*(scheduler.timers() for _ in range(3)))
            waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
            await until(lambda: len(execute(postgres.url(database), waiting)) == 3)
        await reads
        relay.lose_replies()
        with monkeypatch.context() as patch:
            patch.setattr(session, "READ_SECONDS", 0.3)
            with pytest.raises(StoreError, match=r"no answer in 0\.3 s"):
                await scheduler.timers()
        assert len(await asyncio.wait_for(scheduler.timers(), 20)) == 1
