"""A new zone repeats and drops no firing, and new rules that move nothing change nothing."""

import json
import random
from collections import defaultdict
from contextlib import suppress

import pytest

from fluentsched.errors import NeverFires
from fluentsched.testing import FakeClock

ZONES = [
    "UTC",
    "America/New_York",
    "Europe/Paris",
    "Asia/Tokyo",
    "Asia/Kolkata",
    "Pacific/Kiritimati",
    "Pacific/Pago_Pago",
]
# It is 04:00 on Sunday the 3rd and 07:00 on Saturday the 2nd, which both roll to Monday.
OVERTAKING = "rrule DTSTART:20270102T070000 FREQ=HOURLY;INTERVAL=21 roll following"


@pytest.fixture
def start(open_scheduler):
    """Gives a started scheduler, its clock, and each key's runs."""

    async def start(now):
        clock, runs = FakeClock(now), defaultdict(list)
        scheduler = open_scheduler(":memory:", clock=clock)

        @scheduler.handler(name="note")
        async def note(run):
            runs[run.key].append(run.due)

        await scheduler.start()
        return scheduler, clock, runs

    return start


def walls(firings):
    return [each.format("MM-DD HH:mm") for each in firings]


async def set_each(scheduler, texts, zone):
    """What each timer that ever fires is to fire."""
    expected = {}
    for text in texts:
        with suppress(NeverFires):
            chain = scheduler.parse(text).in_timezone(zone).if_missed("all").with_key(text)
            expected[text] = chain.preview(200)
            await chain.call("note")
    return expected


@pytest.mark.parametrize(
    ("zone", "elapsed", "hours"),
    [
        ("America/New_York", "3h10min", [9, 15, 16, 17, 18]),
        ("America/New_York", "6h10min", [9, 10, 11, 12, 18]),
        ("Asia/Tokyo", "2h30min", [9, 10, 11, 12, 13]),
        ("Europe/Paris", "3h10min", [9, 10, 11, 12, 13]),
    ],
)
async def test_an_hourly_timer_keeps_its_count(start, zone, elapsed, hours):
    scheduler, clock, runs = await start("2027-01-12T06:00Z")
    await scheduler.at("9am").every("1h").times(5).with_key("k").call("note")
    await clock.advance(elapsed)
    await scheduler.update("k", timezone=zone)
    await clock.advance("10days")
    assert [due.in_timezone("UTC").hour for due in runs["k"]] == hours


BY_THE_CLOCK = [
    "at 9am every 5h",
    "at 9am every 1day",
    "on wednesday at 11pm every 7h",
    "on 2027-01-13 at 1am every 90min",
    "tomorrow at 9am every 6h excluding thursday",
    "every weekday at 9am and 5pm",
    "every 2h between 9am and 5pm",
    "cron 0 9-11 * * *",
    "after 1day at 9am every 8h",
    "rrule FREQ=HOURLY;INTERVAL=7",
    "rrule DTSTART:20270112T070000 FREQ=HOURLY;INTERVAL=21 roll following",
]
LOCAL_ENDS = ["times 1", "times 4", "times 9", "until 5pm", "until friday", "until 2027-01-19 3am"]
BY_COUNT = [
    "at 9am every 1h times {n}",
    "at 9am every 45min times {n} until 2027-02-01",
    "on 2027-01-13 at 2am every 1h times {n}",
    "at 9am every 1h only weekdays times {n}",
    "cron 0 * * * * times {n}",
    "now cron 30 * * * * times {n}",
    "cron 0 * 13,14,15,16 * * times {n}",
    "every 5h excluding wednesday times {n}",
    "every 1day times 3",
    "on 2027-01-13T09:00Z every weekday times 4",
    "on 2027-01-13T09:00Z cron 0 9-11 * * * times 7",
    "after 1h rrule FREQ=HOURLY;COUNT={n}",
    "rrule DTSTART:20270113T090000 FREQ=HOURLY;COUNT={n}",
    "at 9am every 1h until 5pm",
    "on 2027-01-13 at 9am every 30min until 2027-01-13 8pm",
]


@pytest.mark.parametrize("seed", range(4))
async def test_no_change_of_zone_repeats_or_drops_a_firing(start, seed):
    rng = random.Random(seed)
    scheduler, clock, runs = await start(f"2027-01-12T{rng.randrange(24):02}:20Z")
    local = [f"{text} {rng.choice(LOCAL_ENDS)}" for text in BY_THE_CLOCK]
    counted = [text.format(n=rng.choice([1, 5, 30])) for text in BY_COUNT]
    zones = [rng.choice(ZONES) for _ in range(rng.randint(2, 4))]
    expected = await set_each(scheduler, local + counted, zones[0])
    for zone in zones[1:]:
        await clock.advance(f"{rng.randrange(1, rng.choice([200, 1_500, 4_000]))}min")
        for text in expected:
            await scheduler.update(text, timezone=zone)
    await clock.advance("20days")

    assert await scheduler.timers() == []
    for text, firings in expected.items():
        assert len(runs[text]) == len(firings), (text, zones)
        if text in local:
            assert walls(runs[text]) == walls(firings), (text, zones)


@pytest.mark.parametrize("end", ["times 1", "until 2027-01-12 10am"])
@pytest.mark.parametrize("zones", [ZONES[:2], ZONES[3::-3], ZONES[:4:3]])
async def test_a_last_firing_that_waits_for_a_retry_stays_the_last(start, end, zones):
    scheduler, clock, _ = await start("2027-01-11T20:00Z")
    attempts = []

    @scheduler.handler(backoff="10min")
    async def bill(run):
        attempts.append(run.attempt)
        if len(attempts) == 1:
            await scheduler.update("k", timezone=zones[1])
            raise OSError

    await scheduler.parse(f"at 9am every 1day {end} in {zones[0]}").with_key("k").call(bill)
    await clock.advance("5days", raise_errors=False)
    assert (attempts, await scheduler.get("k")) == ([1, 2], None)


async def test_until_stays_on_its_day(start):
    scheduler, clock, runs = await start("2027-01-12T16:00Z")
    await scheduler.parse("every 2h until 11pm").with_key("k").call("note")
    await scheduler.update("k", timezone="America/New_York")
    await scheduler.update("k", timezone="Asia/Tokyo")
    await clock.advance("3days")
    # There it has passed, and only the firing that was waiting still runs.
    assert walls(runs["k"]) == ["01-13 03:00"]


async def test_a_firing_from_an_instant_keeps_its_day(start):
    scheduler, clock, runs = await start("2027-01-12T06:00Z")
    await scheduler.parse("on 2027-01-12T09:00Z every weekday").with_key("k").call("note")
    await clock.advance("1day")
    await scheduler.update("k", timezone="America/New_York")
    await clock.advance("2days")
    assert walls(runs["k"]) == ["01-12 09:00", "01-13 04:00", "01-14 04:00"]


async def test_an_unrelated_change_keeps_a_firing_that_was_overtaken(start):
    scheduler, clock, runs = await start("2027-01-01T00:00Z")
    await scheduler.set_calendar("acme")
    await scheduler.parse(OVERTAKING).in_calendar("acme").with_key("k").call("note")
    await clock.advance("3days 5h")
    await scheduler.set_calendar("acme", closed="2030-07-02")
    await clock.advance("3h")
    assert walls(runs["k"]) == ["01-04 01:00", "01-04 04:00", "01-04 07:00"]


async def test_one_that_was_overtaken_moves_with_its_day(start):
    scheduler, clock, runs = await start("2027-01-01T00:00Z")
    await scheduler.set_calendar("acme")
    text = OVERTAKING.replace("21", "21;COUNT=2")
    await scheduler.parse(text).in_calendar("acme").with_key("k").call("note")
    await clock.advance("3days 5h")
    await scheduler.set_calendar("acme", closed="2027-01-04")
    await clock.advance("3days")
    assert walls(runs["k"]) == ["01-04 04:00", "01-05 07:00"]


async def test_a_due_time_that_was_set_by_hand_outlasts_many_changes(start):
    scheduler, clock, runs = await start("2027-01-04T00:00Z")
    await scheduler.set_calendar("acme")
    line = {"key": "k", "handler": "note", "due": "2027-01-04T17:07:00Z"}
    await scheduler.restore(
        [json.dumps(line | {"expression": "every business day at 9am in calendar acme"})]
    )
    for year in 2030, 2031, 2032:
        await scheduler.set_calendar("acme", closed=f"{year}-07-02")
    await clock.advance("2days")
    assert walls(runs["k"]) == ["01-04 17:07", "01-05 09:00"]


REORDERED = [
    "rrule FREQ=HOURLY;INTERVAL=21 roll following",
    "rrule FREQ=HOURLY;INTERVAL=17 roll preceding",
    "rrule FREQ=HOURLY;INTERVAL=13 roll modified following",
    "rrule FREQ=HOURLY;INTERVAL=19 plus 1 business day",
    "rrule FREQ=HOURLY;INTERVAL=11 minus 1month only business day",
    "rrule FREQ=HOURLY;INTERVAL=23 roll following excluding tuesday",
    "rrule FREQ=DAILY;BYHOUR=2,3;BYMINUTE=10,30;BYSETPOS=2,3 only weekend, business day",
    "every 1day at 2:30am and 3:10am only weekend, business day",
    "every 1day at 9am and 5pm roll modified preceding",
    "now every business day",
    "every 5h only business day",
]


@pytest.mark.parametrize("seed", range(3))
async def test_a_calendar_that_moves_nothing_changes_no_firing(start, seed):
    rng = random.Random(seed)
    day = rng.choice(["01-29", "02-26", "02-27", "03-01", "03-13", "03-14"])
    now, zone = f"2027-{day}T{rng.randrange(24):02}:00Z", rng.choice(ZONES[:2])
    ends = ["", " times 7", " until 2027-03-16"]
    texts = [f"{text}{rng.choice(ends)} in calendar acme" for text in REORDERED]
    texts += [f"{text} {rng.choice(LOCAL_ENDS)} in calendar acme" for text in BY_THE_CLOCK]
    texts += [f"{text.format(n=9)} in calendar acme" for text in rng.sample(BY_COUNT, 5)]
    # A chain must use its calendar, and no month has a 31st business day.
    texts = [f"{text} excluding 31st business day" for text in texts]
    waits = [rng.randrange(1, 600) for _ in range(20)]
    new_zones = {rng.randrange(40): rng.choice(ZONES) for _ in range(2)}

    async def fired(*, is_changed):
        scheduler, clock, runs = await start(now)
        years = iter(range(2030, 9999))

        async def change():
            if is_changed:
                await scheduler.set_calendar("acme", closed=f"{next(years)}-07-02")

        @scheduler.handler
        async def meddle(run):
            runs[run.key].append(run.due)
            await change()

        await scheduler.set_calendar("acme")
        keys = await set_each(scheduler, texts, zone)
        await scheduler.parse(texts[seed % 4]).if_missed("all").with_key("m").call(meddle)
        for step, minutes in enumerate(waits):
            await change()
            await clock.advance(f"{minutes}min")
            for key in keys if step in new_zones else ():
                await scheduler.update(key, timezone=new_zones[step])
        await clock.advance("1h")
        for timer in await scheduler.timers():
            runs[timer.key].append((timer.state, timer.due))
        return runs

    changed, plain = await fired(is_changed=True), await fired(is_changed=False)
    for key in sorted({*changed, *plain}):
        assert changed[key] == plain[key], (key, now, zone, new_zones)
