"""`cancel`, within one process. Other processes' runs are in tests/workers."""

import asyncio
import threading

import pytest

from fluentsched import Fail
from tests.waiting import until


@pytest.fixture
def began(scheduler):
    """The runs of the handler `hang`, which never ends by itself."""
    runs = []

    @scheduler.handler
    async def hang(run, events):
        runs.append(run)
        await asyncio.Event().wait()

    return runs


async def outcomes(scheduler):
    return [run.outcome for run in await scheduler.history("k")][::-1]


async def cancel(scheduler, clock, began, count=1):
    await until(lambda: len(began) == count)
    assert await scheduler.cancel("k")
    await clock.advance("0s")


async def test_a_cancelled_one_shot_is_over(scheduler, clock, began):
    await scheduler.now().with_key("k").call("hang")
    await cancel(scheduler, clock, began)
    await clock.advance("1day")
    [run] = await scheduler.history()
    assert (run.outcome, run.error, run.cancelled, began[0].cancelled) == (
        "cancelled",
        None,
        True,
        True,
    )
    assert (await scheduler.get("k"), await scheduler.cancel("k")) == (None, False)
    counts = (await scheduler.health()).runs_since_start
    assert {name: count for name, count in counts.items() if count} == {"cancelled": 1}


async def test_a_series_goes_on(scheduler, clock, began):
    timer = await scheduler.every("1h").with_key("k").call("hang")
    assert not await scheduler.cancel("k")
    for count in 1, 2:
        moving = asyncio.create_task(clock.advance("1h"))
        await until(lambda: len(began) == count)  # noqa: B023
        assert not began[-1].cancelled
        assert await scheduler.cancel("k")
        await moving
    assert await outcomes(scheduler) == ["cancelled"] * 2
    assert (await scheduler.get("k")).due == timer.due.add(hours=2)
    assert not await scheduler.retry("k")


async def test_the_run_of_a_timer_that_was_unscheduled(scheduler, clock, began):
    await scheduler.now().with_key("k").call("hang")
    await until(lambda: began)
    await scheduler.unschedule("k")
    await cancel(scheduler, clock, began)
    assert await outcomes(scheduler) == ["cancelled"]


async def test_a_subscription_goes_on_with_later_events(scheduler, clock, began):
    await scheduler.subscribe("order").with_key("k").call("hang")
    for count in 1, 2:
        await scheduler.publish("order")
        await cancel(scheduler, clock, began, count)
    assert await outcomes(scheduler) == ["cancelled"] * 2
    assert (await scheduler.get("k")).backlog == 0


async def test_a_plain_handler_sees_it_and_its_timer_waits(scheduler, clock):
    began, release = [], threading.Event()

    @scheduler.handler
    def plain(run):
        began.append(run)
        release.wait(30)
        raise OSError("what it raises now is no failure")

    await scheduler.now().with_key("k").call(plain)
    await until(lambda: began)
    assert await asyncio.to_thread(scheduler.sync.cancel, "k")
    await until(lambda: began[0].cancelled)
    assert (await scheduler.get("k")).state == "running"
    release.set()
    await clock.advance("1day")
    assert await outcomes(scheduler) == ["cancelled"]


async def test_a_run_that_fails_before_it_hears_is_not_run_again(
    scheduler, clock, url, open_scheduler
):
    other, began = open_scheduler(url), []

    @scheduler.handler
    async def deaf(run):
        began.append(other.sync.cancel("k"))  # It blocks the loop, so the worker cannot hear.
        raise OSError

    await scheduler.now().with_key("k").call(deaf)
    await clock.advance("1day", raise_errors=False)
    assert (began, await outcomes(scheduler)) == ([True], ["failed", "cancelled"])
    assert await scheduler.get("k") is None


@pytest.mark.parametrize("repeats", [False, True])
async def test_a_failure_outlives_a_cancelled_retry(scheduler, clock, repeats):
    began = []

    @scheduler.handler
    async def charge(run):
        began.append(run)
        if len(began) == 1:
            raise Fail("card closed")
        if len(began) == 2 + repeats:
            await asyncio.Event().wait()

    await (scheduler.every if repeats else scheduler.after)("1h").with_key("k").call(charge)
    await clock.advance("2h", raise_errors=False)
    await scheduler.retry("k")
    await cancel(scheduler, clock, began, 2 + repeats)
    assert [run.id for run in await scheduler.failures()] == [began[0].id]
    assert await scheduler.retry("k")
    await clock.advance("1s")
    assert (await outcomes(scheduler))[-2:] == ["cancelled", "succeeded"]
    assert began[-1].id == began[0].id


async def test_a_backfill_goes_on_with_its_next_firing(scheduler, clock, began):
    await scheduler.cron("0 9 * * *").with_key("k").call("hang")
    assert await scheduler.backfill("k", "2026-12-01", "2026-12-02 23:00") == 2
    await until(lambda: began)
    assert await scheduler.cancel("k")
    await cancel(scheduler, clock, began, 2)
    assert (await outcomes(scheduler), await scheduler.failures()) == (["cancelled"] * 2, [])
