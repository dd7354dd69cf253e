"""Subscriptions that decorators declare, across restarts and deploys."""

import asyncio

import pytest

from tests.contract.events.conftest import backlog


async def test_a_subscription_is_a_decorator(scheduler, publish):
    seen = []

    @scheduler.subscribe("t").in_batches(2)
    async def index(events):
        seen.append(len(events))

    await publish(1, 2)
    await scheduler.after("1h").call(index)
    [timer] = await scheduler.timers(kind="subscription")
    assert (seen, timer.key, timer.event_type, timer.due) == ([2], "index", "t", None)
    assert timer.explain() == "On every 't' event, in batches of up to 2 within 1 second"
    assert [timer.backlog for timer in await scheduler.timers(kind="timer")] == [None]


@pytest.fixture
def seen():
    return []


@pytest.fixture
def deploy(open_scheduler, url, clock, seen):
    """Starts a version of a program. `declare` gives its decorator, if it has one."""

    async def deploy(declare=None, *, works=True):
        scheduler = open_scheduler(url, clock=clock)

        @scheduler.handler
        async def index(events):
            seen.append([event.data for event in events])

        if declare:
            declare(scheduler)(index)
        if works:
            await scheduler.start()
        return scheduler

    return deploy


def singly(scheduler):
    return scheduler.subscribe("t")


def in_pairs(scheduler):
    return scheduler.subscribe("t").in_batches(2, within="1h")


async def test_downtime_keeps_the_backlog_and_the_pause(deploy, clock, seen):
    old = await deploy(singly)
    await old.pause("index")
    await old.stop()
    await old.publish("t", 1)
    new = await deploy(singly)
    await clock.advance("1day")
    assert [(timer.state, timer.backlog) for timer in await new.timers()] == [("paused", 1)]
    await new.resume("index")
    await clock.advance("0s")
    assert seen == [[1]]


async def test_new_filters_keep_what_the_old_ones_let_in(deploy, clock, seen):
    old = await deploy(singly)
    await old.stop()
    await old.publish("t", 1)
    new = await deploy(lambda scheduler: scheduler.subscribe("u"))
    await new.publish("t", 2)
    await new.publish("u", 3)
    await clock.advance("0s")
    assert seen == [[1], [3]]


async def test_a_rolling_deploy_and_its_rollback_lose_nothing(deploy, clock, seen):
    old = await deploy(singly)
    new = await deploy(in_pairs)
    for number in 1, 2, 3:
        await old.publish("t", number)
    await clock.advance("1min")
    assert seen == [[1, 2]]
    await new.stop()
    await clock.advance("1min")
    assert seen == [[1, 2], [3]]


async def test_one_that_the_code_has_dropped_goes_with_its_last_worker(deploy, clock):
    old = await deploy(in_pairs)
    new = await deploy()
    await new.publish("t", 1)
    await clock.advance("1min")
    assert await backlog(new, "index") == 1
    await old.stop()
    await clock.advance("1min")
    assert (await new.timers(), (await new.health()).backlog) == ([], 0)


async def test_events_before_the_first_worker_arrive_once_and_in_order(deploy, clock, seen):
    web = await deploy(singly, works=False)
    await asyncio.gather(*(web.publish("t", n, dedupe=f"d{n}") for n in range(20)))
    await deploy(singly)
    assert await web.publish("t", 0, dedupe="d0") is None
    await clock.advance("0s")
    assert seen == [[n] for n in range(20)]


async def test_a_publishers_new_filter_holds_and_an_old_one_does_not_undo_it(deploy, clock, seen):
    def wider(scheduler):
        return scheduler.subscribe()

    await (await deploy(singly)).stop()
    await (await deploy(wider, works=False)).publish("u", 1)
    await (await deploy(singly, works=False)).publish("u", 2)
    await deploy(wider)
    await clock.advance("0s")
    assert seen == [[1], [2]]
