"""Backfills, on both stores. The clock starts on Friday 1 January 2027."""

import asyncio
from datetime import timedelta

import pytest

from fluentsched import ChainError
from tests.waiting import until


def dues(runs):
    return [run.due.format("MM-DD HH") for run in runs]


async def test_each_firing_runs_in_order_and_the_series_goes_on(scheduler, runs, clock):
    await scheduler.cron("0 9 * * *").with_key("k").call("note")
    await clock.advance("3days")
    assert await scheduler.backfill("k", "2027-01-01 09:00", "2027-01-02") == 2
    await clock.advance("1day")
    assert dues(runs[3:]) == ["01-01 09", "01-02 09", "01-04 09"]
    assert len({run.id for run in runs}) == 6


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cron 0 9 * * mon", ["12-07 09", "12-14 09", "12-21 09", "12-28 09"]),
        ("every 10days", ["12-02 00", "12-12 00", "12-22 00"]),
        ("every 250h", ["12-11 04", "12-21 14"]),
        ("every 1month minus 1day at 6pm", ["12-31 18"]),
        ("every 2weeks on friday at 9am", ["12-04 09", "12-18 09"]),
        ("every 1day starting 2026-12-30", ["12-30 00", "12-31 00"]),
        ("every 1day starting 2027-02-01", []),
        ("every 1day times 3", []),
    ],
)
async def test_it_reaches_back_before_the_setting(open_scheduler, clock, text, expected):
    scheduler, runs = open_scheduler(":memory:", clock=clock), []
    scheduler.handler(name="note")(lambda run: runs.append(run))
    await scheduler.parse(text).with_key("k").call("note")
    assert await scheduler.backfill("k", "2026-12-01", "2026-12-31") == len(expected)
    await scheduler.start()
    await clock.advance("0s")
    assert dues(run for run in runs if run.id.startswith("backfill-")) == expected


async def test_past_its_limit_it_is_refused_and_nothing_is_lost(scheduler, runs, clock):
    await scheduler.every("1s").with_key("k").call("note")
    await scheduler.pause("k")
    assert await scheduler.backfill("k", "2026-12-01 00:00:00", "2026-12-01 02:46:39") == 10_000
    for end in "2026-12-01 02:46:40", "9000-01-01":
        with pytest.raises(ChainError, match="more than 10,000 firings"):
            await scheduler.backfill("k", "2026-12-01 00:00:00", end)
    await clock.advance("1s")
    timer = await scheduler.get("k")
    assert (timer.requested, runs) == (10_000, [])
    assert [run.due.second for run in timer.requested_runs] == list(range(10))


async def test_what_has_no_such_firings_says_so(scheduler):
    scheduler.handler(name="note")(lambda events: None)
    await scheduler.subscribe("paid").with_key("events").call("note")
    await scheduler.every("1h").with_key("k").call("note")
    assert await scheduler.backfill("missing", "2026-12-01", "2026-12-02") == 0
    with pytest.raises(ChainError, match="no firings to backfill"):
        await scheduler.backfill("events", "2026-12-01", "2026-12-02")
    with pytest.raises(ChainError, match="later than its end"):
        await scheduler.backfill("k", "2026-12-02", "2026-12-01")


async def test_it_does_not_use_up_a_one_shot(scheduler, runs, clock):
    await scheduler.after("1h").with_key("k").call("note")
    assert await scheduler.backfill("k", "2027-01-01", "2027-01-01") == 1
    await clock.advance("1min")
    assert (len(runs), (await scheduler.get("k")).state) == (1, "scheduled")
    await clock.advance("1h")
    assert (len(runs), await scheduler.get("k")) == (2, None)


async def test_a_firing_that_fails_holds_the_next_until_it_gives_up(scheduler, clock):
    seen = []

    @scheduler.handler(retries=1)
    def report(run):
        seen.append(run.due.day)
        assert run.due.day != 2

    await scheduler.cron("0 9 * * *").with_key("k").call(report)
    await scheduler.backfill("k", "2026-12-01", "2026-12-03")
    await clock.advance("1min", raise_errors=False)
    assert (seen, dues(await scheduler.failures())) == ([1, 2, 2, 3], ["12-02 09"])
    health = await scheduler.health()
    [tally] = await scheduler.tallies()
    assert (health.late, tally.lateness.total) == (timedelta(0), 0)


async def test_it_takes_turns_with_the_series_and_a_trigger_goes_first(open_scheduler, url):
    scheduler, seen = open_scheduler(url), []

    @scheduler.handler
    async def slow(run):
        seen.append(
            "backfill" if run.due.year == 2020 else "trigger" if "+" in run.id else "series"
        )
        if seen[-1] == "backfill" and seen.count("backfill") == 2:
            await scheduler.trigger("k")
        await asyncio.sleep(0.02)

    await scheduler.every("10ms").with_key("k").call(slow)
    assert await scheduler.backfill("k", "2020-01-01 00:00:00", "2020-01-01 00:00:00.049999") == 5
    await scheduler.start()
    await until(lambda: seen.count("backfill") >= 4)
    places = [place for place, each in enumerate(seen) if each == "backfill"]
    assert "series" in seen[places[0] : places[1]]
    assert seen[places[1] + 1] == "trigger"


async def test_setting_another_schedule_ends_it(scheduler, runs, clock):
    await scheduler.every("1h").with_key("k").call("note")
    await scheduler.pause("k")
    await scheduler.backfill("k", "2026-12-01", "2026-12-01")
    await scheduler.every("2h").with_key("k").call("note")
    await clock.advance("1min")
    assert (runs, (await scheduler.get("k")).requested) == ([], 0)
