"""When events leave, and how many at once."""

import asyncio

import pytest

from tests import sql
from tests.contract.events.conftest import backlog
from tests.marks import also_pooled
from tests.waiting import until


async def test_events_come_one_at_a_time_and_in_order(scheduler, batches, publish):
    await publish("before")
    await scheduler.subscribe("t").call("take")
    await publish(*range(30))
    assert batches == [[number] for number in range(30)]


@also_pooled
async def test_a_batch_leaves_when_full_or_old(scheduler, clock, batches, publish):
    await scheduler.subscribe().in_batches(3, within="10s").with_key("s").call("take")
    await publish(1, 2, 3, 4)
    await clock.advance("6s")
    await publish(5)
    await clock.advance("3999ms")
    assert (batches, await backlog(scheduler)) == ([[1, 2, 3]], 2)
    await clock.advance("1ms")
    assert batches == [[1, 2, 3], [4, 5]]
    await publish(6)
    await scheduler.trigger("s")
    await publish()
    await publish(7)
    assert batches[2:] == [[6]]


async def test_a_batch_is_full_at_four_mebibytes(scheduler, batches, publish):
    await scheduler.subscribe().in_batches(100, within="1h").call("take")
    await publish(*["x" * 1_000_000] * 6)
    assert list(map(len, batches)) == [5]


@pytest.mark.parametrize(
    ("size", "limit", "sizes"), [(4, 10, [4, 4]), (4, 3, [3]), (1, 3, [1] * 3)]
)
async def test_no_more_than_the_ack_limit_is_out(scheduler, clock, size, limit, sizes):
    out, peak, release = [], [], asyncio.Event()

    @scheduler.handler
    async def hold(events):
        out.append(len(events))
        peak.append(sum(out))
        await release.wait()
        out.remove(len(events))

    await scheduler.subscribe().in_batches(size).ack_limit(limit).with_key("s").call(hold)
    await asyncio.gather(*(scheduler.publish("t") for _ in range(24)))
    await until(lambda: out == sizes)
    [timer] = await scheduler.timers(state="running")
    health = await scheduler.health()
    assert (timer.backlog, health.backlog, sum(health.timers.values())) == (24, 24, 1)
    release.set()
    await clock.advance("0s")
    assert (max(peak), await backlog(scheduler)) == (sum(sizes), 0)


async def test_many_subscriptions_that_wait_do_not_hide_one_that_is_ready(
    scheduler, batches, publish
):
    waiting = scheduler.subscribe().in_batches(9, within="1h")
    await asyncio.gather(*(waiting.with_key(f"{n}").call("take") for n in range(600)))
    await scheduler.subscribe("t").with_key("z").call("take")
    await publish(1)
    assert batches == [[1]]


async def test_a_backlog_does_not_starve_a_batch_that_has_waited(scheduler, clock, publish):
    keys = []

    @scheduler.handler(concurrency=1)
    async def take(events, run):
        keys.append(run.key)

    await scheduler.subscribe("rare").in_batches(9, within="1s").with_key("rare").call(take)
    await scheduler.subscribe("t").with_key("busy").call(take)
    await publish(1, type="rare")
    await scheduler.stop()
    await asyncio.gather(*(scheduler.publish("t") for _ in range(20)))
    await clock.jump("1s")
    await scheduler.start()
    await clock.advance("0s")
    assert len(keys) == 21
    assert keys.index("rare") <= 1


async def test_heavy_batches_are_claimed_a_few_at_a_time(open_scheduler, url, clock):
    """All at once, they could be more than a store sends in one answer."""
    scheduler, release = open_scheduler(url, clock=clock, concurrency=8), asyncio.Event()

    @scheduler.handler
    async def hold(events):
        await release.wait()

    await scheduler.subscribe().ack_limit(8).call(hold)
    await asyncio.gather(*(scheduler.publish("t", "x" * 800_000) for _ in range(4)))
    await scheduler.start()
    await until(lambda: sql.running_count(url) == 4)
    assert sql.claiming_turns(url) > 1
    release.set()
