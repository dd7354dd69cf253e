"""Batches that fail, and what `trigger` does."""

import asyncio

import pytest

from fluentsched import ChainError
from tests import sql
from tests.contract.events.conftest import backlog
from tests.waiting import until


async def test_a_failed_batch_keeps_its_members_and_holds_the_rest(scheduler, clock, publish):
    seen, broken = [], True

    @scheduler.handler(retries=1)
    async def take(events, run):
        seen.append((run.id, [event.data for event in events]))
        assert not broken

    await scheduler.subscribe().in_batches(3, within="0s").with_key("s").call(take)
    await publish(1)
    await publish(2, 3)
    await clock.advance("1h", raise_errors=False)
    [timer] = await scheduler.timers(state="failed")
    assert (timer.key, timer.backlog, "AssertionError" in timer.error) == ("s", 3, True)
    assert (await scheduler.health()).timers["failed"] == 1

    broken = False
    assert await scheduler.retry_all(handler=take) == 1
    await publish()
    assert seen[:3] == [(seen[0][0], [1])] * 3
    assert [data for _, data in seen[3:]] == [[2, 3]]
    timer = await scheduler.get("s")
    assert (timer.state, timer.backlog, timer.error) == ("scheduled", 0, None)
    assert not await scheduler.retry("s")


async def test_events_are_not_acknowledged_unseen(open_scheduler, url, clock, scheduler, publish):
    await open_scheduler(url, clock=clock).subscribe().with_key("s").call("blind")
    scheduler.handler(name="blind", retries=0)(lambda: None)
    await publish(1)
    timer = await scheduler.get("s")
    assert (timer.state, timer.backlog, "named 'events'" in timer.error) == ("failed", 1, True)
    with pytest.raises(ChainError, match="named 'events'"):
        await scheduler.subscribe().call("blind")


async def test_damaged_options_fail_only_their_subscription(scheduler, url, batches, publish):
    for key in ("bad", "good"):
        await scheduler.subscribe().with_key(key).call("take")
    sql.corrupt(url, "bad", options="{")
    await publish(1)
    assert batches == [[1]]
    assert [timer.key for timer in await scheduler.timers(state="failed")] == ["bad"]


@pytest.fixture
def attempts(scheduler):
    """The runs of the handler `flaky`, which fails twice with each batch."""
    attempts = []

    @scheduler.handler(backoff="1h")
    async def flaky(events, run):
        attempts.append((run.id, run.attempt))
        assert run.attempt > 2

    return attempts


@pytest.mark.parametrize("is_paused", [False, True])
async def test_a_trigger_ends_a_backoff_once(scheduler, clock, attempts, publish, is_paused):
    await scheduler.subscribe().with_key("s").call("flaky")
    await publish(1)
    if is_paused:
        await scheduler.pause("s")
    await scheduler.trigger("s")
    await publish()
    await publish(2)
    assert attempts == [(attempts[0][0], 1), (attempts[0][0], 2)]
    await scheduler.resume("s")
    await clock.advance("1day", raise_errors=False)
    assert ([number for _, number in attempts], await backlog(scheduler)) == ([1, 2, 3] * 2, 0)


async def test_a_triggered_batch_is_not_retried_during_a_pause(scheduler, clock, attempts, publish):
    await scheduler.subscribe().with_key("s").call("flaky")
    await scheduler.pause("s")
    await publish(1)
    await scheduler.trigger("s")
    await clock.advance("1day", raise_errors=False)
    assert len(attempts) == 1
    await scheduler.resume("s")
    await clock.advance("1day", raise_errors=False)
    assert attempts == [(attempts[0][0], number) for number in (1, 2, 3)]


async def test_a_trigger_outlasts_the_batch_under_way(scheduler, url, clock):
    seen, release = [], asyncio.Event()

    @scheduler.handler
    async def hold(events):
        seen.append([event.data for event in events])
        await release.wait()

    await scheduler.subscribe().in_batches(2, within="1h").with_key("s").call(hold)
    await asyncio.gather(*(scheduler.publish("t", number) for number in (1, 2, 3)))
    await until(lambda: seen)
    await scheduler.trigger("s")
    await until(lambda: sql.nudge_count(url) == 0)
    release.set()
    await clock.advance("0s")
    assert seen == [[1, 2], [3]]
