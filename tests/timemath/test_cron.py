from datetime import UTC, date, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim, CronSimError
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fluentsched.syntax import read_expression
from fluentsched.syntax.english.cron import explain_cron
from fluentsched.syntax.format.cron import write_cron
from fluentsched.syntax.parse.cron import read_cron
from fluentsched.timemath.duration import DAY
from fluentsched.timemath.walls import EARLIEST, LATEST, to_naive, wall_of
from fluentsched.timemath.zones import to_instant

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def matches(text, start, zone="UTC"):
    rule, instant = read_cron(text, "unix"), to_instant(start)
    while (instant := rule.next_match(instant, zone)) is not None:
        yield instant


def days(text, count, start=datetime(2027, 1, 12, 10, tzinfo=UTC)):
    return " ".join(f"{to_naive(wall):%Y-%m-%d}" for wall in islice(matches(text, start), count))


def fields(lowest, highest, extras=(), wrapping=False):
    values = st.integers(lowest, highest)
    steps = st.integers(1, highest + 2)
    pairs = st.tuples(values, values).map(tuple if wrapping else sorted)
    spans = pairs.map(lambda pair: f"{pair[0]}-{pair[1]}")
    stepped = st.builds("{}/{}".format, st.just("*") | values | spans, steps)
    terms = st.one_of(values.map(str), spans, stepped, *map(st.just, extras))
    return st.just("*") | st.lists(terms, min_size=1, max_size=3).map(",".join)


# What cronsim reads too, and all the rest.
shared_rules = st.tuples(
    st.just("") | fields(0, 59),
    fields(0, 59),
    fields(0, 23),
    fields(1, 31, ["L", "LW"]),
    fields(1, 12, ["feb", "MAR-oct"]),
    fields(0, 7, ["5L", "7L", "mon#5", "0#1", "mon-fri"]),
).map(" ".join)
all_rules = st.tuples(
    fields(0, 59, wrapping=True),
    fields(0, 59, wrapping=True),
    fields(0, 23, wrapping=True),
    fields(1, 31, ["L", "LW", "L-3", "L-30W", "1W", "31W"], wrapping=True),
    fields(1, 12, wrapping=True),
    fields(0, 7, ["FRIL", "sun#5"], wrapping=True),
    st.just("") | fields(1970, 2200),
).map(" ".join)
starts = st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1), timezones=st.just(UTC))


@seeded
@given(shared_rules, starts, st.sampled_from(["UTC", "America/New_York", "Europe/Paris"]))
def test_cronsim_agrees(text, start, zone):
    # cronsim keeps Debian's clock changes for rules of five fields.
    zone = zone if len(text.split()) == 5 else "UTC"
    ours = list(islice(matches(text, start, zone), 12))
    try:
        theirs = CronSim(text, start.astimezone(ZoneInfo(zone)))
    except CronSimError:  # A day that none of the months has, even if L is listed beside it.
        assume("L" not in text.split()[-3])
        assert ours == []
        return
    # It lists the end of a gap once for each time that was skipped.
    distinct = sorted({to_instant(match) for match in islice(theirs, 12)})
    assert ours[: len(distinct)] == distinct
    assert bool(ours) == bool(distinct)


@seeded
@given(all_rules, starts, st.sampled_from(["UTC", "Australia/Lord_Howe"]), st.floats(0, 1))
def test_matches_increase_and_a_jump_equals_the_walk(text, start, zone, fraction):
    walk = [to_instant(start), *islice(matches(text, start, zone), 6)]
    for earlier, later in pairwise(walk):
        assert earlier < later
        between = min(earlier + int((later - earlier) * fraction), later - 1)
        assert read_cron(text, "unix").next_match(between, zone) == later


@seeded
@given(all_rules)
def test_any_rule_is_written_read_back_and_explained(text):
    rule = read_cron(text, "unix")
    again = read_expression(f"cron {write_cron(rule)}").repeat.rule
    assert (again, hash(again), write_cron(again)) == (rule, hash(rule), write_cron(rule))
    assert explain_cron(rule).startswith(("at ", "every "))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 0 29 2 *", "2028-02-29 2032-02-29"),
        ("0 0 * 2 MON#5", "2044-02-29 2072-02-29 2112-02-29"),
        ("0 0 1W 5 *", "2027-05-03 2028-05-01"),
        ("0 0 31W * *", "2027-01-29 2027-03-31 2027-05-31 2027-07-30"),
        ("0 0 L-30 * *", "2027-03-01 2027-05-01"),
        ("0 0 L-1W * *", "2027-01-29 2027-02-26 2027-03-30"),
        ("0 0 30-2 * *", "2027-01-30 2027-01-31 2027-02-01 2027-02-02 2027-03-01"),
        ("0 0 1 NOV-MAR/2 *", "2027-03-01 2027-11-01 2028-01-01"),
        ("0 0 * * FRI-TUE/2", "2027-01-15 2027-01-17 2027-01-19 2027-01-22"),
        ("0 0 31 4 MON", "2027-04-05 2027-04-12"),
        ("0 0 1-7 * */7", "2027-02-07 2027-03-07"),
        ("0 0 0 1 1 ? */25", "2045-01-01 2070-01-01"),
    ],
)
def test_days(text, expected):
    assert days(text, len(expected.split())) == expected


@pytest.mark.parametrize(
    "text",
    ["0 0 31 4 *", "0 0 30 2 *", "0 0 */31 * MON#2", "0 0 0 29 2 ? 1971/2", "0 0 0 * * ? 2020"],
)
@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris"])
def test_an_impossible_rule_has_no_match(text, zone):
    assert read_cron(text).next_match(wall_of(datetime(2027, 1, 1)), zone) is None


def test_a_rule_that_names_only_skipped_times_has_no_match():
    rule, start = read_cron("* 2 8-14 3 */7"), wall_of(datetime(2027, 1, 1))
    assert rule.next_match(start, "America/New_York") is None
    assert to_naive(rule.next_match(start, "Europe/London")) == datetime(2027, 3, 14, 2)


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_matches_end_with_the_year_9999(zone):
    found = list(matches("0 * * * *", datetime(9999, 12, 30, tzinfo=UTC), zone))
    last = to_naive(found[-1]).replace(tzinfo=UTC)
    latest_clock = max(
        last.replace(tzinfo=None), last.astimezone(ZoneInfo(zone)).replace(tzinfo=None)
    )
    assert latest_clock == datetime(9999, 12, 31, 23)


def test_wall_times_outside_the_calendar():
    rule = read_cron("0 0 1 * *")
    assert rule.next_wall(EARLIEST - 400 * DAY) == EARLIEST
    assert rule.next_wall(LATEST + 400 * DAY) is None


def test_half_past_two_comes_once_on_every_day_of_a_year():
    zone = ZoneInfo("America/New_York")
    year = islice(matches("30 2 * * *", datetime(2027, 1, 1, tzinfo=zone), zone.key), 365)
    dates = [datetime.fromtimestamp(instant / 1e6, zone).date() for instant in year]
    assert dates == [date(2027, 1, 1) + timedelta(days) for days in range(365)]
