"""Recurrences as calendar programs write them, and in a chain."""

import re
from datetime import UTC, datetime
from textwrap import indent
from zoneinfo import ZoneInfo

import pytest
from dateutil import rrule, tz

from fluentsched import ChainError, ParseError, Scheduler

NOW = "2027-03-01T10:07:30.5Z"  # A Monday.
scheduler = Scheduler(timezone="UTC")

EVENT = """\
BEGIN:VCALENDAR
VERSION:2.0
BEGIN:VTIMEZONE
TZID:Europe/Paris
BEGIN:DAYLIGHT
DTSTART:19700329T020000
RRULE:FREQ=YEARLY;BYMONTH=3;BYDAY=-1SU
END:DAYLIGHT
END:VTIMEZONE
BEGIN:VEVENT
DTSTART;TZID=Europe/Paris:20270323T090000
DTEND;TZID=Europe/Paris:20270323T093000
RRULE:FREQ=WEEKLY;WKST=SU;UNTIL=20270401T070000Z;BY
 DAY=TU,TH
EXDATE;TZID=Europe/Paris:20270325T090000
ORGANIZER;CN="Billing: team":mailto:billing@example.com
DESCRIPTION:Réunion. The old rule was
 RRULE:FREQ=DAILY
BEGIN:VALARM
TRIGGER:-PT10M
END:VALARM
END:VEVENT
END:VCALENDAR
"""


def fires(chain, count=4):
    """Its firings, which its text must have too."""
    firings = chain.preview(count, now=NOW)
    again = scheduler.parse(str(chain))
    assert (str(again), again.preview(count, now=NOW)) == (str(chain), firings)
    assert again.explain() == chain.explain()
    return " ".join(f"{firing:%m-%dT%H:%M}" for firing in firings)


@pytest.mark.parametrize("read", [scheduler.rrule, scheduler.parse])
@pytest.mark.parametrize(
    "text",
    [
        EVENT,
        EVENT.replace("\n", "\r\n"),
        EVENT.replace("\n", "\r"),
        EVENT.replace("\n", "\n\n"),
        EVENT.replace("\n ", "\n\t"),
        EVENT.replace("\n", " \n"),
        EVENT.lower(),
        "\N{BYTE ORDER MARK}" + EVENT,
        indent(EVENT, "    "),
        EVENT[EVENT.index("BEGIN:VEVENT") : EVENT.index("END:VCALENDAR")],
        EVENT[EVENT.index("DTSTART;") : EVENT.index("ORGANIZER")],
        EVENT.replace("=Europe/Paris", '="Europe/Paris"'),
        EVENT.replace("=Europe/Paris", "=/mozilla.org/20050126_1/Europe/Paris"),
    ],
    ids=range(13),
)
def test_an_event_is_read_however_it_was_saved(read, text):
    chain = read(text)
    assert str(chain) == (
        "rrule DTSTART;TZID=Europe/Paris:20270323T090000 "
        "RRULE:FREQ=WEEKLY;WKST=SU;BYDAY=TU,TH;UNTIL=20270401T070000Z "
        "EXDATE:20270325T090000 in Europe/Paris"
    )
    assert fires(chain) == "03-23T09:00 03-30T09:00 04-01T09:00"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("RRULE:FREQ=DAILY times 3", "03-02T10:07 03-03T10:07 03-04T10:07"),
        ("now FREQ=DAILY;COUNT=3", "03-01T10:07 03-02T10:07 03-03T10:07"),
        ("after 5min FREQ=DAILY;COUNT=2", "03-01T10:12 03-02T10:12"),
        ("count=2; freq=daily; at 8am", "03-02T08:00 03-03T08:00"),
        ("on 2027-03-10 9am rrule FREQ=WEEKLY;COUNT=2", "03-10T09:00 03-17T09:00"),
        ("FREQ=WEEKLY;BYDAY=MO, WE, 2 times at 8am", "03-03T08:00 03-08T08:00"),
        ("FREQ=DAILY;UNTIL=20270303 at 11pm", "03-01T23:00 03-02T23:00 03-03T23:00"),
        ("FREQ=DAILY at 8am, until 2027-03-03", "03-02T08:00 03-03T08:00"),
        ("FREQ=DAILY;COUNT=5 at 8am excluding tue-thu", "03-05T08:00 03-06T08:00"),
        ("DTSTART:20270401T090000 FREQ=MONTHLY;COUNT=2 minus 1day", "03-31T09:00 04-30T09:00"),
        ("DTSTART:20270401T090000 FREQ=MONTHLY times 1 plus 90min", "04-01T10:30"),
        ("on 2027-03-04 DTSTART:20270301T090000Z FREQ=DAILY;COUNT=5", "03-04T09:00 03-05T09:00"),
        ("DTSTART;TZID=UTC+3:20270305T090000 FREQ=DAILY;COUNT=1", "03-05T09:00"),
        ("DTSTART;VALUE=DATE:20270305 FREQ=DAILY;COUNT=2", "03-05T00:00 03-06T00:00"),
        (
            "DTSTART;VALUE=DATE:20270305 FREQ=DAILY;COUNT=2 EXDATE;VALUE=DATE:20270305 "
            "RDATE;VALUE=DATE:20270309 at 9am",
            "03-06T09:00 03-09T09:00",
        ),
        (
            "DTSTART:20270305T090000Z RDATE;TZID=Asia/Tokyo:20270309T090000 "
            "RDATE;VALUE=PERIOD:20270307T120000Z/PT1H",
            "03-05T09:00 03-07T12:00 03-09T00:00",
        ),
    ],
)
def test_a_rule_combines_with_other_steps(text, expected):
    assert fires(scheduler.parse(text)) == expected


def test_steps_that_contradict_the_rule_are_refused():
    chain = scheduler.rrule(EVENT)
    with pytest.raises(ChainError, match="Europe/Paris"):
        chain.in_timezone("Asia/Tokyo")
    with pytest.raises(ChainError, match="Europe/Paris"):
        scheduler.in_timezone("Asia/Tokyo").rrule(EVENT)
    with pytest.raises(ChainError, match="its own times"):
        chain.at("8am").preview(now=NOW)


@pytest.mark.parametrize(
    "zone", [None, UTC, tz.UTC, ZoneInfo("America/New_York"), tz.gettz("America/New_York")]
)
def test_a_dateutil_rule_keeps_its_zone(zone):
    start, until = datetime(2027, 3, 5, 9, tzinfo=zone), datetime(2027, 5, 28, 9, tzinfo=zone)
    rule = rrule.rrule(rrule.MONTHLY, start, byweekday=rrule.FR(-1), until=until)
    several = rrule.rruleset()
    several.rrule(rule)
    several.exdate(rule[1])
    several.rdate(start)
    for value in (rule, several):
        expected = [each.replace(tzinfo=zone or UTC).isoformat() for each in value]
        assert [each.isoformat() for each in scheduler.rrule(value).preview(now=NOW)] == expected


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("", "no RRULE"),
        (5, "expected text"),
        ("every day", "unexpected 'every day'"),
        ("DTSTART:20270301T090000", "no RRULE"),
        ("COUNT=3", "no FREQ"),
        ("FREQ=DAYLY", "FREQ cannot be 'DAYLY'"),
        ("FREQ=DAILY;FREQ=WEEKLY", "a second FREQ"),
        ("FREQ=DAILY;COUNT=1,2", "a second COUNT"),
        ("FREQ=DAILY\nFREQ=WEEKLY", "a second RRULE"),
        ("FREQ=DAILY;BYEASTER=0", "unknown part 'BYEASTER'"),
        ("FREQ=DAILY;INTERVAL=0", "INTERVAL cannot be '0'"),
        ("FREQ=DAILY;COUNT=" + "9" * 4_500, "COUNT cannot be"),
        ("FREQ=DAILY;BYHOUR=24", "0 to 23"),
        ("FREQ=MONTHLY;BYMONTHDAY=0", "1 to 31, or -1 to -31"),
        ("FREQ=WEEKLY;BYDAY=MON", "BYDAY cannot be 'MON'"),
        ("FREQ=WEEKLY;BYDAY=2MO", "needs FREQ=MONTHLY"),
        ("FREQ=DAILY;UNTIL=20270230", "UNTIL cannot be '20270230'"),
        ("FREQ=DAILY\nEXDAT:20270301", "expected a line of DTSTART"),
        ("FREQ=DAILY\nEXRULE:FREQ=WEEKLY", "EXRULE was withdrawn"),
        ("DTSTART:20270301,20270302\nFREQ=DAILY", "a second DTSTART"),
        (EVENT.replace("Europe/Paris", '"(UTC+01:00) Brussels, Paris"'), "no IANA time zone"),
        (EVENT * 2, "2 events"),
        ("FREQ=DAILY\nEXDATE:" + "20270301," * 1_000, "over 5,000"),
        ("FREQ=DAILY" + "\nEXDATE:20270301" * 3_000, "lines, over 2,000"),
        ("FREQ=DAILY;" * 100_000, "over 100,000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_read_is_refused_by_its_cause(value, cause):
    with pytest.raises(ParseError, match=re.escape(cause)):
        scheduler.rrule(value)


def test_more_dates_than_a_chain_holds_are_refused():
    dates = ",".join(f"{year}0301T090000" for year in range(2027, 2127))
    with pytest.raises(ChainError, match="too many dates"):
        scheduler.rrule(f"RRULE:FREQ=YEARLY\nEXDATE:{dates}")


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("FREQ=MINUTELY;INTERVAL=15;BYHOUR=9,10", "Every 15 minutes at hours 9 and 10 (UTC)"),
        (
            "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-2 at 8am",
            "Every month on weekdays at 08:00, "
            "but only the 2nd to last of these in each month (UTC)",
        ),
        (
            "FREQ=YEARLY;BYMONTH=11;BYDAY=4TH;COUNT=2 on 2027-03-01",
            "Every year in November on the 4th Thursday at 00:00, twice counted from its start, "
            "starting on March 1, 2027 (UTC)",
        ),
        (
            "DTSTART:20270313 FREQ=MONTHLY;INTERVAL=2 at 9am",
            "Every 2 months on the 13th day of the month at 09:00, from March 13, 2027 (UTC)",
        ),
        (
            EVENT,
            "Every week on Tuesday and Thursday at 09:00, from March 23, 2027, until April 1, 2027 "
            "at 07:00 UTC, but not on March 25, 2027 at 09:00 (Europe/Paris)",
        ),
    ],
    ids=range(5),
)
def test_a_rule_has_english(text, english):
    assert scheduler.parse(text).explain() == english


@pytest.mark.parametrize("rule", ["FREQ=DAILY", "FREQ=WEEKLY;BYDAY=MO"])
def test_a_count_that_would_take_in_the_present_is_refused(rule):
    with pytest.raises(ChainError, match=f"write 'rrule RRULE:{rule} times 3'"):
        scheduler.rrule(f"{rule};COUNT=3").preview(now=NOW)
