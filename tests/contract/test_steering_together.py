"""Where two ways of steering a run meet, no firing is lost, doubled or overlapped."""

import asyncio

import pytest

from fluentsched import Fail, Retry
from tests.waiting import until


@pytest.fixture
def tries(scheduler):
    """The runs of the handler `busy`, whose first is postponed for twenty minutes."""
    tries = []

    @scheduler.handler
    async def busy(run):
        tries.append(run)
        if len(tries) == 1:
            raise Retry(after="20min", count=False)

    return tries


@pytest.mark.parametrize("change", ["schedule", "zone", "calendar"])
async def test_a_postponed_firing_keeps_its_id_and_its_wait(scheduler, clock, tries, change):
    await scheduler.set_calendar("acme")
    chain = scheduler.every("business day").at("1am").in_calendar("acme")
    await chain.with_key("k").call("busy")
    await clock.advance("61min")
    if change == "schedule":
        await scheduler.every("1week").reschedule("k")
    elif change == "zone":
        await scheduler.update("k", timezone="Asia/Tokyo")
    else:
        await scheduler.set_calendar("acme", closed=["2027-01-01"])
    await clock.advance("18min")
    assert len(tries) == 1
    await clock.advance("1h")
    assert [run.id for run in tries] == [tries[0].id] * 2


async def test_a_postponed_trigger_does_not_keep_the_old_schedule(scheduler, clock, tries):
    await scheduler.every("5h").in_lane("lane").with_key("k").call("busy")
    await scheduler.trigger("k")
    await clock.advance("1min")
    await scheduler.every("1day").reschedule("k")
    await clock.advance("10h")
    assert [run.due.hour for run in tries] == [0, 0]


async def test_a_postponed_firing_that_is_missed_is_a_failure(scheduler, clock, tries):
    await scheduler.cron("0 1 * * *").if_missed("skip").call("busy")
    await clock.advance("61min")
    await scheduler.stop()
    await clock.advance("5h")
    await scheduler.start()
    await clock.advance("1s")
    [failure] = await scheduler.failures()
    assert ([failure.id], failure.error) == (
        [run.id for run in tries],
        "it was postponed, and then missed",
    )


async def test_an_errand_does_not_start_with_its_keys_timer(scheduler, clock):
    log = []

    @scheduler.handler
    async def work(context):
        log.append(context)
        if len(log) == 1:
            raise Fail("no")
        await asyncio.sleep(0.01)
        log.append(context)

    await scheduler.every("1h").times(2).with_key("k").call(work, "old")
    await clock.advance("3h", raise_errors=False)
    await scheduler.stop()
    assert await scheduler.retry_all(prefix="k", every_failure=True) == 1
    await scheduler.now().with_key("k").call(work, "new")
    await scheduler.start()
    await clock.advance("1s")
    assert log[3:] in (["old", "old", "new", "new"], ["new", "new", "old", "old"])


async def test_a_one_shot_goes_if_it_is_dismissed_and_its_retry_cancelled(scheduler, clock):
    tries = []

    @scheduler.handler
    async def work(run):
        tries.append(run)
        if len(tries) == 1:
            raise Fail("no")
        await asyncio.Event().wait()

    await scheduler.now().with_key("k").call(work)
    await clock.advance("1s", raise_errors=False)
    await scheduler.retry("k")
    advancing = asyncio.ensure_future(clock.advance("1s"))
    await until(lambda: len(tries) == 2)
    assert (await scheduler.dismiss("k"), await scheduler.cancel("k")) == (True, True)
    await advancing
    assert (await scheduler.failures(), await scheduler.get("k")) == ([], None)
