"""`expect_success`, and the last success that it counts from."""

import io
import json

import pytest

from fluentsched import FluentschedError, Retry


async def silent(scheduler):
    return (await scheduler.health()).silent


async def last_successes(scheduler, **options):
    return {each.handler: each.last_success for each in await scheduler.tallies(**options)}


@pytest.fixture
def deploy(open_scheduler, url, clock):
    """Starts a worker with one handler, which does nothing."""

    async def deploy(name="backup", on=url, **options):
        scheduler = open_scheduler(on, clock=clock, history="1h")
        scheduler.handler(name=name, **options)(lambda: None)
        await scheduler.start()
        return scheduler

    return deploy


async def test_it_counts_from_when_it_was_stored_and_then_from_each_success(deploy, clock):
    scheduler = await deploy(expect_success="26h")
    await clock.advance("25h59min59s")
    assert await silent(scheduler) == ()
    await clock.advance("1s")
    assert await silent(scheduler) == ("backup",)
    await scheduler.after("1s").call("backup")
    await clock.advance("26h")
    assert await silent(scheduler) == ()
    await clock.advance("1s")
    assert await silent(scheduler) == ("backup",)


@pytest.mark.parametrize("cause", ["pause", "unschedule", Retry("1h", count=False), OSError()])
async def test_the_cause_does_not_matter(scheduler, clock, cause):
    @scheduler.handler(expect_success="3h", retries=0)
    async def backup():
        raise cause

    await scheduler.every("1h").with_key("backup").call(backup)
    if isinstance(cause, str):
        await getattr(scheduler, cause)("backup")
    await clock.advance("3h", raise_errors=False)
    assert await silent(scheduler) == ("backup",)


async def test_a_restart_or_a_new_period_does_not_start_the_count_again(deploy, clock):
    await (await deploy(expect_success="26h")).stop()
    await clock.advance("20h")
    assert await silent(await deploy(expect_success="20h")) == ("backup",)


async def test_a_new_expectation_gets_its_whole_period(deploy, clock):
    old = await deploy()
    await old.after("1s").call("backup")
    await clock.advance("3days")
    await old.stop()
    assert await silent(await deploy(expect_success="26h")) == ()


async def test_only_a_worker_that_has_the_handler_removes_it(deploy, clock):
    await (await deploy(expect_success="1h")).stop()
    await clock.advance("2h")
    assert await silent(await deploy("other")) == ("backup",)
    assert await silent(await deploy()) == ()


async def test_the_last_success_outlives_history_and_the_folding_of_tallies(
    scheduler, deploy, clock
):
    @scheduler.handler(retries=0)
    async def backup(context):
        assert context != "fail"

    worker = await deploy("other")
    for days, context in enumerate([None, None, "fail"]):
        for seconds in 1, 2:
            timer = await scheduler.after(f"{days * 2}days {seconds}s").call(backup, context)
        if context is None:
            expected = {"backup": timer.due}
    await clock.advance("4days 1min", raise_errors=False)
    assert await last_successes(worker, last="hour") == expected
    await clock.advance("3days")
    assert await worker.history() == []
    assert await last_successes(worker) == expected
    assert {each.last_success for each in await worker.tallies("hour")} == {None}


async def test_it_moves_with_an_export_and_goes_on_counting(deploy, open_scheduler, url, clock):
    old = await deploy(on=":memory:", expect_success="26h")
    await old.after("10h").call("backup")
    await clock.advance("20h")
    await old.export(first := io.StringIO())
    new = open_scheduler(url, clock=clock)
    await new.restore(first.getvalue().splitlines())
    await new.export(second := io.StringIO())
    line = {"expectation_of": "backup", "period": "93600s", "since": "2027-01-01T10:00:00+00:00"}
    assert line in map(json.loads, second.getvalue().splitlines())
    await clock.advance("15h59min")
    assert await silent(new) == ()
    await clock.advance("1min")
    assert await silent(new) == ("backup",)


@pytest.mark.parametrize("period", ["0s", "-1h", "soon", True])
async def test_a_bad_period_is_refused(open_scheduler, period):
    with pytest.raises(FluentschedError, match=r"zero|negative|soon|duration|-1h"):
        open_scheduler(":memory:").handler(expect_success=period)
