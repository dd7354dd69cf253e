"""Workers hear of what the application's transaction wrote, without waiting for a poll."""

import asyncio

import psycopg
import pytest

from tests.sql import execute
from tests.waiting import until

LISTENING = """
SELECT 1 FROM pg_stat_activity
WHERE datname = current_database() AND query LIKE 'DO %LISTEN%' AND state = 'idle'
"""

WRITES = {
    "call": lambda scheduler, **on: scheduler.now().call("note", **on),
    "call_many": lambda scheduler, **on: scheduler.call_many(
        [(scheduler.now(), "note", None)], **on
    ),
    "publish": lambda scheduler, **on: scheduler.publish("sold", **on),
}


@pytest.fixture
async def worker(open_scheduler, postgres_url, monkeypatch):
    """It neither polls nor renews its lease during a test."""
    monkeypatch.setattr("fluentsched.worker.turns.POLL_SECONDS", 3_600)
    worker = open_scheduler(postgres_url, lease="1h")
    worker.handler(name="note")(lambda: None)
    worker.handler(name="hear")(lambda events: None)
    await worker.subscribe("sold").call("hear")
    await worker.start()
    await until(lambda: execute(postgres_url, LISTENING))
    return worker


@pytest.mark.parametrize("setter", ["itself", "another"])
@pytest.mark.parametrize("write", WRITES)
async def test_a_commit_is_heard(worker, open_scheduler, postgres_url, write, setter):
    scheduler = worker if setter == "itself" else open_scheduler(postgres_url)
    async with await psycopg.AsyncConnection.connect(postgres_url) as connection:
        await WRITES[write](scheduler, connection=connection)
        await asyncio.sleep(0.1)  # Time for a hint that came too soon to be wasted.
    await until(worker.history)


@pytest.mark.parametrize("write", WRITES)
async def test_the_applications_transaction_sends_no_notification(worker, postgres_url, write):
    async with await psycopg.AsyncConnection.connect(postgres_url, autocommit=True) as connection:
        senders = []
        connection.add_notify_handler(lambda notification: senders.append(notification.pid))
        [(channel,)] = execute(postgres_url, "SELECT fluentsched_channel('work')")
        await connection.execute(f"LISTEN {channel}")
        async with connection.transaction():
            await WRITES[write](worker, connection=connection)
        await until(worker.history)
        await connection.execute("SELECT")  # Its own would have come by now.
        assert connection.info.backend_pid not in senders


@pytest.mark.parametrize("write", WRITES)
async def test_two_phase_commit(worker, postgres_url, write):
    async with await psycopg.AsyncConnection.connect(postgres_url) as connection:
        await connection.tpc_begin(f"order by {write}")
        await WRITES[write](worker, connection=connection)
        await connection.tpc_prepare()
        early = await worker.history()
        await connection.tpc_commit()
    assert not early
    await until(worker.history)
