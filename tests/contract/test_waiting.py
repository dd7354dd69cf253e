import asyncio
import time
from contextvars import Context

import pytest

from fluentsched.client import caller
from fluentsched.runtime.clock import HOUR
from tests.marks import also_pooled


@also_pooled
async def test_wait_gives_the_next_run_and_then_the_last(open_scheduler, url):
    worker, client = open_scheduler(url), open_scheduler(url)
    worker.handler(name="note")(lambda: None)
    await worker.start()
    await client.after("100ms").with_key("k").call("note")
    run = await client.wait("k", "20s")
    assert (run.key, run.outcome) == ("k", "succeeded")
    assert await client.wait("k") == run
    assert await client.wait("never set") is None


@pytest.mark.parametrize("timeout", ["30ms", 0.03])
async def test_wait_times_out(scheduler, runs, timeout):
    await scheduler.after("1h").with_key("k").call("note")
    with pytest.raises(TimeoutError):
        await scheduler.wait("k", timeout)


async def test_wait_outlasts_a_run_that_unscheduled_itself(scheduler):
    may_end = asyncio.Event()
    is_gone = asyncio.Event()

    async def hidden(unschedule):
        await unschedule()
        is_gone.set()
        await may_end.wait()

    scheduler.handler(name="quit")(lambda unschedule: hidden(unschedule))
    await scheduler.now().with_key("k").call("quit")
    await is_gone.wait()
    with pytest.raises(TimeoutError, match=r"finished no run in 0\.01 s$"):
        await scheduler.wait("k", 0.01)
    may_end.set()
    assert (await scheduler.wait("k")).outcome == "succeeded"


@pytest.fixture
def worker(open_scheduler, url):
    """On a thread of its own, so that it ends runs while a test awaits nothing."""
    worker = open_scheduler(url)
    worker.handler(name="note")(lambda: None)
    worker.handler(name="take")(lambda events: None)
    worker.handler(name="back off", backoff="1h")(lambda: 1 / 0)
    worker.handler(name="give up", retries=0)(lambda: 1 / 0)
    Context().run(worker.sync.start)  # Apart, or a test's wait might count from this start.
    return worker


@pytest.fixture
def _unhurried(monkeypatch):
    """Gives a blocking caller time to see the run end first."""
    monkeypatch.setattr(caller, "_STRAIGHT_AFTER_SECONDS", 60)


def ended_run(scheduler, count=1):
    """Blocks, and so makes certain what a real caller meets by chance."""
    deadline = time.monotonic() + 30
    while len(runs := scheduler.sync.history("k")) < count:
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return runs[0]


async def assert_waits_for_the_next(scheduler):
    with pytest.raises(TimeoutError):
        await scheduler.wait("k", timeout=0)


async def by_call(scheduler):
    await scheduler.now().with_key("k").call("back off")


async def by_call_many(scheduler):
    await scheduler.call_many([(scheduler.now().with_key("k"), "back off", None)])


async def by_publish(scheduler):
    await scheduler.subscribe("t").with_key("k").call("take")
    await scheduler.publish("t")


async def by_trigger(scheduler, handler="note"):
    await scheduler.every("1month").with_key("k").call(handler)
    await scheduler.trigger("k")


async def by_resume(scheduler):
    await scheduler.subscribe("t").with_key("k").call("take")
    await scheduler.pause("k")
    await scheduler.publish("t")
    await scheduler.resume("k")


async def by_call_at_start(scheduler):
    await scheduler.cron("@start").with_key("k").call("note")


@pytest.mark.parametrize(
    "set_off", [by_call, by_call_at_start, by_call_many, by_publish, by_trigger, by_resume]
)
async def test_a_run_that_beats_the_wait_counts(worker, set_off):
    await set_off(worker)
    run = ended_run(worker)
    assert await asyncio.wait_for(worker.wait("k", timeout=0), 30) == run


async def test_it_counts_for_each_wait_that_is_gathered(worker):
    await worker.subscribe("t").with_key("other").call("take")
    await by_publish(worker)
    run = ended_run(worker)
    other, ours = await asyncio.gather(
        worker.wait("other", 30), asyncio.wait_for(worker.wait("k", 0), 30)
    )
    assert (other.key, ours) == ("other", run)


@pytest.mark.parametrize("retry", [lambda it: it.retry("k"), lambda it: it.retry_all(prefix="k")])
async def test_a_run_from_before_the_latest_call_does_not_count(worker, retry):
    await by_trigger(worker, "give up")
    ended_run(worker)
    await retry(worker)
    again = ended_run(worker, count=2)
    assert await worker.wait("k", timeout=0) == again


async def test_after_another_await_it_is_for_the_next_run(worker):
    await by_trigger(worker)
    ended_run(worker)
    await worker.health()
    await worker.history()
    await assert_waits_for_the_next(worker)


@pytest.mark.usefixtures("_unhurried")
async def test_a_run_that_beats_a_blocking_wait_counts_once(worker):
    await worker.every("1month").with_key("k").call("note")
    worker.sync.trigger("k")
    run = ended_run(worker)
    assert worker.sync.wait("k", timeout=0) == run
    await assert_waits_for_the_next(worker)


@pytest.mark.usefixtures("_unhurried")
async def test_a_run_at_start_that_beats_the_wait_counts(worker):
    await worker.stop()
    await asyncio.create_task(by_call_at_start(worker))  # Apart, so that only the start counts.
    worker.sync.start()
    run = ended_run(worker)
    assert worker.sync.wait("k", timeout=0) == run


async def test_a_later_blocking_wait_is_for_the_next_run(worker):
    await worker.every("1month").with_key("k").call("note")
    worker.sync.trigger("k")
    ended_run(worker)
    time.sleep(0.03)
    await assert_waits_for_the_next(worker)


async def test_on_a_fake_clock_an_ended_run_does_not_count(scheduler, clock, runs):
    await scheduler.after("10ms").every("1h").with_key("k").call("note")
    await scheduler.trigger("k")
    await clock.advance("15ms")
    assert len(runs) == 2
    await assert_waits_for_the_next(scheduler)


async def test_a_run_from_before_the_clock_was_set_back_does_not_count(scheduler, clock, runs):
    await by_trigger(scheduler)
    await clock.advance("0s")
    clock.instant -= HOUR
    assert len(runs) == 1
    await assert_waits_for_the_next(scheduler)
