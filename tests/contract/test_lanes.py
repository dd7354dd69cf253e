import asyncio

import pytest

from fluentsched import ChainError
from tests.marks import also_pooled


@pytest.fixture
def order(scheduler):
    """The keys that the handler `step` ran for. It fails as often as its context says."""
    keys, under_way = [], set()

    @scheduler.handler(retries=2, backoff="1min")
    async def step(context, run):
        lane = run.key[0]
        assert lane not in under_way
        under_way.add(lane)
        keys.append(run.key)
        await asyncio.sleep(0)
        under_way.remove(lane)
        if run.attempt <= (context or 0):
            raise RuntimeError

    return keys


@pytest.fixture
def put(scheduler):
    """Sets a timer in the lane that its key's first letter names."""

    def put(key, delay="1min", failures=0):
        return scheduler.after(delay).in_lane(key[0]).with_key(key).call("step", failures)

    return put


async def test_order_is_by_due_time_then_by_setting(clock, order, put):
    for key, delay in ("az", "2min"), ("ay", "3min"), ("ax", "2min"), ("aw", "1min"):
        await put(key, delay)
    await clock.jump("1h")
    assert order == ["aw", "az", "ax", "ay"]


async def test_call_many_keeps_its_order(scheduler, clock, order):
    keys = [f"{lane}{n}" for n in range(20, 0, -1) for lane in "ab"]
    chain = scheduler.after("1min")
    await scheduler.call_many((chain.in_lane(k[0]).with_key(k), "step", 0) for k in keys)
    await clock.advance("1min")
    assert sorted(order, key=lambda key: key[0]) == sorted(keys, key=lambda key: key[0])


@also_pooled
async def test_a_retry_holds_its_lane_and_no_other(clock, order, put):
    await put("a1", failures=2)
    await put("a2")
    await put("b1", "90s")
    await clock.advance("100s", raise_errors=False)
    await put("a0", "0s")
    await clock.advance("1h", raise_errors=False)
    assert order == ["a1", "b1", "a1", "a1", "a2", "a0"]


async def test_a_failed_timer_lets_go_and_is_sent_again_in_order(scheduler, clock, order, put):
    await put("a2", "2min", failures=9)
    await put("a1", failures=9)
    await put("a3", "3min")
    await clock.advance("1h", raise_errors=False)
    assert order == ["a1"] * 3 + ["a2"] * 3 + ["a3"]
    await scheduler.stop()
    assert await scheduler.retry_all(prefix="a") == 2
    await scheduler.start()
    await clock.advance("1h", raise_errors=False)
    assert order[7:] == ["a1"] * 3 + ["a2"] * 3


@pytest.mark.parametrize("verb", ["pause", "unschedule", "move"])
async def test_a_head_that_steps_aside_frees_the_lane(scheduler, clock, order, put, verb):
    await put("a1")
    await put("a2")
    await clock.advance("1s")
    if verb == "move":
        await scheduler.after("1day").in_lane("b").with_key("a1").call("step")
    else:
        await getattr(scheduler, verb)("a1")
    await clock.advance("1h")
    assert order == ["a2"]
    await scheduler.resume("a1")
    await clock.advance("1day")
    assert order == ["a2"] + ["a1"] * (verb != "unschedule")


async def test_series_take_turns_and_a_trigger_goes_ahead(scheduler, clock, order):
    for key, interval in ("a2", "2h"), ("a3", "3h"):
        await scheduler.every(interval).in_lane("a").with_key(key).call("step")
    await scheduler.trigger("a3")
    await clock.advance("6h")
    assert order == ["a3", "a2", "a3", "a2", "a2", "a3"]


async def test_a_series_set_again_takes_its_new_lane(scheduler, clock, order, put):
    await put("a1", "0s", failures=1)
    series = scheduler.every("10s").times(1).with_key("b1")
    await series.call("step")
    await series.in_lane("a").call("step")
    await clock.advance("1h", raise_errors=False)
    assert order == ["a1", "a1", "b1"]


async def test_more_lanes_than_one_exchange_looks_at(scheduler, clock, runs):
    later = scheduler.after("1day")
    await scheduler.after("1min").in_lane("first").with_key("first").call("note")
    await scheduler.call_many((later.in_lane(str(n)), "note", None) for n in range(2_000))
    await clock.advance("1min")
    assert [run.key for run in runs] == ["first"]


def test_a_lane_refuses_what_has_no_order(open_scheduler):
    scheduler = open_scheduler(":memory:")
    with pytest.raises(ChainError, match="cannot have jitter"):
        scheduler.jitter("1s").in_lane("a")
    with pytest.raises(ChainError, match="@start"):
        scheduler.in_lane("a").cron("@start")
    with pytest.raises(ChainError, match="lane is a string"):
        scheduler.in_lane(7)


async def test_a_lane_that_no_worker_moves_is_late(scheduler, clock, put):
    await scheduler.stop()
    await put("a1")
    await clock.jump("3min")
    assert (await scheduler.health()).late.total_seconds() == 120
