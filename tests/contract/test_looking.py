"""What someone on call asks of a store: which runs, which handler, which key, and what is stuck."""

import asyncio
from datetime import date, timedelta

import pytest

from fluentsched import ChainError, ParseError
from fluentsched.stores import listing
from tests.promises.processes import Processes
from tests.waiting import until


def keys(items):
    return [item.key for item in items]


async def test_history_has_a_range(scheduler, clock, runs):
    await scheduler.every("12h").call("note")
    await clock.advance("3days")

    async def ended(**bounds):
        return [run.finished.format("D HH") for run in await scheduler.history(**bounds)]

    assert await ended(since="2027-01-03 12:00") == ["4 00", "3 12"]
    assert await ended(until="2027-01-02 00:00") == ["2 00", "1 12"]
    assert await ended(since="2027-01-02", until=date(2027, 1, 2)) == ["2 12", "2 00"]
    assert await ended(since=clock.now().in_timezone("Asia/Tokyo"), until=clock.now()) == ["4 00"]
    [first] = await scheduler.history(until="2027-01-02", limit=1)
    assert await ended(until="2027-01-02", after=first) == ["2 00", "1 12"]
    with pytest.raises(ChainError, match="is later than until"):
        await ended(since="2027-01-03", until="2027-01-02")
    with pytest.raises(ParseError, match="with its year"):
        await ended(since="3pm")


async def test_history_takes_several_outcomes(scheduler, clock, runs):
    scheduler.handler(name="fail", retries=0)(lambda: 1 / 0)

    @scheduler.handler(retries=0, timeout="10ms")
    async def hang():
        await asyncio.Event().wait()

    for seconds, name in enumerate(["fail", "note", "hang"], start=1):
        await scheduler.after(f"{seconds}s").with_key(name).call(name)
    await clock.advance("1min", raise_errors=False)
    assert keys(await scheduler.history(outcome=("failed", "timed_out", "lost"))) == [
        "hang",
        "fail",
    ]
    assert keys(await scheduler.history(outcome={"succeeded", "failed"})) == ["note", "fail"]
    for bad in [], ["failed", "broken"], 3:
        with pytest.raises(ChainError, match="outcome is one of"):
            await scheduler.history(outcome=bad)


async def test_handlers_are_tallied_for_the_last_hour_or_day(scheduler, clock):
    for name, delay in {"old": "1h", "today": "40h", "recent": "47h30min"}.items():
        scheduler.handler(name=name)(lambda: None)
        await scheduler.after(delay).call(name)
    await clock.advance("48h")
    for last, names in {None: "old recent today", "day": "recent today", "hour": "recent"}.items():
        tallies = await scheduler.tallies(last=last)
        assert {t.handler: t.runs["succeeded"] for t in tallies} == dict.fromkeys(names.split(), 1)
    with pytest.raises(ChainError, match="last is one of 'hour', 'day'"):
        await scheduler.tallies(last="week")
    with pytest.raises(ChainError, match="a span of its own"):
        await scheduler.tallies("minute", last="day")


async def test_any_part_of_a_key_is_found_literally(scheduler):
    names = ["invoice:customer-4217", "4217", "100%", "a_b", "axb", "a\\b", "hi!", "Éa 'x'", "A  b"]
    for hours, name in enumerate(names, start=1):
        await scheduler.after(f"{hours}h").with_key(name).call("note")
    await scheduler.subscribe().with_key("on:4217").call("other")

    async def found(part, **filters):
        page = await scheduler.timers(contains=part, **filters)
        assert page.stopped_at is None
        return keys(page)

    assert await found("4217") == ["invoice:customer-4217", "4217", "on:4217"]
    assert await found("4217", limit=1) == await found("CUSTOMER") == ["invoice:customer-4217"]
    assert await found("4217", handler="other") == await found("4217", prefix="on") == ["on:4217"]
    assert await found("4217", kind="timer", after=await scheduler.get(names[0])) == ["4217"]
    assert await found("4217", state="paused") == await found("4217", limit=0) == []
    for part in "%", "_", "\\", "!", "É", "'", "  ":
        assert await found(part) == [name for name in names if part in name]
    assert len(await found("")) == 10
    with pytest.raises(ChainError, match="is a string"):
        await found(4217)


async def test_a_search_that_is_cut_short_says_so_and_goes_on(scheduler, monkeypatch):
    monkeypatch.setattr(listing, "SEARCH_SECONDS", -1)
    monkeypatch.setattr(listing, "SEARCH_STEP", 7)
    await scheduler.call_many(
        (scheduler.after(f"{n % 3 + 1}h").with_key(f"user:{n}"), "note", None) for n in range(50)
    )
    pages = [await scheduler.timers(contains="4")]
    while pages[-1].stopped_at:
        pages.append(await scheduler.timers(contains="4", after=pages[-1].stopped_at))
    assert len(pages) == 8
    everything = keys(await scheduler.timers())
    assert [key for page in pages for key in keys(page)] == [k for k in everything if "4" in k]


async def test_health_names_the_runs_that_hold_up_their_timers(scheduler, clock):
    begun, release = [], asyncio.Event()

    @scheduler.handler
    async def hang(run, events=None):
        begun.append(run)
        await release.wait()

    await scheduler.every("2s").with_key("tick").call(hang)
    await scheduler.every("2s").with_key("paused").call(hang)
    await scheduler.after("2s").with_key("once").call(hang)
    for key, interval in {"daily": "1day", "triggered": "10min"}.items():
        await scheduler.every(interval).with_key(key).call(hang)
    await scheduler.subscribe().with_key("events").call(hang)
    clock.instant += 2_000_000
    await scheduler.trigger("daily")
    await scheduler.trigger("triggered")
    await scheduler.publish("first")
    running = asyncio.create_task(clock.advance("0s"))
    await until(lambda: len(begun) == 6)
    assert (await scheduler.health()).stalls == ()

    await scheduler.pause("paused")
    await scheduler.publish("second")
    clock.instant += 3_600_000_000
    stalls = (await scheduler.health()).stalls
    late = [(stall.run.key, stall.late.total_seconds()) for stall in stalls]
    assert late == [("events", 3_599), ("tick", 3_598), ("triggered", 3_002)]
    assert stalls[1].run.id == next(run.id for run in begun if run.key == "tick")
    assert stalls[1].run.started == clock.now() - timedelta(hours=1)
    assert not any(stall.abandoned for stall in stalls)
    release.set()
    await running
    assert (await scheduler.health()).stalls == ()


@pytest.mark.slow
async def test_health_tells_a_dead_worker_from_a_busy_one(url, open_scheduler, tmp_path):
    scheduler, processes = open_scheduler(url), Processes(url, tmp_path / "journal")
    await scheduler.now().with_key("held").call("work", 600)
    try:
        worker = processes.start("serve", lease="4s")
        await until(lambda: processes.entries("began"))
        health = await scheduler.health()
        assert (health.stalls, health.workers[0].silent) == ((), False)
        worker.kill()
    finally:
        processes.close()

    async def stalled():
        health = await scheduler.health()
        return health.stalls and health

    health = await until(stalled)
    [stall], [dead] = health.stalls, health.workers
    assert (stall.run.key, stall.abandoned, stall.late) == ("held", True, timedelta())
    assert (dead.id, dead.silent) == (stall.run.worker, True)


async def test_a_run_after_a_pause_is_not_tallied_as_late(scheduler, clock):
    scheduler.handler(name="take")(lambda events: None)
    await scheduler.every("1h").with_key("timer").call("take")
    await scheduler.subscribe().with_key("events").call("take")
    await asyncio.gather(*map(scheduler.pause, ["timer", "events"]))
    await scheduler.publish("order")
    await clock.advance("1day")
    await asyncio.gather(*map(scheduler.resume, ["timer", "events"]))
    await clock.advance("0s")
    [tally] = await scheduler.tallies()
    assert (tally.runs["succeeded"], tally.lateness.total) == (2, 0)


@pytest.mark.parametrize("kind", ["timer", "subscription", "batch"])
async def test_a_pause_is_not_lateness(kind, url, open_scheduler, clock):
    scheduler = open_scheduler(url, clock=clock)
    scheduler.handler(name="fail")(lambda events=None: 1 / 0)
    chain = scheduler.every("1h") if kind == "timer" else scheduler.subscribe()
    await chain.with_key("held").call("fail")
    await scheduler.publish("order")
    if kind == "batch":
        async with scheduler:
            await clock.advance("0s", raise_errors=False)
    await scheduler.pause("held")
    await clock.advance("1day")
    await scheduler.resume("held")
    assert (await scheduler.health()).late == timedelta()

    await clock.advance("5min")
    await scheduler.resume("held")  # It is not paused, so this excuses nothing.
    await scheduler.after("1min").call("fail")
    await clock.advance("2min")
    assert (await scheduler.health()).late == timedelta(minutes=7)
    await scheduler.at(clock.now() - timedelta(hours=1)).call("fail")
    assert (await scheduler.health()).late == timedelta(hours=1)
