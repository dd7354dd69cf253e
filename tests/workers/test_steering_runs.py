"""Waiting for and cancelling runs from a process that has no worker."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from fluentsched.client import waiters
from tests.waiting import until

QUICK, ENDLESS = {"seconds": 0.05, "failures": 1}, {"seconds": 600, "failures": 0}


@pytest.fixture(params=["sqlite", "postgres", "pgbouncer"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(autouse=True)
def _no_safety_net(monkeypatch):
    monkeypatch.setattr(waiters, "SAFETY_NET_SECONDS", 1_000)


@pytest.fixture
def start_worker(client, url, tmp_path):
    (journal := tmp_path / "journal").touch()
    command, started = [sys.executable, "-m", "tests.workers.process", url, journal], []
    client.expect_handler("work")

    def start_worker():
        started.append(subprocess.Popen(command, cwd=Path(__file__).parents[2]))
        return journal

    yield start_worker
    for worker in started:
        worker.kill()
        worker.wait()


async def test_another_processs_runs_are_waited_for_and_cancelled(client, start_worker):
    quick = await client.now().call("work", QUICK)
    endless = await client.now().with_key("endless").call("work", ENDLESS)
    waits = [asyncio.ensure_future(timer.wait(60)) for timer in (quick, endless)]
    journal = start_worker()
    run = await asyncio.wait_for(waits[0], 30)
    assert (run.outcome, run.attempt) == ("succeeded", 2)
    await until(lambda: "began endless" in journal.read_text())
    assert await client.cancel("endless")
    assert (await asyncio.wait_for(waits[1], 30)).outcome == "cancelled"
    assert "ended endless" not in journal.read_text()
    assert not await client.cancel("endless")


async def test_a_wait_reads_nothing_until_something_happens(
    client, open_scheduler, url, monkeypatch, request
):
    client.expect_handler("work")
    timers = [await client.after("1h").call("work") for _ in range(3)]
    store, reads = client._client.store, []
    waits = asyncio.gather(*(timer.wait(60) for timer in timers))
    await asyncio.sleep(0.8)
    fetch = store.fetch
    monkeypatch.setattr(store, "fetch", lambda *given: reads.append(given) or fetch(*given))
    await asyncio.sleep(0.7)
    # A pooler passes on no notifications, so there all the waits share a look each second.
    assert len(reads) <= (request.node.callspec.id == "pgbouncer")
    other = open_scheduler(url)
    for timer in timers:
        await other.unschedule(timer.key)
    assert await asyncio.wait_for(waits, 30) == [None] * 3
