"""`timer.wait`. Other processes' workers are in tests/workers."""

import asyncio

import pytest

from fluentsched import ChainError, Retry
from fluentsched.client import waiters
from tests.waiting import until


@pytest.fixture(autouse=True)
def _no_safety_net(monkeypatch):
    monkeypatch.setattr(waiters, "SAFETY_NET_SECONDS", 1_000)


@pytest.fixture(autouse=True)
def _work(scheduler):
    @scheduler.handler(retries=2, backoff="1min", keep_result=True)
    async def work(context, run):
        if run.attempt <= (context or 0):
            raise OSError
        return run.attempt


async def waiting(timer, scheduler):
    """A wait that has found the firing open."""
    before = len(scheduler._client.waiters._waiters)
    task = asyncio.ensure_future(timer.wait(20))
    await until(lambda: len(scheduler._client.waiters._waiters) > before)
    return task


@pytest.mark.parametrize(
    ("failures", "outcome", "result"), [(2, "succeeded", 3), (9, "failed", None)]
)
@pytest.mark.parametrize("step", ["after", "every"])
async def test_it_waits_through_retries(scheduler, clock, step, failures, outcome, result):
    timer = await getattr(scheduler, step)("1h").call("work", failures)
    task = await waiting(timer, scheduler)
    await clock.advance("62min", raise_errors=False)
    assert not task.done()
    await clock.advance("10min", raise_errors=False)
    run = await task
    assert (run.outcome, run.attempt, run.result, run.due) == (outcome, 3, result, timer.due)
    await clock.advance("3h", raise_errors=False)
    assert await timer.wait() == run


async def test_each_snapshot_has_its_own_firing(scheduler, clock):
    first = await scheduler.every("1h").with_key("k").call("work")
    await clock.advance("1h")
    second = await scheduler.every("1h").with_key("k").call("work")
    await scheduler.trigger("k")
    await clock.advance("3h")
    assert [(await each.wait()).due.hour for each in (second, first)] == [2, 1]


async def test_a_postponed_firing_is_not_over(scheduler, clock):
    @scheduler.handler
    def patient():
        if clock.now().hour < 1:
            raise Retry("1h", count=False)

    task = await waiting(await scheduler.after("1s").call(patient), scheduler)
    await clock.advance("2h")
    assert (await task).outcome == "succeeded"


@pytest.mark.parametrize("ending", ["unschedule", "unschedule_all", "replace"])
@pytest.mark.parametrize("has_run", [False, True])
async def test_none_if_the_timer_goes_away_first(scheduler, clock, ending, has_run):
    timer = await scheduler.after("1h").with_key("k").call("work", 9)
    await clock.advance("1h" if has_run else "1s", raise_errors=False)
    task = await waiting(timer, scheduler)
    if ending == "replace":
        await scheduler.after("1s").with_key("k").call("work")
    elif ending == "unschedule":
        await timer.unschedule()
    else:
        await scheduler.unschedule_all(prefix="k")
    assert await task is None
    await clock.advance("2h")
    assert await timer.wait() is None


async def test_a_run_that_outlives_its_timer_is_waited_for(scheduler, clock):
    @scheduler.handler
    async def last(unschedule):
        await unschedule()
        await asyncio.sleep(0.03)

    task = await waiting(await scheduler.every("1h").call(last), scheduler)
    await clock.advance("1h")
    assert (await task).outcome == "succeeded"


@pytest.mark.parametrize("has_run", [False, True])
async def test_a_trigger_stands_in_for_a_one_shot(scheduler, clock, has_run):
    errors = [OSError()] * has_run

    @scheduler.handler
    def flaky():
        if errors:
            raise errors.pop()

    timer = await scheduler.after("1day").call(flaky)
    await clock.advance("1day" if has_run else "1s", raise_errors=False)
    task = await waiting(timer, scheduler)
    await scheduler.trigger(timer.key)
    assert (await task).outcome == "succeeded"


async def test_a_firing_that_a_calendar_moves_is_followed(scheduler, clock):
    await scheduler.set_calendar("shop")
    timer = await scheduler.every("businessday").at("9am").in_calendar("shop").call("work")
    task = await waiting(timer, scheduler)
    await scheduler.set_calendar("shop", closed=[timer.due.date()])
    await clock.advance("1week")
    assert (await task).due == timer.due.add(days=3)


async def test_a_failure_outlives_history_and_a_retry_is_waited_for(open_scheduler, url, clock):
    scheduler, errors = open_scheduler(url, clock=clock, history="1h"), [OSError()]

    @scheduler.handler(retries=0)
    async def once():
        if errors:
            raise errors.pop()

    await scheduler.start()
    timer = await scheduler.now().call(once)
    await clock.advance("1day", raise_errors=False)
    assert (await scheduler.history(), (await timer.wait()).outcome) == ([], "failed")
    await scheduler.retry(timer.key)
    assert (await timer.wait(20)).outcome == "succeeded"


async def test_many_wait_at_once(scheduler, clock):
    await scheduler.call_many((scheduler.after(f"{n % 3 + 1}h"), "work", None) for n in range(150))
    timers = await scheduler.timers(limit=150)
    tasks = asyncio.gather(*(timer.wait(20) for timer in timers))
    await until(lambda: len(scheduler._client.waiters._waiters) == 150)
    await clock.advance("3h")
    assert [run.key for run in await tasks] == [timer.key for timer in timers]


async def test_a_timeout_and_what_cannot_be_waited_for(scheduler, clock):
    timer = await scheduler.after("1h").call("work")
    with pytest.raises(TimeoutError, match=r"ended no firing in 0\.02 s$"):
        await timer.wait("20ms")
    with pytest.raises(ChainError, match="would block the worker's loop"):
        scheduler.sync.get(timer.key).wait()
    scheduler.handler(name="take")(lambda events: None)
    with pytest.raises(ChainError, match=r"use scheduler\.wait\(key\)"):
        await (await scheduler.subscribe().call("take")).wait()
    blocking = asyncio.create_task(asyncio.to_thread(scheduler.sync.get(timer.key).wait, 20))
    await clock.advance("1h")
    assert (await blocking).outcome == "succeeded"


@pytest.mark.parametrize("successor", ["again", "work"])
async def test_a_run_that_sets_its_own_key_is_followed(scheduler, clock, successor):
    wishes = [Retry("1min"), Retry("1min", count=False)]

    @scheduler.handler
    async def again():
        await scheduler.after("1day").with_key("k").call(successor)
        if wishes:
            raise wishes.pop()

    task = await waiting(await scheduler.after("1s").with_key("k").call(again), scheduler)
    await clock.advance("1h", raise_errors=False)
    run = await asyncio.wait_for(task, 10)
    assert (run.outcome, run.attempt) == ("succeeded", 2)


async def test_a_firing_that_a_reschedule_moves_is_gone(scheduler, clock):
    timer = await scheduler.after("1h").call("work")
    task = await waiting(timer, scheduler)
    moved = await scheduler.after("2h").reschedule(timer.key)
    assert await task is None
    await clock.advance("3h")
    assert (await timer.wait(), (await moved.wait()).outcome) == (None, "succeeded")


async def test_a_firing_that_has_begun_is_followed_through_a_reschedule(scheduler, clock):
    timer = await scheduler.every("1h").call("work", 2)
    task = await waiting(timer, scheduler)
    await clock.advance("1h", raise_errors=False)
    await scheduler.every("1day").reschedule(timer.key)
    await clock.advance("10min", raise_errors=False)
    run = await task
    assert (run.outcome, run.attempt, run.due) == ("succeeded", 3, timer.due)
