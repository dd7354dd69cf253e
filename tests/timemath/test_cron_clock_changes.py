"""Cron beside a daemon that wakes every minute and looks at the wall clock."""

from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import pytest

from fluentsched.syntax.parse.cron import read_cron
from fluentsched.timemath.zones import to_instant

MINUTE = timedelta(minutes=1)

CHANGES = [
    ("America/New_York", "2027-03-14"),
    ("America/New_York", "2027-11-07"),
    ("America/New_York", "2427-11-07"),
    ("Australia/Lord_Howe", "2027-04-04"),  # Half an hour.
    ("Australia/Lord_Howe", "2027-10-03"),
    ("Pacific/Chatham", "2027-04-04"),  # At 03:45.
    ("Pacific/Chatham", "2027-09-26"),
    ("America/Sao_Paulo", "2018-11-04"),  # No midnight.
    ("America/Sao_Paulo", "2018-02-18"),  # Back into yesterday.
    ("America/Havana", "2023-11-05"),  # Two midnights.
    ("America/St_Johns", "2006-10-29"),  # From 00:01 to 23:01.
    ("Europe/Dublin", "2027-10-31"),  # Winter is the exception.
    ("Antarctica/Troll", "2027-03-28"),  # Two hours.
    ("Antarctica/Troll", "2027-10-31"),
    ("Asia/Kathmandu", "1986-01-01"),  # A quarter of an hour.
    ("Pacific/Apia", "2011-12-30"),  # A day lost.
    ("Pacific/Kwajalein", "1969-09-30"),  # 23 hours twice.
]

RULES = {
    "* * * * *": lambda wall: True,
    "*/30 * * * *": lambda wall: wall.minute in (0, 30),
    "0 * * * *": lambda wall: wall.minute == 0,
    "10 */2 * * *": lambda wall: wall.minute == 10 and wall.hour % 2 == 0,
    "*/20 1,2 * * *": lambda wall: wall.minute % 20 == 0 and wall.hour in (1, 2),
    "*/20 0,23 * * *": lambda wall: wall.minute % 20 == 0 and wall.hour in (0, 23),
    "*/45 * * * SUN": lambda wall: wall.minute in (0, 45) and wall.weekday() == 6,
    "0-59 0-23 * * *": lambda wall: True,
    "0 0 * * *": lambda wall: (wall.hour, wall.minute) == (0, 0),
    "30 1 * * *": lambda wall: (wall.hour, wall.minute) == (1, 30),
    "15 2 * * *": lambda wall: (wall.hour, wall.minute) == (2, 15),
    "59 23 * * *": lambda wall: (wall.hour, wall.minute) == (23, 59),
    "0,50 2,3 * * *": lambda wall: wall.minute in (0, 50) and wall.hour in (2, 3),
    "0 9 * * MON-FRI": lambda wall: (wall.hour, wall.minute) == (9, 0) and wall.weekday() < 5,
}


@cache
def minutes_around(zone, day):
    start = datetime.fromisoformat(day).replace(tzinfo=UTC) - timedelta(days=3)
    moments = (start + count * MINUTE for count in range(6 * 24 * 60))
    return [(to_instant(at), at.astimezone(ZoneInfo(zone)).replace(tzinfo=None)) for at in moments]


def daemon(text, minutes):
    is_due = RULES[text]
    if any(field.startswith("*") for field in text.split()[:2]):
        return [instant for instant, wall in minutes if is_due(wall)]
    fired, reached = [], minutes[0][1] - MINUTE
    for instant, wall in minutes:
        due = False
        while reached < wall:
            reached += MINUTE
            due |= is_due(reached)
        fired += [instant] * due
    return fired


@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_the_next_match_from_anywhere_near_a_change(zone, day):
    minutes = minutes_around(zone, day)
    offsets = [to_instant(wall.replace(tzinfo=UTC)) - instant for instant, wall in minutes]
    change = next(index for index, offset in enumerate(offsets) if offset != offsets[0])
    places = [instant for instant, _ in minutes[::53] + minutes[change - 130 : change + 130 : 5]]
    for text in RULES:
        rule, expected = read_cron(text), daemon(text, minutes)
        for start in (place + nudge for place in places for nudge in (-1, 0)):
            found, index = rule.next_match(start, zone), bisect_right(expected, start)
            if index < len(expected):
                assert found == expected[index], (text, start)
            else:
                assert found > minutes[-1][0], (text, start)
