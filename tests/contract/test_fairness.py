"""Wide lanes, turns among lanes, and priorities."""

import asyncio
import io
from collections import Counter

import pytest

from fluentsched import ChainError
from tests.waiting import until


@pytest.fixture
def idle(open_scheduler, url, clock):
    """Makes a scheduler that is not started, whose handler `note` notes its context."""

    def idle(concurrency=100, **limits):
        scheduler = open_scheduler(url, clock=clock, concurrency=concurrency)

        @scheduler.handler(**limits)
        async def note(context):
            idle.started.append(context)
            if context in idle.failing:
                idle.failing.remove(context)
                raise ConnectionError
            await idle.gate.wait()

        return scheduler

    idle.started, idle.failing, idle.gate = [], [], asyncio.Event()
    idle.gate.set()
    return idle


async def fill(chain, contexts):
    await chain._owner.call_many((chain, "note", context) for context in contexts)


async def drain(scheduler, clock, span="0s"):
    await scheduler.start()
    await clock.advance(span, raise_errors=False)


async def test_a_lane_runs_its_width_at_once_over_all_workers_and_in_order(idle, clock):
    workers = [idle(concurrency=2), idle(concurrency=2), idle(concurrency=2)]
    idle.gate.clear()
    await fill(workers[0].now().in_lane("tenant", width=5), range(30))
    for worker in workers:
        await worker.start()
    await until(lambda: len(idle.started) == 5)
    await asyncio.gather(*(each._service.worker.review() for each in workers))
    assert sorted(idle.started) == [0, 1, 2, 3, 4]
    assert (await workers[0].health()).timers["running"] == 5
    idle.gate.set()
    await clock.advance("0s")
    assert sorted(idle.started) == list(range(30))


async def test_a_wide_lane_starts_in_order_of_due_time(idle, clock):
    scheduler = idle(concurrency=3)
    for minutes in reversed(range(10)):
        await scheduler.after(f"{minutes}min").in_lane("tenant", 8).call("note", minutes)
    await clock.jump("1h")
    await drain(scheduler, clock)
    assert idle.started == list(range(10))


async def test_the_width_of_the_next_in_turn_holds(idle, clock):
    scheduler = idle()
    idle.gate.clear()
    for place, width in enumerate([1, 3, 3, 3, 9]):
        await scheduler.now().in_lane("tenant", width).call("note", place)
    await scheduler.start()
    await until(lambda: len(idle.started) == 3)
    await scheduler.now().call("note", "marker")
    await until(lambda: "marker" in idle.started)
    assert idle.started == [0, 1, 2, "marker"]


async def test_a_firing_that_waits_for_a_retry_holds_one_place(idle, clock):
    scheduler = idle(backoff="1h")
    idle.failing += ["a", "c"]
    await fill(scheduler.now().in_lane("tenant", 2), "abcd")
    await drain(scheduler, clock, "1min")
    assert idle.started == list("abc")
    await clock.advance("2h")
    assert Counter(idle.started) == Counter("aabccd")


@pytest.mark.parametrize("way_in", ["resumed", "set again"])
async def test_so_does_one_that_joins_the_lane_while_it_waits(idle, clock, way_in):
    scheduler = idle(backoff="1h")
    idle.failing += ["a"]
    daily = scheduler.now().every("1day").with_key("a")
    await (daily.in_lane("tenant", 2) if way_in == "resumed" else daily).call("note", "a")
    await drain(scheduler, clock, "1min")
    if way_in == "resumed":
        await scheduler.pause("a")
        await scheduler.resume("a")
    else:
        await daily.in_lane("tenant", 2).call("note", "a")
    await fill(scheduler.now().in_lane("tenant", 2), "bc")
    await clock.advance("1min")
    assert idle.started == list("abc")
    await clock.advance("2h")
    assert idle.started == list("abca")


@pytest.mark.parametrize("limits", [{"concurrency": 4}, {"rate": "4/s"}])
async def test_a_backlog_holds_up_another_lane_for_one_round(idle, clock, limits):
    scheduler = idle(**limits)
    await fill(scheduler.now().in_lane("large", 20), ["large"] * 60)
    await clock.jump("1min")
    await fill(scheduler.now().in_lane("small", 20), ["small"] * 2)
    await drain(scheduler, clock, "1min")
    assert (len(idle.started), idle.started[:8].count("small")) == (62, 2)


@pytest.mark.parametrize("limits", [{}, {"concurrency": 1}, {"rate": "1/s"}])
async def test_a_higher_priority_goes_first_once_it_is_due(idle, clock, limits):
    scheduler = idle(**limits)
    for level in -100, 0, -1, 7, 100, 7:
        await scheduler.now().priority(level).call("note", level)
        await clock.jump("1s")
    await scheduler.after("1h").priority(50).call("note", 50)
    await drain(scheduler, clock, "2h")
    assert idle.started == [100, 7, 7, 0, -1, -100, 50]


async def test_a_priority_passes_those_who_wait_behind_a_rate_limit(idle, clock):
    scheduler = idle(rate="1/min")
    await fill(scheduler.now(), ["bulk"] * 5)
    await drain(scheduler, clock, "1s")
    await scheduler.now().priority(10).call("note", "reset")
    await clock.advance("1h")
    assert idle.started.index("reset") == 1


async def test_a_priority_does_not_reorder_a_lane(idle, clock):
    scheduler = idle()
    for level in 0, 9, -9, 5:
        await scheduler.now().in_lane("tenant", 4).priority(level).call("note", level)
    await drain(scheduler, clock)
    assert idle.started == [0, 9, -9, 5]


async def test_they_are_options_that_last(idle, clock, open_scheduler, tmp_path):
    scheduler = idle(concurrency=1)
    chain = scheduler.every("1h").in_lane("tenant", 3).priority(5)
    assert str(chain) == "every 1h"
    await scheduler.every("1h").with_key("plain").call("note", "plain")
    await chain.with_key("k").call("note", "urgent")
    await scheduler.every("60min").reschedule("k")
    await drain(scheduler, clock, "2h")
    assert idle.started == ["urgent", "plain"] * 2
    await scheduler.export(file := io.StringIO())
    copy = open_scheduler(str(tmp_path / "copy.db"))
    await copy.restore(file.getvalue().splitlines())
    timer = await copy.get("k")
    assert (timer.priority, timer.width) == (5, 3)


async def test_an_overdue_timer_with_a_priority_is_late_and_listed(idle, clock):
    scheduler = idle()
    await scheduler.now().priority(-5).with_key("k").call("note")
    await clock.jump("1h")
    assert (await scheduler.health()).late.total_seconds() == 3600
    assert [timer.key for timer in await scheduler.timers(handler="note")] == ["k"]


@pytest.mark.parametrize("bad", [101, -101, 1.5, "high", True, None])
def test_a_bad_priority_or_width_is_refused(open_scheduler, bad):
    scheduler = open_scheduler(":memory:")
    with pytest.raises(ChainError, match="priority is a whole number from -100 to 100"):
        scheduler.priority(bad)
    with pytest.raises(ChainError, match="width is a whole number from 1"):
        scheduler.in_lane("tenant", width=0 if bad == 101 else bad)
