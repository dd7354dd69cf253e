"""Runs that are hard to record or to cancel. No store has a part in it, so one will do."""

import asyncio
import functools
import logging
import threading

import pytest

from fluentsched.worker.firings import Firing
from tests.waiting import until


@pytest.fixture
def url():
    return ":memory:"


class NoAttributes(Exception):
    def __getattr__(self, name):
        raise KeyError(name)


class NoText(Exception):
    def __str__(self):
        raise SystemExit

    __repr__ = __str__


class NoNotes(Exception):
    @property
    def __notes__(self):
        raise RuntimeError


class NoTruth(Exception):
    def __bool__(self):
        raise RuntimeError


class Empty(Exception):
    def __len__(self):
        return 0


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


@pytest.fixture(params=["async", "plain", "decorated"])
def fire(request, scheduler, clock):
    """Runs a function as the body of a handler without retries, and returns its only run."""

    async def fire(body):
        calls = []

        def plain():
            calls.append(None)
            body()

        async def in_a_task():
            plain()

        styles = {"async": in_a_task, "plain": plain, "decorated": decorated(in_a_task)}
        scheduler.handler(name="work", retries=0)(styles[request.param])
        await scheduler.now().with_key("job").call("work")
        await asyncio.wait_for(clock.advance("1h", raise_errors=False), 5)
        [run] = await scheduler.history()
        assert (len(calls), run.outcome) == (1, "failed")
        assert (await scheduler.get("job")).state == "failed"
        return run

    return fire


@pytest.mark.parametrize("kind", [NoAttributes, NoText, NoNotes, NoTruth, Empty])
@pytest.mark.parametrize("is_cause", [False, True])
async def test_an_error_that_cannot_be_formatted_is_one_failure(fire, kind, is_cause, caplog):
    def ask_the_api():
        if is_cause:
            raise ValueError("no luck") from kind("quota")
        raise kind("quota")

    run = await fire(ask_the_api)
    assert ("ValueError: no luck" if is_cause else kind.__name__) in run.error
    assert "in ask_the_api" in run.error
    assert "giving up" in caplog.text
    assert "in ask_the_api" in caplog.text


async def test_what_can_be_read_of_its_cause_is_kept(fire, caplog):
    def body():
        raise ValueError("no luck") from NoAttributes("quota")

    assert "NoAttributes: quota" in (await fire(body)).error
    assert "NoAttributes: quota" in caplog.text


async def test_a_log_handler_that_raises_changes_nothing(fire, monkeypatch):
    class Broken(logging.Handler):
        def emit(self, record):
            raise ConnectionError("the log server is down")

    monkeypatch.setattr(logging.getLogger("fluentsched"), "handlers", [Broken()])
    assert (await fire(lambda: 1 / 0)).error.endswith("ZeroDivisionError: division by zero")


async def test_a_run_that_cannot_be_settled_halts_its_timer(fire, monkeypatch):
    monkeypatch.setattr(Firing, "succeeded", lambda *_: 1 / 0)
    assert "could not be recorded" in (await fire(lambda: None)).error


@pytest.fixture
def hang():
    """A decorated async handler that never ends by itself."""

    @decorated
    async def hang():
        hang.log.append("began")
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            hang.log.append("unwound")

    hang.log = []
    return hang


async def test_a_timeout_cancels_a_decorated_async_handler(scheduler, clock, hang):
    scheduler.handler(timeout="200ms", retries=0)(hang)
    await scheduler.now().call(hang)
    await asyncio.wait_for(clock.advance("1s", raise_errors=False), 5)
    assert [run.outcome for run in await scheduler.history()] == ["timed_out"]
    assert hang.log in (["began", "unwound"], [])  # A busy machine may not start it in time.


async def test_a_stop_cancels_a_decorated_async_handler(open_scheduler, sqlite_url, hang):
    scheduler = open_scheduler(sqlite_url)

    @scheduler.around
    def trace(run):
        try:
            yield
        finally:
            hang.log.append("wrapper ended")

    await scheduler.now().call(scheduler.handler(hang))
    await scheduler.start()
    await until(lambda: hang.log)
    await scheduler.stop(grace="0s")
    assert hang.log == ["began", "unwound", "wrapper ended"]
    assert [run.outcome for run in await scheduler.history()] == ["lost"]


async def test_a_coroutine_that_comes_too_late_is_not_started(scheduler, hang, caplog):
    gate = threading.Event()
    scheduler.handler(name="late", timeout="1ms", retries=0)(lambda: gate.wait(30) and hang())
    await scheduler.now().call("late")
    await until(lambda: "timed out" in caplog.text)
    gate.set()
    [run] = await until(scheduler.history, seconds=5)
    assert (run.outcome, hang.log) == ("timed_out", [])


async def test_a_decorator_that_runs_the_coroutine_itself_keeps_its_thread(scheduler, clock):
    async def work(): ...

    await scheduler.now().call(
        scheduler.handler(functools.wraps(work)(lambda: asyncio.run(work())))
    )
    await clock.advance("1s")
    assert [run.outcome for run in await scheduler.history()] == ["succeeded"]
