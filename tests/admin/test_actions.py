import asyncio
from types import SimpleNamespace

import pytest

from fluentsched import FluentschedError
from fluentsched.admin.app import build
from tests.admin.helpers import text_of


@pytest.mark.parametrize("key", ["..", "a/b?c#d", " ", "%2F+&=", "a\r\nb", "\u202e", "é" * 256])
async def test_any_key_is_steered(key, client, scheduler, runs, clock):
    async def post(action):
        back = str(client.build_request("GET", "/timer", params={"key": key}).url.raw_path, "ascii")
        response = await client.post(f"/{action}", params={"key": key, "back": f".{back}"})
        assert (response.status_code, response.url.params["key"]) == (200, key)
        return await scheduler.get(key)

    await scheduler.every("1day").with_key(key).call("note")
    assert (await post("pause")).state == "paused"
    assert (await post("resume")).state == "scheduled"
    await post("trigger")
    await clock.advance("1s")
    assert [run.key for run in runs] == [key]
    assert await post("unschedule") is None


@pytest.mark.parametrize(
    ("address", "cause"),
    [("/pause?key=absent", "no such timer"), ("/retry?key=digest", "no failed run")],
)
async def test_an_action_that_did_nothing_says_so(address, cause, client, shop):
    response = await client.post(address)
    assert response.status_code == 409
    assert cause in text_of(response)


@pytest.mark.parametrize("back", ["//example.invalid", "https://example.invalid/", "../../x"])
async def test_the_way_back_stays_within_the_page(back, client, shop):
    query = {"key": "digest", "back": back}
    response = await client.post("/pause", params=query, follow_redirects=False)
    assert response.headers["location"] == "./?did=pause"


@pytest.mark.parametrize("action", ["pause", "trigger", "skip", "unschedule"])
async def test_a_form_that_is_sent_twice_at_once_acts_once(action, visit, scheduler, shop):
    query = {"key": "digest", "version": (await scheduler.get("digest")).version}
    answers = await asyncio.gather(*(visit().post(f"/{action}", params=query) for _ in "12"))
    assert sorted(answer.status_code for answer in answers) == [200, 409]


@pytest.mark.parametrize("number", ["12345678901234567.89", "1e400", "1e-400", "1e" + "9" * 30])
async def test_a_number_is_never_rounded(number, client, scheduler, shop):
    response = await client.post("/update?key=digest", data={"context": f"[{number}]"})
    assert f"The number {number} would be saved as" in text_of(response)
    assert (await scheduler.get("digest")).context == {"list": "news"}


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("/pause?key=digest&until=soon", "soon"),
        ("/pause?key=digest&until=2020-01-01", "has passed"),
        ("/pause?key=digest&missed=maybe", "'skip' or to 'keep'"),
        ("/skip?key=invoice:7", "is a one-shot"),
        ("/pause-all", "Give the start of their keys"),
    ],
)
async def test_bad_input_is_named_and_changes_nothing(address, cause, client, scheduler, shop):
    before = await scheduler.timers()
    response = await client.post(address)
    assert (response.status_code, cause in text_of(response)) == (400, True)
    assert await scheduler.timers() == before


@pytest.mark.parametrize(
    ("start", "end", "future"),
    [
        ("2026-01-01", "2026-01-01 0:09", None),
        ("2026-12-31 23:55", "2027-01-01 0:04", 4),
        ("2028-01-01", "2028-01-01 0:09", 10),
    ],
)
async def test_a_backfill_counts_its_future_firings(start, end, future, client, scheduler, runs):
    await scheduler.cron("* * * * *").with_key("tick").call("note")
    fields = {"start": start, "end": end, "shown": "nothing"}
    text = text_of(await client.post("/backfill?key=tick", data=fields))
    assert "This runs 10 firings" in text
    assert f"future: {future} of them" in text if future else "future" not in text
    assert (await scheduler.get("tick")).requested == 0


async def test_an_owed_run_is_not_offered_for_withdrawal(client, scheduler, runs, clock):
    await scheduler.every("1day").with_key("k").call("note")
    await scheduler.pause("k")
    await clock.advance("1day")
    await scheduler.every("1year").reschedule("k")
    text = text_of(await client.get("/timer?key=k"))
    assert ("1 owed run waiting" in text, "Withdraw" in text) == (True, False)
    await scheduler.backfill("k", "2026-01-01", "2026-12-31")
    text = text_of(await client.get("/timer?key=k"))
    assert ("1 requested run and 1 owed run waiting" in text, "Withdraw" in text) == (True, True)


class Jobs:
    def __init__(self, fault=None):
        self.fault, self.written = fault, []

    def problems(self):
        return [
            SimpleNamespace(path="jobs/a.toml", line=7, cause="unknown key '<wen>'"),
            SimpleNamespace(path="jobs/b.noth", line=None, cause="cannot be read"),
        ]

    def describe(self, key):
        return {"file": "jobs/c.toml"} if key == "digest" else {}

    async def set_enabled(self, key, enabled):
        if self.fault:
            raise FluentschedError(self.fault)
        self.written.append((key, enabled))


async def test_job_files_are_shown_and_rewritten(visit, scheduler, shop):
    jobs = Jobs()
    client = visit(build(scheduler, token=None, read_only=False, jobs=jobs))
    problems = "jobs/a.toml, line 7 unknown key '<wen>' jobs/b.noth cannot be read"
    assert problems in text_of(await client.get("/"))
    assert "File jobs/c.toml" in text_of(await client.get("/timer?key=digest"))
    assert "fluentsched_invalid_job_files 2.0" in (await client.get("/metrics")).text
    for action in ("pause", "trigger", "resume"):
        await client.post(f"/{action}?key=digest")
    assert jobs.written == [("digest", False), ("digest", True)]


async def test_a_job_whose_file_cannot_be_written_is_still_paused(visit, scheduler, shop):
    client = visit(build(scheduler, token=None, read_only=False, jobs=Jobs("read-only disk")))
    response = await client.post("/pause?key=digest")
    assert "paused, but its file does not say so: read-only disk" in text_of(response)
    assert (await scheduler.get("digest")).state == "paused"
