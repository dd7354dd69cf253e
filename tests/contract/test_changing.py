"""Changing a live timer neither drops a bill nor doubles one."""

import asyncio
import io
from itertools import permutations

import pytest

from fluentsched import ChainError, Conflict, Fail, NeverFires, ParseError, Retry
from tests.waiting import until


def days(runs):
    return [run.due.format("MMM D HH:mm") for run in runs]


async def skipped(scheduler):
    return days(reversed(await scheduler.history(outcome="skipped")))


async def plan(scheduler, text, policy="all"):
    return await scheduler.parse(text).if_missed(policy).with_key("k").call("note")


async def outage(scheduler, clock, span):
    await scheduler.stop()
    await clock.jump(span)


# reschedule


@pytest.mark.parametrize("text", ["now every 1month", "every other friday", "every 1day times 3"])
async def test_the_same_schedule_changes_nothing(scheduler, clock, runs, text):
    await plan(scheduler, text)
    await clock.advance("25h")
    before, count = await scheduler.get("k"), len(runs)
    after = await scheduler.parse(text).reschedule("k")
    await clock.advance("0s")
    assert (after, after.preview(5), len(runs)) == (before, before.preview(5), count)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("every 1day at 9am times 3", "every 1day at 6pm times 3", ["Jan 2 18:00", "Jan 3 18:00"]),
        ("every 1day at 6pm times 2", "every 1day at 9am times 2", ["Jan 1 09:00", "Jan 2 09:00"]),
        ("cron 0 9 1,2 * *", "cron 0 18 1,2 * *", ["Jan 2 18:00"]),
        ("every other friday at 9am", "every other friday at 6pm", ["Jan 15 18:00"]),
        ("every other friday at 6pm", "every other friday at 9am", ["Jan 1 09:00", "Jan 15 09:00"]),
        ("every 1st at 6pm times 1", "every 1st at 9am times 1", ["Jan 1 09:00"]),
    ],
)
async def test_a_new_time_of_day_keeps_days_and_count(scheduler, clock, runs, old, new, expected):
    await plan(scheduler, old, "skip")
    await clock.advance("12h")
    runs.clear()
    await scheduler.parse(new).reschedule("k")
    await clock.advance("20days")
    assert days(runs) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("cron 0 9 1 * *", "every 1st at 6pm", ["Jan 1 09:00", "Feb 1 18:00"]),
        ("every 1st at 6pm", "cron 0 9 1 * *", ["Jan 1 09:00", "Feb 1 09:00"]),
        ("every 1st at 9am", "every 1st at 6pm in America/Lima", ["Jan 1 09:00", "Feb 1 18:00"]),
        ("every 1st at 6pm", "every 1st at 9am in Asia/Tokyo", ["Jan 1 09:00", "Feb 1 09:00"]),
        ("cron 0 9 1 * *", "cron 0 18 1 * * until 2027-06-01", ["Jan 1 09:00", "Feb 1 18:00"]),
        ("cron 0 9 1 * *", "now every 1month", ["Jan 1 09:00", "Jan 1 10:00", "Feb 1 10:00"]),
        ("on 2027-06-01 every 1week", "every 1week at 6pm times 1", ["Jan 1 18:00"]),
        ("on 2027-06-01 every 1day", "on 2027-01-05 every 1day times 1", ["Jan 5 00:00"]),
    ],
)
async def test_the_days_tell_whether_it_keeps_its_place(scheduler, clock, runs, old, new, expected):
    await plan(scheduler, old)
    await clock.advance("10h")
    await scheduler.parse(new).reschedule("k")
    await clock.advance("40days")
    assert days(runs) == expected


@pytest.mark.parametrize("new", ["every 1month at 6pm", "on 2027-01-31 at 6pm every 1month"])
@pytest.mark.parametrize("old", ["now every 1month", "on 2027-01-31 at 9am every 1month"])
async def test_a_monthly_plan_keeps_the_31st_at_another_hour(scheduler, clock, runs, old, new):
    await clock.jump("30days 9h" if old.startswith("now") else "2days")
    await plan(scheduler, old)
    await clock.advance("28days 1h" if old.startswith("now") else "56days 10h")
    await scheduler.parse(new).reschedule("k")
    await clock.advance("40days")
    assert days(runs) == ["Jan 31 09:00", "Feb 28 09:00", "Mar 31 18:00"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("every 1day", "every 1day until 2027-01-06", [2, 3, 5, 6]),
        ("every 1day", "every 1day until wednesday", [2, 3, 5, 6]),
        ("every 1day", "every 1day until tomorrow", NeverFires),
        ("every 1day", "every 1day times 2", [2, 3, 5, 6]),
        ("every 1day times 3", "every 1day times 5", [2, 3, 5, 6, 7]),
        ("every 1day times 5", "every 1day at 6pm times 3", [2, 3, 5]),
        ("every 1day times 5", "every 1day times 2", NeverFires),
        ("now every 1day times 4", "now every 1day times 5", [1, 2, 3, 5, 6]),
        ("now every 1day", "now every 1day until 2027-01-05 in Asia/Tokyo", [1, 2, 3, 5]),
        ("on 2027-01-02 every 1day", "on 2027-01-02 every 1day times 5", [2, 3, 5, 6]),
    ],
)
async def test_a_new_end_keeps_the_place_and_a_skip(scheduler, clock, runs, old, new, expected):
    await plan(scheduler, old)
    await clock.advance("2days 1h")
    before = await scheduler.skip("k")
    if expected is NeverFires:
        with pytest.raises(NeverFires):
            await scheduler.parse(new).reschedule("k")
        assert await scheduler.get("k") == before
    else:
        await scheduler.parse(new).reschedule("k")
        await clock.advance("20days")
        assert [run.due.day for run in runs] == expected


async def test_a_new_end_is_read_from_now(scheduler, clock, runs):
    await plan(scheduler, "every 1day")
    await clock.advance("9days 1h")
    timer = await scheduler.parse("every 1day until tuesday").reschedule("k")
    assert [each.day for each in timer.preview()] == [11, 12]


async def test_the_last_run_may_extend_its_plan(scheduler, clock):
    dues = []

    @scheduler.handler
    async def note(run):
        dues.append(run.due.day)
        if len(dues) == 2:
            await scheduler.now().every("1day").times(4).reschedule("k")

    await plan(scheduler, "now every 1day times 2")
    await clock.advance("1week")
    assert dues == [1, 2, 3, 4]


async def test_a_new_time_keeps_the_day_of_a_series_set_between_the_two(scheduler, clock, runs):
    await clock.advance("12h")
    first = (await plan(scheduler, "every 1month at 9am")).due
    moved = await scheduler.parse("every 1month at 6pm").reschedule("k")
    assert moved.preview(2) == [first.at(18), first.add(months=1).at(18)]


async def test_a_new_time_of_day_adds_no_day_before_the_first(scheduler, clock, runs):
    await clock.advance("12h")
    await scheduler.cron("0 9 * * *").times(3).with_key("k").call("note")
    await scheduler.cron("0 18 * * *").times(3).reschedule("k")
    assert await scheduler.backfill("k", "2027-01-01", "2027-01-09", dry_run=True) == 3


@pytest.mark.parametrize(
    ("policy", "expected", "passed"),
    [
        ("all", [(2, 0), (3, 0), (4, 0)], []),
        ("once", [(2, 2)], ["Jan 3 00:00"]),
        ("skip", [], ["Jan 2 00:00"]),
    ],
)
async def test_overdue_firings_are_owed(scheduler, clock, runs, policy, expected, passed):
    await plan(scheduler, "every 1day", policy)
    await outage(scheduler, clock, "3days 1h")
    await scheduler.every("1year").reschedule("k")
    assert await scheduler.withdraw("k") == 0
    await scheduler.start()
    await clock.advance("1month")
    assert [(run.due.day, run.missed) for run in runs] == expected
    assert await skipped(scheduler) == passed


@pytest.mark.parametrize("wait", ["-1s", "0s", "2s", "5min"])
@pytest.mark.parametrize("is_served", [True, False])
async def test_a_plan_change_at_renewal_bills_once(scheduler, clock, runs, wait, is_served):
    renewal = (await plan(scheduler, "every 1day")).due
    if not is_served:
        await scheduler.stop()
    await clock.jump("23h 59min 59s" if wait == "-1s" else f"1day {wait}")
    await scheduler.at(renewal).every("1week").reschedule("k")
    await scheduler.at(renewal).every("1month").reschedule("k")
    await scheduler.start()
    await clock.advance("40days")
    assert days(runs) == ["Jan 2 00:00", "Feb 2 00:00"]


async def test_a_plan_change_during_the_renewal_bills_once(scheduler, clock):
    dues = []

    @scheduler.handler
    async def upgrade(run):
        dues.append(run)
        if len(dues) == 1:
            await scheduler.at(run.due).every("1month").reschedule("k")

    await scheduler.after("1day").with_key("k").call(upgrade)
    await clock.advance("40days")
    assert days(dues) == ["Jan 2 00:00", "Feb 2 00:00"]


async def test_a_schedule_that_has_only_passed_firings_is_refused(scheduler, clock, runs):
    await plan(scheduler, "every 1day")
    await clock.advance("25h")
    before = await scheduler.get("k")
    with pytest.raises(NeverFires, match="no firing after 2027-01-02"):
        await scheduler.on("2026-02-01").reschedule("k")
    assert await scheduler.get("k") == before


async def test_it_is_refused_while_that_firing_is_owed_too(scheduler, clock, runs):
    renewal = (await plan(scheduler, "every 1day")).due
    await outage(scheduler, clock, "25h")
    with pytest.raises(NeverFires, match="no firing after 2027-01-02"):
        await scheduler.at(renewal).reschedule("k")


async def test_owed_firings_outlast_a_replacement(scheduler, clock, runs):
    await plan(scheduler, "every 1day")
    await outage(scheduler, clock, "3days 1h")
    await scheduler.every("1year").reschedule("k")
    await plan(scheduler, "every 2years")
    await scheduler.start()
    await clock.advance("0s")
    assert ([run.due.day for run in runs], await scheduler.failures()) == ([2, 3, 4], [])


async def test_firings_behind_a_postponed_one_are_owed(scheduler, clock):
    dues = []

    @scheduler.handler
    async def note(run):
        dues.append((run.due.day, run.missed))
        if len(dues) == 1:
            raise Retry("5days", count=False)

    await plan(scheduler, "every 1day", "once")
    await clock.advance("3days 1h")
    await scheduler.every("1year").reschedule("k")
    await clock.advance("1week")
    assert sorted(dues) == [(2, 0), (2, 0), (3, 1)]


async def test_a_new_time_of_day_does_not_forget_what_has_run(scheduler, clock, runs):
    renewal = (await plan(scheduler, "cron 0 18 * * *")).due
    await clock.advance("18h")
    await scheduler.cron("0 9 * * *").reschedule("k")
    await scheduler.at(renewal).every("1month").reschedule("k")
    await clock.advance("40days")
    assert days(runs) == ["Jan 1 18:00", "Feb 1 18:00"]


async def test_a_firing_that_was_put_in_the_past_is_owed_and_not_late(scheduler, clock, runs):
    await plan(scheduler, "cron 0 18 * * *", "skip")
    await outage(scheduler, clock, "12h")
    await scheduler.cron("0 9 * * *").reschedule("k")
    await scheduler.every("1year").reschedule("k")
    await scheduler.start()
    await clock.advance("0s")
    assert days(runs) == ["Jan 1 09:00"]


async def test_an_export_remembers_what_has_run(scheduler, open_scheduler, clock, runs, tmp_path):
    renewal = (await plan(scheduler, "every 1day")).due
    await clock.advance("1day")
    await scheduler.every("1week").reschedule("k")
    await scheduler.export(file := io.StringIO())
    copy = open_scheduler(str(tmp_path / "copy.db"), clock=clock)
    await copy.restore(file.getvalue().splitlines())
    assert (await copy.at(renewal).every("1month").reschedule("k")).due.month == 2


async def test_an_overdue_one_shot_moves(scheduler, clock, runs):
    await plan(scheduler, "after 1h")
    await outage(scheduler, clock, "2h")
    await scheduler.after("1h").reschedule("k")
    await scheduler.start()
    await clock.advance("1day")
    assert days(runs) == ["Jan 1 03:00"]


@pytest.mark.parametrize(("old", "new"), [("6pm", "9am"), ("9am", "6pm")])
async def test_a_deploy_that_moves_the_hour_bills_once(open_scheduler, url, clock, old, new):
    months = []
    for hour, span in (old, "12h"), (new, "40days"):
        async with open_scheduler(url, clock=clock) as scheduler:

            @scheduler.every("1st").at(hour)
            async def invoices(run):
                months.append(run.due.month)

            await clock.advance(span)
    assert months == [1, 2]


async def test_a_deploy_may_end_a_series_before_its_next_firing(open_scheduler, url, clock):
    dues = []
    for text, span in ("cron 0 9 1 * *", "12h"), ("every 1st at 6pm until 2027-01-20", "40days"):
        async with open_scheduler(url, clock=clock) as scheduler:

            @scheduler.parse(text)
            async def invoices(run):
                dues.append(run)

            await clock.advance(span)
    assert days(dues) == ["Jan 1 09:00"]


async def test_a_dry_run_stores_nothing(scheduler, clock, runs):
    await plan(scheduler, "every 1day times 5")
    await outage(scheduler, clock, "25h")
    before = await scheduler.get("k")
    chain = scheduler.every("1week").times(2)
    shown = await chain.reschedule("k", dry_run=True)
    assert await scheduler.backfill("k", "2027-01-01", "2027-01-03", dry_run=True) == 2
    assert await scheduler.get("k") == before
    real = await chain.reschedule("k", if_version=shown.version)
    assert (shown.preview(), shown.requested, shown.owed) == (real.preview(), 1, 1)


async def test_a_dry_run_shows_that_a_pause_is_over(scheduler, clock, runs):
    await plan(scheduler, "every 1day")
    await scheduler.pause("k", until="2027-01-03")
    await outage(scheduler, clock, "3days")
    shown = await scheduler.every("1week").reschedule("k", dry_run=True)
    assert (shown.state, shown.paused, shown.paused_until) == ("scheduled", False, None)


# skip and pause


async def test_skip_leaves_out_one_firing_and_keeps_the_count(scheduler, clock, runs):
    await plan(scheduler, "every 1day times 2")
    assert (await scheduler.skip("k")).due.day == 3
    await clock.advance("1week")
    assert (days(runs), await skipped(scheduler)) == (
        ["Jan 3 00:00", "Jan 4 00:00"],
        ["Jan 2 00:00"],
    )
    assert await scheduler.skip("k") is None


async def test_a_one_shot_has_nothing_to_skip(scheduler, runs):
    before = await plan(scheduler, "after 1h")
    with pytest.raises(ChainError, match="is a one-shot"):
        await scheduler.skip("k")
    assert await scheduler.get("k") == before


@pytest.mark.parametrize(("skip", "months"), [(True, [2, 6, 7]), (False, [2, 3, 4])])
async def test_a_pause_ends_by_itself(scheduler, clock, runs, skip, months):
    await plan(scheduler, "every 1month times 3")
    await clock.advance("40days")
    await scheduler.pause("k", until="2027-06-01", skip=skip)
    timer = await scheduler.get("k")
    assert (timer.paused_until.month, [each.month for each in timer.preview()]) == (6, months[1:])
    await clock.advance("1year")
    assert [run.due.month for run in runs] == months
    assert len(await skipped(scheduler)) == 3 * skip


async def test_a_pause_that_ends_in_an_outage_skips_only_its_own(scheduler, clock, runs):
    await plan(scheduler, "every 1day")
    await outage(scheduler, clock, "25h")
    await scheduler.pause("k", until="2027-01-04 12:00", skip=True)
    await clock.jump("4days")
    await scheduler.start()
    await clock.advance("0s")
    assert [run.due.day for run in runs] == [2, 5, 6]


async def test_a_pause_that_is_over_cannot_be_overruled(scheduler, clock, runs):
    await plan(scheduler, "every 1day")
    await scheduler.pause("k", until="2027-01-03", skip=True)
    await outage(scheduler, clock, "2days")
    await scheduler.resume("k", skip=False)
    assert await skipped(scheduler) == ["Jan 2 00:00"]


async def test_a_reschedule_in_a_skipping_pause_owes_nothing(scheduler, clock, runs):
    await plan(scheduler, "every 1day")
    await scheduler.pause("k", skip=True)
    await clock.advance("2days")
    assert (await scheduler.every("1year").reschedule("k")).requested == 0


@pytest.mark.parametrize("verb", ["update", "reschedule", "retime"])
@pytest.mark.parametrize("zones", [*permutations(["America/New_York", "Asia/Tokyo"])])
async def test_a_pause_moves_with_the_zone(scheduler, clock, runs, zones, verb):
    old, new = zones
    await plan(scheduler, f"cron 0 9 2 * * in {old}")
    await clock.advance("29h" if old == "America/New_York" else "15h")  # Midnight on the 2nd.
    await scheduler.pause("k", until="2027-03-02", skip=True)
    if verb == "update":
        await scheduler.update("k", timezone=new)
    else:
        hour = 8 if verb == "retime" else 9
        await scheduler.parse(f"cron 0 {hour} 2 * * in {new}").reschedule("k")
    await clock.advance("100days")
    assert [run.due.month for run in runs] == [3, 4]


async def test_a_pause_stays_where_the_firings_do(scheduler, runs):
    await plan(scheduler, "every 1day")
    await scheduler.pause("k", until="2027-03-01", skip=True)
    before = await scheduler.get("k")
    assert (await scheduler.update("k", timezone="Asia/Tokyo")).paused_until == before.paused_until


async def test_resume_skips_what_a_reschedule_in_the_pause_left_owed(scheduler, clock, runs):
    await plan(scheduler, "every 1day")
    await outage(scheduler, clock, "25h")
    await scheduler.pause("k")
    await clock.jump("4days")
    await scheduler.every("1year").reschedule("k")
    await scheduler.resume("k", skip=True)
    await scheduler.start()
    await clock.advance("1day")
    assert days(runs) == ["Jan 2 00:00"]
    assert await skipped(scheduler) == [f"Jan {day} 00:00" for day in (3, 4, 5, 6)]


async def test_resume_may_skip_what_pause_did_not_say_to(scheduler, clock, runs):
    await plan(scheduler, "every 1min")
    await scheduler.pause("k")
    await clock.advance("1day 1s")
    await scheduler.resume("k", skip=True)
    await clock.advance("1min")
    assert days(runs) == ["Jan 2 00:01"]
    entries = await scheduler.history(outcome="skipped", limit=1000)
    assert sum(each.missed for each in entries) == 24 * 60


async def test_a_skipping_pause_moves_with_an_export(scheduler, open_scheduler, clock, tmp_path):
    scheduler.expect_handler("note")
    await plan(scheduler, "every 1day")
    await scheduler.pause("k", until="2027-01-05", skip=True)
    await scheduler.export(file := io.StringIO())
    copy = open_scheduler(str(tmp_path / "copy.db"), clock=clock)
    await copy.restore(file.getvalue().splitlines())
    assert [each.day for each in (await copy.get("k")).preview(2)] == [5, 6]


@pytest.mark.parametrize(("bad", "error"), [("2026-06-01", ChainError), ("soon", ParseError)])
async def test_a_bad_until_changes_nothing(scheduler, runs, bad, error):
    before = await plan(scheduler, "every 1day")
    with pytest.raises(error):
        await scheduler.pause("k", until=bad)
    assert await scheduler.get("k") == before


async def test_many_are_paused_and_resumed(scheduler, clock, runs):
    await scheduler.call_many(
        (scheduler.every("1day").with_key(f"{owner}:{n}"), "note", None)
        for owner, count in [("a", 600), ("b", 1)]
        for n in range(count)
    )
    assert await scheduler.pause_all(prefix="a:", skip=True) == 600
    await clock.advance("25h")
    assert await scheduler.resume_all(handler="note") == 600
    await clock.advance("0s")
    assert [run.key for run in runs] == ["b:0"]
    with pytest.raises(ChainError, match="say which"):
        await scheduler.pause_all()


# withdraw, cancel and retry_at


async def test_withdraw_takes_back_what_has_not_begun(scheduler, clock):
    @scheduler.handler
    async def note():
        raise Fail("declined")

    await plan(scheduler, "every 1day")
    await clock.advance("1day", raise_errors=False)
    await scheduler.stop()
    await scheduler.retry("k")
    await scheduler.trigger("k")
    await scheduler.backfill("k", "2026-12-01", "2026-12-03")
    assert await scheduler.withdraw("k") == 5
    timer = await scheduler.get("k")
    assert (timer.requested, timer.failures, timer.due.day) == (0, 1, 3)


async def test_a_withdrawn_trigger_leaves_a_one_shot_as_it_was(scheduler, clock, runs):
    await plan(scheduler, "after 1day")
    await scheduler.stop()
    await scheduler.trigger("k")
    assert await scheduler.withdraw("k") == 1
    await scheduler.start()
    await clock.advance("1week")
    assert days(runs) == ["Jan 2 00:00"]


async def test_a_trigger_leaves_the_line_of_a_handler_that_is_replaced(scheduler, clock, runs):
    @scheduler.handler(rate="1/1h")
    async def limited(): ...

    await scheduler.every("1day").with_key("k").call(limited)
    for _ in range(2):
        await scheduler.trigger("k")
        await clock.advance("0s")
    await plan(scheduler, "every 2days")
    await clock.advance("0s")
    assert days(runs) == ["Jan 1 00:00"]


async def test_cancel_reaches_only_the_run_that_it_names(scheduler):
    ids = []

    @scheduler.handler
    async def note(run):
        ids.append(run.id)
        await asyncio.Event().wait()

    seen = await plan(scheduler, "now")
    await until(lambda: ids)
    with pytest.raises(Conflict):
        await scheduler.trigger("k", if_version=seen.version)
    assert not await scheduler.cancel("k", "yesterday's")
    assert await scheduler.cancel("k", ids[0])


async def test_retry_at_says_when_a_postponed_firing_runs(scheduler, clock):
    @scheduler.handler
    async def note():
        raise Retry("3h", count=False)

    await plan(scheduler, "now")
    await clock.advance("0s")
    assert (await scheduler.get("k")).retry_at.hour == 3


async def test_previews_stop_at_until(scheduler, runs):
    timer = await plan(scheduler, "every 1month")
    assert len(scheduler.every("1month").preview(50, until="2027-04-01")) == 3
    assert len(timer.preview(50, until="2027-03-31")) == 2


# Versions

VERBS = {
    "reschedule": lambda s, **given: s.every("2days").reschedule("k", **given),
    "update": lambda s, **given: s.update("k", context=2, **given),
    "backfill": lambda s, **given: s.backfill("k", "2026-12-01", "2026-12-02", **given),
    **{
        name: lambda s, name=name, **given: getattr(s, name)("k", **given)
        for name in ("pause", "resume", "skip", "trigger", "withdraw", "unschedule")
    },
}


@pytest.mark.parametrize("verb", VERBS)
async def test_a_verb_acts_once_on_the_version_that_was_seen(scheduler, runs, verb):
    await plan(scheduler, "every 1day")
    await scheduler.stop()
    await scheduler.pause("k")
    await scheduler.backfill("k", "2026-11-01", "2026-11-01")
    seen = await scheduler.get("k")
    await VERBS[verb](scheduler, if_version=seen.version)
    after = await scheduler.get("k")
    with pytest.raises(Conflict, match="since it was read"):
        await VERBS[verb](scheduler, if_version=seen.version)
    assert await scheduler.get("k") == after


async def test_a_repeats_firing_keeps_its_version(scheduler, clock, runs):
    await plan(scheduler, "every 2days")
    timer = await plan(scheduler, "every 1day")
    await clock.advance("3days")
    assert (await scheduler.get("k")).version == timer.version
