import io
import json
import math

import pytest

from fluentsched import FluentschedError, StoreError
from tests.marks import also_pooled, from_nothing
from tests.sql import execute


async def exported(scheduler):
    file = io.StringIO()
    await scheduler.export(file)
    return file.getvalue().partition("\n")[2]  # The first line has the history setting.


@also_pooled
async def test_a_move_keeps_every_timer_as_it_was(open_scheduler, scheduler, clock, runs):
    old = open_scheduler(":memory:", clock=clock, history="1year")
    old.handler(name="note")(lambda: None)
    old.handler(name="fail", retries=0)(lambda: 1 / 0)
    await old.start()
    monthly = old.every("1month").minus("1day").in_timezone("Europe/Paris").times(4)
    await monthly.if_missed("skip", grace="1.5s").jitter("1h").with_key("a").call("note", ["\0é"])
    await old.every("1week").with_key("paused").call("note")
    await old.pause("paused")
    await old.now().with_key("failed").call("fail")
    await old.cron("@start+5").with_key("start").call("note")
    for key in "zyx":
        await old.after("40days").in_lane("l").with_key(key).call("note")
    await clock.advance("35days", raise_errors=False)
    await old.stop()

    text = await exported(old)
    assert await scheduler.restore(io.StringIO(text)) == 8
    assert await exported(scheduler) == text
    assert await scheduler.timers() == await old.timers()
    assert [day.format("MM-DD") for day in (await scheduler.get("a")).preview(9)] == [
        "02-28",
        "03-31",
        "04-30",
    ]
    scheduler.handler(name="fail")(lambda run: runs.append(run))
    await scheduler.retry("failed")
    await clock.advance("10days")
    assert [run.key for run in runs if run.key != "start"] == ["failed", "z", "y", "x"]
    assert (await old.history("failed"))[0].id in {run.id for run in runs}


async def test_lines_may_be_written_by_hand(scheduler):
    lines = ['\ufeff{"expression": "after 1h", "handler": "h", "key": "k"}\r\n', "\r\n", " "]
    assert await scheduler.restore(lines) == 1
    timer = await scheduler.get("k")
    assert (timer.due.hour, timer.explain()) == (1, "1 hour after it was set")


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("{", "not JSON"),
        ("[]", "not a JSON object"),
        ("[" * 100_000, "too deep"),
        ({"handler": None}, "no 'handler'"),
        ({"expression": "after 5mni"}, "did you mean 'min'"),
        ({"expression": 5}, "expression is a string"),
        ({"pasued": True}, "did you mean 'paused'. Nothing was stored"),
        ({"zzz": True}, "unknown field 'zzz'; use changes, context, context_types, counted, "),
        ({"jitter": 90}, "jitter is a duration such as '90s', not 90"),
        ({"paused": "no"}, "true or false"),
        ({"due": "soon"}, "soon"),
        ({"lane": "l", "jitter": "1s"}, "cannot have jitter"),
        ({"context": math.nan}, "nan"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_bad_line_is_named_and_stores_nothing(open_scheduler, bad, cause):
    scheduler = open_scheduler(":memory:")
    good = {"expression": "after 1h", "handler": "h"}
    lines = [json.dumps(good), "", bad if isinstance(bad, str) else json.dumps(good | bad)]
    with pytest.raises(FluentschedError, match=f"(?s)line 3: .*{cause}"):
        await scheduler.restore(lines)
    assert await scheduler.timers() == []


@from_nothing
async def test_a_store_is_created_only_if_that_is_allowed(open_scheduler, url):
    for _ in range(2):
        with pytest.raises(StoreError, match="there is no store at"):
            await open_scheduler(url, create=False).timers()
    await open_scheduler(url).migrate()
    assert await open_scheduler(url, create=False).timers() == []


async def test_the_printed_script_makes_a_store(open_scheduler, empty_postgres_url):
    scheduler = open_scheduler(empty_postgres_url, create=False)
    execute(empty_postgres_url, scheduler.migration_sql())
    assert (await scheduler.after("1h").call("h")).state == "scheduled"


@also_pooled
async def test_tallies_count_runs_and_lateness(scheduler, clock, runs):
    scheduler.handler(name="fail", retries=0)(lambda: 1 / 0)
    await scheduler.after("1min").call("note")
    await scheduler.after("2min").call("fail")
    await clock.advance("2min", raise_errors=False)
    await scheduler.after("1min").call("note")
    await clock.jump("65s")

    minutes = await scheduler.tallies("minute")
    assert (len(minutes), minutes[-1].start.minute) == (60, 3)
    assert [tally.runs["succeeded"] for tally in minutes[-4:]] == [0, 1, 0, 1]
    await clock.jump("2days")
    assert {sum(tally.runs.values()) for tally in await scheduler.tallies("hour")} == {0}
    fail, note = await scheduler.tallies()
    assert (fail.handler, fail.runs["failed"], note.runs["succeeded"]) == ("fail", 1, 2)
    assert (list(note.lateness.under.values()), note.lateness.total) == ([1, 1, 1, 2, 2, 2, 2], 5)
    assert note.run_time.under[0.01] == 2
