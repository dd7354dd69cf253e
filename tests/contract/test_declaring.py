import asyncio
import functools

import pytest

from fluentsched import ChainError, NeverFires, Scheduler
from fluentsched.testing import FakeClock
from tests.marks import also_pooled
from tests.waiting import until


@pytest.fixture
def deploy(open_scheduler, url, clock):
    """Starts a version of a program whose handler `report` is declared with these lines."""

    async def deploy(*lines, clock=clock, **options):
        scheduler = open_scheduler(url, clock=clock, history="1year", **options)

        @scheduler.handler
        async def report(run):
            deploy.runs.append(run)

        for line in lines:
            scheduler.parse(line)(report)
        await scheduler.start()
        return scheduler

    deploy.runs = []
    return deploy


async def stored(scheduler):
    return {timer.key: timer.expression for timer in await scheduler.timers()}


async def test_start_stores_stacked_declarations(open_scheduler, url, clock):
    scheduler = open_scheduler(url, clock=clock)
    hours = []

    @scheduler.every("1day").at("6pm")
    @scheduler.every("1day").at("9am")
    def report(run):
        hours.append((run.key, run.due.hour))

    assert report.__name__ == "report"
    assert await scheduler.timers() == []
    await scheduler.start()
    await clock.advance("1day")
    assert hours == [("report", 9), ("report#2", 18)]


async def test_on_a_started_scheduler_it_is_stored_at_once(scheduler):
    @scheduler.every("1h").with_key("hourly")
    async def report(): ...

    assert (await scheduler.get("hourly")).handler == "report"


@pytest.mark.parametrize("handler_is_outermost", [True, False])
async def test_it_stacks_with_handler_in_either_order(scheduler, clock, handler_is_outermost):
    def traced(function):
        return functools.wraps(function)(lambda: function())

    def report():
        raise RuntimeError

    stack = [scheduler.handler(name="named", retries=0), traced, scheduler.every("1h")]
    for decorate in reversed(stack) if handler_is_outermost else stack:
        report = decorate(report)
    await clock.advance("90min", raise_errors=False)
    assert [(run.key, run.attempt) for run in await scheduler.history()] == [("named", 1)]
    assert list(await stored(scheduler)) == ["named"]


async def test_running_a_cell_again_replaces_its_declarations(scheduler, clock):
    scope = {"every": scheduler.every, "__name__": "__main__"}
    exec("@every('2h')\n@every('1h')\nasync def report(): ...", scope)
    exec("@every('3h')\nasync def report(): ...", scope)
    await clock.advance("1min")
    assert await stored(scheduler) == {"report": "every 3h"}


async def test_a_deploy_keeps_the_place_and_the_pause(deploy, clock):
    first = await deploy("every 1week")
    await first.pause("report")
    before = await first.get("report")
    await first.stop()
    await clock.jump("1day")
    assert await (await deploy("every 1week")).get("report") == before


@pytest.mark.parametrize("line", ["every 1h times 2", "every 1h until 2027-01-01 02:30"])
async def test_one_that_has_run_out_stays_finished(deploy, clock, line):
    for _ in range(3):
        scheduler = await deploy(line)
        await clock.advance("1day")
        await scheduler.stop()
    assert len(deploy.runs) == 2


@pytest.mark.parametrize(
    ("old", "new", "more"),
    [
        ("every 1day at 9am times 2", "every 1day at 6pm times 2", []),
        ("cron 0 9 * * * times 2", "cron 0 18 * * * times 2", []),
        ("cron 0 9 * * * times 2", "cron 0 9 * * 1 times 2", [4, 11]),
        ("rrule FREQ=DAILY;BYHOUR=9;COUNT=2", "rrule FREQ=DAILY;BYHOUR=9;COUNT=3", [3, 4, 5]),
        ("every 1day at 9am times 2", "every 1day at 9am times 1", []),
        ("every 1day at 9am times 2", "every 1day at 9am times 4", [3, 4]),
        ("every 1day at 9am times 2", "every 1day at 10am times 3", [3]),
        ("cron 0 9 * * * times 2", "cron 0 9 * * * times 3", [3]),
        ("cron 0 9 * * * until 2027-01-02", "cron 0 9 * * * until 2027-01-04", [3, 4]),
    ],
)
async def test_what_has_run_out_needs_new_days_or_a_later_end(deploy, clock, old, new, more):
    for line, span in (old, "36h"), (new, "1day"), (new, "2weeks"), (new, "3days"):
        scheduler = await deploy(line)
        await clock.advance(span)
        await scheduler.stop()
    assert [run.due.day for run in deploy.runs] == [1, 2, *more]


async def test_more_times_add_only_the_difference_however_late(deploy, clock):
    for times in 1, 3, 3, 4:
        scheduler = await deploy(f"every 2days times {times}")
        await clock.advance("5days")
        await scheduler.stop()
    assert [run.due.day for run in deploy.runs] == [3, 7, 9, 17]


async def test_a_change_to_an_end_that_has_passed_ends_it(deploy, caplog):
    await (await deploy("every 1h")).stop()
    assert await stored(await deploy("every 1h until 2026-01-01")) == {}
    assert "'report' is declared, but has no firing left" in caplog.text


@pytest.mark.parametrize("holiday", ["jan/5", "jan/1"])
async def test_a_change_keeps_a_firing_that_is_owed(deploy, clock, holiday):
    await (await deploy("every weekday at 9am")).stop()
    await clock.jump("10h")
    await deploy(f"every weekday at 9am excluding {holiday}")
    await clock.advance("1min")
    assert [run.due.day for run in deploy.runs] == [1]


async def test_an_unscheduled_one_returns_at_the_next_start_only(deploy, clock):
    scheduler = await deploy("every 1h")
    await scheduler.unschedule("report")
    await clock.advance("2h")
    assert deploy.runs == []
    assert await stored(await deploy("every 1h")) == {"report": "every 1h"}


async def test_a_dropped_one_is_removed_before_it_can_fire(deploy, clock):
    await (await deploy("every 1h")).stop()
    await clock.jump("1day")
    assert await stored(await deploy()) == {}
    await clock.advance("1day")
    assert deploy.runs == []


async def test_a_worker_without_its_handler_leaves_it(deploy, scheduler, clock):
    await (await deploy("every 1h")).stop()
    await clock.advance("1min")
    assert await stored(scheduler) == {"report": "every 1h"}


async def test_one_that_was_since_set_by_hand_is_not_removed(deploy):
    old = await deploy("every 1h")
    await old.every("1h").with_key("report").call("report")
    await old.stop()
    assert await stored(await deploy()) == {"report": "every 1h"}


@also_pooled
async def test_workers_that_start_together_make_one_timer_each(deploy, clock):
    workers = await asyncio.gather(*(deploy("every 1h", "cron 30 * * * *") for _ in range(3)))
    await clock.advance("1h")
    assert list(await stored(workers[0])) == ["report#2", "report"]
    assert [run.key for run in deploy.runs] == ["report#2", "report"]


@also_pooled
async def test_old_and_new_code_do_not_undo_each_other(deploy, clock):
    old_lines, new_lines = ["every 1h", "every 5h"], ["every 2h"]
    old = await deploy(*old_lines)
    new = await deploy(*new_lines)
    side_by_side = await new.timers()
    assert await stored(new) == {"report": "every 2h", "report#2": "every 5h"}
    await clock.advance("1min")
    another_old = await deploy(*old_lines)
    await deploy(*new_lines)
    await clock.advance("1min")
    assert await new.timers() == side_by_side
    await old.stop()
    await another_old.stop()
    await clock.advance("1min")
    assert await new.timers() == side_by_side[:1]


async def test_a_rollback_restores_the_old_one_in_real_time(deploy):
    old = await deploy("every 1h", clock=None, lease="600ms")
    await (await deploy("every 2h", "every 3h", clock=None)).stop()

    async def is_restored():
        return await stored(old) == {"report": "every 1h"}

    assert await until(is_restored)


def test_bad_declarations_are_refused_at_once(open_scheduler):
    scheduler = open_scheduler(":memory:", clock=FakeClock("2027-01-01"))
    with pytest.raises(ChainError, match="only a repeating chain"):
        scheduler.after("1h")(print)
    with pytest.raises(NeverFires):
        scheduler.cron("0 0 31 4 *")(print)
    with pytest.raises(ChainError, match=r"use \.call\('report'\)"):
        scheduler.every("1h")("report")
    keyed = scheduler.every("1h").with_key("k")
    with pytest.raises(ChainError, match="two timers are declared with the key 'k'"):
        keyed(keyed(lambda: None))


@pytest.mark.parametrize("today", ["2027-01-07", "2027-01-20", "2027-06-05"])
def test_whether_a_declaration_is_accepted_does_not_depend_on_the_date(today):
    scheduler = Scheduler(":memory:", timezone="UTC", clock=FakeClock(today))

    @scheduler.every("1month").until("january")
    @scheduler.every("1week").excluding("thursday")
    def report(): ...

    with pytest.raises(NeverFires):
        scheduler.every("1week").on("thursday").excluding("thursday")(report)


async def test_a_declaration_that_found_no_firing_is_tried_at_the_next_start(
    open_scheduler, url, clock
):
    scheduler = open_scheduler(url, clock=clock)

    @scheduler.every("1week").excluding("friday")
    def report(): ...

    async with scheduler:
        assert await scheduler.timers() == []
    await clock.jump("3days")
    async with scheduler:
        assert (await scheduler.get("report")).due.format("dddd") == "Monday"
