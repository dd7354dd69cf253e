"""`Retry` with a datetime or a chain."""

import threading
from datetime import UTC, date, datetime

import pytest

from fluentsched import Retry, StoreError
from fluentsched.client import calendars


async def postponed(scheduler, clock, error, *, is_async=True):
    """Return a timer in Tokyo whose handler raised on Friday 1 January 2027, at 09:00 there."""

    def plain():
        raise error

    async def awaited():
        raise error

    scheduler.handler(name="wait", backoff="1min")(awaited if is_async else plain)
    await scheduler.now().in_timezone("Asia/Tokyo").with_key("k").call("wait")
    await clock.advance("0s", raise_errors=False)
    return await scheduler.get("k")


@pytest.mark.parametrize("is_async", [True, False])
@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (lambda s: datetime(2027, 2, 1, tzinfo=UTC), "2027-02-01T09:00:00+09:00"),
        (lambda s: datetime(2027, 2, 1), "2027-02-01T00:00:00+09:00"),
        (lambda s: date(2027, 2, 1), "2027-02-01T00:00:00+09:00"),
        (lambda s: s.at("6pm"), "2027-01-01T18:00:00+09:00"),
        (lambda s: s.sync.at("6pm").in_timezone("UTC"), "2027-01-02T03:00:00+09:00"),
        (lambda s: s.after("1 business day").in_calendar("shop"), "2027-01-05T09:00:00+09:00"),
    ],
)
async def test_it_waits_until_then(scheduler, clock, after, expected, is_async):
    await scheduler.set_calendar("shop", closed=["2027-01-04"])
    retry = Retry(after=after(scheduler), count=False)
    timer = await postponed(scheduler, clock, retry, is_async=is_async)
    assert (timer.retry_at.isoformat(), timer.error) == (expected, None)


@pytest.mark.parametrize("after", [lambda s: datetime(2020, 1, 1, tzinfo=UTC), lambda s: s.now()])
async def test_an_instant_that_asks_for_no_wait_gets_the_backoff(scheduler, clock, after):
    timer = await postponed(scheduler, clock, Retry(after=after(scheduler), count=False))
    assert 60 <= (timer.retry_at - clock.now()).total_seconds() <= 75
    assert timer.error is None


@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize(
    ("after", "error"),
    [
        (lambda s: datetime(2500, 1, 1, tzinfo=UTC), "at most 100 years"),
        (lambda s: date(2020, 1, 1), "'2020-01-01', which has passed"),
        (lambda s: s.on("2020-01-01"), "which has passed"),
        (lambda s: s.at("9:05").minus("10min"), "which has passed"),
        (lambda s: "3 business days", "scheduler.after('3 business days')"),
        (lambda s: s.cron("@start"), "@start has no time of its own"),
        (lambda s: s.after("1 business day").in_calendar("nowhere"), "nowhere"),
    ],
)
async def test_a_day_that_is_past_or_unknown_fails(scheduler, clock, after, error, is_grouped):
    retry = Retry(after=after(scheduler), count=False)
    timer = await postponed(scheduler, clock, ExceptionGroup("", [retry]) if is_grouped else retry)
    assert (timer.state, timer.retry_at) == ("failed", None)
    assert error in timer.error.splitlines()[-1]


async def test_history_shows_a_chain_as_it_is_written(scheduler, clock):
    timer = await postponed(scheduler, clock, Retry(after=scheduler.after("2days")))
    assert timer.error.endswith("Retry: after 2days")


async def test_a_calendar_is_read_off_the_loop_and_through_an_outage(scheduler, clock, monkeypatch):
    await scheduler.set_calendar("shop", closed=["2027-01-04"])
    chain, threads, find = scheduler.after("1 business day").in_calendar("shop"), [], calendars.find

    def flaky(store, name):
        if name == "shop":
            threads.append(threading.current_thread())
            if len(threads) == 1:
                raise StoreError("the store is down")
        return find(store, name)

    monkeypatch.setattr(calendars, "find", flaky)
    group = ExceptionGroup("", [Retry(after="1h", count=False), Retry(after=chain, count=False)])
    timer = await postponed(scheduler, clock, group)
    assert timer.retry_at.isoformat() == "2027-01-05T09:00:00+09:00"
    assert threading.current_thread() not in threads


async def test_each_wait_counts_from_the_step_before(scheduler, clock):
    days = []

    @scheduler.handler(retries=0)
    async def remind(run):
        days.append(clock.now().day)
        raise Retry(after=scheduler.after("2 business days").at("9am"), count=False)

    await scheduler.now().with_key("k").call(remind)
    await clock.advance("0s")
    await clock.jump("17days")
    await clock.advance("3days")
    await scheduler.unschedule("k")
    await clock.advance("1month")
    assert days == [1, 18, 20]
