import html
import json
import re
from dataclasses import replace
from datetime import timedelta

import pytest

from fluentsched.admin import create_app, views
from fluentsched.display.text import relative
from fluentsched.stores import listing
from tests import sql
from tests.admin.helpers import HELD_UP, HOSTILE, HOSTILE_SHOWN, keys_in, lane_held_up, text_of


@pytest.mark.parametrize("store", ["sqlite_url", "postgres_url"])
async def test_every_view_of_a_new_store_says_what_is_missing(
    store, request, visit, open_scheduler
):
    scheduler = open_scheduler(request.getfixturevalue(store))
    client = visit(create_app(scheduler, public=True))
    assert "No worker is running" in text_of(await client.get("/"))
    assert "No timers yet" in text_of(await client.get("/timers"))
    assert "No runs yet" in text_of(await client.get("/history"))
    assert (await client.get("/timer?key=absent")).status_code == 404
    await scheduler.stop()


@pytest.mark.parametrize("span", ["hour", "day"])
async def test_the_overview_tells_what_ran_what_failed_and_what_is_coming(span, client, shop):
    response = await client.get("/", params={"span": span})
    text = text_of(response)
    for fact in (
        "Running on time, with 1 open failure 1 worker · 3 timers · 1 failed run in the last hour",
        "last hour · 2 events waiting",
        "00:00, 1 succeeded" + (", 1 failed" if span == "day" else " "),
        "digest Every day at 09:00 (UTC) in 8 h 58 min",
        "invoice:7 1 min ago ConnectionError: the gateway is down",
        "Events handled 1 1 1",
        "index 2 events waiting paused",
    ):
        assert fact in text
    assert response.text.count('<rect class="bad"') == 1


@pytest.mark.parametrize(
    ("query", "keys"),
    [
        ({}, ["invoice:7", "digest", "index"]),
        ({"prefix": "in", "state": ""}, ["invoice:7", "index"]),
        ({"prefix": " dig\t"}, ["digest"]),
        ({"prefix": "%"}, []),
        ({"handler": "charge"}, ["invoice:7"]),
        ({"state": "paused"}, ["index"]),
        ({"kind": "timer", "prefix": "in"}, ["invoice:7"]),
    ],
)
async def test_the_list_is_searched_and_filtered(query, keys, client, shop):
    assert keys_in(await client.get("/timers", params=query)) == keys


@pytest.mark.filterwarnings("ignore:no handler is named")
async def test_a_row_has_its_state_and_its_last_and_next_run(client, shop, scheduler, clock):
    scheduler.handler(name="flaky", backoff="1h")(lambda: 1 / 0)
    await scheduler.now().with_key("again").call("flaky")
    await scheduler.after("3h").with_key("orphan").call("elsewhere")
    await clock.advance("1min", raise_errors=False)
    coming = relative((await scheduler.get("again")).retry_at, clock.now())
    detail = text_of(await client.get("/timer?key=again"))
    assert f"Next attempt {coming}" in detail
    assert not {"Retry", "firings"} & set(detail.split())
    await scheduler.after("30min").with_key("sooner").call("note")
    assert re.search(r"sooner.*again.*orphan", text_of(await client.get("/")))
    text = text_of(await client.get("/timers"))
    for row in (
        f"again flaky As soon as it was set scheduled error 1 min ago failed retry {coming} Pause",
        "orphan elsewhere 3 hours after it was set scheduled no worker none in 2 h 59 min",
        "index reindex On every 'order' event paused 3 min ago 2 events waiting Resume",
    ):
        assert row in text


async def test_a_timer_shows_its_context_and_next_firings(client, shop):
    text = text_of(await client.get("/timer?key=digest"))
    assert '{ "list": "news" }' in text
    assert "Fri 1 Jan 2027, 09:00:00 UTC in 8 h 58 min Sat 2 Jan 2027" in text


@pytest.mark.filterwarnings("ignore:no handler is named")
async def test_the_overview_names_what_is_behind_and_why(client, shop, scheduler, clock):
    scheduler.handler(name="flaky", backoff="1h")(lambda: 1 / 0)
    await scheduler.now().with_key("again").call("flaky")  # Due sooner, but not late.
    await scheduler.after("5s").with_key("orphan").call("elsewhere")
    await clock.advance("1min", raise_errors=False)
    cause = "orphan is waiting: no live worker has its handler 'elsewhere'."
    text = text_of(await client.get("/"))
    assert re.search(f"Running behind, with 1 open failure 1 worker .* 55 s behind {cause}", text)
    await clock.advance("1min")
    assert re.search(f"A timer is 1 min 55 s overdue .* {cause}", text_of(await client.get("/")))


async def test_the_overview_blames_busy_workers_for_a_timer_that_they_could_run(
    client, shop, scheduler, monkeypatch
):
    health, digest = await scheduler.health(), await scheduler.get("digest")

    async def later():
        return replace(health, now=digest.due.add(seconds=9), late=timedelta(seconds=9))

    monkeypatch.setattr(scheduler, "health", later)
    cause = "digest is waiting: the workers that have its handler 'note' are busy or blocked."
    assert cause in text_of(await client.get("/"))


async def test_a_timer_is_tried_in_its_own_zone(client, scheduler, runs):
    line = {"key": "k", "expression": "every 1day at 9am", "timezone": "Asia/Tokyo"}
    await scheduler.restore([json.dumps(line | {"handler": "note"})])
    [link] = re.findall(r'href="\.(/try\?.*?)"', (await client.get("/timer?key=k")).text)
    assert "09:00:00 JST" in text_of(await client.get(html.unescape(link)))


async def test_history_is_filtered(client, shop):
    assert keys_in(await client.get("/history")) == ["invoice:7", "index"]
    for query in ("outcome=succeeded", "handler=reindex", "key=index"):
        assert keys_in(await client.get(f"/history?{query}")) == ["index"]


@pytest.mark.parametrize("view", ["timers", "history"])
async def test_pages_hold_everything_once(view, client, scheduler, runs, clock, monkeypatch):
    monkeypatch.setattr(views, "_STRIDE", 30)
    keys = [f"user:{number:03}" for number in range(120)]
    await scheduler.call_many((scheduler.every("1h").with_key(key), "note", None) for key in keys)
    await clock.advance("1h")
    found, following = [], [f"/{view}?handler=note"]
    while following:
        response = await client.get(html.unescape(following[0]).removeprefix("."))
        found += keys_in(response)
        following = re.findall(r'rel="next".*?href="(.*?)"', response.text)
    assert sorted(found) == keys
    assert "The list has ended" in text_of(await client.get(f"/{view}?page=9"))
    monkeypatch.setattr(views, "LAST_PAGE", 2)
    assert "Narrow the search" in text_of(await client.get(f"/{view}?page=2"))


async def test_a_search_that_runs_out_of_time_says_so(client, shop, monkeypatch):
    monkeypatch.setattr(listing, "SEARCH_SECONDS", -1)
    monkeypatch.setattr(listing, "SEARCH_STEP", 1)
    assert keys_in(await client.get("/timers?contains=IN")) == ["invoice:7", "index"]
    monkeypatch.setattr(views, "_SEARCH_SECONDS", -1)
    response = await client.get("/timers?contains=IN")
    assert keys_in(response) == ["invoice:7"]
    assert "The search ran out of time" in text_of(response)


async def test_a_business_schedule_is_tried_by_its_calendar(client, scheduler):
    async def tried(expression):
        return text_of(await client.get("/try", params={"expression": expression}))

    await scheduler.set_calendar("acme", "US", closed="2027-01-29")
    month_end = "every last business day at 6pm in calendar"
    assert "Thu 28 Jan 2027, 18:00:00 UTC" in await tried(f"{month_end} acme")
    assert "Fri 29 Jan 2027, 18:00:00 UTC" in await tried(f"{month_end} NYSE")
    assert "did you mean 'acme'" in await tried(f"{month_end} acne")
    assert "Sat 16 Jan 2027, 08:00:00 UTC" in await tried("rrule FREQ=MONTHLY;BYDAY=3SA at 8am")
    assert "11:15:00 UTC" in await tried("every 45min between 9am and noon")


async def test_an_expression_is_tried_and_nothing_is_stored(client, scheduler):
    async def tried(expression):
        return text_of(await client.get("/try", params={"expression": expression}))

    assert "Sun 31 Jan 2027, 18:00:00 UTC" in await tried(" Every 1month minus 1day at 6pm ")
    assert "did you mean 'min'?" in await tried("every 5mni")
    assert "only business day" in await tried("every weekday in calendar US")
    assert "fires when a worker starts" in await tried("@start+15")
    examples = re.findall(r"<code>(.*?)</code>", (await client.get("/try")).text)
    assert examples
    for example in examples:
        assert "scheduler.parse(" in await tried(example)
    assert await scheduler.timers() == []


@pytest.mark.parametrize(
    ("address", "code", "cause"),
    [
        ("/timers?state=sleepy", 400, "not 'sleepy'"),
        ("/timers?prefix=%00", 400, "NUL"),
        ("/timers?page=0", 400, "from 1 to 100"),
        ("/timers?page=%C2%B2", 400, "from 1 to 100"),
        ("/history?page=101", 400, "from 1 to 100"),
        ("/history?outcome=fine", 400, "not 'fine'"),
        ("/timer", 400, "cannot be empty"),
        ("/timer?key=" + "k" * 513, 400, "512 bytes"),
        ("/?span=year", 400, "not 'year'"),
        ("/healthz?max_late=nan", 400, "number of seconds"),
        ("/no/such", 404, "no such page"),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_bad_input_is_told_its_cause(address, code, cause, client):
    response = await client.get(address)
    assert response.status_code == code
    assert cause in text_of(response)


async def test_what_users_wrote_stays_text_in_every_view(client, scheduler, clock, caplog):
    caplog.set_level("CRITICAL", "fluentsched")  # xdist cannot pass on a log with half a surrogate.

    @scheduler.handler(name=HOSTILE, retries=0)
    async def fail(events=None):
        raise ValueError(HOSTILE + "\ud800")

    await scheduler.now().with_key(HOSTILE).in_lane(HOSTILE).call(HOSTILE, {HOSTILE: HOSTILE})
    await scheduler.every("1h").with_key(HOSTILE + "2").call(HOSTILE)
    await scheduler.subscribe(entity=HOSTILE).with_key(HOSTILE + "3").call(HOSTILE)
    await clock.advance("1s", raise_errors=False)
    for view in ("/", "/timers", "/timer", "/context", "/failures", "/history", "/try"):
        response = await client.get(view, params={"key": HOSTILE, "expression": HOSTILE})
        assert response.status_code == 200
        assert "<img src=x" not in response.text
        assert not {"\u202e", "\x1b"} & set(text_of(response))
        assert view == "/try" or HOSTILE_SHOWN in text_of(response)


async def test_a_damaged_timer_is_shown_and_can_be_removed(visit, open_scheduler, sqlite_url):
    scheduler = open_scheduler(sqlite_url)
    await scheduler.every("1h").with_key("damaged").call("note")
    sql.corrupt(sqlite_url, "damaged", expression="?", zone="?", context="?", options="?")
    client = visit(create_app(scheduler, public=True))
    for view in ("/", "/timers", "/timer?key=damaged"):
        assert "damaged" in text_of(await client.get(view))
    await client.post("/unschedule?key=damaged")
    assert await scheduler.timers() == []


async def test_a_group_of_errors_is_summed_up_by_its_cause(client, scheduler, clock):
    group = ExceptionGroup("all", [OSError("first\r\nsecond")])

    @scheduler.handler(retries=0)
    async def fail():
        raise group

    await scheduler.now().call(fail)
    await clock.advance("1s", raise_errors=False)
    response = await client.get("/history")
    assert "<summary>OSError: first (in a group)</summary>" in response.text
    assert "\\r" not in response.text


async def test_missed_firings_are_a_note_and_no_error(client, scheduler, clock, runs):
    await scheduler.every("1h").with_key("tick").call("note")
    await scheduler.pause("tick")
    await clock.advance("4h")
    await scheduler.resume("tick")
    await clock.advance("0s")
    for path in "/history", "/timer?key=tick":
        page = await client.get(path)
        assert "It also stands for 3 missed firings" in text_of(page)
        assert "3 firings were missed, from 2027-01-01T02:00:00+00:00" in text_of(page)
        assert re.findall(r'data-label="Attempt"[^>]*>(.*?)<', page.text) == ["1", ""]
        assert "<details>" not in page.text


async def test_the_run_that_holds_up_a_lane_is_named(client, scheduler, clock):
    async with lane_held_up(scheduler, clock):
        overview = text_of(await client.get("/"))
        assert "A run is holding up its lane" in overview
        assert f"first is held up: {HELD_UP}." in overview
        assert (await client.get("/healthz")).json()["held_up"] == ["first"]
        assert "fluentsched_held_up_seconds 600.0" in (await client.get("/metrics")).text
