"""Each short cut gives what the general way does, on seeded timers near awkward clock changes."""

from random import Random

import pendulum
import pytest

from fluentsched.codec.expression_text import read_stored
from fluentsched.errors import NeverFires
from fluentsched.syntax import read_expression, read_instant, write_expression
from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.cron import read_cron, read_plain_cron
from fluentsched.timemath import BusinessCalendar, rhythms, series, to_datetime, zones
from fluentsched.timemath.cadences import CalendarCadence
from fluentsched.timemath.cron import CronRule
from fluentsched.timemath.days import Date, day_of
from fluentsched.timemath.duration import DAY, MINUTE
from fluentsched.timemath.matches import Matches
from fluentsched.timemath.sources import at_stride
from fluentsched.timemath.walls import months_after
from fluentsched.timemath.zones import to_wall
from tests.timemath.strategies import CLOCK_CHANGES

CALENDAR = BusinessCalendar(
    closed=frozenset({Date(None, 12, 30), Date(None, 10, 4), Date(None, 11, 8)})
)
CHANGES = [*CLOCK_CHANGES, ("America/New_York", "2027-03-14T07:00Z")]
ONE_TIME_A_DAY = [
    "on {day} at {time} every 1month",
    "on {day} at {time}{offset} every 1day",
    "on {day} at {time} every 1month3days times 3",
    "at {time} every 1week until {end} at {time}",
    "after 1day at {time} every 3days",
    "every 1month",
    "at {time} every 1month minus 1day",
    "on {day} at {time} every 1month roll modified following",
    "at {time} every 1day roll preceding",
    "at {time} every 1month minus 2 business days",
    "at {time} every business day until {end}",
    "at {time} every 2nd business day",
    "on {day} at {time} every 2weeks on fri,sun",
    "at {time} every last day minus 1day",
    "cron {minute} {hour} * * *",
    "on {day} cron {minute} {hour} {date} * SUN times 4",
    "cron {minute} {hour} * * * roll following",
    "cron {minute} {hour} * * * plus 1day",
    "on {day} at {time} rrule FREQ=WEEKLY;INTERVAL=2;BYDAY=FR,SU",
    "on {day} at noon rrule FREQ=DAILY;INTERVAL=2;BYHOUR={hour};BYMINUTE={minute};COUNT=30",
    "rrule DTSTART;TZID={zone}:{rule_time} RRULE:FREQ=DAILY EXDATE:20271107",
    "rrule DTSTART:{rule_time} RRULE:FREQ=MONTHLY;BYDAY=SA,SU;BYSETPOS=1 roll following",
    "on {day} at {time} rrule FREQ=MONTHLY",
    "on {day} at noon rrule FREQ=DAILY;INTERVAL=3;BYHOUR={hour};BYMINUTE={minute}",
    "at {time} rrule FREQ=DAILY;UNTIL={rule_time}",
    "rrule FREQ=DAILY;BYHOUR={hour};BYMINUTE={minute};UNTIL={rule_time}Z",
    "at {time} rrule FREQ=DAILY;UNTIL={compact_day}",
]


def timers(form, count):
    """The text of each, its zone, and a source of instants near its clock change."""
    random = Random(form)
    for _ in range(count):
        zone, text = random.choice(CHANGES)
        change = read_instant(text, zone)

        def near(change=change):
            reach = random.choice([8, 200, 4_000])
            return change + random.randint(-reach, reach) * 15 * MINUTE - random.randint(0, 1)

        start = to_datetime(near(), zone)
        clock = to_datetime(
            to_wall(change - 1, zone) + 1 + random.randint(-5, 5) * 15 * MINUTE, "UTC"
        )
        values = {
            "day": start.date(),
            "compact_day": f"{start:%Y%m%d}",
            "date": start.day,
            "end": start.date().add(months=4),
            "hour": clock.hour,
            "minute": clock.minute,
            "offset": start.format("Z"),
            "rule_time": f"{start:%Y%m%d}T{clock:%H%M%S}",
            "time": f"{clock:%H:%M}",
            "zone": zone,
        }
        yield f"{form.format(**values)} in {zone}", zone, near


def answers(text, zone, anchor, instants):
    try:
        firings = series(read_expression(text), anchor, zone, calendar=CALENDAR)
        found = [first := firings.first(), firings.intent(first)]
        found.append(firings.next_beyond(firings.intent(first - 1)))
    except NeverFires:
        return None
    for instant in sorted(max(instant, first) for instant in instants):
        mark, due = firings.intent(instant), firings.next_after(instant)
        found += [mark, due, firings.checkpoint, due and firings.intent(due)]
        found += [firings.next_beyond(mark), firings.next_beyond(mark - 1)]
    return found


def general_stride(setting, origin, step, adjustments, first_index, base):
    zone, moves = setting.zone, (*adjustments, *setting.roll)
    if not (setting.roll or any(move.business_days for move in moves)):
        return CalendarCadence(origin, step, zone, base, adjustments=moves, first_index=first_index)
    source = at_stride(origin.wall(zone), step, first_index, (), base, zone)
    return Matches(source, moves, zone, setting.calendar, has_one_time=True)


@pytest.mark.parametrize("form", ONE_TIME_A_DAY)
def test_one_time_a_day_is_found_as_any_other(form, monkeypatch):
    cases = [
        (text, zone, near() - 20 * DAY * (index % 2), [near() for _ in range(5)])
        for index, (text, zone, near) in enumerate(timers(form, 6))
    ]
    quick = [answers(*case) for case in cases]
    monkeypatch.setattr(rhythms, "_once_a_day", lambda *_: None)
    monkeypatch.setattr(rhythms, "_stride", general_stride)
    assert any(quick)
    for case, found in zip(cases, quick, strict=True):
        assert found == answers(*case), case


@pytest.mark.parametrize("form", ONE_TIME_A_DAY)
def test_stored_text_is_read_as_the_grammar_reads_it(form):
    for typed, zone, _ in timers(form, 1):
        text = write_expression(read_expression(typed))
        for each in text, text.removesuffix(f" in {zone}"):
            assert read_stored(each, zone) == read_expression(each)


@pytest.mark.parametrize(
    "rule",
    ["*/30 * * * *", "10,45 0-3,23 * * *", "{minute} {hour} * * *", "0,30 0 */6 * * FRI-SUN"],
)
def test_cron_is_counted_and_marked_as_by_single_steps(rule, monkeypatch):
    random = Random(rule)
    cases = [
        (text.replace("#", str(random.randint(2, 200))), zone, near() - DAY, [near(), near()])
        for text, zone, near in timers(f"cron {rule} times #", 12)
    ]
    leaping = [answers(*case) for case in cases]
    monkeypatch.setattr(CronRule, "leap", lambda _rule, _zone, match, *_: (match, 0))
    monkeypatch.setattr(CronRule, "earlier_today", lambda *_: None)
    assert leaping == [answers(*case) for case in cases]


def test_timers_of_one_shape_share_their_parses(monkeypatch):
    rules, match = [], peg.match
    monkeypatch.setattr(peg, "match", lambda rule, text: rules.append(rule) or match(rule, text))
    forms = [
        "on {day} at {time} every 1month until {end}",
        "on {day} cron {minute} {hour} {date} * *",
        "rrule DTSTART;TZID={zone}:{rule_time} RRULE:FREQ=DAILY;UNTIL={rule_time}Z",
        "rrule RRULE:FREQ=DAILY;BYHOUR={hour};BYMINUTE={minute}",
    ]
    for form in forms:
        for text, zone, _ in timers(form, 20):
            read_stored(text, zone)
    assert rules.count("expression_text") <= len(forms)


def test_months_are_added_as_pendulum_adds_them():
    random = Random(1)
    for _ in range(500):
        day = pendulum.date(1999, 1, 1).add(days=random.randint(0, 800))
        months = random.choice([12, 1_200, 4_800]) + random.randint(-30, 30)
        assert months_after(day_of(day), months) == day_of(day.add(months=months))


def test_a_month_of_matches_is_counted_in_one_leap():
    start = read_instant("2027-01-01", "Europe/Paris")
    leap = read_cron("*/5 * * * *").leap("Europe/Paris", start, start + 30 * DAY, 10_000)
    assert leap == (start + 30 * DAY, 30 * 288)


@pytest.mark.parametrize("rule", ["0 9 * * *", "0 9 29 2 *"])
def test_counting_looks_for_clock_changes_only_near_what_it_counts(rule, monkeypatch):
    asked, around = [], zones.clocks_around
    monkeypatch.setattr(zones, "clocks_around", lambda *at: asked.append(at) or around(*at))
    start = read_instant("2027-01-01", "Asia/Tokyo")
    firings = series(read_expression(f"cron {rule} times 5"), start, "Asia/Tokyo")
    assert firings.next_after(read_instant("2200-01-01", "Asia/Tokyo")) is None
    assert len(asked) < 100


def test_a_rule_is_read_field_by_field_as_it_is_whole():
    random = Random(1)
    usual, odd = (
        ["*", "1", "2-5", "*/3", "3,1"],
        ["?", "L", "+FRI", "mon", "99", "1,", "H", "", "UTC"],
    )
    read = 0
    for _ in range(60):
        text = " ".join(random.choices(usual * 9 + odd, k=random.randint(4, 7)))
        if (rule := read_plain_cron(text)) is not None:
            read += 1
            assert rule == read_cron(text, "unix")
    assert read > 10
