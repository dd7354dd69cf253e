"""What schema 2 keeps beside a timer, on both stores."""

import json

import pytest

from fluentsched.timemath.cron import CronRule
from fluentsched.worker import settlement
from tests.sql import execute

FAILURES = "SELECT key, attempt, outcome, error, context FROM fluentsched_failures ORDER BY id"


def failures(url):
    return [
        (key, attempt, outcome, error.splitlines()[-1], json.loads(context))
        for key, attempt, outcome, error, context in execute(url, FAILURES)
    ]


@pytest.fixture
def broken(scheduler):
    """The handler `bill` fails for as long as this list is not empty."""
    broken = [True]

    @scheduler.handler(name="bill", retries=1, backoff="1s")
    def bill():
        if broken:
            raise ValueError("declined")

    return broken


async def test_a_row_has_the_kind_that_it_was_last_set_as(scheduler, url, clock):
    scheduler.handler(name="bill")(lambda events: 1 / 0)

    async def kinds():
        return [kind for (kind,) in execute(url, "SELECT kind FROM fluentsched_timers ORDER BY id")]

    chains = {
        "timer": scheduler.after("1h"),
        "subscription": scheduler.subscribe("paid"),
        "start": scheduler.cron("@start"),
    }
    for kind in "timer", "subscription", "start", "timer", "start", "subscription":
        await chains[kind].with_key("k").call("bill")
        assert await kinds() == [kind]
    await scheduler.publish("paid")
    await clock.advance("0s", raise_errors=False)
    assert await kinds() == ["subscription", "batch"]


async def test_each_failure_is_kept_with_its_context(scheduler, url, clock, broken):
    await scheduler.every("1h").times(3).with_key("k").call("bill", 1)
    await clock.advance("90min", raise_errors=False)
    await scheduler.every("1h").times(3).with_key("k").call("bill", 2)
    await clock.advance("1h", raise_errors=False)
    broken.clear()
    await clock.advance("1h", raise_errors=False)
    assert await scheduler.get("k") is None
    assert failures(url) == [("k", 2, "failed", "ValueError: declined", n) for n in (1, 2)]
    await scheduler.unschedule("k")
    assert failures(url) == []


@pytest.mark.parametrize("text", ["in 1h", "every 1h"])
async def test_a_failure_is_closed_by_its_own_success_alone(scheduler, url, clock, broken, text):
    await scheduler.parse(text).with_key("k").call("bill")
    await clock.advance("70min", raise_errors=False)
    await scheduler.retry("k")
    await clock.advance("1min", raise_errors=False)
    assert len(failures(url)) == 1
    broken.clear()
    await clock.advance("1h", raise_errors=False)
    assert len(failures(url)) == 1
    await scheduler.retry("k")
    await clock.advance("1min", raise_errors=False)
    assert failures(url) == []


async def test_unscheduling_many_closes_their_failures(scheduler, url, clock, broken):
    for key in "a:1", "a:2", "b:1":
        await scheduler.every("1h").with_key(key).call("bill")
    await clock.advance("150min", raise_errors=False)
    await scheduler.unschedule_all(prefix="a:")
    assert [key for key, *_ in failures(url)] == ["b:1", "b:1"]


async def test_requested_runs_go_in_order_and_outlast_a_one_shot(scheduler, url, clock):
    seen = []
    scheduler.handler(name="note")(lambda run, context: seen.append((run.id, context)))
    await scheduler.after("1h").with_key("k").call("note", "the timer's")
    await scheduler.pause("k")
    execute(
        url,
        """INSERT INTO fluentsched_requests (key, run_id, due, at, context)
        VALUES ('k', 'first', 0, 0, '"its own"'), ('k', 'second', 0, 0, NULL)""",
    )
    await scheduler.trigger("k")
    await clock.advance("1s")
    await scheduler.resume("k")
    await clock.advance("1s")
    assert seen[1:] == [("first", "its own"), ("second", "the timer's")]
    assert await scheduler.get("k") is None
    assert execute(url, "SELECT * FROM fluentsched_requests") == []


async def test_times_is_not_counted_again_after_a_restart(scheduler, runs, clock, monkeypatch):
    await scheduler.cron("*/5 * * * *").times(10_000).call("note")
    await scheduler.stop()
    await clock.advance("30days")
    await scheduler.start()
    await clock.advance("1s")

    settlement._series.cache_clear()
    steps = []
    real = CronRule.leap
    monkeypatch.setattr(CronRule, "leap", lambda *a: steps.append(leap := real(*a)) or leap)
    await clock.advance("10min")
    assert (len(runs), [passed for _, passed in steps]) == (3, [1, 1])


async def test_a_replaced_timer_ignores_the_old_checkpoint(scheduler, runs, clock, url):
    await scheduler.cron("0 * * * *").times(3).with_key("k").call("note")
    await clock.advance("2h")
    [(left_behind,)] = execute(url, "SELECT checkpoint FROM fluentsched_timers")
    await scheduler.cron("0 * * * *").times(4).with_key("k").call("note")
    execute(url, f"UPDATE fluentsched_timers SET checkpoint = '{left_behind}'")
    await clock.advance("1day")
    assert len(runs) == 2 + 4
