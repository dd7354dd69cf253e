"""Wide lanes and priorities, when timers are steered, changed or held up."""

import asyncio
from collections import defaultdict

import pytest

from fluentsched import Fail
from tests.waiting import until


@pytest.fixture
def gates():
    """A run lasts until its key's gate is set."""
    return defaultdict(asyncio.Event)


@pytest.fixture
async def started(scheduler, gates):
    started = []

    async def work(run, context):
        started.append(run.key)
        await gates[run.key].wait()
        if context == "fail":
            raise Fail("no")

    scheduler.handler("work")(work)
    scheduler.handler("other")(work)
    yield started
    for key in started:
        gates[key].set()


async def fill(chain, keys, handler="work", context=None):
    for key in keys:
        await chain.with_key(key).call(handler, context)


async def stalls(scheduler):
    return {
        stall.run.key: stall.late.total_seconds() for stall in (await scheduler.health()).stalls
    }


async def test_handlers_share_its_width_and_a_pause_or_a_failure_frees_a_place(
    scheduler, started, gates
):
    lane = scheduler.now().in_lane("tenant", 3)
    for key, handler in zip("abcdef", ["work", "other"] * 3, strict=True):
        await fill(lane, key, handler, "fail" if key == "a" else None)
    await until(lambda: len(started) == 3)
    await scheduler.pause("d")
    gates["a"].set()
    await until(lambda: len(started) == 4)
    await scheduler.resume("d")
    gates["b"].set()
    await until(lambda: len(started) == 5)
    assert started == list("abced")


async def test_a_wider_width_applies_at_once(scheduler, started):
    series = scheduler.now().every("1day")
    await fill(series.in_lane("tenant"), "ab")
    await until(lambda: started)
    await fill(series.in_lane("tenant", 2), "b")
    await until(lambda: started == ["a", "b"])


async def test_a_reschedule_can_narrow_it(scheduler, started):
    await fill(scheduler.every("1day").in_lane("tenant", 5), "a")
    assert (await scheduler.every("2days").reschedule("a")).width == 5
    assert (await scheduler.every("2days").in_lane("tenant", 1).reschedule("a")).width == 1


@pytest.mark.parametrize("change", ["width", "priority"])
async def test_a_change_during_a_run_holds_for_the_next(scheduler, started, gates, clock, change):
    series = scheduler.now().every("1day")
    old, new = {
        "width": (series.in_lane("tenant", 2), series.in_lane("tenant")),
        "priority": (series, series.priority(1)),
    }[change]
    await fill(old, "ab")
    await until(lambda: len(started) == 2)
    await fill(new, "b")
    gates["a"].set()
    gates["b"].set()
    await clock.advance("1h")
    gates.clear()
    clock.instant += 23 * 3600 * 10**6
    await fill(scheduler.now().priority(-1), "z")
    await until(lambda: "z" in started)
    assert started[2:] == {"width": ["a", "z"], "priority": ["b", "a", "z"]}[change]


async def test_a_declaration_has_them(scheduler):
    @scheduler.every("1day").in_lane("tenant", 4).priority(-3)
    async def nightly(): ...

    timer = await until(lambda: scheduler.get("nightly"))
    assert (timer.lane, timer.width, timer.priority) == ("tenant", 4, -3)


async def test_a_run_does_not_hold_up_a_lane_that_has_room(scheduler, started, clock):
    lane = scheduler.now().in_lane("tenant", 2)
    scheduler.expect_handler("absent")
    await fill(lane, "a")
    await fill(lane, "bc", "absent")
    await until(lambda: started)
    clock.instant += 60 * 10**6
    assert await stalls(scheduler) == {}

    async def is_late():
        return (await scheduler.health()).late.total_seconds() == 60

    await until(is_late)


async def test_a_full_lane_is_held_up_since_it_last_moved(scheduler, started, gates, clock):
    await fill(scheduler.now().in_lane("tenant", 2), "abcd")
    await until(lambda: len(started) == 2)
    clock.instant += 60 * 10**6
    assert await stalls(scheduler) == {"a": 60, "b": 60}
    gates["b"].set()
    await until(lambda: len(started) == 3)
    assert await stalls(scheduler) == {}
    clock.instant += 5 * 10**6
    assert await stalls(scheduler) == {"a": 5, "c": 5}
    assert not (await scheduler.health()).late
