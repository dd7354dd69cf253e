"""The zones of calendar events, by the names and definitions that programs give them."""

import pytest

from fluentsched import ParseError, Scheduler

scheduler = Scheduler(timezone="UTC")

EUROPE = "+0100", "+0200", "-1SU;BYMONTH=3", "020000", "-1SU;BYMONTH=10", "030000"
NEW_YORK = "-0500", "-0400", "2SU;BYMONTH=3", "020000", "1SU;BYMONTH=11", "020000"
SYDNEY = "+1000", "+1100", "1SU;BYMONTH=10", "020000", "1SU;BYMONTH=4", "030000"
FIXED = "+0530", "+0530", *EUROPE[2:]


def event(tzid, clocks=EUROPE, extra="SUMMARY:Review"):
    winter, summer, forward, forward_at, back, back_at = clocks
    escaped = tzid.replace(",", r"\,")
    return f"""BEGIN:VCALENDAR
BEGIN:VTIMEZONE
TZID:{escaped}
X-LIC-LOCATION:Somewhere
BEGIN:STANDARD
DTSTART:16010101T{back_at}
TZOFFSETFROM:{summer}
TZOFFSETTO:{winter}
RRULE:FREQ=YEARLY;INTERVAL=1;BYDAY={back}
END:STANDARD
BEGIN:DAYLIGHT
DTSTART:16010101T{forward_at}
TZOFFSETFROM:{winter}
TZOFFSETTO:{summer}
RRULE:FREQ=YEARLY;INTERVAL=1;BYDAY={forward}
END:DAYLIGHT
END:VTIMEZONE
BEGIN:VEVENT
{extra}
DTSTART;TZID="{tzid}":20270305T130000
RRULE:FREQ=MONTHLY;COUNT=3
EXDATE;TZID="{tzid}":20270405T130000
END:VEVENT
END:VCALENDAR
"""


@pytest.mark.parametrize(
    ("tzid", "clocks", "march", "may", "zone"),
    [
        ("W. Europe Standard Time", EUROPE, "+01:00", "+02:00", "Europe/Berlin"),
        ("(UTC+01:00) Brussels, Madrid, Paris", EUROPE, "+01:00", "+02:00", "Europe/Paris"),
        ("Customized Time Zone", SYDNEY, "+11:00", "+10:00", None),
        ("EST", NEW_YORK, "-05:00", "-04:00", None),
        ("GMT+1", EUROPE, "+01:00", "+02:00", None),
        ("Customized Time Zone", FIXED, "+05:30", "+05:30", None),
    ],
)
def test_a_zone_is_found_by_its_name_or_its_clocks(tzid, clocks, march, may, zone):
    chain = scheduler.rrule(event(tzid, clocks))
    firings = chain.preview(now="2027-03-01")
    assert list(map(str, firings)) == [f"2027-03-05 13:00:00{march}", f"2027-05-05 13:00:00{may}"]
    assert zone in (None, firings[0].timezone_name)
    assert scheduler.parse(str(chain)).preview(now="2027-03-01") == firings


def test_a_name_from_windows_needs_no_definition():
    chain = scheduler.parse("DTSTART;TZID=Pacific Standard Time:20270701T090000 RRULE:FREQ=DAILY")
    assert str(chain.preview(1, now="2027-03-01")[0]) == "2027-07-01 09:00:00-07:00"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (event("Own", (*EUROPE[:3], "040000", *EUROPE[4:])), "no IANA time zone has the clocks"),
        (event("Own", ("one", *EUROPE[1:])), "no IANA time zone has the clocks"),
        (event("Own").replace("YEARLY", "SECONDLY"), "no IANA time zone has the clocks"),
        (event("Own").replace("TZID:Own", "TZID:Other"), "nor one of Windows"),
        (event("Europe/Paris", extra="STATUS:CANCELLED"), "is cancelled"),
        (event("Europe/Paris").replace("\n", "\nMETHOD:CANCEL\n", 1), "is cancelled"),
        ("BEGIN:VTODO\nDUE:20270301T090000\nRRULE:FREQ=DAILY\nEND:VTODO", "DUE but no DTSTART"),
    ],
    ids=["unlike", "damaged", "endless", "undefined", "cancelled", "withdrawn", "to-do"],
)
def test_an_event_that_cannot_be_followed_is_refused(text, cause):
    with pytest.raises(ParseError, match=cause):
        scheduler.rrule(text)
