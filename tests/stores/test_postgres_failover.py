"""A URL with several hosts leads to the one that takes writes, also when that changes."""

import asyncio
import socket
from contextlib import closing

import pytest

from tests.conftest import require
from tests.servers import PASSWORD, USER, Postgres, Standby
from tests.sql import execute, timer_count
from tests.waiting import until


def url_of(*ports, database="postgres"):
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    return f"postgresql://{USER}:{PASSWORD}@{hosts}/{database}"


def ask(server, sql):
    return execute(server.url("postgres"), sql)[0][0]


async def caught_up(standby, primary):
    written = ask(primary, "SELECT pg_current_wal_lsn()")
    await until(lambda: ask(standby, f"SELECT pg_last_wal_replay_lsn() >= '{written}'"))


async def fence(server):
    """It keeps its sessions, and takes no more writes."""
    server.execute("ALTER SYSTEM SET default_transaction_read_only = on")
    server.execute("SELECT pg_reload_conf()")
    await until(lambda: ask(server, "SHOW transaction_read_only") == "on")


@pytest.mark.slow
async def test_a_failover_that_leaves_the_old_server_up(open_scheduler, clock):
    require("pg_basebackup")
    with closing(Postgres(fsync="off")) as old, closing(Standby(old)) as new:
        url = url_of(old.port, new.port)
        worker, writer = open_scheduler(url, clock=clock), open_scheduler(url, clock=clock)
        reader = open_scheduler(url)
        standby_first = open_scheduler(url_of(new.port, old.port), clock=clock)
        ran = []
        worker.handler(name="note")(lambda run: ran.append(run.key))
        await worker.start()
        keys = [f"k{number}" for number in range(200)]
        await asyncio.gather(*(writer.after("1min").with_key(key).call("note") for key in keys))
        await standby_first.after("1h").with_key("later").call("note")
        assert await reader.get("later")

        await fence(old)
        await caught_up(new, old)
        assert await open_scheduler(url).get("later")  # With no primary, reading still works.
        await asyncio.to_thread(new.promote)

        await writer.after("1min").with_key("since").call("note")
        await until(lambda: reader.get("since"))
        await asyncio.wait_for(clock.advance("1min"), 30)
        assert sorted(ran) == sorted([*keys, "since"])
        assert timer_count(new.url("postgres")) == 1
        await worker.stop()


async def test_a_first_host_that_stays_silent_is_waited_for_once(
    open_scheduler, postgres, database
):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = url_of(silent.getsockname()[1], postgres.port, database=database)
        scheduler = open_scheduler(f"{url}?connect_timeout=1")
        scheduler.handler(name="note")(lambda: None)
        await scheduler.start()
        timer = await scheduler.now().call("note")
        assert (await scheduler.wait(timer.key, timeout=30)).outcome == "succeeded"
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


@pytest.mark.parametrize(
    "write",
    [
        lambda scheduler: scheduler.unschedule("k"),
        lambda scheduler: scheduler.pause("k"),
        lambda scheduler: scheduler.call_many([(scheduler.after("1h"), "note", None)] * 2_001),
    ],
)
async def test_a_write_that_meets_a_read_only_session_takes_another(
    open_scheduler, postgres_url, write
):
    scheduler = open_scheduler(postgres_url)
    await scheduler.after("1h").with_key("k").call("note")
    for session in scheduler._client.store._pool.sessions:
        session.execute("SET default_transaction_read_only = on")
    assert await write(scheduler)
