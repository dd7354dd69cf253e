"""Calendar rules and their policies, on the real worker."""

import threading
from itertools import pairwise

import pytest

from fluentsched import ChainError
from fluentsched.timemath.cron import CronRule
from fluentsched.worker import firings
from fluentsched.worker.calendars import Follower


async def test_a_year_of_half_past_two_runs_once_every_day(scheduler, clock, runs):
    await scheduler.cron("30 2 * * *").in_timezone("America/New_York").call("note")
    await clock.advance("1year")
    assert [run.due.day_of_year for run in runs] == list(range(1, 366))
    assert {run.due.format("MM-DD HH:mm") for run in runs if run.due.hour != 2} == {"03-14 03:00"}


@pytest.mark.parametrize("days_to_the_eve", [71, 309])
async def test_a_half_hour_stays_steady_through_a_change(scheduler, clock, runs, days_to_the_eve):
    await clock.jump(f"{days_to_the_eve}days")
    await scheduler.cron("*/30 * * * *").in_timezone("America/New_York").call("note")
    await clock.advance("2days")
    assert len({run.due.offset for run in runs}) == 2
    assert [b.due.timestamp() - a.due.timestamp() for a, b in pairwise(runs)] == [1800] * 95


@pytest.mark.parametrize("policy", ["once", "skip"])
async def test_ten_years_of_missed_firings_are_counted_by_the_day(
    scheduler, clock, runs, monkeypatch, policy
):
    await scheduler.cron("* * * * * *").if_missed(policy, grace="0s").with_key("k").call("note")
    firings._series.cache_clear()
    steps, step = [], CronRule.next_match
    monkeypatch.setattr(CronRule, "next_match", lambda *a, **k: steps.append(1) or step(*a, **k))
    await clock.jump("10years")
    assert len(runs) == 1
    assert (await scheduler.get("k")).due == clock.now().add(seconds=1)
    skipped = await scheduler.history(outcome="skipped")
    assert [each.missed for each in skipped] == [3_653 * 86_400 - (1 if policy == "once" else 2)]
    assert 1 <= len(steps) <= 3 * 3_653


async def test_times_is_not_counted_one_by_one_after_downtime(scheduler, clock, runs, monkeypatch):
    await scheduler.cron("*/5 * * * *").times(30 * 288 + 2).in_timezone("Asia/Tokyo").call("note")
    steps, step = [], CronRule.next_match
    monkeypatch.setattr(CronRule, "next_match", lambda *a: steps.append(1) or step(*a))
    await clock.jump("30days")
    assert runs[0].missed == 30 * 288 - 1
    assert len(steps) <= 3 * 30
    await clock.advance("1h")
    assert len(runs) == 3


async def test_stored_text_is_not_read_on_the_loop(scheduler, clock, runs, monkeypatch):
    await scheduler.every("1day").at("9am").call("note")
    await scheduler.every("1day").at("9am").in_timezone("Asia/Tokyo").call("note")
    firings._series.cache_clear()
    threads, read = [], firings.read_stored
    monkeypatch.setattr(
        firings, "read_stored", lambda *a: threads.append(threading.get_ident()) or read(*a)
    )
    await clock.advance("1day")
    assert len(runs) == len(threads) == 2
    assert threading.get_ident() not in threads


async def test_a_run_stands_for_firings_since_its_claim(scheduler, clock, runs, monkeypatch):
    await scheduler.every("1min").with_key("k").call("note")
    admit = Follower.admit

    def admit_slowly(follower, claims, rules):
        admissions = admit(follower, claims, rules)
        if claims and not runs:
            monkeypatch.setattr(clock, "instant", clock.instant + 90_000_000)
        return admissions

    monkeypatch.setattr(Follower, "admit", admit_slowly)
    await clock.advance("1min")
    assert len(runs) == 1
    assert (await scheduler.get("k")).due == runs[0].due.add(minutes=2)


async def test_times_counts_missed_firings_too(scheduler, clock, runs):
    await scheduler.cron("0 * * * *").times(4).call("note")
    await clock.jump("3h")
    await clock.advance("1day")
    assert [run.due.hour for run in runs] == [1, 4]
    assert await scheduler.timers() == []


async def test_jitter_spreads_evenly_and_does_not_drift(scheduler, clock, runs):
    await scheduler.every("1h").jitter("10min").call("note")
    await clock.advance("200h 10min")
    history = await scheduler.history(limit=1_000)
    assert [run.due for run in runs] == scheduler.every("1h").preview(200, now="2027-01-01")
    minutes = {(run.started - run.due).in_minutes() for run in history}
    assert minutes == set(range(10))


def test_jitter_is_explained(open_scheduler):
    chain = open_scheduler(":memory:").every("1h").jitter("5min")
    assert chain.explain() == "Every hour, delayed by up to 5 minutes"


def test_an_unknown_policy_is_refused(open_scheduler):
    with pytest.raises(ChainError, match="'once', 'all', 'skip', not 'never'"):
        open_scheduler(":memory:").if_missed("never")
