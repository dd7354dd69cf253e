"""Work that a thread has finished is not repeated, and wrappers hear of timeouts."""

import asyncio
import threading

import pytest

from fluentsched import Fail
from tests.waiting import until


@pytest.fixture
def seen(scheduler):
    """The exceptions that an `around` function sees."""
    seen = []

    @scheduler.around
    def report(run):
        try:
            yield
        except Exception as error:
            seen.append(type(error))
            raise

    return seen


@pytest.mark.parametrize(
    ("error", "outcome", "raised"),
    [(None, "succeeded", []), (OSError, "timed_out", [TimeoutError]), (Fail, "failed", [Fail])],
)
async def test_a_thread_that_passes_its_timeout(scheduler, seen, caplog, error, outcome, raised):
    release = threading.Event()

    @scheduler.handler(timeout="1ms")
    def mail():
        release.wait(30)
        if error:
            raise error

    await scheduler.now().with_key("k").call(mail)
    await until(lambda: "its thread runs on" in caplog.text)
    release.set()
    [run] = await until(lambda: scheduler.history("k"))
    assert (run.outcome, seen) == (outcome, raised)
    assert ("succeeded, but after its timeout" in caplog.text) == (error is None)


async def test_a_wrapper_gets_a_timeout_error_from_an_async_handler(scheduler, seen):
    @scheduler.handler(timeout="1ms")
    async def hang():
        await asyncio.Event().wait()

    await scheduler.now().with_key("k").call(hang)
    [run] = await until(lambda: scheduler.history("k"))
    assert (run.outcome, seen) == ("timed_out", [TimeoutError])
    assert "in hang" in run.error


async def test_a_cancelled_thread_that_finishes_unaware_has_succeeded(scheduler):
    started, release = threading.Event(), threading.Event()

    @scheduler.handler
    def bill():
        started.set()
        release.wait(30)

    await scheduler.now().with_key("k").call(bill)
    await until(started.is_set)
    await scheduler.cancel("k")
    [attempt] = scheduler._service.worker._runner.under_way
    await until(lambda: attempt.interruption)
    release.set()
    [run] = await until(lambda: scheduler.history("k"))
    assert run.outcome == "succeeded"
