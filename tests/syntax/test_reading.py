import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pendulum
import pytest

from fluentsched import ParseError
from fluentsched.syntax import (
    read_duration,
    read_expression,
    read_instant,
    read_zone,
    steps,
    write_expression,
)
from fluentsched.timemath import Duration, Expression
from fluentsched.timemath.duration import HOUR, MINUTE


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("\t5 MINS\n", Duration(micros=5 * MINUTE)),
        ("an hour", Duration(micros=HOUR)),
        (".1h", Duration(micros=6 * MINUTE)),
        ("1 yr, 2 wks, and 3 hrs", Duration(12, 14, 3 * HOUR)),
        ("P1Y2M3DT4H", Duration(14, 3, 4 * HOUR)),
        (timedelta(days=1), Duration(micros=24 * HOUR)),
        (pendulum.duration(days=1), Duration(days=1)),
        (pendulum.duration(hours=24), Duration(micros=24 * HOUR)),
        (pendulum.duration(years=1, months=1, weeks=1, microseconds=1), Duration(13, 7, 1)),
        (pendulum.datetime(2027, 2, 1) - pendulum.datetime(2027, 1, 1), Duration(0, 0, 744 * HOUR)),
    ],
)
def test_durations(value, expected):
    assert read_duration(value) == expected


def test_objects_that_compare_equal_keep_their_own_meaning():
    values = [timedelta(days=30), pendulum.duration(days=30), pendulum.duration(months=1)]
    texts = [write_expression(steps.after(Expression(), value)) for value in values]
    assert texts == ["after 720h", "after 30days", "after 1month"]


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("  Every\t1 Month  MINUS 1 day at 6 P.M.\n", "at 18:00 every 1month minus 1day"),
        ("after 1 hour and 5 min, every day", "after 1h5min every 1day"),
        ("in 5 minutes", "after 5min"),
        ("tomorrow at 9am in europe/paris", "on tomorrow at 09:00 in Europe/Paris"),
        ("once at 3\N{NARROW NO-BREAK SPACE}PM on Tuesday", "on tuesday at 15:00"),
        ("on June 3 pm", "on june 1 at 15:00"),
        ("on June 3, 3pm", "on june 3 at 15:00"),
        ("on 1st of Sept. 2027", "on 2027-09-01"),
        ("on 05/05/2027", "on 2027-05-05"),
        ("at 2027-12-31T08:30:30.123456789-0500", "on 2027-12-31 at 13:30:30.123456Z"),
        (" */5 * * * *\n", "cron */5 * * * *"),
        ("0 9 1 JAN * in asia/tokyo", "cron 0 9 1 1 * in Asia/Tokyo"),
        ("@Daily", "cron 0 0 * * *"),
        ("@start+15", "cron @start+15"),
        ("cron 0 0 9 ? * 6L dialect Quartz, times 2", "cron 0 9 * * FRIL times 2"),
        ("every weekday at 9am until 2027-06-30", "at 09:00 every weekday until 2027-06-30"),
        ("every mon, wed and fri, at noon", "at 12:00 every mon,wed,fri"),
        ("every second, excluding mon", "every 1s excluding monday"),
    ],
)
def test_chains_as_people_type_them(typed, stored):
    assert write_expression(read_expression(typed)) == stored


@pytest.mark.parametrize("value", ["utc", "Etc/UTC", UTC, pendulum.UTC, ZoneInfo("UTC")])
def test_utc_has_one_name(value):
    assert read_zone(value) == "UTC"


@pytest.mark.parametrize(
    "value", [" asia/TOKYO\n", ZoneInfo("Asia/Tokyo"), pendulum.timezone("Asia/Tokyo")]
)
def test_named_zones(value):
    assert read_zone(value) == "Asia/Tokyo"


@pytest.mark.parametrize(
    "value", ["1970-01-02", "1970-01-01T15:00Z", date(1970, 1, 2), datetime(1970, 1, 2)]
)
def test_instants(value):
    assert read_instant(value, "Asia/Tokyo") == 15 * HOUR


def test_a_bare_mon_is_refused_with_both_readings():
    with pytest.raises(ParseError, match="'every monday' or 'every month'"):
        read_expression("every mon")
    with pytest.raises(ParseError, match=r"monday.* or .*month"):
        steps.every(Expression(), " Mon ")


def test_mon_with_an_amount_is_a_month():
    assert steps.every(Expression(), "1mon").repeats


@pytest.mark.parametrize("unit", ["ms", "s", "min", "h", "d"])
@pytest.mark.parametrize("amount", ["0", "1", "007", "90", "9999", "10000"])
def test_a_plain_duration_means_what_the_grammar_says(amount, unit):
    assert read_duration(f"{amount}{unit}") == read_duration(f"{amount} {unit}")


def test_setting_plain_timers_loads_no_parser_worker_or_export():
    program = """
import datetime, sys
from fluentsched import Scheduler
scheduler = Scheduler(":memory:", timezone="UTC").sync
scheduler.handler(name="note")(lambda: None)
scheduler.at(datetime.datetime.now(datetime.UTC)).call("note")
scheduler.after("5min").call("note")
unneeded = {"parsimonious", "fluentsched.worker.turns", "fluentsched.codec.export_lines"}
assert not unneeded & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("pasted", "clean"),
    [
        ("\ufeffafter 5min\r\n", "after 5min"),
        ("\ufeff0 9 * * 1\N{EN DASH}5", "cron 0 9 * * MON-FRI"),
        ("every Mon\N{EN DASH}Fri", "every weekday"),
        ("on 2027\u201106\u201130 3\u202fPM", "on 2027-06-30 at 15:00"),
    ],
)
def test_pasted_text_reads_as_the_clean_text(pasted, clean):
    assert write_expression(read_expression(pasted)) == clean


def test_a_line_may_say_its_bounds_as_people_do():
    spoken = read_expression("every last weekday at 6pm, except dec/31, 3 times")
    assert spoken == read_expression("every last weekday at 6pm excluding dec/31 times 3")
