from datetime import date, timedelta
from itertools import count

import holidays
import pytest

from fluentsched.errors import ChainError, NeverFires
from fluentsched.syntax import read_expression, read_instant, write_expression
from fluentsched.timemath import series, to_datetime
from fluentsched.timemath.duration import DAY, SECOND
from tests.cases.driver import build, walk

ZONE = "America/New_York"
NOW = read_instant("2027-03-12 10:00", ZONE)  # A Friday, two days before a clock change.


def firings(text):
    return series(read_expression(text), NOW, ZONE)


def instant(text):
    return read_instant(text, ZONE)


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("every 1s until today", "2027-03-12 23:59:59"),
        ("every 1s until friday", "2027-03-12 23:59:59"),
        ("every 1s until next friday", "2027-03-19 23:59:59"),
        ("every 1s until march", "2027-03-31 23:59:59"),
        ("every 1s until february", "2028-02-29 23:59:59"),
        ("every 1s until 2027", "2027-12-31 23:59:59"),
        ("every 1s until 10:00", "2027-03-13 10:00"),
        ("every 1s until 2027-03-13 00:00", "2027-03-13 00:00"),
        ("on june 5 every 1s until monday", "2027-06-07 23:59:59"),
        ("on 2020-01-01 every 1s until monday", "2027-03-15 23:59:59"),
        ("at 9am every 1s until tomorrow", "2027-03-13 23:59:59"),
        ("every 1s times 1000000000", "2058-11-18 11:46:40"),
        ("every 1s times 3 until 2030", "2027-03-12 10:00:03"),
        ("every 1s times 1000000 excluding weekend", "2027-03-29 23:46:40"),
        ("cron * * * * * * times 10000", "2027-03-12 12:46:40"),
        ("every weekday times 3 excluding monday", "2027-03-18"),
        ("now every last day times 2", "2027-03-31"),
    ],
)
def test_the_last_firing(text, last):
    assert firings(text).next_after(instant(last) - 1) == instant(last)
    assert firings(text).next_after(instant(last)) is None
    assert firings(text).next_after(instant(last) + 3_650 * DAY) is None


@pytest.mark.parametrize("repeat", ["every 7h", "every 1day", "every 50h", "cron 0 */5 * * *"])
def test_bounds_only_filter_and_cut_the_unbounded_firings(repeat):
    days = ((each, to_datetime(each, ZONE)) for each in walk(firings(repeat), 200))
    kept = [each for each, day in days if day.weekday() != 6 and day.day != 15]
    assert walk(firings(f"{repeat} excluding sunday, 15th times 90"), 200) == kept[:90]


def test_excluded_days_are_jumped_over():
    weekdays = firings("every 1ms excluding weekend")
    assert weekdays.next_after(instant("2037-03-14") - SECOND // 1_000) == instant("2037-03-16")


def test_a_rare_firing_is_found_across_a_century():
    leap_sundays = walk(firings("cron 0 0 29 2 * excluding mon-sat"), 4)
    assert [to_datetime(each, ZONE).year for each in leap_sundays] == [2032, 2060, 2088, 2128]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("every 1s excluding mon-sun", "excludes"),
        ("every weekday excluding weekday", "excludes"),
        ("cron * * * * * SAT,SUN excluding weekend", "excludes"),
        ("every 1year excluding march 12", "excludes"),
        ("every last friday excluding friday", "excludes"),
        ("after 1h excluding friday", "excludes"),
        ("every 1h until 2026", "until"),
        ("every 1day excluding weekend until sunday", "2027-03-15 10:00"),
    ],
)
def test_nothing_left(text, cause):
    with pytest.raises(NeverFires, match=cause):
        firings(text).first()


@pytest.mark.parametrize(
    "text", ["every friday times 10001", "every 12h times 20001 excluding 1st"]
)
def test_too_many_to_count(text):
    with pytest.raises(ChainError, match=r"at most \d0,000"):
        firings(text)


@pytest.mark.parametrize("times", [0, -1, True, 2.0, "3", None, 10**9 + 1])
def test_times_takes_a_count(times):
    with pytest.raises(ChainError, match="whole number"):
        build([("times", times)])


@pytest.mark.parametrize("country", ["US", "GB", "JP", "CN", "IN"])
def test_ten_years_of_holidays_are_stored_and_skipped(country):
    calendar = holidays.country_holidays(country, years=range(2026, 2036))
    chain = build([("every", "1day"), ("at", "9am"), ("excluding", calendar), ("until", "2035")])
    stored = series(read_expression(write_expression(chain)), instant("2026-01-01"), ZONE)
    fired = {to_datetime(each, ZONE).date() for each in walk(stored, 4_000)}
    assert {date(2026, 1, 1) + timedelta(n) for n in range(3_652)} - fired == set(calendar)


@pytest.mark.parametrize(
    ("days", "cause"),
    [
        ([], "at least one day"),
        (["weekend", holidays.US()], "empty until it is given years"),
        ([holidays.US(years=range(2000, 2050))], "too many days.*1,000 characters"),
        ([(date.min + timedelta(n) for n in count())], "at most 5,000"),
    ],
)
def test_too_few_or_too_many_days(days, cause):
    with pytest.raises(ChainError, match=cause):
        build([("excluding", *days)])


@pytest.mark.parametrize(
    "make",
    [holidays.US, holidays.NYSE, lambda **years: holidays.US(**years) + holidays.CA(**years)],
    ids=["country", "market", "sum"],
)
def test_a_calendar_that_only_lookups_have_filled_is_refused(make):
    asked, given = make(), make(years=2027)
    assert date(2027, 1, 1) in asked
    assert date(2027, 1, 1) in given
    with pytest.raises(ChainError, match="only the years that it has been asked about"):
        build([("excluding", asked)])
    assert build([("excluding", given)]) == build([("excluding", list(asked))])


def test_a_calendar_of_ones_own_dates_needs_no_years():
    closed = holidays.HolidayBase()
    closed.append("2027-03-03")
    assert build([("excluding", closed)]) == build([("excluding", "2027-03-03")])


def test_only_a_start_rule_has_a_start_delay():
    texts = ["@start+15", "@reboot", "@daily", "after 15s"]
    assert [read_expression(text).start_delay for text in texts] == [15 * SECOND, 0, None, None]


def test_a_roll_beside_closed_days_alone_is_refused_without_a_search():
    chain = [("cron", "* * * * * *"), ("plus", "9999 business days"), ("roll", "following")]
    with pytest.raises(NeverFires, match="moves every firing to an open day"):
        series(build([*chain, ("only", "sat")]), 0, "UTC")
