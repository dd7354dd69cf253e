"""A plan with a dated start has the same firings, whenever and however often it is set."""

import io
import json

import pytest

from fluentsched import Fail, NeverFires

# The clock stands at 2027-01-01, so two of these have gone by.
PLANS = [
    "on 2026-11-15 every 1month times 4",
    "on 2026-11-01 every 15th times 4",
    "on 2026-11-01 cron 0 0 15 * * times 4",
    "rrule DTSTART:20261115T000000 FREQ=MONTHLY times 4",
]


def days(runs):
    return [f"{run.due:%m-%d}" for run in runs]


@pytest.mark.parametrize("text", PLANS)
async def test_a_plan_that_is_set_again_has_only_what_is_left(scheduler, runs, clock, text):
    plan = scheduler.parse(text).with_key("loan", if_exists="restart")
    await plan.call("note")
    await clock.advance("1month")
    await plan.call("note")
    await clock.advance("3months")
    with pytest.raises(NeverFires, match="last firing was at 2027-02-15"):
        await plan.call("note")
    assert days(runs) == ["01-15", "02-15"]


async def test_the_count_holds_through_reschedule_and_export(scheduler, runs, clock):
    await scheduler.every("1year").with_key("loan").call("note")
    await scheduler.on("2026-12-12").every("240h").times(5).reschedule("loan")
    await scheduler.export(lines := io.StringIO())
    await scheduler.unschedule("loan")
    await scheduler.restore(lines.getvalue().splitlines())
    await clock.advance("3months")
    assert days(runs) == ["01-11", "01-21"]


async def test_a_backfill_has_the_firings_that_went_by(scheduler, runs, clock):
    await scheduler.parse(PLANS[0]).with_key("loan").call("note")
    await scheduler.backfill("loan", "2026-01-01", "2026-12-31")
    await clock.advance("1year")
    assert days(runs) == ["11-15", "12-15", "01-15", "02-15"]


async def test_a_line_by_hand_counts_from_its_start(scheduler, runs, clock):
    await scheduler.restore([json.dumps({"expression": PLANS[0], "handler": "note"})])
    await clock.advance("1year")
    assert days(runs) == ["01-15", "02-15"]


@pytest.mark.parametrize("if_exists", ["update", "keep", "restart"])
async def test_a_plan_that_is_over_leaves_its_key_alone(scheduler, if_exists):
    stored = await scheduler.every("1year").with_key("loan").call("note")
    over = scheduler.on("2026-01-01").every("1month").times(3)
    with pytest.raises(NeverFires, match="declare it, or catch NeverFires"):
        await over.with_key("loan", if_exists=if_exists).call("note")
    assert (await scheduler.get("loan")).due == stored.due


@pytest.mark.parametrize("text", ["every month", "every 1st", "cron 0 0 1 * *"])
async def test_a_plan_from_todays_date_loses_no_firing(scheduler, runs, clock, text):
    await clock.advance("10h")
    plan = scheduler.parse(f"{text} starting 2027-01-01 times 3").with_key("loan")
    await plan.call("note")
    await clock.advance("40days")
    await plan.call("note")
    await clock.advance("3months")
    with pytest.raises(NeverFires):
        await plan.call("note")
    assert days(runs) == ["02-01", "03-01", "04-01"]


async def test_a_declared_plan_from_todays_date_outlasts_restarts(open_scheduler, url, clock):
    paid = []
    await clock.advance("10h")
    for _ in range(4):
        worker = open_scheduler(url, clock=clock)

        @worker.parse("every month starting 2027-01-01 times 3")
        async def pay(run):
            paid.append(run)

        async with worker:
            await clock.advance("35days")
    assert days(paid) == ["02-01", "03-01", "04-01"]


@pytest.mark.parametrize("text", ["every 1h times 3", "every 1month times 1"])
async def test_a_plan_that_ran_out_today_is_not_set_again(scheduler, clock, text):
    await clock.advance("10h")
    with pytest.raises(NeverFires):
        await scheduler.parse(f"on 2027-01-01 {text}").call("note")


def test_explain_says_how_many_have_gone_by(scheduler):
    assert scheduler.parse(PLANS[0]).explain().endswith("; 2 have already gone by")
    assert "gone" not in scheduler.parse("on 2027-02-01 every 1month times 4").explain()


async def test_a_plan_that_may_end_runs_what_it_owes(scheduler, clock, runs):
    await scheduler.parse("every 2nd at 9am").with_key("k").call("note")
    await scheduler.stop()
    await clock.jump("3days")
    ended = scheduler.parse("every 2nd at 9am until 2027-01-03")
    with pytest.raises(NeverFires):
        await ended.reschedule("k")
    timer = await ended.reschedule("k", may_end=True)
    assert (timer.requested, timer.preview()) == (1, [])
    await scheduler.start()
    await clock.advance("40days")
    assert ([run.due.day for run in runs], await scheduler.get("k")) == ([2], None)


async def test_firings_merged_into_the_last_run_have_used_up_times(scheduler, clock):
    charged = []

    @scheduler.handler
    async def charge(run):
        charged.append(run)
        if run.missed:
            raise Fail("declined")  # So the timer outlives its series.

    plan = scheduler.on("2027-01-15").every("1month")
    await plan.times(3).with_key("loan").call(charge)
    await clock.jump("3months", raise_errors=False)
    with pytest.raises(NeverFires, match="has had the 2 firings"):
        await plan.times(2).reschedule("loan")
    await plan.times(4).reschedule("loan")
    await clock.advance("4months")
    assert days(charged) == ["01-15", "04-15"]
