"""A worker with hundreds of handlers asks the store about few of them, and overlooks none."""

import asyncio

import pytest

from fluentsched.worker import due_times
from tests.waiting import until

NAMES = [f"handler-{number}" for number in range(40)]


@pytest.fixture
def register():
    def register(scheduler):
        ran = []
        for name in NAMES:

            @scheduler.handler(name=name)
            async def note(run):
                ran.append(run.key)

        return ran

    return register


@pytest.fixture
def rare_surveys(monkeypatch):
    monkeypatch.setattr(due_times, "_SECONDS_FOR_EACH_HANDLER", 3_600)
    monkeypatch.setattr(due_times, "_LONGEST_SECONDS", 3_600)


async def test_a_lane_passes_from_handler_to_handler_without_a_survey(
    open_scheduler, url, register, rare_surveys, monkeypatch
):
    scheduler = open_scheduler(url)
    ran, asked = register(scheduler), []
    store = scheduler._client.store
    exchange = store.exchange
    monkeypatch.setattr(store, "exchange", lambda turn: asked.append(turn) or exchange(turn))
    lane = scheduler.now().in_lane("one")
    await scheduler.call_many((lane.with_key(name), name, None) for name in NAMES)

    await scheduler.start()
    await until(lambda: ran == NAMES)

    survey, *others = [len(turn.handlers) for turn in asked]
    assert survey == len(NAMES)
    assert max(others) < 12


async def test_a_survey_finds_the_timer_that_waited_for_the_run_it_replaced(
    open_scheduler, url, register
):
    scheduler = open_scheduler(url)
    ran, began, may_end = register(scheduler), asyncio.Event(), asyncio.Event()

    @scheduler.handler
    async def slow():
        began.set()
        await may_end.wait()

    await scheduler.start()
    await scheduler.now().with_key("shared").call("slow")
    await began.wait()
    await scheduler.now().with_key("shared").call(NAMES[0])
    for count, name in enumerate(NAMES[1:12], 1):  # Others become the ones served last.
        await scheduler.now().with_key(name).call(name)
        await until(lambda count=count: len(ran) == count)
    assert "shared" not in ran

    may_end.set()
    await until(lambda: "shared" in ran)


async def test_the_fake_clock_waits_for_every_handler(scheduler, clock, register, rare_surveys):
    ran = register(scheduler)
    await scheduler.call_many(
        (scheduler.after(f"{minutes}min").with_key(name), name, None)
        for minutes, name in enumerate(NAMES, 1)
    )
    await clock.advance("1h")
    assert ran == NAMES
