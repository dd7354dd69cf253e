"""Rate limits, on the fake clock."""

from dataclasses import dataclass
from datetime import timedelta

import pytest

from fluentsched import ChainError, ParseError, Scheduler
from tests import sql


@pytest.fixture
def starts():
    """Each start's key, and its second by the clock."""
    return []


@pytest.fixture
def limit(scheduler, clock, starts):
    """Registers the handler `api`. A context may say how many attempts `fail`."""
    began = clock.now()

    async def api(run, context, events):
        starts.append((run.key, (clock.now() - began).total_seconds()))
        if run.attempt <= (context or {}).get("fail", 0):
            raise ConnectionError

    return lambda rate, on=scheduler, **options: on.handler("api", rate=rate, **options)(api)


def by_account(context):
    return context["account"]


async def set_all(scheduler, keys, context=None, chain=None):
    chain = chain or scheduler.after("1s")
    await scheduler.call_many((chain.with_key(key), "api", context) for key in keys)


async def test_a_backlog_drains_at_the_rate_in_order(scheduler, clock, limit, starts):
    limit("150/min")  # More than one turn can claim.
    keys = [f"k{n}" for n in range(400, 0, -1)]
    await set_all(scheduler, keys)
    await clock.advance("1h")
    assert starts == [(key, 1 + place // 150 * 60) for place, key in enumerate(keys)]
    history = await scheduler.history(limit=1000)
    assert [(run.attempt, run.outcome) for run in history] == [(1, "succeeded")] * 400


async def test_the_window_slides(scheduler, clock, limit, starts):
    limit("2/min")
    for key, second in zip("abcdef", (1, 50, 55, 56, 70, 300), strict=True):
        await scheduler.after(f"{second}s").with_key(key).call("api")
    await clock.advance("1h")
    assert starts == [("a", 1), ("b", 50), ("c", 61), ("d", 110), ("e", 121), ("f", 300)]


async def test_downtime_saves_up_nothing(scheduler, clock, limit, starts):
    limit("2/min")
    await set_all(scheduler, "abcdef")
    await clock.advance("1s")
    await clock.jump("1000s")
    await clock.advance("1h")
    assert [second for _, second in starts] == [1, 1, 1001, 1001, 1061, 1061]


async def test_retries_and_triggered_runs_count(scheduler, clock, limit, starts):
    limit("1/min", backoff="1s", retries=2)
    await set_all(scheduler, "a", {"fail": 2})
    await scheduler.after("1day").with_key("b").call("api")
    await clock.advance("70s", raise_errors=False)
    await scheduler.trigger("b")
    await clock.advance("1h", raise_errors=False)
    assert starts == [("a", 1), ("a", 61), ("a", 121), ("b", 181)]


async def test_a_line_holds_up_no_other_value_or_handler(scheduler, clock, limit, starts, runs):
    limit("1/min", rate_key=by_account, concurrency=1)
    await set_all(scheduler, "abc", {"account": 1})
    await set_all(scheduler, "xy", {"account": 2}, scheduler.after("2s"))
    await scheduler.after("3s").call("note")
    await clock.advance("3s")
    assert len(runs) == 1
    await clock.advance("1h")
    assert starts == [("a", 1), ("x", 2), ("b", 61), ("y", 62), ("c", 121)]


@dataclass
class Order:
    account: int


async def test_a_rate_key_gets_the_typed_context(scheduler, clock):
    seen = []

    @scheduler.handler(rate="1/min", rate_key=lambda order: order.account)
    async def ship(context: Order):
        seen.append(context.account)

    await scheduler.call_many((scheduler.after("1s"), ship, Order(n)) for n in (1, 1, 2))
    await clock.advance("1s")
    assert seen == [1, 2]


async def test_more_lines_than_a_turn_visits(scheduler, clock, limit, starts):
    limit("1/min", rate_key=by_account)
    await scheduler.call_many(
        (scheduler.after("1s"), "api", {"account": n % 130}) for n in range(260)
    )
    await clock.advance("1h")
    assert [second for _, second in starts] == [1] * 130 + [61] * 130


async def test_each_firing_is_claimed_at_most_twice(scheduler, clock, limit, starts):
    seen = []
    limit("3/min", rate_key=lambda context: seen.append(context["n"]))
    await scheduler.call_many((scheduler.after("1s"), "api", {"n": n}) for n in range(30))
    await clock.advance("1h")
    assert len(starts) == 30
    assert max(map(seen.count, seen)) == 2


async def test_waiting_is_neither_missing_nor_lateness(scheduler, clock, limit, starts, url):
    limit("1/h")
    await set_all(scheduler, "abc", chain=scheduler.after("1s").if_missed("skip", grace="5s"))
    await clock.advance("30min")
    assert (await scheduler.health()).late == timedelta(0)
    waiting = await scheduler.get("b")
    assert (waiting.state, waiting.lane, waiting.retry_at) == ("scheduled", None, None)
    assert await scheduler.history("b") == []
    await clock.advance("2h")
    assert starts == [("a", 1), ("b", 3601), ("c", 7201)]
    assert [tally.lateness.total for tally in await scheduler.tallies()] == [0]


async def test_a_line_that_no_worker_moves_is_late(scheduler, clock, limit, open_scheduler, url):
    limit("1/min")
    await set_all(scheduler, "ab")
    await clock.advance("1s")
    await scheduler.stop()
    await clock.advance("11min")
    assert (await open_scheduler(url, clock=clock).health()).late == timedelta(minutes=10)


async def test_a_skipped_firing_takes_no_permit(scheduler, clock, limit, starts):
    limit("1/min")
    await set_all(scheduler, "a", chain=scheduler.after("1s").if_missed("skip", grace="5s"))
    await set_all(scheduler, "b")
    await clock.jump("30s")
    assert starts == [("b", 30)]


async def test_a_waiting_firing_keeps_its_place_in_its_lane(scheduler, clock, limit, starts, runs):
    limit("1/min")
    lane = scheduler.after("1s").in_lane("x")
    await set_all(scheduler, "ab", chain=lane)
    await lane.call("note")
    await clock.advance("60s")
    assert ((await scheduler.get("b")).lane, runs) == ("x", [])
    await clock.advance("1s")
    assert (starts, len(runs)) == ([("a", 1), ("b", 61)], 1)


async def test_steering_reaches_those_who_wait(scheduler, clock, limit, starts):
    limit("1/min", rate_key=by_account)
    await set_all(scheduler, "abcde", {"account": 1})
    await clock.advance("10s")
    await scheduler.unschedule("b")
    await scheduler.pause("c")
    await scheduler.after("5s").with_key("d").call("api", {"account": 2})
    await clock.advance("190s")
    await scheduler.resume("c")
    await clock.advance("1h")
    assert starts == [("a", 1), ("d", 15), ("e", 61), ("c", 200)]


@pytest.mark.parametrize(
    ("rate", "seconds"),
    [("2/min", [1, 1, 61, 61]), (None, [1, 1, 1, 1]), ("1/10min", [1, 601, 1201, 1801])],
)
async def test_a_line_follows_a_new_rate(scheduler, clock, limit, starts, rate, seconds):
    limit("1/min")
    await set_all(scheduler, "abcd")
    await clock.advance("1s")
    limit(rate)
    await clock.advance("1h")
    assert [second for _, second in starts] == seconds


async def test_a_repeat_that_outruns_its_rate_is_merged(scheduler, clock, limit, starts):
    limit("1/min")
    await scheduler.every("7s").with_key("a").call("api")
    await clock.advance("200s")
    assert [second for _, second in starts] == [7, 67, 127, 187]


async def test_batches_of_events_wait_too(scheduler, clock, limit, starts):
    limit("1/min")
    await scheduler.subscribe("ping").with_key("a").call("api")
    for _ in range(3):
        await scheduler.publish("ping")
        await clock.advance("10s")
    assert (await scheduler.health()).late == timedelta(0)
    await clock.advance("1h")
    assert [second for _, second in starts] == [0, 60, 120]


async def test_start_timers_wait_too(open_scheduler, url, clock, limit, starts):
    for _ in range(2):
        worker = open_scheduler(url, clock=clock)
        worker.cron("@start")(limit("1/min", on=worker))
        await worker.start()
    await clock.advance("1h")
    assert [second for _, second in starts] == [0, 60]


async def test_a_rate_key_that_raises_is_one_failed_attempt(scheduler, clock, limit, starts):
    limit("1/min", rate_key=by_account, backoff="1h")
    await set_all(scheduler, "a", {})
    await set_all(scheduler, "b", {"account": 1})
    await clock.advance("1min", raise_errors=False)
    [run] = await scheduler.history("a")
    assert (run.outcome, "KeyError: 'account'" in run.error) == ("failed", True)
    assert (await scheduler.get("a")).retry_at
    assert starts == [("b", 1)]


async def test_nothing_of_a_limit_is_kept_for_ever(scheduler, clock, limit, open_scheduler, url):
    limit("1/min")
    await set_all(scheduler, "ab")
    await clock.advance("1s")
    assert (sql.rate_permits(url), sql.rate_lines(url)) == (1, 1)
    await scheduler.unschedule("b")
    await scheduler.stop()
    await open_scheduler(url, clock=clock).start()  # It lacks the handler.
    await clock.advance("2min")
    assert (sql.rate_permits(url), sql.rate_lines(url)) == (0, 0)


@pytest.mark.parametrize(
    ("rate", "most", "seconds"),
    [("5 per second", 5, 1), ("10/15min", 10, 900), (" 3 / Hour ", 3, 3600), ("2 a day", 2, 86400)],
)
async def test_spellings(scheduler, clock, limit, starts, rate, most, seconds):
    limit(rate)
    await set_all(scheduler, map(str, range(most + 1)))
    await clock.advance("2days")
    assert [second for _, second in starts] == [1] * most + [1 + seconds]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": "100"}, "rates look like '100/min'"),
        ({"rate": "fast"}, "rates look like"),
        ({"rate": "1.5/s"}, "rates look like"),
        ({"rate": "-1/s"}, "rates look like"),
        ({"rate": 100}, "give text such as '100/min'"),
        ({"rate": "0/min"}, "from 1 to 1,000,000"),
        ({"rate": "1,000,001/min"}, "from 1 to 1,000,000"),
        ({"rate": "5/0s"}, "its period is zero"),
        ({"rate": "5/month"}, "varies in length"),
        ({"rate": "5/business day"}, "varies in length"),
        ({"rate_key": by_account}, "needs a rate"),
        ({"rate": "1/s", "rate_key": "account"}, "a plain function"),
        ({"rate": "1/s", "rate_key": set_all}, "a plain function"),
    ],
)
def test_a_bad_rate_is_refused_at_registration(options, message):
    with pytest.raises((ChainError, ParseError), match=message):
        Scheduler(":memory:").handler(**options)
