"""Seeing the run that is under way, and acting on no later one."""

import asyncio

import pytest

from fluentsched import Conflict


async def test_a_run_is_listed_until_it_ends(scheduler, clock):
    begun, released = asyncio.Event(), asyncio.Event()

    @scheduler.handler
    async def index(events):
        begun.set()
        await released.wait()

    await scheduler.subscribe().in_batches(10, within="10s").with_key("index").call(index)
    await scheduler.publish("order.paid")
    await scheduler.publish("order.sent")
    passing = asyncio.create_task(clock.advance("1min"))
    await begun.wait()
    await scheduler.unschedule("index")
    [run], other = await scheduler.running(), await scheduler.running("other")
    own = await scheduler.running("index")
    released.set()
    await passing

    assert (own, other) == ([run], [])
    assert (run.key, run.attempt, run.batch_size, run.cancelled) == ("index", 1, 2, False)
    assert [each.id for each in await scheduler.history("index")] == [run.id]
    assert await scheduler.running() == []


async def test_a_skip_does_not_fall_on_a_later_firing(scheduler, clock, runs):
    seen = await scheduler.every("1day").with_key("bill").call("note")
    await clock.advance("1day")
    with pytest.raises(Conflict, match="has begun or passed"):
        await scheduler.skip("bill", due=seen.due, if_version=seen.version)
    skipped = await scheduler.skip("bill", due=seen.due.add(days=1), if_version=seen.version)
    assert skipped.due == seen.due.add(days=2)
