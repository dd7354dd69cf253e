"""Text that a release stored keeps its meaning, though today it is read otherwise or refused."""

import io
import json

import pytest

from fluentsched.testing import FakeClock
from tests.release.pins import STORES, load_store
from tests.sql import execute

SET_AT, SET_AT_MICROS = "2027-04-01T00:00:00+00:00", 1_806_537_600_000_000
WEEK_20 = "rrule DTSTART:20270517T090000 RRULE:FREQ=YEARLY;BYWEEKNO=20"
# These are the firings that the releases gave each text, when it was set then.
STORED = {
    "on 2027-01-15 every 1month times 4": "04-15 05-15 06-15 07-15",
    "at 00:10 every 1day minus 10min": "04-01 04-02 04-02 04-03",
    "every 31st": "05-31 07-31 08-31 10-31",
    "every 31st roll preceding": "05-31 07-30 08-31 10-29",
    "every 2months on 31st day of the month": "05-31 07-31 01-31 03-31",
    "every 2nd friday": "04-09 05-14 06-11 07-09",
    "every saturday in calendar US": "04-03 04-10 04-17 04-24",
    "cron 30 0 8 1 * SAT": "04-01 04-03 04-10 04-17",
    WEEK_20: "05-17 05-18 05-19 05-20",
}


@pytest.fixture
def scheduler(open_scheduler, empty_url):
    return open_scheduler(empty_url, clock=FakeClock(SET_AT), timezone="UTC")


async def upcoming(scheduler, key):
    return " ".join(f"{due:%m-%d}" for due in (await scheduler.get(key)).preview(4))


async def exported_and_restored(scheduler):
    await scheduler.export(file := io.StringIO())
    await scheduler.restore(file.getvalue().splitlines())


async def test_old_export_lines_keep_their_firings_through_another_export(scheduler):
    old = {"handler": "note", "timezone": "UTC", "set_at": SET_AT, "generation": "0" * 16}
    await scheduler.restore(json.dumps(old | {"key": it, "expression": it}) for it in STORED)
    await scheduler.parse(WEEK_20).with_key("new").call("note")
    for _ in range(2):
        assert {text: await upcoming(scheduler, text) for text in STORED} == STORED
        assert await upcoming(scheduler, "new") == "05-17 05-15 05-14 05-13"
        await exported_and_restored(scheduler)


async def test_an_old_plan_that_is_set_again_keeps_its_count(scheduler):
    text = next(iter(STORED))
    old = {"key": "k", "handler": "note", "expression": text, "generation": "0" * 16}
    await scheduler.restore([json.dumps(old)])
    await scheduler.parse(text).with_key("k").call("note")
    assert await upcoming(scheduler, "k") == STORED[text]


@pytest.mark.parametrize("pin", STORES)
async def test_the_upgrade_spells_out_whole_weeks(pin, empty_url, scheduler):
    load_store(pin, empty_url)
    due = SET_AT_MICROS + (46 * 24 + 9) * 3_600_000_000
    execute(
        empty_url,
        f"""UPDATE fluentsched_timers SET expression = '{WEEK_20}', zone = 'UTC',
        anchor = {SET_AT_MICROS}, due = {due}, run_at = {due} WHERE key = 'cron'""",
    )
    assert await upcoming(scheduler, "cron") == STORED[WEEK_20]
