"""A file that cannot be used gives `StoreError`, loses nothing, and works again once it can."""

import asyncio
import json
import resource
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from fluentsched import StoreError
from fluentsched.stores.rows import Heartbeat
from fluentsched.stores.workers import read_roster
from fluentsched.worker import chores
from tests.promises.helpers import Gate, drained, outcomes
from tests.promises.processes import Processes
from tests.sql import TIMERS, execute, known_workers
from tests.waiting import until


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


async def contexts(scheduler):
    return {timer.key: timer.context for timer in await scheduler.timers()}


async def test_a_locked_file(open_scheduler, sqlite_url, monkeypatch):
    scheduler = open_scheduler(sqlite_url)
    chain = scheduler.after("1h").with_key("old")
    await chain.call("note", "kept")
    with locked(sqlite_url), monkeypatch.context() as patch:
        for module in "stores.sqlite.database", "client.group_commit":
            patch.setattr(f"fluentsched.{module}.PATIENCE", 0.3)
        # One key's calls cannot share a commit, and must not each wait out the lock in turn.
        calls = asyncio.gather(*(chain.call("note") for _ in range(200)), return_exceptions=True)
        for error in await asyncio.wait_for(calls, 20):
            assert isinstance(error, StoreError)
            assert not error.maybe_stored
            assert "locked" in str(error)
            assert "nothing was stored" in str(error)
        assert await contexts(scheduler) == {"old": "kept"}
    await chain.call("note", "healed")


@pytest.mark.parametrize("fault", ["full", "file", "folder"])
async def test_a_full_or_read_only_file(open_scheduler, fault):
    # Not `tmp_path`, which a process that has given up root cannot reach.
    with tempfile.TemporaryDirectory() as folder:
        scheduler = open_scheduler(path := f"{folder}/timers.db")
        await scheduler.after("1h").with_key("old").call("note", "kept")
        await scheduler.stop()
        command = [sys.executable, "-m", "tests.stores.faulty", fault, path]
        output = subprocess.check_output(command, cwd=Path(__file__).parents[2], timeout=60)
        message, maybe_stored = json.loads(output)
        assert ("may have been stored" if maybe_stored else "nothing was stored") in message
        assert fault == "full" or ("read-only" in message and not maybe_stored)
        assert await contexts(scheduler) == {"old": "kept", "healed": None}
        assert execute(path, "PRAGMA integrity_check") == [("ok",)]
        await scheduler.stop()


async def test_a_worker_outlives_a_full_disk(open_scheduler, sqlite_url, tmp_path):
    scheduler = open_scheduler(sqlite_url)

    async def has_lost_its_lease():
        return not (await scheduler.health()).workers

    await scheduler.now().with_key("under-way").call("work", 1)
    with closing(Processes(sqlite_url, tmp_path / "journal")) as processes:
        worker = processes.start("serve", stderr=subprocess.PIPE)
        await until(lambda: processes.entries("began"))
        # Room for its journal, but not for one page of the store.
        limits = resource.prlimit(worker.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (1_000, limits[1]))
        await scheduler.now().with_key("waiting").call("work", 0)
        await until(lambda: processes.entries("ended"))
        with worker.stderr as log:
            assert any(b"will try again" in line for line in log)
            await until(has_lost_its_lease)
            resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, limits)
            await drained(scheduler)
        assert [key for key, _, _ in processes.entries("began")] == ["under-way", "waiting"]
    assert await outcomes(scheduler, "under-way") == ["succeeded"]
    assert execute(sqlite_url, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", b"notes " * 2000])
async def test_a_file_that_is_no_database(open_scheduler, sqlite_url, content):
    Path(sqlite_url).write_bytes(content)
    scheduler = open_scheduler(sqlite_url)
    with pytest.raises(StoreError, match="not a database; nothing was stored"):
        await scheduler.after("1h").call("note")
    with pytest.raises(StoreError, match="not a database"):
        await scheduler.start()
    assert Path(sqlite_url).read_bytes() == content


async def test_a_lock_longer_than_the_lease_loses_no_run(open_scheduler, sqlite_url):
    gate = Gate()
    workers = [open_scheduler(sqlite_url, lease="1s", concurrency=1) for _ in range(3)]
    for number, worker in enumerate(workers):
        worker.handler(gate.task)
        await worker.start()
        await worker.now().with_key(f"k{number}").call("task", "hold")
    await gate.reached(3)
    with locked(sqlite_url):
        await asyncio.sleep(1.5)
    await asyncio.sleep(0.7)
    gate.open()
    await drained(workers[0])
    assert [await outcomes(workers[0], f"k{n}") for n in range(3)] == [["succeeded"]] * 3


async def test_a_reap_spares_leases_that_ran_out_while_it_was_locked_out(
    open_scheduler, sqlite_url
):
    client = open_scheduler(sqlite_url)._client
    client.store.heartbeat(Heartbeat("w", 1_000_000, "[]", "{}"))
    with locked(sqlite_url):
        reaping = asyncio.create_task(asyncio.to_thread(chores.reap, client))
        await until(lambda: not read_roster(client.store).workers)
    await reaping
    assert known_workers(sqlite_url) == ["w"]


async def test_what_users_write_is_synced(open_scheduler, sqlite_url, clock, monkeypatch):
    levels = []
    connect = sqlite3.connect

    class Watched(sqlite3.Connection):
        def execute(self, sql, *parameters):
            if sql.lstrip().startswith((f"INSERT INTO {TIMERS}", f"DELETE FROM {TIMERS}")):
                levels.extend(super().execute("PRAGMA synchronous").fetchone())
            return super().execute(sql, *parameters)

    monkeypatch.setattr(
        sqlite3, "connect", lambda *args, **kw: connect(*args, **kw, factory=Watched)
    )
    scheduler = open_scheduler(sqlite_url, clock=clock)
    await scheduler.start()  # A worker's writes share the connection, and are not synced.
    timer = await scheduler.after("1h").call("note")
    await clock.advance("1s")
    await timer.unschedule()
    full = 2
    assert levels == [full, full]
