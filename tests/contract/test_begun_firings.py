"""A firing that has begun never vanishes, and no failure is lost or made up."""

import asyncio
import io

import pytest

from fluentsched import Fail
from tests import sql
from tests.contract.till import Till
from tests.waiting import until


@pytest.fixture
def till(scheduler, clock):
    return Till(scheduler, clock)


@pytest.fixture
def deploy(open_scheduler, url, clock):
    """Starts a version of a program that declares `bill` with these lines."""

    async def deploy(bill, *lines):
        scheduler = open_scheduler(url, clock=clock, lease="1s")
        scheduler.handler(name="bill", backoff="30min")(bill)
        for line in lines:
            scheduler.parse(line)(bill)
        await scheduler.start()
        return scheduler

    return deploy


async def test_a_dropped_declaration_keeps_its_failure_and_its_waiting_retry(deploy, clock):
    paid, errors = [], [Fail("declined"), ConnectionError()]

    async def bill(run):
        if errors:
            raise errors.pop(0)
        paid.append(run.due.hour)

    old = await deploy(bill, "cron 0 */2 * * *")
    await clock.advance("241min", raise_errors=False)
    await old.stop()
    new = await deploy(bill)
    assert await new.timers() == []
    await clock.advance("1day")
    assert paid == [4]
    assert await new.retry("bill")
    await clock.advance("1s")
    assert (paid, await new.failures()) == ([4, 2], [])


async def test_a_run_of_a_changed_declaration_survives_its_worker(deploy, clock, url):
    ids = []

    async def bill(run):
        ids.append(run.id)
        if len(ids) == 1:
            await asyncio.Event().wait()

    await deploy(bill, "cron 0 1 * * *")
    stuck = asyncio.create_task(clock.advance("1h"))
    await until(lambda: ids)
    new = await deploy(bill, "cron 0 9 * * *")
    sql.give_claims_to_a_dead_worker(url)
    await until(lambda: len(ids) == 2)
    await stuck
    assert (ids[0], await new.failures()) == (ids[1], [])


async def test_a_trigger_hurries_a_repeats_retry_and_adds_no_run(scheduler, clock):
    attempts = []

    @scheduler.handler(backoff="1h")
    async def bill(run):
        attempts.append((run.id, run.attempt))
        if run.attempt == 1:
            raise ConnectionError

    await scheduler.every("1day").with_key("k").call(bill)
    await clock.advance("1day", raise_errors=False)
    await scheduler.trigger("k")
    await clock.advance("1s")
    assert attempts == [(attempts[0][0], 1), (attempts[0][0], 2)]
    await clock.advance("5h")
    assert len(attempts) == 2


async def test_a_last_firing_does_not_end_a_backfill_that_is_behind_a_retry(scheduler, clock):
    paid, errors = [], [Fail("declined"), Fail("declined"), ConnectionError()]

    @scheduler.handler(backoff="3h")
    async def bill(run):
        if errors:
            raise errors.pop(0)
        paid.append(run.due.hour)

    await scheduler.every("1h").times(3).with_key("k").call(bill)
    await clock.advance("121min", raise_errors=False)
    await scheduler.retry_all(prefix="k", every_failure=True)
    await clock.advance("1s", raise_errors=False)
    assert await scheduler.backfill("k", "2027-01-01 00:30", "2027-01-01 01:30") == 1
    await clock.advance("1h")
    assert (await scheduler.get("k")).requested == 3
    await clock.advance("1day")
    assert paid == [3, 1, 2, 1]


async def test_importing_twice_makes_up_no_failure(scheduler, open_scheduler, tmp_path, till):
    await scheduler.every("1day").with_key("k").call("bill")
    await scheduler.trigger("k")
    await till.wait("100ms")
    await scheduler.stop()
    await scheduler.export(file := io.StringIO())
    copy = open_scheduler(str(tmp_path / "copy.db"))
    for _ in range(2):
        await copy.restore(file.getvalue().splitlines())
    assert (await copy.failures(), (await copy.get("k")).requested) == ([], 1)


async def test_a_timer_replaces_a_subscription_that_is_retrying_two_batches(scheduler, clock):
    is_mended, release, under_way = False, asyncio.Event(), []

    @scheduler.handler
    async def take(events):
        if not is_mended:
            raise Fail("declined")
        under_way.extend(event.data for event in events)
        await release.wait()

    await scheduler.subscribe("paid").in_batches(1).ack_limit(2).with_key("k").call(take)
    for number in range(2):
        await scheduler.publish("paid", number)
    await clock.advance("1s", raise_errors=False)
    is_mended = True
    await scheduler.trigger("k")
    await until(lambda: len(under_way) == 2)
    await scheduler.after("1day").with_key("k").call(take)
    release.set()
    await clock.advance("1s")
    assert (sorted(under_way), await scheduler.failures()) == ([0, 1], [])
