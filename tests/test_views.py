"""What a notebook shows. `tests/usage/test_notebook.py` checks that a real kernel sends it."""

import asyncio
import pickle
import subprocess
import sys
from datetime import date, datetime, timedelta
from xml.etree import ElementTree

import pandas
import pytest
from hypothesis import given, settings

from fluentsched import ChainError, NeverFires, Scheduler
from fluentsched.display.text import duration, line
from fluentsched.testing import FakeClock
from fluentsched.timemath import to_datetime
from tests import sql
from tests.admin.helpers import HELD_UP, lane_held_up
from tests.timemath.strategies import quick, timers

NASTY = "<script>alert(1)</script> & $x^2$ \x1b[31m\x9b\u202e\r"
TAMED = r"<script>alert(1)</script> & $x^2$ \x1b[31m\x9b\u202e\r"


@pytest.fixture
def url(sqlite_url):
    """Views read snapshots, which are the same from every store."""
    return sqlite_url


def shown(value):
    """The view as a tree. XML is strict, so a stray bracket or control character fails."""
    root = ElementTree.fromstring(value._repr_html_())
    root.remove(root.find("style"))
    return root


def text(element):
    return "".join(element.itertext())


def rows(element):
    return [[text(cell) for cell in row] for row in element.iter("tr")]


def marked(chain):
    return {
        month.findtext("strong"): [int(text(day)) for day in month.iter("b")]
        for month in shown(chain).iterfind(".//div[@class='fs-month']")
    }


async def fail(scheduler, clock, error, key="broken", context=None):
    @scheduler.handler(retries=0)
    async def explode():
        raise error

    await scheduler.now().with_key(key).call(explode, context)
    await clock.advance("0s", raise_errors=False)


@pytest.mark.parametrize(
    ("words", "title", "months"),
    [
        ("after 2days", "Fires once", {"January 2027": [3]}),
        ("every 5s", "Next firings", {"January 2027": list(range(1, 32))}),
        ("every 1ms until 2027-01-03", "Next firings", {"January 2027": [1, 2, 3]}),
        (
            "every 1week times 6",
            "Fires 6 times",
            {"January 2027": [8, 15, 22, 29], "February 2027": [5, 12]},
        ),
        (
            "every 1month minus 1day",
            "Next firings",
            {"January 2027": [31], "February 2027": [28], "March 2027": [31]},
        ),
        (
            "cron 0 0 29 2 *",
            "Next firings",
            {f"February {year}": [29] for year in (2028, 2032, 2036)},
        ),
        ("at 2027-01-31T20:00Z in Asia/Tokyo", "Fires once", {"February 2027": [1]}),
        ("on 9999-12-30 every 1h", "Next firings", {"December 9999": [30, 31]}),
        ("on 2001-05-06", "in the past", {"May 2001": [6]}),
        ("cron @start+15", "no dates", {}),
        ("cron 0 0 30 2 *", "no firing", {}),
        ("every 0s", "at least 1ms", {}),
    ],
)
async def test_a_chain_shows_its_english_and_calendar(scheduler, words, title, months):
    chain = scheduler.parse(words)
    assert chain.explain() in text(shown(chain))
    assert title in text(shown(chain))
    assert marked(chain) == months
    assert scheduler.sync.parse(words)._repr_html_() == chain._repr_html_()


async def test_an_unfinished_chain_shows_what_call_would_do(scheduler):
    assert "Right away Key: draftFires once" in text(shown(scheduler.with_key("draft")))


@pytest.mark.parametrize(
    ("interval", "time"), [("1h", "01:00"), ("5s", "00:00:05"), ("250ms", "00:00:00.250")]
)
async def test_firings_are_as_exact_as_they_need_to_be(scheduler, interval, time):
    assert rows(shown(scheduler.every(interval)))[0] == ["Fri", f"2027-01-01 {time} UTC"]


@settings(quick, max_examples=60)
@given(timers())
def test_any_chain_shows_and_agrees_with_preview(case):
    steps, anchor, zone = case
    clock = FakeClock(to_datetime(anchor, zone))
    chain = Scheduler(":memory:", timezone=zone, clock=clock).with_key("any")
    try:
        for name, *values in steps:
            chain = getattr(chain, name)(*values)
        firings = chain.preview(40)
    except (ChainError, NeverFires):
        assert chain.explain() in text(shown(chain))
        return
    months = {datetime.strptime(name, "%B %Y"): days for name, days in marked(chain).items()}
    days = sorted(date(at.year, at.month, day) for at, days in months.items() for day in days)
    expected = sorted({at.date() for at in firings})
    both = min(len(days), len(expected))
    assert both
    assert days[:both] == expected[:both]


async def test_a_pause_shows_its_end(scheduler, runs):
    await scheduler.every("1day").with_key("a").call("note")
    await scheduler.pause("a", until="2027-02-01", skip=True)
    timers, terms = (
        await scheduler.timers(),
        "until Mon 2027-02-01 00:00:00 UTC, skipping its firings",
    )
    assert dict(rows(shown(timers[0])))["paused"] == terms
    assert terms in repr(timers)


async def test_cards(scheduler, clock):
    timer = await scheduler.after("5min").with_key("tea").in_lane("pot").call("brew", {"cups": 2})
    assert text(shown(timer)).startswith("tea scheduled")
    assert dict(rows(shown(timer))) == {
        "version": timer.version,
        "when": "5 minutes after it was set",
        "due": "2027-01-01 00:05:00 UTC",
        "handler": "brew",
        "context": "{'cups': 2}",
        "lane": "pot",
    }

    await scheduler.subscribe("order").with_key("orders").call("pack")
    await scheduler.publish("order")
    assert dict(rows(shown(await scheduler.get("orders"))))["backlog"] == "1 event"

    await fail(scheduler, clock, ValueError("no tea"))
    [run] = await scheduler.history()
    assert text(shown(run)).startswith("broken failed")
    assert shown(run).findtext(".//pre") == run.error

    health = rows(shown(await scheduler.health()))
    assert ["timers", "2 scheduled, 1 failed"] in health
    assert ["failed", "1", "1", "1"] in health


@pytest.mark.parametrize(
    ("words", "english"),
    [
        ("now", "As soon as it was set"),
        ("after 22min", "22 minutes after it was set"),
        ("now minus 1h", "1 hour before it was set"),
        ("after 2days at 9am", "2 days after it was set, at 09:00 (UTC)"),
        ("after 1day at 9am", "The day after it was set, at 09:00 (UTC)"),
        ("on today at 9am", "The day it was set, at 09:00 (UTC)"),
        ("on next friday", "The Friday after it was set (UTC)"),
        ("now every 5min", "As soon as it was set, then every 5 minutes"),
        ("after 10s every 1h", "Every hour, starting 10 seconds after it was set"),
        ("every 1h until tomorrow", "Every hour, through the day after it was set (UTC)"),
        ("every day at 9am", "Every day at 09:00 (UTC)"),
    ],
)
async def test_a_stored_timer_does_not_count_from_now(scheduler, words, english):
    assert (await scheduler.parse(words).call("brew")).explain() == english


async def test_a_run_shows_while_it_is_running(scheduler, clock, runs):
    await scheduler.now().with_key("k").call("note")
    await clock.advance("0s")
    assert text(shown(runs[0])).startswith("k running")


async def test_health_says_when_nothing_works(open_scheduler, url, clock):
    scheduler = open_scheduler(url, clock=clock)
    await scheduler.now().call("brew")
    await clock.jump("90s")
    health = shown(await scheduler.health())
    assert "no worker" in text(health)
    assert ["late by", "0:01:30"] in rows(health)


def caused(error):
    try:
        raise KeyError("the cause")
    except KeyError as cause:
        error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "headline"),
    [
        (ValueError("first\nsecond"), "ValueError: first"),
        (caused(ValueError("effect")), "ValueError: effect"),
        (ExceptionGroup("all", [caused(OSError())]), "OSError (in a group)"),
        (
            caused(ExceptionGroup("all", [ExceptionGroup("some", [KeyError(1)]), OSError()])),
            "KeyError: 1 (1 of 2 in a group)",
        ),
    ],
)
async def test_an_error_is_summed_up_by_its_exception(scheduler, clock, error, headline):
    await fail(scheduler, clock, error)
    assert rows(shown(await scheduler.history()))[1][-1] == headline
    assert shown(await scheduler.get("broken")).findtext(".//summary") == headline


async def test_a_timeout_is_not_summed_up_by_its_cause(open_scheduler, url):
    scheduler = open_scheduler(url)
    scheduler.handler(name="hang", timeout="10ms", retries=0)(hang)
    await scheduler.start()
    await scheduler.now().with_key("k").call("hang")
    run = await scheduler.wait("k", timeout="30s")
    assert shown(run).findtext(".//summary") == "TimeoutError: still running after 0.01 s"


async def hang():
    await asyncio.Event().wait()


async def test_users_text_stays_text(scheduler, clock):
    await fail(scheduler, clock, ValueError(NASTY), key=NASTY, context=NASTY)
    page, history = await scheduler.timers(), await scheduler.history()
    for value in scheduler.with_key(NASTY), page, page[0], history, history[0]:
        root = shown(value)
        assert TAMED in text(root)
        assert root.find(".//script") is None
        assert {"tex2jax_ignore", "mathjax_ignore"} <= set(root.get("class").split())
        assert TAMED in repr(value)
        assert repr(value).replace("\n", "").isprintable()


def test_only_what_cannot_be_seen_is_spelled_out():
    seen = "予定\u3000表 10\xa0€ 👩\u200d💻 \U0001fae8"
    assert line(seen) == seen
    assert line("a\u200b\u200f\ufeff\udc80\t") == r"a\u200b\u200f\ufeff\udc80\t"


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        (0, "<1 ms"),
        (0.04, "40 ms"),
        (0.9999, "1 s"),
        (2.54, "2.5 s"),
        (9.99, "10 s"),
        (59.6, "1 min"),
        (3 * 3600 + 300, "3 h 5 min"),
        (12.2 * 86_400, "12 d"),
    ],
)
def test_durations(seconds, words):
    assert duration(seconds) == words


async def test_long_values_are_cut(scheduler):
    timer = await scheduler.after("1h").with_key("k" * 500).call("brew", "x" * 500_000)
    assert len(text(shown(timer))) < 1000
    assert len(repr(await scheduler.timers())) < 400


async def test_a_damaged_timer_still_shows(open_scheduler, url):
    scheduler = open_scheduler(url)
    await scheduler.every("1day").with_key("k").call("brew")
    sql.corrupt(url, "k", expression="<?", zone="Mars", context="{")
    page = await scheduler.timers()
    assert "<?" in text(shown(page))
    assert "<?" in text(shown(page[0]))


async def test_a_page_is_a_list_that_shows_as_a_table(scheduler):
    await scheduler.after("1h").with_key("茶").call("brew")
    await scheduler.cron("@start").with_key("warm").call("brew")
    page = await scheduler.timers()
    assert page == [await scheduler.get("茶"), await scheduler.get("warm")]
    assert repr(page).splitlines() == [
        "key   state      due                      when                     handler",
        "茶    scheduled  2027-01-01 01:00:00 UTC  1 hour after it was set  brew",
        "warm  scheduled                           When each worker starts  brew",
        "2 timers",
    ]
    assert [row[0] for row in rows(shown(page))] == ["key", "茶", "warm"]
    assert [row[0] for row in rows(shown(page[1:]))] == ["key", "warm"]
    assert repr(pickle.loads(pickle.dumps(page))) == repr(page)
    assert repr(scheduler.sync.timers()) == repr(page)
    assert repr(page[:0]) == text(shown(page[:0])) == "No timers"
    assert repr(await scheduler.history()) == "No runs"


async def test_a_page_with_other_things_in_it_shows_as_a_list(scheduler):
    page = await scheduler.timers()
    page.append(7)
    assert (repr(page), page._repr_html_()) == ("[7]", None)


async def test_a_long_page_says_what_it_leaves_out(scheduler):
    await scheduler.call_many((scheduler.after("1h"), "brew", None) for _ in range(101))
    page = await scheduler.timers()
    page += await scheduler.timers(after=page[-1])
    assert len(rows(shown(page))) == 1 + 100
    assert "first 100 of 101 timers" in text(shown(page))


async def test_to_pandas_has_the_same_types_for_any_page(scheduler):
    second_half_past_two = "2027-10-31T01:30Z"
    await scheduler.at(second_half_past_two).in_timezone("Europe/Paris").call("brew", [1, 2])
    await scheduler.at("9999-01-01 09:00").in_timezone("Asia/Tokyo").jitter("1s").call("brew")
    await scheduler.subscribe("order").call("pack")
    page = await scheduler.timers()
    frame = page.to_pandas()
    assert frame["due"].dtype == "datetime64[us, UTC]"
    assert list(frame["due"]) == [
        pandas.Timestamp(second_half_past_two),
        pandas.Timestamp("9999-01-01T00:00Z"),
        pandas.NaT,
    ]
    assert list(frame["context"]) == [[1, 2], None, None]
    assert frame["jitter"][1] == timedelta(seconds=1)
    assert list(frame["backlog"].isna()) == [True, True, False]
    assert (frame["failures"].sum(), list(frame["paused"])) == (0, [False] * 3)
    for part in page[:0], page[:1], page[2:]:
        assert part.to_pandas().dtypes.equals(frame.dtypes)


async def test_history_goes_into_pandas(scheduler, clock, runs):
    empty = (await scheduler.history()).to_pandas()
    await scheduler.every("1h").in_timezone("Europe/Paris").call("note")
    await clock.advance("2h")
    history = await scheduler.history()
    assert history.to_pandas().dtypes.equals(empty.dtypes)
    assert list(history.to_pandas()["started"].dt.hour) == [2, 1]

    plain = pandas.DataFrame(history)
    assert list(plain) == list(empty)
    assert list(plain["started"].dt.hour) == [3, 2]


async def test_missed_firings_are_a_note_and_no_error(scheduler, clock, runs):
    await scheduler.every("1h").with_key("tick").call("note")
    await scheduler.pause("tick")
    await clock.advance("4h")
    await scheduler.resume("tick")
    await clock.advance("0s")
    run, skipped = history = await scheduler.history()
    missed = "3 firings were missed, from 2027-01-01T02:00:00+00:00 to 2027-01-01T04:00:00+00:00"

    assert dict(rows(shown(run)))["note"] == "it also stands for 3 missed firings"
    assert dict(rows(shown(skipped)))["note"] == missed
    assert shown(skipped).find(".//details") is None
    heading, _, cells = rows(shown(history))
    table = dict(zip(heading, cells, strict=True))
    assert "error" not in table
    assert (table["attempt"], table["took"], table["note"]) == ("", "", line(missed, 80))
    assert list(history.to_pandas()["missed"]) == [3, 3]


async def test_health_names_the_run_that_holds_up_a_lane(scheduler, clock):
    async with lane_held_up(scheduler, clock):
        assert f"first is held up: {HELD_UP}." in text(shown(await scheduler.health()))


def test_importing_the_package_loads_no_view():
    code = "import sys, fluentsched; print({'fluentsched.display', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
