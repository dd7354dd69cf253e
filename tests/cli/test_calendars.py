"""Calendars and wrong clocks, from the command line."""

from datetime import date
from pathlib import Path

import pytest

from fluentsched import Scheduler
from fluentsched.testing import FakeClock

DAILY = "every business day at 9am in calendar acme"


def test_a_calendar_is_set_used_and_deleted(cli):
    Path("closed.txt").write_bytes(
        b'\xef\xbb\xbf# Closed\r\n2027-01-04 # Stocktaking\r\n\r\n "5 January 2027",\r\n'
    )
    assert cli("set-calendar", "acme", "--base", "us", "--closed", "closed.txt").out == (
        "Set acme: as US; closed 2027-01-04, 2027-01-05\n"
    )
    assert cli("calendars", "--json").json[0]["closed"] == ["2027-01-04", "2027-01-05"]
    firings = cli("next", DAILY, "--now", "2027-01-01", "--json").json["next"]
    assert firings[0].startswith("2027-01-06T09:00")
    assert cli("add", DAILY, "note", "--key", "k").status == 0
    assert "in use" in cli("rm-calendar", "acme").refusal()
    cli("rm", "k")
    assert cli("rm-calendar", "acme").status == 0
    assert "no calendar" in cli("rm-calendar", "acme").refusal(1)


def test_a_code_needs_no_store(cli):
    assert cli("next", "every business day in calendar NYSE").status == 0
    assert not Path("fluentsched.db").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"2027-01-04\n01/02/2027\n", "line 2"),
        (b"Date\n2027-01-04\n", "heading"),
        (b"\n", "no dates"),
        ("2027-01-04".encode("utf-16"), "not UTF-8"),
        (b"2027-01-04\n" * 6_000, "more than 5,000"),
    ],
    ids=["ambiguous", "heading", "empty", "utf-16", "long"],
)
def test_a_bad_list_stores_nothing(cli, content, message):
    Path("closed.txt").write_bytes(content)
    assert message in cli("set-calendar", "acme", "--closed", "closed.txt").refusal()
    assert not Path("fluentsched.db").exists()


def test_health_names_a_timer_from_the_future_until_it_is_counted_again(cli):
    wrong = Scheduler(timezone="UTC", clock=FakeClock(f"{date.today().year + 70}-01-01")).sync
    wrong.every("1h").with_key("hourly").call("note")
    wrong.stop()
    assert "'hourly' was set" in cli("health", "--json").json["problems"][-1]
    assert cli("recount").out == "Counted 1 timer again from now\n"
    assert cli("health", "--json").json["problems"] == ["no worker is running"]


def test_replacing_a_calendar_says_what_it_was(cli):
    cli("set-calendar", "acme", "--base", "US")
    assert cli("set-calendar", "acme", "--weekend", "sun").out.splitlines() == [
        "Replaced acme: weekend sunday",
        "It was acme: as US",
    ]
    assert "takes a file" in cli("set-calendar", "acme", "--closed", "2026-12-30").refusal()


def test_next_refuses_a_calendar_that_no_step_uses(cli):
    assert "only business day" in cli("next", "every weekday in calendar US").refusal()
