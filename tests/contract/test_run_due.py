"""Running what is due, and leaving."""

import asyncio
import threading
from datetime import timedelta

import pytest

from fluentsched import ChainError, FluentschedError, Retry


@pytest.fixture
def idle(open_scheduler, url, clock):
    """Not started."""
    return open_scheduler(url, clock=clock, history="1day")


async def test_it_runs_all_that_is_due_and_says_when_more_is(idle, clock):
    ran = []

    @idle.every("1h")
    async def hourly():
        ran.append("hourly")

    @idle.handler
    async def count_down(context):
        ran.append(context)
        if context:
            await idle.now().in_lane("l").call(count_down, context - 1)

    idle.expect_handler("elsewhere")
    await idle.now().call("elsewhere")
    await idle.now().call(count_down, 2)
    assert await idle.run_due() == clock.now().add(hours=1)
    assert (ran, (await idle.health()).workers) == ([2, 1, 0], ())
    await clock.advance("1h")
    assert await idle.run_due("50s") == clock.now().add(hours=1)
    assert ran[3:] == ["hourly"]


async def test_it_returns_none_if_nothing_waits_and_prunes_history(idle, clock):
    idle.handler(name="work")(lambda: None)
    await idle.now().call("work")
    assert await asyncio.to_thread(idle.sync.run_due, "50s") is None
    assert len(await idle.history()) == 1
    await clock.advance("2days")
    assert (await idle.run_due(), await idle.history()) == (None, [])


async def test_a_run_that_the_budget_cuts_off_goes_on_in_the_next_call(idle, clock, caplog):
    found = []

    @idle.handler(retries=0)
    async def long(run):
        found.append((run.attempt, run.progress))
        if run.progress is None:
            await run.set_progress("half")
            await asyncio.Event().wait()

    await idle.now().with_key("k").call(long)
    while not (await idle.get("k")).progress:  # A slow machine may need several calls.
        assert await idle.run_due("300ms") == clock.now()
    assert (await idle.get("k")).state == "scheduled"
    assert "the budget ended the run of timer 'k'" in caplog.text
    assert "run.set_progress" in caplog.text
    assert (await idle.run_due(), found[-1]) == (None, (1, "half"))


@pytest.mark.parametrize(
    ("rate", "budget", "count"), [("2/100ms", "1min", 6), ("2/h", "1min", 2), ("2/h", None, 2)]
)
async def test_it_waits_for_permits_within_its_budget(open_scheduler, url, rate, budget, count):
    scheduler, ran = open_scheduler(url), []
    scheduler.handler(name="send", rate=rate)(lambda context: ran.append(context))
    await scheduler.call_many((scheduler.now(), "send", n) for n in range(6))
    next_due = await asyncio.to_thread(scheduler.sync.run_due, budget)
    assert (len(ran), next_due is None) == (count, count == 6)


async def test_a_thread_hears_that_the_budget_is_ending(idle, clock):
    heard = threading.Event()

    @idle.handler
    def long(run):
        while not run.stopping:
            heard.wait(0.002)
        heard.set()
        raise Retry(after=0, count=False)

    await idle.now().call(long)
    while not heard.is_set():
        assert await idle.run_due("300ms") == clock.now()


async def test_it_leaves_a_started_worker_running_and_refuses_a_handler(scheduler, clock):
    scheduler.handler(name="nested", retries=0)(lambda: scheduler.sync.run_due())
    await scheduler.now().with_key("k").call("nested")
    assert await scheduler.run_due() is None
    assert "would wait for its own caller" in (await scheduler.get("k")).error
    assert len((await scheduler.health()).workers) == 1
    with pytest.raises(ChainError, match="would wait for its own caller"):
        scheduler.sync.run_due()


@pytest.mark.parametrize("budget", ["soon", "", "0s", "-5s", 50, timedelta(0), timedelta(-1)])
async def test_a_bad_budget_is_refused_before_anything_runs(open_scheduler, budget):
    scheduler = open_scheduler(":memory:")
    scheduler.handler(name="work")(lambda: None)
    await scheduler.now().with_key("k").call("work")
    with pytest.raises(FluentschedError, match="budget"):
        await scheduler.run_due(budget)
    assert (await scheduler.get("k")).state == "scheduled"
