"""`reschedule` and `update` change one thing about a timer, and lose nothing else."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import psycopg
import pytest

from fluentsched import ChainError, ContextError, NeverFires, ParseError, StoreError
from tests.waiting import until

WEST, EAST = "America/Los_Angeles", "Asia/Tokyo"


@dataclass
class Plan:
    price: Decimal


def walls(runs):
    return [run.due.format("MM-DD HH:mm") for run in runs]


async def test_reschedule_keeps_all_but_the_schedule(scheduler, clock, runs):
    weekly = scheduler.every("1week").in_timezone(EAST).in_lane("l").if_missed("all")
    await weekly.with_key("plan").call("note", {"id": 7})
    await clock.advance("1week")
    await scheduler.pause("plan")

    timer = await scheduler.cron("0 9 1 * *").reschedule("plan")
    assert timer == await scheduler.get("plan")
    assert (timer.handler, timer.context, timer.lane) == ("note", {"id": 7}, "l")
    assert (timer.state, timer.if_missed, timer.timezone) == ("paused", "all", EAST)
    await clock.advance("60days")
    await scheduler.resume("plan")
    await clock.advance("1s")
    assert walls(await scheduler.history("plan")) == ["03-01 09:00", "02-01 09:00", "01-08 09:00"]

    chain = scheduler.sync.after("1h").in_timezone(WEST).if_missed("once")
    timer = await asyncio.to_thread(chain.reschedule, "plan")
    assert (timer.timezone, timer.if_missed) == (WEST, "once")
    await clock.advance("60days")
    assert len(runs) == 4
    assert await scheduler.after("1h").reschedule("plan") is None
    assert await scheduler.update("plan", context=1) is None


async def test_update_changes_the_context_alone(scheduler, clock):
    seen = []
    scheduler.handler(name="see")(lambda context, events: seen.append(context))
    before = await scheduler.every("1h").with_key("timer").call("see", 1)
    await scheduler.subscribe().with_key("events").call("see", 1)
    await clock.advance("30min")
    after = await scheduler.update("timer", context=None)
    assert (after.due, after.context) == (before.due, None)
    await scheduler.pause("events")
    await scheduler.publish("order")
    assert (await scheduler.update("events", context=2, timezone=EAST)).timezone == EAST
    await scheduler.resume("events")
    await clock.advance("30min")
    assert seen == [2, None]


async def test_what_cannot_be_amended_is_refused_whole(scheduler, clock, runs):
    scheduler.expect_handler("other")

    @scheduler.every("1day").with_key("declared")
    async def nightly(): ...

    await scheduler.subscribe().with_key("events").call("other")
    await scheduler.every("1day").in_lane("l").with_key("k").call("note", 1)
    await clock.advance("1s")
    before, hourly = await scheduler.timers(), scheduler.every("1h")
    for call, error, message in [
        (hourly.reschedule("declared"), ChainError, "declared by a decorator"),
        (scheduler.update("declared", timezone=EAST), ChainError, "declared by a decorator"),
        (hourly.reschedule("events"), ChainError, "is a subscription"),
        (hourly.with_key("other").reschedule("k"), ChainError, "has the key 'other'"),
        (hourly.in_lane("other").reschedule("k"), ChainError, "keeps a timer's lane"),
        (hourly.jitter("1s").reschedule("k"), ChainError, "cannot have jitter"),
        (hourly.only("business day").in_calendar("nowhere").reschedule("k"), ChainError, "nowhere"),
        (hourly.until("2020-01-01").reschedule("k"), NeverFires, "until"),
        (scheduler.update("k"), ChainError, "say what to update"),
        (scheduler.update("k", context=2, timezone="Mars"), ParseError, "Mars"),
        (scheduler.update("k", context=object(), timezone=EAST), ContextError, "not JSON"),
    ]:
        with pytest.raises(error, match=message):
            await call
    assert await scheduler.timers() == before


BY_THE_CLOCK = [
    "cron 0 9 * * *",
    "cron 0 9 1,2 * *",
    "at 9am every 1day",
    "at 9am every 1month",
    "at 9am every 1week times 3",
    "at 9am every 24h",
    "cron 0 9 * * * times 4",
    "at 9am every business day in calendar US",
    "every 1month minus 1day at 6pm",
    "at 9am every 2 weeks on fri",
    "on 2027-01-02 at 9am",
    "at 9am",
]


@pytest.mark.parametrize("zone", [WEST, EAST])
@pytest.mark.parametrize("elapsed", ["8h", "9h30min", "31days9h30min"])
async def test_another_zone_has_each_firing_once(scheduler, clock, runs, zone, elapsed):
    expected = {}
    for text in BY_THE_CLOCK:
        chain = scheduler.parse(text).if_missed("skip").with_key(text)
        expected[text] = [at.format("MM-DD HH:mm") for at in chain.preview(100)]
        await chain.call("note")
    await clock.advance(elapsed)
    for text in BY_THE_CLOCK:
        await scheduler.update(text, timezone=zone)
    moved_at = len(runs)
    await clock.advance("33days" if "days" not in elapsed else "2days")
    assert {run.due.timezone_name for run in runs[moved_at:]} == {zone}
    for text, firings in expected.items():
        timer = await scheduler.get(text)
        seen = walls(run for run in runs if run.key == text) + (walls([timer]) if timer else [])
        assert seen == (firings[: len(seen)] if timer else firings), text


@pytest.mark.parametrize("zone", [WEST, EAST])
async def test_a_timer_that_counts_time_goes_on_as_it_was(scheduler, clock, runs, zone):
    texts = ["every 50min", "cron */20 * * * *", "after 2h", "after 1day", "every 1day"]
    for text in texts:
        await scheduler.parse(text).in_timezone("Europe/Paris").with_key(text).call("note")
    await clock.advance("61min")
    for text in texts:
        before, after = await scheduler.get(text), await scheduler.update(text, timezone=zone)
        assert after.preview(3) == before.preview(3), text
        assert after.expression.endswith(zone)


async def test_a_zone_can_be_changed_again_and_again(scheduler, clock, runs):
    await scheduler.cron("0 9 * * *").jitter("1min").with_key("bill").call("note")
    for zone in [WEST, EAST, "UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago"] * 3:
        await clock.advance("11h")
        await scheduler.update("bill", timezone=zone)
    assert walls(runs) == [f"01-{day:02} 09:00" for day in range(1, len(runs) + 1)]
    assert len(runs) >= 6


async def test_firings_that_a_failing_run_stands_for_stay_merged(scheduler, clock):
    dues = []
    scheduler.handler(name="bill")(lambda run: dues.append(run.due.day) or 1 / (len(dues) - 1))
    await scheduler.cron("0 9 * * *").with_key("bill").call("bill")
    await clock.jump("4days10h", raise_errors=False)
    assert walls([await scheduler.update("bill", timezone=WEST)]) == ["01-06 09:00"]
    await clock.advance("1day")
    assert dues == [1, 1]


async def test_update_takes_a_typed_context(scheduler, clock):
    seen = []

    @scheduler.handler
    async def bill(context: Plan):
        seen.append(context)

    await scheduler.after("1h").with_key("k").call(bill, Plan(Decimal("9.90")))
    assert (await scheduler.update("k", context=Plan(Decimal("99")))).context == {"price": "99"}
    await clock.advance("1h")
    assert seen == [Plan(Decimal("99"))]


async def test_a_backfill_and_a_lane_outlast_a_new_schedule(scheduler, clock, runs):
    daily = scheduler.at("2026-12-01 9am").every("1day").in_lane("l")
    await daily.with_key("k").call("note")
    await scheduler.pause("k")
    assert await scheduler.backfill("k", "2026-12-01", "2026-12-03 9am") == 3
    await scheduler.after("1h").reschedule("k")
    await scheduler.resume("k")
    await clock.advance("1day")
    assert walls(runs) == ["12-01 09:00", "12-02 09:00", "12-03 09:00", "01-01 01:00"]
    assert await scheduler.get("k") is None


AMENDMENTS = {
    "reschedule": lambda scheduler: scheduler.cron("0 17 2-31 * *").reschedule("bill"),
    "update": lambda scheduler: scheduler.update("bill", timezone=WEST),
}
amendments = pytest.mark.parametrize("amend", AMENDMENTS.values(), ids=AMENDMENTS)
NEXT = "2027-01-02T17:00:00+00:00"


async def next_due(scheduler):
    return (await scheduler.get("bill")).due.in_timezone("UTC").isoformat()


@amendments
@pytest.mark.parametrize("when", ["during", "after"])
@pytest.mark.parametrize("failures", [0, 1, 3])
async def test_a_firing_that_has_begun_goes_on(scheduler, clock, amend, when, failures):
    attempts = []

    @scheduler.handler(retries=2, backoff="10min")
    async def bill(run):
        attempts.append((run.id, run.attempt, clock.now()))
        if len(attempts) == 1 and when == "during":
            assert (await amend(scheduler)).state == "running"
            await amend(scheduler)
        if len(attempts) <= failures:
            raise ConnectionError

    await scheduler.cron("0 9 * * *").with_key("bill").call(bill)
    await clock.advance("9h1min", raise_errors=False)
    if when == "after":
        await amend(scheduler)
    await clock.advance("20h", raise_errors=False)

    ids, numbers, times = zip(*attempts, strict=True)
    assert (len(set(ids)), numbers) == (1, (1, 2, 3)[: failures + 1])
    assert all(at - times[0] >= timedelta(minutes=10) for at in times[1:])
    assert await next_due(scheduler) == NEXT
    assert [run.id for run in await scheduler.failures()] == [ids[0]] * (failures == 3)
    assert await scheduler.retry("bill") == (failures == 3)
    await clock.advance("1s")
    assert await scheduler.failures() == []


@amendments
async def test_failures_and_requested_runs_stay(scheduler, clock, amend):
    dues, is_broken = [], True

    @scheduler.handler(retries=0)
    async def bill(run):
        dues.append(run.due.in_timezone("UTC").format("MM-DD HH"))
        if is_broken:
            raise ConnectionError
        await amend(scheduler)  # Under each requested run, too.

    await scheduler.cron("0 9 * * *").with_key("bill").call(bill)
    await clock.advance("10h", raise_errors=False)
    [failure] = await scheduler.failures()
    await scheduler.stop()  # Or the requested runs would begin at once.
    await scheduler.trigger("bill")
    await scheduler.retry("bill", failure.id)
    is_broken = False
    await amend(scheduler)
    assert await scheduler.failures() == [failure]
    await scheduler.start()
    await clock.advance("1h")
    assert sorted(dues) == ["01-01 09", "01-01 09", "01-01 10"]
    assert (await scheduler.failures(), await next_due(scheduler)) == ([], NEXT)
    assert not await scheduler.retry("bill")


async def test_a_one_shot_can_put_itself_off_and_still_end_itself(scheduler, clock):
    hours = []

    @scheduler.handler
    async def snooze(run, unschedule):
        hours.append(run.due.hour)
        await scheduler.after("2h").reschedule(run.key)
        if len(hours) == 3:
            await unschedule()

    await scheduler.after("1h").call(snooze)
    await clock.advance("1day")
    assert (hours, await scheduler.timers()) == ([1, 3, 5], [])


@pytest.mark.parametrize("retries", [0, 5])
async def test_a_one_shot_that_failed_is_moved_and_runs_once(scheduler, clock, retries):
    hours = []
    scheduler.handler(name="once", retries=retries, backoff="1h")(
        lambda: hours.append(clock.now().hour) or 1 / (len(hours) - 1)
    )
    await scheduler.now().with_key("k").call("once")
    await clock.advance("1s", raise_errors=False)
    assert (await scheduler.after("5h").reschedule("k")).state == "scheduled"
    await clock.advance("1day")
    assert (hours, await scheduler.get("k")) == ([0, 5], None)


async def test_a_run_that_is_cut_off_under_a_new_schedule_is_made_again(url, open_scheduler):
    first, second, ids = open_scheduler(url), open_scheduler(url), []

    @first.handler(name="bill")
    async def hang(run):
        ids.append(run.id)
        await asyncio.Event().wait()

    second.handler(name="bill")(lambda run: ids.append(run.id))
    await first.now().with_key("bill").call("bill")
    await first.start()
    await until(lambda: ids)
    moved = await second.after("1day").reschedule("bill")
    await first.stop(grace="0s")
    await second.start()
    await until(lambda: second.history("bill", outcome="succeeded"))
    assert (ids, (await second.get("bill")).due) == ([ids[0]] * 2, moved.due)


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
async def test_an_old_snapshot_cannot_overlook_a_run(url, open_scheduler):
    scheduler, begun, release = open_scheduler(url), asyncio.Event(), asyncio.Event()

    @scheduler.handler
    async def bill():
        begun.set()
        await release.wait()

    await scheduler.now().every("1day").with_key("bill").call(bill)
    async with await psycopg.AsyncConnection.connect(url) as connection:
        await connection.set_isolation_level(psycopg.IsolationLevel.REPEATABLE_READ)
        await connection.execute("SELECT 1")
        await scheduler.start()
        await begun.wait()
        with pytest.raises(StoreError, match="could not serialize"):
            await scheduler.update("bill", timezone=WEST, connection=connection)
        await connection.rollback()
        assert await scheduler.update("bill", timezone=WEST, connection=connection)
    release.set()
    assert (await scheduler.wait("bill", timeout=30)).outcome == "succeeded"
