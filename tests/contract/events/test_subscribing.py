"""A subscription's life: set, set again, ended and moved."""

import asyncio
import io

import pytest

from fluentsched import StoreError
from tests import sql
from tests.marks import also_pooled
from tests.waiting import until


async def test_a_backlog_outlasts_a_pause_and_being_set_again(scheduler, clock, batches, publish):
    scheduler.handler(name="fail")(lambda events: 1 / 0)
    await scheduler.subscribe("t").with_key("s").call("fail")
    await publish(1, 2)
    await scheduler.pause("s")
    again = await scheduler.subscribe("t").with_key("s").call("take")
    await publish(3)
    await clock.advance("1day")
    assert (again.state, again.backlog, batches) == ("paused", 2, [])
    await scheduler.resume("s")
    await publish()
    assert batches == [[1], [2], [3]]

    await scheduler.pause("s")
    await publish(4)
    await scheduler.subscribe("other").with_key("s").call("take")
    await publish(5)
    assert batches[3:] == [[4]]


@pytest.mark.parametrize("by", ["unschedule", "a timer"])
async def test_ending_a_subscription_frees_its_events(scheduler, url, batches, publish, by):
    scheduler.handler(name="fail")(lambda events: 1 / 0)
    await scheduler.subscribe().with_key("s").call("fail")
    await publish(1, 2)
    if by == "unschedule":
        await scheduler.unschedule("s")
    else:
        await scheduler.after("1h").with_key("s").call("take")
    assert (await scheduler.health()).backlog == 0
    assert sql.nudge_count(url) == 0
    await scheduler.subscribe().with_key("s").call("take")
    await publish(3)
    assert batches == [[3]]


async def test_a_handler_can_end_its_subscription(scheduler, publish):
    seen = []

    @scheduler.handler
    async def once(events, unschedule):
        seen.append((events[0].data, await unschedule()))

    await scheduler.subscribe().call(once)
    await publish(1, 2)
    assert (seen, await scheduler.timers()) == ([(1, True)], [])


@pytest.mark.parametrize("successor", ["timer", "subscription"])
async def test_a_successor_waits_for_a_batch_under_way(scheduler, clock, successor):
    steps, release = [], asyncio.Event()

    @scheduler.handler
    async def old(events, unschedule):
        steps.append("old began")
        await release.wait()
        steps.append(f"old ended its successor: {await unschedule()}")

    scheduler.handler(name="new")(lambda events: steps.append("new"))
    scheduler.handler(name="probe")(lambda: None)
    await scheduler.subscribe().with_key("s").call(old)
    await scheduler.publish("t")
    await until(lambda: steps)
    await scheduler.unschedule("s")
    await (
        (scheduler.now() if successor == "timer" else scheduler.subscribe())
        .with_key("s")
        .call("new")
    )
    await scheduler.publish("t")
    await scheduler.wait((await scheduler.now().call("probe")).key)
    release.set()
    await clock.advance("0s")
    assert steps == ["old began", "old ended its successor: False", "new"]


@also_pooled
async def test_a_move_keeps_a_subscription_and_its_backlog(
    open_scheduler, scheduler, clock, batches
):
    old = open_scheduler(":memory:", clock=clock)
    old.handler(name="take")(lambda events: 1 / 0)
    await old.start()
    chain = old.subscribe("t", entity="e", exclude_own=True).in_batches(2, within="0s")
    await chain.with_key("s").call("take", {"a": 1})
    for number in range(3):
        await old.publish("t", number, entity="e", ancestors=["a"])
        await clock.advance("0s", raise_errors=False)
    await old.pause("s")
    await old.export(exported := io.StringIO())

    assert await scheduler.restore(exported.getvalue().splitlines()) == 4
    await scheduler.export(again := io.StringIO())
    assert again.getvalue().splitlines()[1:] == exported.getvalue().splitlines()[1:]
    await scheduler.resume("s")
    await clock.advance("9s")
    assert batches == []
    await clock.advance("4s")
    assert batches == [[0], [1, 2]]


async def test_a_subscription_that_was_stored_is_not_reported_as_lost(scheduler, monkeypatch):
    def unreadable(*arguments):
        raise StoreError("the connection was lost")

    monkeypatch.setattr(scheduler._client.store, "fetch", unreadable)
    assert (await scheduler.subscribe().with_key("s").call("take")).key == "s"


async def test_a_batch_cannot_end_the_replacement_that_it_set(scheduler, publish):
    ended = []

    @scheduler.handler
    async def move_on(events, unschedule):
        await scheduler.subscribe("next").with_key("s").call("move_on")
        ended.append(await unschedule())

    await scheduler.subscribe("t").with_key("s").call(move_on)
    await publish(1)
    assert (ended, (await scheduler.get("s")).event_type) == ([False], "next")


async def test_events_that_nobody_serves_are_late(scheduler, clock, publish):
    await scheduler.subscribe().in_batches(9, within="1min").with_key("s").call("absent")
    await publish(1)
    await clock.advance("3min")
    assert (await scheduler.health()).late.total_seconds() == 120
    await scheduler.pause("s")
    assert (await scheduler.health()).late.total_seconds() == 0


async def test_events_behind_a_retry_are_not_late(scheduler, clock, publish):
    scheduler.handler(name="fail", backoff="1h")(lambda events: 1 / 0)
    await scheduler.subscribe().with_key("s").call("fail")
    await publish(1, 2)
    await clock.advance("3min", raise_errors=False)
    assert (await scheduler.health()).late.total_seconds() == 0
