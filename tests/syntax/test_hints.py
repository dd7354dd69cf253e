"""Each text that a refusal offers is read, and fires on the days that the refusal says."""

import ast
import random
import re
from calendar import monthrange
from datetime import date, timedelta

import pytest

from fluentsched import FluentschedError, Scheduler

scheduler = Scheduler(":memory:", timezone="UTC")
scheduler.sync.set_calendar("acme", closed=["13th"])

QUOTED = r"""'[^']*'|"[^"]*\""""
OFFERS = re.compile(rf"(?:write|as in|which is) ((?:{QUOTED})(?: or (?:{QUOTED}))?)")
WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
DAY = timedelta(1)


def refusal(line):
    with pytest.raises(FluentschedError) as caught:
        scheduler.parse(line).preview(1, now="2027-01-01")
    return str(caught.value)


def offers(line):
    found = OFFERS.findall(refusal(line))
    return [ast.literal_eval(text) for group in found for text in re.findall(QUOTED, group)]


def is_last(day):
    return day.day == monthrange(day.year, day.month)[1]


def is_open(day):
    return day.weekday() < 5 and day.day != 13


def rolled(day, way, *, keeps_month=False):
    found = day
    while found.weekday() > 4:
        found += way * DAY
    return rolled(day, -way) if keeps_month and found.month != day.month else found


def readings(chance, today):
    """Map each line that is refused to the days of each offer, as worked out day by day."""
    span = [today + n * DAY for n in range(1, 900)]

    def days(holds):
        return [day for day in span if holds(day)]

    weekday, nth = chance.randrange(7), chance.choice([29, 30])
    name, weekly = WEEKDAYS[weekday], days(lambda day: day.weekday() == weekday)
    second = [day for day in weekly if 8 <= day.day <= 14]
    workdays = days(lambda day: day.weekday() < 5)
    month_ends = days(is_last)
    last_workdays = [rolled(day, -1) for day in month_ends]
    quarter_ends = [day for day in month_ends if day.month % 3 == 0]
    clamped = days(lambda day: day.day == nth or (day.day < nth and is_last(day)))
    return {
        "every mon": [days(lambda day: day.weekday() == 0), days(lambda day: day.day == today.day)],
        f"every second {name}": [weekly[::2], second],
        f"each second {name}": [weekly[::2], second],
        "every second day": [span[1::2], days(lambda day: day.day == 2)],
        f"the second {name}": [second],
        "the last workday in a month": [last_workdays],
        "the last weekday of the month": [last_workdays],
        "every month end": [month_ends],
        "every quarter end": [quarter_ends],
        f"biweekly on {name}": [weekly[::2]],
        "every weekday in calendar acme": [workdays, days(is_open)],
        "every weekday excluding holidays in calendar acme": [days(is_open)],
        f"every {nth}th roll preceding": [[rolled(day, -1) for day in clamped]],
        "every last day roll following only mar,jun,sep,dec": [
            [rolled(day, 1, keeps_month=True) for day in quarter_ends],
            [rolled(day, 1) for day in quarter_ends],
        ],
    }


@pytest.mark.parametrize("seed", range(8))
def test_an_offer_fires_on_the_days_that_it_stands_for(seed):
    chance = random.Random(seed)
    today = date(chance.randrange(2027, 2040), chance.randint(1, 12), chance.randint(5, 20))
    ending = chance.choice(["", " until 2050", " times 9"])
    for line, meanings in readings(chance, today).items():
        offered = offers(line + ending)
        assert len(offered) == len(meanings), refusal(line + ending)
        for offer, expected in zip(offered, meanings, strict=True):
            firings = scheduler.parse(offer).preview(6, now=f"{today} 12:00")
            assert [firing.date() for firing in firings] == expected[:6], (line, offer, today)


@pytest.mark.parametrize("seed", range(8))
def test_the_steps_that_are_offered_count_from_the_rolled_day(seed):
    chance = random.Random(seed)
    nth, count, way = chance.randint(10, 20), chance.randint(1, 5), chance.choice([1, -1])
    roll, move = ("following", "plus") if way > 0 else ("preceding", "minus")
    message = refusal(f"every {nth}th roll {roll} {move} {count} business days")
    steps = re.search("put '([^']*)' in place of both", message)[1]
    expected = []
    for month in range(1, 13):
        day = rolled(date(2027, month, nth), way)
        for _ in range(count):
            day = rolled(day + way * DAY, way)
        expected.append(day)
    firings = scheduler.parse(f"every {nth}th {steps}").preview(12, now="2026-12-31")
    assert [firing.date() for firing in firings] == expected
