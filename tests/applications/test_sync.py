"""`scheduler.sync`: from many threads, beside an event loop, and in a program that has none."""

import asyncio
import inspect
import queue
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psycopg
import pytest

from fluentsched import ChainError, Scheduler, StoreError
from fluentsched.admin import create_app
from fluentsched.cli.targets import Program, load
from fluentsched.jobfiles import JobFiles
from fluentsched.testing import override
from tests.waiting import until

THREADS = 16


@pytest.fixture
def sync(url):
    sync = Scheduler(url, timezone="UTC").sync
    yield sync
    sync.stop(grace="0s")


def in_threads(function):
    """All at once."""
    barrier = threading.Barrier(THREADS)

    def go(number):
        barrier.wait()
        return function(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(go, range(THREADS)))


def test_it_has_every_public_member_and_none_is_awaited():
    scheduler = Scheduler(":memory:", timezone="UTC")
    names = [name for name in dir(scheduler) if not name.startswith("_")]
    assert {"call_many", "location", "migration_sql"} <= {*names}
    for name in names:
        ours, twin = getattr(scheduler, name), getattr(scheduler.sync, name)
        if callable(ours):
            assert not inspect.iscoroutinefunction(twin), name
            assert (
                inspect.signature(twin).parameters.keys()
                == inspect.signature(ours).parameters.keys()
            )
        else:
            assert repr(twin) == repr(ours)


async def test_it_will_do_wherever_a_scheduler_is_asked_for(tmp_path):
    sync, ran = Scheduler(tmp_path / "unused.db", timezone="UTC").sync, []
    sync.handler(name="note")(lambda run: ran.append(run.key))
    (file := tmp_path / "jobs.toml").write_text('[jobs.tidy]\nwhen = "every 1h"\nhandler = "note"')
    page = httpx.AsyncClient(
        transport=httpx.ASGITransport(create_app(sync, public=True)), base_url="http://x"
    )
    async with override(sync) as clock, JobFiles(sync, [file]), page:
        await clock.advance("1h")
        assert "tidy" in (await page.get("/timers")).text
    assert ran == ["tidy"]


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("timers = Scheduler('it.db').sync", None),
        ("a, b = Scheduler('other.db'), Scheduler('it.db').sync", "b"),
        ("a = Scheduler('it.db').sync; b = a.sync.aio.sync", None),
        ("a, b = Scheduler('it.db'), Scheduler('other.db').sync", None),
    ],
)
def test_run_finds_it(source, name, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (file := tmp_path / "blocking_app.py").write_text(f"from fluentsched import *\n{source}")
    found = load(Program(file, name))
    del sys.modules["blocking_app"]
    assert isinstance(found, Scheduler)
    assert found.location.endswith("it.db")


def test_many_threads_share_one_worker_and_each_timer_runs_once(sync):
    ran = []
    sync.handler(name="note")(lambda run: ran.append(run.key))

    def work(thread):
        sync.start()
        keys = [sync.now().call("note").key for _ in range(10)]
        doomed = sync.after("1h").with_key(f"doomed:{thread}").call("note")
        assert (doomed.unschedule(), sync.unschedule(doomed.key)) == (True, False)
        assert {sync.wait(key, timeout=30).outcome for key in keys} == {"succeeded"}
        return keys

    keys = [key for keys in in_threads(work) for key in keys]
    assert sorted(ran) == sorted(set(keys))
    assert len(ran) == THREADS * 10
    assert len(sync.health().workers) == 1
    in_threads(lambda _: sync.stop())
    assert sync.health().workers == ()


def test_managing(sync):
    @sync.handler(retries=0)
    async def fail():
        raise OSError("no luck")

    later = sync.parse("after 1h")
    with sync:
        assert sync.call_many((later.with_key(key), fail, None) for key in "ab") == 2
        assert sync.pause("a")
        assert [timer.key for timer in sync.timers(state="paused")] == ["a"]
        assert sync.resume("a")
        assert sync.trigger("a")
        while sync.get("a").state != "failed":
            sync.wait("a", timeout=30)
        assert "no luck" in sync.history("a")[0].error
        with pytest.raises(TimeoutError):
            sync.wait("b", timeout="10ms")
        with pytest.raises(ChainError):
            sync.unschedule("")
    assert sync.retry_all(handler=fail) == 1
    assert sync.unschedule_all(handler=fail) == 2


def test_handlers_of_both_kinds_can_use_it(sync):
    seen = queue.SimpleQueue()

    @sync.handler
    def first():
        sync.now().call(second)

    @sync.handler
    async def second():
        sync.now().call(third)

    @sync.handler
    def third():
        seen.put(sync.stop())

    sync.start()
    sync.now().call(first)
    assert seen.get(timeout=30) is None


def test_a_start_that_fails_can_be_tried_again(tmp_path):
    sync = Scheduler(tmp_path / "missing" / "timers.db").sync
    with pytest.raises(StoreError, match="cannot be opened"):
        sync.start()
    (tmp_path / "missing").mkdir()
    with sync:
        assert len(sync.health().workers) == 1


async def test_beside_a_worker_on_the_running_loop(scheduler, clock, runs):
    def call(key):
        return scheduler.sync.after("1min").with_key(str(key)).call("note")

    call("on the loop itself")
    await asyncio.gather(
        asyncio.to_thread(in_threads, call),
        *(scheduler.after("1min").call("note") for _ in range(THREADS)),
    )
    await clock.advance("1min")
    assert len({run.key for run in runs}) == len(runs) == 2 * THREADS + 1

    scheduler.sync.stop()  # It must not wait for the loop that it is blocking.
    await until(lambda: scheduler.sync.health().workers == ())


async def test_a_background_worker_serves_a_loop_and_outlasts_its_blocking(url, open_scheduler):
    scheduler, ran = open_scheduler(url), threading.Event()

    @scheduler.handler
    async def note():
        ran.set()

    scheduler.sync.start()
    await scheduler.now().call(note)
    assert ran.wait(30)
    await scheduler.stop()
    assert (await scheduler.health()).workers == ()


PROGRAM = """
import sys, time
from fluentsched import Scheduler

sync = Scheduler(sys.argv[1], timezone="UTC").sync

@sync.handler
def note():
    print("began", flush=True)
    time.sleep(0.2)

if sys.argv[2] == "signal":
    sync.serve()
else:
    sync.start()
    input()
"""


@pytest.mark.parametrize("ending", ["exit", "signal"])
def test_a_program_finishes_its_run_and_leaves_the_store(ending, url, sync):
    sync.now().call("note")
    command = [sys.executable, "-c", PROGRAM, url, ending]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as program:
        assert program.stdout.readline() == "began\n"
        if ending == "signal":
            program.send_signal(signal.SIGTERM)
        assert program.communicate("\n", timeout=30) == ("", "")
    assert program.returncode == 0
    assert [run.outcome for run in sync.history()] == ["succeeded"]
    assert sync.health().workers == ()


async def test_it_refuses_to_block_the_worker_that_it_would_wait_for(open_scheduler, sqlite_url):
    scheduler = open_scheduler(sqlite_url)
    await scheduler.start()
    for blocked in (lambda: scheduler.sync.wait("key"), scheduler.sync.serve):
        with pytest.raises(ChainError, match="would block the worker"):
            blocked()


async def test_it_refuses_an_async_connection_unharmed(open_scheduler, postgres_url):
    async with await psycopg.AsyncConnection.connect(postgres_url) as connection:
        with pytest.raises(ChainError, match="async connection"):
            open_scheduler(postgres_url).sync.now().call("note", connection=connection)
        assert await (await connection.execute("SELECT 1")).fetchone() == (1,)
