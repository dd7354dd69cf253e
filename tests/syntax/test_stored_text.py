"""The stored format. If one of these fails, timers in existing stores would change or be lost."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from fluentsched.errors import ChainError
from fluentsched.syntax import read_expression, steps, write_expression
from fluentsched.timemath import Expression
from tests.cases.driver import build

NEW_YORK = ZoneInfo("America/New_York")

# Each text, with chains that must be written as it.
GOLDEN = {
    "once": [[]],
    "once in Asia/Tokyo": [[("in_timezone", "asia/tokyo")]],
    "now": [[("now",)], [("after", "0s")], [("plus", "1h"), ("minus", "60min")]],
    "now minus 1day": [[("minus", "1d")]],
    "after 1h": [[("after", "60min")], [("after", timedelta(hours=1))], [("now",), ("plus", "h")]],
    "after 1h30min": [[("after", "1.5h")], [("after", "1h"), ("plus", "30m")]],
    "after 48h1s500.001ms": [[("after", timedelta(2, 1, 500_001))]],
    "after 2years3weeks": [[("after", "P24M21D")]],
    "after 3months8days": [[("after", "1q 1w 1d")]],
    "after 1month plus 1month": [[("after", "1mo"), ("plus", "1mo")]],
    "after 1h plus 1day": [[("after", "1h"), ("plus", "1d")]],
    "after 1day at 09:00": [[("at", "9am"), ("after", "1day")]],
    "at 23:59:01.00025": [[("at", time(23, 59, 1, 250))]],
    "at 00:00": [[("at", "midnight")]],
    "on tomorrow at 12:00": [[("at", "noon tomorrow")]],
    "on next friday": [[("on", "NEXT Fri")]],
    "on june 1": [[("on", "june")], [("on", "06/01"), ("at", "12am")]],
    "on 2027-01-01": [[("on", "2027")], [("on", date(2027, 1, 1))], [("at", datetime(2027, 1, 1))]],
    "on 0001-01-01 at 00:00Z": [[("at", datetime.min.replace(tzinfo=UTC))]],
    "on 2027-12-31 at 08:30Z": [
        [("at", "2027-12-31T09:30+01:00")],
        [("at", datetime(2027, 12, 31, 8, 30, tzinfo=ZoneInfo("Etc/UTC")))],
        [("at", datetime(2027, 12, 31, 3, 30, tzinfo=timezone(timedelta(hours=-5))))],
    ],
    "on 2027-11-07 at 01:30-04:00 in America/New_York": [
        [("at", datetime(2027, 11, 7, 1, 30, tzinfo=NEW_YORK))]
    ],
    "on 2027-11-07 at 01:30-05:00 in America/New_York": [
        [("at", datetime(2027, 11, 7, 1, 30, tzinfo=NEW_YORK, fold=1))]
    ],
    "on 1800-01-01 at 00:00-04:56:02 in America/New_York": [
        [("at", datetime(1800, 1, 1, tzinfo=NEW_YORK))]
    ],
    "on 2027-01-01 at 06:00+01:00 in Europe/Paris": [
        [("at", datetime(2027, 1, 1, tzinfo=NEW_YORK)), ("in_timezone", "Europe/Paris")],
        [("in_timezone", "Europe/Paris"), ("at", datetime(2027, 1, 1, tzinfo=NEW_YORK))],
    ],
    "on tuesday at 15:00 every 2weeks in Europe/Paris": [
        [("on", "tue 3pm"), ("every", "14d"), ("in_timezone", "Europe/Paris")],
        [("in_timezone", "EUROPE/PARIS"), ("every", "2w"), ("at", "15:00"), ("on", "tuesday")],
    ],
    "every 4min30s": [[("every", "5min"), ("minus", "30s")], [("every", "270s")]],
    "now every 5min": [[("every", "5min"), ("now",)]],
    "every 1day minus 1h": [[("every", "1day"), ("minus", "1h")]],
    "every 11months": [[("every", "1year"), ("minus", "1month")]],
    "at 18:00 every 1month minus 1day": [[("every", "month"), ("minus", "1day"), ("at", "6pm")]],
    "every 1month plus 0s": [[("every", "1month"), ("plus", "1day"), ("minus", "1day")]],
    "every 1month1day minus 2days": [[("every", "1day"), ("plus", "1month"), ("minus", "2days")]],
    "every 1month minus 2months": [[("every", "1month"), ("minus", "2months")]],
    "every monday": [[("every", " Mondays ")], [("every", "mon-mon")]],
    "every mon,wed,fri": [[("every", "fri, Mon and wed")], [("every", "mon/wed/fri")]],
    "every mon,fri,sat,sun": [[("every", "fri to mon")]],
    "every mon-sun": [[("every", "weekdays and weekends")]],
    "at 09:00 every weekday": [[("every", "MON - FRI"), ("at", "9am")]],
    "every weekend": [[("every", "sat,sun")], [("every", "weekend"), ("plus", "0s")]],
    "every 1st": [[("every", "first day of the month")]],
    "every 2nd tuesday minus 1day": [[("every", "second tue of the month"), ("minus", "1d")]],
    "every 30th or last day, 15th": [[("every", "month"), ("on", "15th and 30th")]],
    "every 1h excluding 15th excluding friday in january, august, december": [
        [("every", "1h"), ("excluding", "fridays in aug, dec-jan", "15th")]
    ],
    "every last day": [[("every", "last day")]],
    "every last weekday": [[("every", "last weekday of every month")]],
    "cron 0 9 * * *": [[("cron", "0\t9 * * ?")], [("after", "0s"), ("cron", "0 9 * * *")]],
    "now plus 1h every friday": [[("now",), ("plus", "1h"), ("every", "fri")]],
    "after 1h every friday": [[("plus", "1h"), ("every", "fri")]],
    "minus 1h every friday": [[("minus", "1h"), ("every", "fri")]],
    "cron @start+15": [[("cron", "@reboot + 15")]],
    "every 1h until 2027": [[("every", "1h"), ("until", "2027")]],
    "every 1h until 2027-06 times 3": [[("times", 3), ("until", "jun 2027"), ("every", "1h")]],
    "every 1h until june": [[("every", "1h"), ("until", "june")]],
    "every 1h until friday at 00:00": [[("every", "1h"), ("until", "fri midnight")]],
    "every 1h until 17:00 in UTC": [[("every", "1h"), ("until", "5pm"), ("in_timezone", "utc")]],
    "every 1h excluding 2026-05-06, 2027(1/1,18 12/24-26), december 25, 15th, weekend": [
        [
            ("every", "1h"),
            ("excluding", "sun", [date(2027, 12, day) for day in (26, 25, 24)], "1/18/2027"),
            ("excluding", "15th, dec 25, 2026-05-06 and Sat", date(2027, 1, 1)),
        ]
    ],
}


@pytest.mark.parametrize("text", GOLDEN)
def test_chains_with_one_meaning_have_one_text(text):
    for chain in GOLDEN[text]:
        assert write_expression(build(chain)) == text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", GOLDEN)
def test_stored_text_reads_back(text):
    assert write_expression(read_expression(text)) == text


def test_no_start_is_not_now():
    assert read_expression("once") == Expression() != read_expression("now")


def test_the_step_that_would_make_the_text_unreadable_is_refused():
    longest = build([("plus", "1month")] * 83)
    assert write_expression(read_expression(write_expression(longest))) == write_expression(longest)
    with pytest.raises(ChainError, match="1,000 characters"):
        steps.plus(longest, "1month")
    with pytest.raises(ChainError, match="10,000 years"):
        build([("every", "9000years"), ("plus", "9000years")])
