"""Waiting firings follow a calendar that is set again, by this process or another."""

import asyncio
import io
import sqlite3
from contextlib import closing
from functools import partial

import psycopg
import pytest

from fluentsched.codec import calendars, holiday_codes
from fluentsched.stores.calendars import put
from fluentsched.stores.rows import StoredCalendar

DAILY = "every business day at 9am"


def days(firings):
    return [str(each.date())[5:] for each in firings]


@pytest.fixture
async def office(open_scheduler, url, clock):
    """Another process, which keeps the calendar. Today is Friday, January 1."""
    office = open_scheduler(url, clock=clock)
    await office.set_calendar("acme")
    return office


def acme(scheduler, text):
    return scheduler.parse(text).in_calendar("acme").with_key("k")


def close_and_move_nothing(office, day):
    """As a setter that dies after its first commit."""
    calendar = StoredCalendar(*calendars.define("acme", None, day, (), None))
    office._client.store.perform("many", partial(put, calendar))


async def due(scheduler):
    return days([(await scheduler.get("k")).due])[0]


@pytest.mark.parametrize(
    "text",
    [
        DAILY,
        "after 25 business days",
        "every 3rd business day at 9am",
        "every 15th at 6pm roll following",
        "every 1month minus 1day at 6pm roll preceding",
        "every 1day at 9am roll modified following",
        "every 3h between 9:30am and 4pm only business day",
        f"{DAILY} times 30",
    ],
)
async def test_the_worker_fires_what_preview_lists(office, scheduler, runs, clock, text):
    chain, set_at = acme(scheduler, text).in_timezone("America/New_York"), clock.now()
    await office.set_calendar("acme", "US")
    await chain.call("note")
    await clock.advance("9days")
    await scheduler.stop()
    await scheduler.start()
    await clock.advance("2days")
    await office.set_calendar(
        "acme", "US", ["2027-01-15", "2027-01-29", "2027-02-02"], "2027-01-23"
    )
    await clock.advance("40days")
    listed = [each for each in chain.preview(200, now=set_at) if each <= clock.now()]
    assert [run.due for run in runs] == listed != []


async def test_it_has_moved_when_set_calendar_returns(office):
    await acme(office, "after 2 business days").jitter("1h").call("note")
    await office.pause("k")
    await office.set_calendar("acme", closed="2027-01-04")
    assert await due(office) == "01-06"
    await office.set_calendar("acme")
    assert await due(office) == "01-05"
    assert (await office.get("k")).paused


async def test_one_that_is_put_in_the_past_runs_now_and_once(office, scheduler, runs, clock):
    await acme(scheduler, "every 5th at 9am roll preceding").if_missed("skip").call("note")
    await clock.advance("3days 12h")
    await office.set_calendar("acme", closed="2027-01-05")
    await clock.advance("1s")
    assert days(run.due for run in runs) == ["01-04"]
    await office.set_calendar("acme")
    await clock.advance("5days")
    assert (len(runs), await due(office)) == (1, "02-05")


async def test_a_first_firing_that_is_put_before_its_setting_runs(office, scheduler, runs, clock):
    await clock.advance("2days")
    await acme(scheduler, "every 2nd at 9am roll following").call("note")
    await office.set_calendar("acme", opened="2027-01-02")
    await clock.advance("5days")
    assert (days(run.due for run in runs), await due(office)) == (["01-02"], "02-02")


async def test_times_gives_its_number_of_runs(office, scheduler, runs, clock):
    await acme(scheduler, f"{DAILY} times 4").call("note")
    await clock.advance("4days")
    await office.set_calendar("acme", closed=["2027-01-01", "2027-01-05"])
    await clock.advance("20days")
    assert days(run.due for run in runs) == ["01-01", "01-04", "01-06", "01-07"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("every 2nd at 9am roll following times 2", ["01-02", "02-02"]),
        ("every 2nd business day at 9am times 2", ["01-02", "02-02"]),
        ("every 2nd at 9am roll following until 2027-01-20", ["01-02"]),
        ("every 2nd at 9am and 5pm roll following times 3", ["01-02", "01-02", "02-02"]),
        ("on 2nd business day at 9am", ["01-02"]),
    ],
)
async def test_what_is_put_before_its_setting_counts_once(
    office, scheduler, runs, clock, text, expected
):
    await clock.advance("2days")
    await acme(scheduler, text).if_missed("all").call("note")
    await office.set_calendar("acme", opened="2027-01-02")
    await clock.advance("70days")
    assert days(run.due for run in runs) == expected
    assert await office.get("k") is None


@pytest.mark.parametrize("found_by", ["its setter", "a claim"])
async def test_a_series_with_no_firing_left_fails(office, scheduler, runs, clock, found_by):
    await acme(scheduler, f"{DAILY} until 2027-01-01").call("note")
    await clock.advance("1h")
    if found_by == "its setter":
        await office.set_calendar("acme", closed="2027-01-01")
    else:
        close_and_move_nothing(office, "2027-01-01")
        clock.instant += 9 * 3600 * 10**6
        await clock.followers[0].catch_up()
    [failure] = await office.failures()
    assert (runs, (await office.get("k")).state) == ([], "failed")
    assert "left it no firing" in failure.error

    await office.retry("k")
    await clock.advance("1min")
    assert days(run.due for run in runs) == ["01-01"]
    assert (await office.get("k"), await office.failures()) == (None, [])


async def test_a_lane_takes_its_new_order(office, scheduler, runs, clock):
    await acme(scheduler, "after 1 business day").in_lane("l").call("note")
    await scheduler.after("4days").with_key("plain").in_lane("l").call("note")
    await clock.advance("1h")
    await office.set_calendar("acme", closed=["2027-01-04", "2027-01-05"])
    await clock.advance("4days")
    assert [run.key for run in runs] == ["plain"]


async def test_a_run_under_way_and_its_retry_keep_their_firing(office, scheduler, clock):
    runs = []

    @scheduler.handler(backoff="1min")
    async def close(run):
        runs.append((run.id, run.attempt))
        await office.set_calendar("acme", closed=f"2027(1/1-{3 + run.attempt})")
        assert run.attempt == 2

    await acme(scheduler, DAILY).call(close)
    await clock.advance("10h", raise_errors=False)
    assert runs == [(runs[0][0], 1), (runs[0][0], 2)]
    assert await due(office) == "01-06"


async def test_a_claim_sees_a_change_whose_setter_died(office, scheduler, runs, clock):
    await acme(scheduler, DAILY).call("note")
    await clock.advance("1h")
    close_and_move_nothing(office, "2027-01-01")
    clock.instant += 9 * 3600 * 10**6  # With no round of upkeep in between.
    await clock.followers[0].catch_up()
    assert (runs, await due(office)) == ([], "01-04")


async def test_it_waits_for_a_transaction_that_sets_a_timer(office, url):
    is_postgres = url.startswith("postgresql:")
    with closing(psycopg.connect(url) if is_postgres else sqlite3.connect(url)) as connection:
        await acme(office, DAILY).call("note", connection=connection)
        setting = asyncio.create_task(office.set_calendar("acme", closed="2027-01-01"))
        await asyncio.wait([setting], timeout=0.1)
        connection.commit()
        await setting
    assert await due(office) == "01-04"


async def test_a_worker_without_holidays_leaves_the_firing(scheduler, runs, clock, monkeypatch):
    await scheduler.parse(DAILY).in_calendar("US").with_key("k").if_missed("skip").call("note")
    with monkeypatch.context() as patch:
        patch.setattr(holiday_codes, "is_installed", lambda: False)
        patch.setattr(holiday_codes, "_entities", dict)
        await clock.advance("3days 9h 5min")
    assert runs == []
    assert "fluentsched[holidays]" in (await scheduler.get("k")).error
    await clock.advance("1h")
    assert (days(run.due for run in runs), await due(scheduler)) == (["01-04"], "01-05")


async def test_an_export_takes_calendars_and_places(office, scheduler, runs, clock, open_scheduler):
    await office.set_calendar("acme", "US", closed=["2027-01-05", "dec/24"], weekend="sunday")
    await acme(scheduler, DAILY).call("note")
    await clock.advance("4days")
    assert await office.export(file := io.StringIO()) == 2
    other = open_scheduler(":memory:", clock=clock)
    assert await other.restore(file.getvalue().splitlines()) == 2
    assert await other.calendars() == await office.calendars()
    assert await due(other) == "01-06"
    await other.set_calendar("acme")
    assert await due(other) == "01-05"
