"""Recurrence rules beside dateutil's, whose wall times are resolved here by zoneinfo."""

import random
from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from dateutil.rrule import rrulestr

from fluentsched import NeverFires
from fluentsched.syntax import read_expression, write_expression
from fluentsched.timemath import series
from fluentsched.timemath.rhythms import _matches
from fluentsched.timemath.zones import to_instant

DAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
# A wall time just before the clocks change.
CHANGES = [
    ("America/New_York", datetime(2027, 3, 14, 2)),
    ("America/New_York", datetime(2027, 11, 7, 1)),
    ("Australia/Lord_Howe", datetime(2027, 10, 3, 2)),
    ("Australia/Lord_Howe", datetime(2028, 4, 2, 1, 30)),
    ("America/Sao_Paulo", datetime(2018, 11, 4)),
    ("Pacific/Apia", datetime(2011, 12, 30)),
    ("UTC", datetime(2027, 1, 1)),
]
PERIODS = {
    "YEARLY": timedelta(days=365),
    "MONTHLY": timedelta(days=30),
    "WEEKLY": timedelta(weeks=1),
    "DAILY": timedelta(days=1),
    "HOURLY": timedelta(hours=1),
    "MINUTELY": timedelta(minutes=1),
    "SECONDLY": timedelta(seconds=1),
}
CLOCK = {"BYHOUR": 24, "BYMINUTE": 60, "BYSECOND": 60}
PARTS = ["BYMONTH", "BYWEEKNO", "BYYEARDAY", "BYMONTHDAY", "BYDAY", *CLOCK, "BYSETPOS"]
LISTED = 40


def values_of(part, freq, day, rng):
    """Some that hold on `day`, since dateutil takes minutes to find that nothing matches."""
    yearday = day.timetuple().tm_yday
    if part == "BYDAY":
        if freq in ("MONTHLY", "YEARLY") and rng.random() < 0.5:
            return [f"{nth}{DAYS[day.weekday()]}" for nth in (rng.randint(1, 5), -1, -2, 1, 2, 3)]
        return [DAYS[day.weekday()], *rng.sample(DAYS, 2)]
    if part in CLOCK:
        return [getattr(day, part[2:].lower()), *rng.sample(range(CLOCK[part]), 2)]
    return {
        "BYMONTH": [day.month, rng.randint(1, 12)],
        "BYWEEKNO": [day.isocalendar().week, rng.choice([1, 52, 53, -1, -2, 20])],
        "BYYEARDAY": [yearday, yearday + 1, rng.choice([-1, -366, 366, 60, -306])],
        "BYMONTHDAY": [day.day, rng.randint(1, 31), rng.randint(-31, -1)],
        "BYSETPOS": [rng.choice([1, -1]), rng.choice([2, -2, 3, -7])],
    }[part]


def random_rule(freq, part, change, rng):
    """A start, and a rule with `part` and perhaps others."""
    start = change - PERIODS[freq] * rng.randint(0, 12) + timedelta(seconds=rng.randint(-9, 2000))
    wkst = rng.randrange(7)
    parts = {part, *rng.sample(PARTS[4:] + PARTS[:1], rng.randint(0, 3))}
    if freq == "WEEKLY" and "BYSETPOS" in parts:  # dateutil cuts the first week at DTSTART.
        start -= timedelta(days=(start.weekday() - wkst) % 7)
    rule = f"FREQ={freq};WKST={DAYS[wkst]};INTERVAL={rng.choice([1, 1, 2, 3, 7, 11])}"
    for name in sorted(parts):
        rule += f";{name}={','.join(map(str, values_of(name, freq, start, rng)))}"
    return start, rule


def instant(wall, zone):
    return to_instant(wall.replace(tzinfo=ZoneInfo(zone)))


def firings_of(text, zone, anchor):
    expression = read_expression(text)
    assert read_expression(write_expression(expression)) == expression
    return series(expression, anchor, zone)


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("freq", PERIODS)
def test_every_frequency_and_part_agrees_with_dateutil(freq, part):
    rng = random.Random(f"{freq} {part}")
    for zone, change in rng.sample(CHANGES, 4):
        start, rule = random_rule(freq, part, change, rng)
        # dateutil goes second by second through what a rule passes over.
        count = rng.randint(1, 8 if freq == "SECONDLY" else LISTED)
        rule += f";COUNT={count}"
        theirs = rule
        if PERIODS[freq].days > 1 and "BYWEEKNO" in rule and "DAY=" not in rule:
            theirs += f";BYDAY={DAYS[start.weekday()]}"  # dateutil would take all seven.
        expected = sorted({instant(wall, zone) for wall in rrulestr(theirs, dtstart=start)})
        text = f"DTSTART;TZID={zone}:{start:%Y%m%dT%H%M%S} RRULE:{rule}"
        anchor = instant(start - timedelta(days=3), zone)
        firings = firings_of(text, zone, anchor)
        probes = [
            anchor,
            *expected,
            *(each + rng.randint(-4000, 4000) * 10**6 for each in expected),
        ]
        rng.shuffle(probes)
        for probe in probes:
            following = [*expected, None][bisect_right(expected, probe)]
            assert firings.next_after(probe) == following, (text, probe)


@pytest.mark.parametrize(
    "rule",
    [
        "FREQ=DAILY;COUNT=4000",
        "FREQ=YEARLY;BYYEARDAY=1,-1;COUNT=19",  # It ends on a 366th day.
        "FREQ=WEEKLY;INTERVAL=3;BYDAY=SU,TU;WKST=SU;COUNT=401",
        "FREQ=WEEKLY;BYMONTH=1,12;BYDAY=MO,WE,SA;BYSETPOS=2,-1;COUNT=200",
        "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYHOUR=9,17;BYSETPOS=-3,1;COUNT=301",
        "FREQ=YEARLY;BYWEEKNO=1,53,-1;BYDAY=MO,SU;COUNT=150",
        "FREQ=HOURLY;INTERVAL=31;BYDAY=SA,SU;COUNT=1000",
    ],
)
def test_count_ends_in_the_right_place_when_first_asked_years_later(rule):
    start, zone = datetime(2027, 3, 1, 2, 30), "Europe/Berlin"
    *_, before, last = (instant(wall, zone) for wall in rrulestr(rule, dtstart=start))
    _matches.cache_clear()
    firings = firings_of(f"DTSTART:20270301T023000 RRULE:{rule}", zone, before)
    assert (firings.first(), firings.next_after(last)) == (last, None)


@pytest.mark.parametrize(("zone", "change"), CHANGES)
@pytest.mark.parametrize("minutes", [10, 40, 70, 100])
def test_until_and_exdate_in_utc_are_instants(zone, change, minutes):
    start = change - timedelta(hours=2)
    walls = rrulestr("FREQ=MINUTELY;INTERVAL=25", dtstart=start)
    until = change.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC) + timedelta(minutes=minutes)
    every = sorted({instant(wall, zone) for wall in islice(walls, 99)})
    *expected, removed, last = (each for each in every if each <= to_instant(until))
    text = (
        f"DTSTART:{start:%Y%m%dT%H%M%S}"
        f" RRULE:FREQ=MINUTELY;INTERVAL=25;UNTIL={until:%Y%m%dT%H%M%SZ}"
        f" EXDATE:{datetime.fromtimestamp(removed // 10**6, UTC):%Y%m%dT%H%M%SZ}"
    )
    firings = firings_of(text, zone, every[0] - 1)
    found = [firings.first()]
    while (later := firings.next_after(found[-1])) is not None:
        found.append(later)
    assert found == [*expected, last]


@pytest.mark.parametrize(
    "rule",
    [
        "FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30",
        "FREQ=SECONDLY;INTERVAL=2;BYSECOND=1",
        "FREQ=MINUTELY;INTERVAL=7;BYDAY=TU;BYHOUR=0;BYMINUTE=0",
        "FREQ=HOURLY;BYSETPOS=2",
        "FREQ=DAILY;BYSETPOS=2",
        "FREQ=DAILY;INTERVAL=7;BYDAY=TU",
        "FREQ=WEEKLY;BYDAY=MO;BYSETPOS=2;COUNT=3",
        "FREQ=MONTHLY;INTERVAL=2;BYMONTH=4",
        "FREQ=YEARLY;INTERVAL=4;BYYEARDAY=366",
        "FREQ=DAILY;UNTIL=20270228",
    ],
)
def test_a_rule_that_never_matches_says_so(rule):
    with pytest.raises(NeverFires):
        firings_of(f"DTSTART:20270301T000000 RRULE:{rule}", "UTC", 0).first()


def test_numbered_and_plain_weekdays_add_up():
    """As RFC 5545 has it. dateutil asks for both at once."""
    firings = firings_of("DTSTART:20270301 RRULE:FREQ=MONTHLY;BYDAY=MO,1TU", "UTC", 0)
    first, second, third = (instant(datetime(2027, 3, day), "UTC") for day in (1, 2, 8))
    assert [firings.next_after(each) for each in (0, first, second)] == [first, second, third]


@pytest.mark.parametrize("week", [1, 52, 53])
def test_week_numbers_are_those_of_iso_8601(week):
    """dateutil gives some years a week 53 that they do not have."""
    rule = f"FREQ=YEARLY;BYWEEKNO={week};BYDAY={','.join(DAYS)}"
    firings = firings_of(f"DTSTART:20000101 RRULE:{rule}", "UTC", 0)
    days = (datetime(2000, 1, 1) + timedelta(days=n) for n in range(30 * 365))
    expected = [instant(day, "UTC") for day in days if day.isocalendar().week == week]
    assert [firings.next_after(each) for each in [0, *expected[:-1]]] == expected


def test_an_instance_that_has_fired_is_not_due_again_under_other_zone_rules():
    text = "DTSTART:20270301T090000 RRULE:FREQ=DAILY;COUNT=2"
    old, new = (firings_of(text, zone, 0) for zone in ("Etc/GMT+5", "Etc/GMT+6"))
    second = new.next_beyond(old.intent(old.first()))
    assert second == instant(datetime(2027, 3, 2, 15), "UTC")
    assert old.next_beyond(new.intent(second)) is None
