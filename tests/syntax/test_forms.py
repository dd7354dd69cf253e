"""ISO 8601's repeats, App Engine's schedules, and days that count from the end of a period."""

import re
from calendar import monthrange
from datetime import date

import pytest

from fluentsched import ParseError, Scheduler

NOW = "2027-01-12 10:00"  # A Tuesday.
scheduler = Scheduler(timezone="America/New_York")


def days(chain, count=3, now=NOW):
    return " ".join(f"{at:%m-%d}" for at in chain.preview(count, now=now))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("R2/2027-03-01/P1W", "03-01 03-08"),
        ("R/20270201T000000Z/P1M", "02-01 03-01 04-01"),
        ("R-1/P2D until jan 17", "01-14 01-16"),
        ("1,15 of month 09:00", "01-15 02-01 02-15"),
        ("31 of month 09:00", "01-31 03-31 05-31"),
        ("1 of jan,april,july,oct 00:00", "04-01 07-01 10-01"),
        ("2nd,third mon,wed of march 17:00", "03-08 03-10 03-15"),
        ("every mon of sep,oct 17:00", "09-06 09-13 09-20"),
        ("every year on the last friday of november", "11-26 11-24 11-30"),
        ("every 24 hours synchronized", "01-13 01-14 01-15"),
        ("the 31st of every other month starting 2027-02-01", "02-28 04-30 06-30"),
        ("every third month", "04-12 07-12 10-12"),
        ("every next to last day of the month", "01-30 02-27 03-30"),
        ("every penultimate business day", "01-28 02-25 03-30"),
        ("the 2nd last day of each quarter", "03-30 06-29 09-29"),
        ("every friday except 3rd last friday", "01-22 01-29 02-05"),
        ("at the start of every quarter", "04-01 07-01 10-01"),
        ("at the end of each year roll following", "12-31 01-01 12-31"),
        ("45 days after the end of each quarter", "02-14 05-15 08-14"),
        ("2 days before the last friday of every month", "01-27 02-24 03-24"),
        ("every 15th until the end of next month", "01-15 02-15"),
        ("every 2months till the end of this quarter", "03-12"),
        ("every 6months until the end of the year", "07-12"),
        ("every 15th until end of february", "01-15 02-15"),
        ("every 6h until the end of the day", "01-12 01-12"),
    ],
)
def test_a_form_fires_as_it_says_and_reads_back(text, expected):
    chain = scheduler.parse(text)
    again = scheduler.parse(str(chain))
    assert (days(chain), days(again), str(again)) == (expected, expected, str(chain))


@pytest.mark.parametrize("nth", range(2, 6))
def test_a_friday_from_the_end_is_in_the_months_that_have_so_many(nth):
    expected = []
    for month in range(1, 13):
        whole = (date(2028, month, day + 1) for day in range(monthrange(2028, month)[1]))
        expected += [day for day in whole if day.weekday() == 4][::-1][nth - 1 : nth]
    chain = scheduler.every(f"{nth}th last friday").until("2028")
    assert [at.date() for at in chain.preview(12, now="2027-12-31 12:00")] == expected


def test_the_end_of_the_month_is_that_of_the_month_of_setting():
    chain = scheduler.every("1h").until("the end of the month")
    assert days(chain, now="2027-01-31 21:30") == "01-31 01-31"
    assert "until the end of this month" in chain.explain()


@pytest.mark.parametrize(
    "text",
    [
        "15 of march 09:00",
        "quarterly on the last day",
        "every second week",
        "every 7 hours synchronized",
        "R3/PT10H/2027-03-01T00:00:00Z",
        "fourth thursday of november",
        "1 week before the end of the month",
        "every day from march to june",
        "every january",
        "twice a day",
        "bimonthly",
        "semiannually",
        "every 4 hours during business hours",
        "every day at 9",
        "every day for 2 weeks",
        "daily until the end of the week",
        "every hour at 15 minutes past",
    ],
)
def test_a_refusal_offers_lines_that_fire(text):
    with pytest.raises(ParseError) as refusal:
        scheduler.parse(text)
    remedy = re.split(r"\b(?:write|as in) ", str(refusal.value))[1]
    offers = re.findall(r"'([^']+)'", remedy)
    assert offers
    assert all(scheduler.parse(offer).preview(1, now=NOW) for offer in offers)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("every second and third last friday", "either end"),
        ("every 6th last friday", "no month has"),
        ("2 hours before the end of every month", "count days"),
        ("1 month after the end of each quarter", "count days"),
        ("1 day before the end of each quarter starting 2027-02-15", "with a start"),
        ("every last day of march roll following", "then moved"),
    ],
)
def test_what_would_be_misread_is_refused(text, cause):
    with pytest.raises(ParseError, match=cause):
        scheduler.parse(text)
