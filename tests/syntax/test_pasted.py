"""Other schedulers' forms. The schedules are model-written."""

import json
from pathlib import Path

import pytest

from fluentsched import ChainError, ParseError, Scheduler

scheduler = Scheduler(":memory:", timezone="Europe/Berlin")
NOW = "2027-01-12 10:07"

STORED = [
    ("CRON_TZ=Asia/Tokyo 0 18 * * *", None, "cron 0 18 * * * in Asia/Tokyo"),
    ('CRON_TZ="asia/tokyo"\r\n0 18 * * *\r\n', None, "cron 0 18 * * * in Asia/Tokyo"),
    ("TZ=UTC @daily", None, "cron 0 0 * * * in UTC"),
    ("@daily Europe/Paris", None, "cron 0 0 * * * in Europe/Paris"),
    ("0 18 * * MON/2 UTC", None, "cron 0 18 * * MON-SUN/2 in UTC"),
    ("0 18 * * * UTC+3", None, "cron 0 18 * * * in Etc/GMT-3"),
    ("0 18 * * * -05:00", None, "cron 0 18 * * * in Etc/GMT+5"),
    ("0 18 * * * +05:30", None, "cron 0 18 * * * in UTC+05:30"),
    ("@every 1h30m", None, "every 1h30min"),
    ("TZ=Asia/Tokyo @every 24h", None, "every 24h in Asia/Tokyo"),
    ("rate(1 day)", None, "every 1day"),
    ("Rate( 5 Minutes )", None, "every 5min"),
    ("cron(0 12 ? * 2 *)", None, "cron 0 12 * * MON"),
    ("cron(15 10 ? * 6L 2027-2029)", None, "cron 0 15 10 * * FRIL 2027-2029"),
    ("cron (0 9 ? * L *) Asia/Tokyo", None, "cron 0 9 * * SAT in Asia/Tokyo"),
    ("0 10 * * ? *", "aws", "cron 0 10 * * *"),
    ("0 /5 * * * ?", "quartz", "cron */5 * * * *"),
    ("0 0 9 ? * L", "quartz", "cron 0 9 * * SAT"),
    ("'0 9 * * 1'", None, "cron 0 9 * * MON"),
    ("0 0 9 ? 1/3 2-6/2", "quartz", "cron 0 9 * 1/3 MON-FRI/2"),
    ("0 0 9 * * */2", "spring", "cron 0 9 * * MON-SUN/2"),
    ("0 0 9 * * SUN/2", "spring", "cron 0 9 * * SUN"),
    ("0 0 9 ? * SUN-TUE", "spring", "cron 0 9 * * SUN-TUE"),
    ("0 30 6 8-14 * 2", "spring", "cron 30 6 * * TUE#2"),
    ("0 0 9 13 * SUN", "spring", "cron 0 9 13 * */7,SUN"),
    ("0 0 9 1,15 * MON", "spring", "cron 0 9 */31,1,15 * MON"),
    ("0 0 9 13 * FRI", "spring", "cron 0 9 13 * +FRI"),
    ("OnCalendar=Mon..Fri 09:00", None, "cron 0 9 * * MON-FRI"),
    ("OnCalendar=Wed, 17:48", None, "cron 48 17 * * WED"),
    ("OnCalendar = quarterly UTC", None, "cron 0 0 1 1,4,7,10 * in UTC"),
    ("OnCalendar=Mon *-05~07/1", None, "cron 0 0 * 5 MONL"),
    ("OnCalendar=Fri 27-*-13 4:5:6", None, "cron 6 5 4 13 * +FRI 2027"),
    ("*:0/15", "systemd", "cron 0/15 * * * *"),
    ("*-*~7/3", "systemd", "cron 0 0 L,L-3,L-6 * *"),
]


@pytest.mark.parametrize(("text", "dialect", "stored"), STORED)
def test_the_method_and_the_line_agree_and_read_back(text, dialect, stored):
    chain = scheduler.cron(text, dialect)
    line = f"cron {text} dialect {dialect}" if dialect else text
    assert str(chain) == str(scheduler.parse(line)) == stored
    again = scheduler.parse(stored)
    assert again.preview(now=NOW) == chain.preview(now=NOW)
    assert (str(again), again.explain()) == (stored, chain.explain())


@pytest.mark.parametrize(
    "days", ["13", "1,15", "8-14", "22-31", "29-31", "2-8", "L", "15W", "1-7,L"]
)
@pytest.mark.parametrize("weekdays", ["FRI", "SAT,SUN", "MON-FRI", "FRI#2,MONL"])
def test_in_spring_a_day_matches_both_fields(days, weekdays):
    def matches(rule, dialect=None):
        chain = scheduler.parse(str(scheduler.cron(f"0 0 9 {rule}", dialect)))
        return {day for day in chain.preview(800, now=NOW) if day.year < 2030}

    both = matches(f"{days} * *") & matches(f"* * {weekdays}")
    if both:
        assert matches(f"{days} * {weekdays}", "spring") == both


@pytest.mark.parametrize(
    ("text", "error", "cause"),
    [
        ("H 4 * * *", ParseError, "jitter"),
        ("H(0-29)/10 H * * 1-5", ParseError, "jitter"),
        ("CRON_TZ=Asia/Tokio 0 18 * * *", ParseError, "'CRON_TZ=Asia/Tokio 0.*'Asia/Tokyo'"),
        ("TZ=Asia/Tokyo 0 18 * * * UTC", ChainError, "two time zones"),
        ("TZ=Asia/Tokyo 0 18 * * * in Europe/Paris", ChainError, "takes no other"),
        ("in Europe/Paris TZ=Asia/Tokyo 0 18 * * *", ChainError, "takes no other"),
        ("cron(0 12 * * *)", ParseError, "5 fields, and the dialect aws has 6"),
        ("cron(0 12 1 * 2 *)", ParseError, "both a day and a weekday"),
        ("cron(0 12 ? * MON/2 *)", ParseError, "a step after a name"),
        ("cron(0 12 ? * 2 *) dialect unix", ChainError, "'aws', not 'unix'"),
        ("0 9 * * * dialect spring", ParseError, "spring has 6"),
        ("0 9 * * 1 -5", ParseError, "weekday field"),
        ("/5 * * * *", ParseError, r"did you mean '\*/5 "),
        ("cron 0 +9 * * *", ParseError, "hour field"),
        ("0 18 * * * Tokyo", ParseError, r"did you mean '0 18 \* \* \* Asia/Tokyo'"),
        ("0 18 * * * PST", ParseError, "for a zone, expected an IANA name"),
        ("OnCalendar=", ParseError, "unexpected end"),
        ("OnCalendar=22..2:00", ParseError, "runs backwards"),
        ("OnCalendar=*-*-* 24:00", ParseError, "hour 24 is out of range"),
        ("OnCalendar=*-*~29", ParseError, "1 to 28"),
        ("OnCalendar=0:0:1.5", ParseError, "unexpected '.'"),
    ],
)
def test_refusals(text, error, cause):
    with pytest.raises(error, match=cause):
        scheduler.parse(text)


def test_a_rule_keeps_its_zone_only_against_another():
    assert scheduler.cron("TZ=Asia/Tokyo 0 18 * * *").in_timezone("asia/tokyo").preview(1)
    with pytest.raises(ChainError, match="takes no other"):
        scheduler.in_timezone("UTC").cron("0 18 * * * Asia/Tokyo")


@pytest.mark.parametrize(
    ("zone", "offset"),
    [
        ("UTC+3", "+03:00"),
        (" gmt -5 ", "-05:00"),
        ("+03:00", "+03:00"),
        ("+0545", "+05:45"),
        ("UTC\N{MINUS SIGN}3:30", "-03:30"),
        ("UTC+14", "+14:00"),
        ("Etc/GMT+3", "-03:00"),
    ],
)
def test_an_offset_is_a_fixed_zone_wherever_a_zone_is_taken(zone, offset):
    own = Scheduler(":memory:", timezone=zone)
    for chain in (
        own.every("1day").at("9am"),
        scheduler.cron("0 9 * * *").in_timezone(zone),
        scheduler.parse(f"every 1day at 9am in {zone}"),
    ):
        [firing] = chain.preview(1, now="2027-07-01 00:00")
        assert firing.isoformat() == f"2027-07-01T09:00:00{offset}"
        assert chain.explain().endswith(f"(UTC{offset})")


@pytest.mark.parametrize("zone", ["UTC+15", "UTC-13", "+03:60", "+530", "UTC+", "3"])
def test_what_is_no_offset(zone):
    with pytest.raises(ParseError):
        scheduler.in_timezone(zone)


# Seeded random events, with the firings that `systemd-analyze calendar` (systemd 252) lists.
EVENTS = Path(__file__).with_name("systemd_events.jsonl").read_text().splitlines()


@pytest.mark.parametrize(("event", "fires"), [json.loads(line) for line in EVENTS])
def test_an_event_fires_when_systemd_says(event, fires):
    chain = scheduler.parse(str(scheduler.parse(f"OnCalendar={event} UTC")))
    assert [f"{firing:%Y-%m-%dT%H:%M:%S}" for firing in chain.preview(6, now=NOW)] == fires


@pytest.mark.parametrize(
    ("words", "digits"),
    [
        ("five minutes", "5min"),
        ("Sixteen days", "16days"),
        ("forty-five seconds", "45s"),
        ("seventy two hours", "72h"),
        ("one hour and ten minutes", "1h10min"),
        ("half an hour", "30min"),
    ],
)
def test_an_amount_may_be_in_words(words, digits):
    assert str(scheduler.every(words)) == f"every {digits}"


def test_a_step_that_quartz_ignores_is_refused():
    with pytest.raises(ParseError, match=r"reads only 'JAN'.*put numbers"):
        scheduler.cron("0 0 9 ? JAN/3 MON", "quartz")
    with pytest.raises(ParseError, match="reads only 'MON-FRI'"):
        scheduler.parse("0 0 9 ? * MON-FRI/2 dialect quartz")


@pytest.mark.parametrize("rule", ["0 0 8 1-7 * SAT", "30 0 8 1-7 * SAT"])
def test_six_fields_with_both_days_need_a_dialect(rule):
    for read in scheduler.cron, scheduler.parse, lambda it: scheduler.parse(f"{it} for 3 times"):
        with pytest.raises(ParseError, match=r"both with .*spring.* either with .*unix"):
            read(rule)
    for dialect, day in ("spring", "02-06"), ("unix", "01-16"):
        stored = str(scheduler.cron(rule, dialect))
        assert f"{scheduler.parse(stored).preview(1, now='2027-01-12')[0]:%m-%d}" == day
