"""Progress passes from one worker's process to another's."""

import asyncio
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.waiting import until


@pytest.fixture
async def indexer(client, url):
    """A process whose run of the timer `k` has stored its progress."""
    client.expect_handler("index")
    await client.now().with_key("k").call("index")
    command, pipe = [sys.executable, "-m", "tests.workers.indexer", url], subprocess.PIPE
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[2], stdin=pipe, stdout=pipe, text=True
    ) as process:
        try:
            assert await asyncio.to_thread(process.stdout.readline) == "stored\n"
            yield process
        finally:
            process.kill()


@contextmanager
def between_writes(url):
    """A process that froze during a write would keep a SQLite file locked."""
    if "://" in str(url):
        yield
        return
    with closing(sqlite3.connect(url)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


async def test_a_worker_goes_on_from_a_frozen_one_which_cannot_write(indexer, open_scheduler, url):
    with between_writes(url):
        indexer.send_signal(signal.SIGSTOP)
    heir, found = open_scheduler(url, lease="300ms"), []

    @heir.handler
    async def index(run):
        before = run.progress
        await run.set_progress("second worker")
        found.append(before)
        await asyncio.Event().wait()

    await heir.start()
    await until(lambda: found)
    indexer.send_signal(signal.SIGCONT)
    print(file=indexer.stdin, flush=True)
    assert await asyncio.to_thread(indexer.stdout.readline) == "refused\n"
    assert (found, (await heir.get("k")).progress) == (["first worker"], "second worker")


async def test_run_due_takes_over_from_a_worker_that_was_killed(indexer, client):
    async def has_lapsed():
        return not (await client.health()).workers

    indexer.kill()
    await until(has_lapsed)
    found = []
    client.handler(name="index")(lambda run: found.append(run.progress))
    assert (await client.run_due("2s"), found) == (None, ["first worker"])
