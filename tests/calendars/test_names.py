"""What a calendar's name stands for, wherever a chain can be used."""

import asyncio
import pickle
import threading
from datetime import date, timedelta

import holidays
import pytest

from fluentsched import ChainError, ParseError
from fluentsched.client import calendars, new_timers
from fluentsched.codec import holiday_codes


def days(firings):
    return [str(each.date())[5:] for each in firings]


def daily(scheduler, name):
    return scheduler.every("business day").at("9am").in_calendar(name)


@pytest.mark.parametrize(
    ("code", "reference"),
    [
        ("us", holidays.US),
        ("DE-by", lambda: holidays.DE(subdiv="BY")),
        ("NYSE", holidays.NYSE),
        ("CN", holidays.CN),  # Some weekend days are worked.
        ("AE", holidays.AE),  # Its weekend moved in 2022.
        ("SA", holidays.SA),  # And this one in the middle of 2013.
    ],
)
async def test_a_code_has_the_working_days_of_its_place(open_scheduler, tmp_path, code, reference):
    scheduler, place = open_scheduler(tmp_path / "none.db"), reference()
    span = (date(2012, 1, 1) + timedelta(number) for number in range(13 * 365))
    expected = [day for day in span if place.is_working_day(day)]
    firings = daily(scheduler, code).preview(len(expected), now="2012-01-01")
    assert [each.date() for each in firings] == expected
    assert not (tmp_path / "none.db").exists()


async def test_a_stored_calendar_serves_every_way_of_setting(scheduler, runs, clock):
    await scheduler.set_calendar("Acme", "US", closed=["2027-01-04", "jan/6"], opened="2027-01-02")
    chain, expected = daily(scheduler, "acme"), ["01-02", "01-05", "01-07"]
    timer = await chain.with_key("one").call("note")
    await scheduler.call_many([(chain.with_key("many"), "note", None)])

    @chain
    def declared(run):
        runs.append(run)

    assert days(chain.preview(3)) == days(timer.preview(3)) == expected
    assert [days(each.preview(3)) for each in await scheduler.timers()] == [expected] * 3
    assert "2027-01-05" in chain._repr_html_()
    assert "2027-01-04" not in chain._repr_html_()
    assert pickle.loads(pickle.dumps(timer)).preview(3) == [timer.due]
    await clock.advance("7days")
    assert days(run.due for run in runs) == sorted(expected * 3)


async def test_calendars_are_listed_as_set_calendar_takes_them(scheduler):
    await scheduler.set_calendar("gulf", closed=[date(2027, 3, 1), "dec/25"], weekend="Fri, Sat")
    [(name, calendar)] = (await scheduler.calendars()).items()
    assert (name, calendar.base, calendar.weekend) == ("gulf", None, "fri,sat")
    assert calendar.closed == ("2027-03-01", "december 25")
    assert await scheduler.set_calendar(**vars(calendar)) == calendar
    assert days(daily(scheduler, "gulf").preview(2)) == ["01-03", "01-04"]


async def test_an_unknown_name_is_refused_with_the_nearest(scheduler):
    await scheduler.set_calendar("acme")
    for name, nearest in ("acne", "'acme'"), ("DE-BYY", "'DE-BY'"), ("germany", "'DE'"):
        with pytest.raises(ChainError, match=f"did you mean {nearest}"):
            daily(scheduler, name).preview()
        with pytest.raises(ChainError, match=f"did you mean {nearest}"):
            await daily(scheduler, name).call("note")
    with pytest.raises(ChainError, match=r"item 0: there is no calendar .* Nothing was stored"):
        await scheduler.call_many([(daily(scheduler, "acne"), "note", None)])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weekend": "mon-sun"}, "no open day"),
        ({"closed": "weekday"}, "no open day"),
        ({"weekend": "dec/25"}, "days of the week"),
        ({"base": "NYSX"}, "did you mean .*'NYSE'"),
        ({"closed": ["2027-02-30"]}, "^closed: "),
        ({"opened": (date.fromordinal(n) for n in range(1, 10**6))}, "at most 5,000"),
        ({"closed": holidays.US()}, "years"),
    ],
)
async def test_a_bad_calendar_changes_nothing(open_scheduler, sqlite_url, arguments, message):
    scheduler = open_scheduler(sqlite_url)
    before = await scheduler.set_calendar("acme", closed="dec/25")
    with pytest.raises((ChainError, ParseError), match=message):
        await scheduler.set_calendar("acme", **arguments)
    assert await scheduler.calendars() == {"acme": before}


async def test_a_calendar_is_kept_while_a_timer_names_it(scheduler, clock):
    scheduler.handler(name="fail", retries=0)(lambda: 1 / 0)
    await scheduler.set_calendar("acme")
    await scheduler.set_calendar("ac")
    await scheduler.after("1h").only("business day").in_calendar("acme").with_key("k").call("fail")
    assert await scheduler.delete_calendar("ac")
    for _ in "waiting", "failed":
        with pytest.raises(ChainError, match="in use, as by the timer 'k'"):
            await scheduler.delete_calendar("acme")
        await clock.advance("1h", raise_errors=False)
    await scheduler.unschedule("k")
    assert [await scheduler.delete_calendar("acme") for _ in range(2)] == [True, False]


async def test_a_declaration_waits_for_its_calendar(scheduler, clock, caplog):
    dues = []
    daily(scheduler, "later")(scheduler.handler(name="declared")(lambda run: dues.append(run.due)))
    await clock.advance("1h")
    assert "no calendar named 'later'" in caplog.text
    assert "declared' waits for its calendar" in caplog.text
    await scheduler.set_calendar("later", closed="2027-01-01")
    await clock.advance("4days")
    assert days(dues) == ["01-04"]


async def test_the_loop_looks_up_no_calendar(scheduler, runs, clock, monkeypatch):
    threads, look_up = set(), calendars.look_up

    def spy(*arguments):
        threads.add(threading.current_thread())
        return look_up(*arguments)

    monkeypatch.setattr(calendars, "look_up", spy)
    await daily(scheduler, "FR").call("note")
    await clock.advance("5days")
    assert len(runs) == 2
    assert threads
    assert threading.current_thread() not in threads


async def test_a_call_that_reads_a_calendar_is_not_overtaken(scheduler, runs):
    await asyncio.gather(
        daily(scheduler, "US").with_key("k").call("note"), scheduler.unschedule("k")
    )
    assert await scheduler.get("k") is None


async def test_a_calendar_set_in_the_middle_of_a_call_is_followed(
    open_scheduler, url, clock, monkeypatch
):
    ours, theirs = open_scheduler(url, clock=clock), open_scheduler(url, clock=clock)
    await ours.set_calendar("acme")

    async def overtaken(*arguments):
        found = await calendars.for_setting(*arguments)
        await theirs.set_calendar("acme", closed="2027-01-01")
        return found

    monkeypatch.setattr(new_timers, "for_setting", overtaken)
    assert days([(await daily(ours, "acme").call("note")).due]) == ["01-04"]


def test_years_known_in_part_give_no_warning(recwarn):
    assert holiday_codes.Holidays("IN").holidays(2040).closed
    assert not recwarn
