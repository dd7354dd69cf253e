"""An export that is asked for history, and what `restore` makes of it."""

import io
import json

import pytest

from fluentsched import FluentschedError


async def exported(scheduler, **options):
    count = await scheduler.export(file := io.StringIO(), **options)
    _, *lines, _ = file.getvalue().splitlines()
    assert len(lines) == count
    return lines


@pytest.fixture
async def old(open_scheduler, url, clock):
    old = open_scheduler(url, clock=clock)
    old.handler(name="fine")(lambda events: None)
    old.handler(name="broken", retries=1)(lambda: int("残高'"))
    await old.every("1min").times(120).in_timezone("Asia/Tokyo").call("fine")
    await old.now().call("broken")
    await old.cron("@start").call("fine")
    await old.every("1day").call("fine")
    await old.subscribe("order").call("fine")
    await old.publish("order")
    async with old:
        await clock.advance("3h", raise_errors=False)
    return old


async def test_history_is_exported_on_request_and_restored(old, open_scheduler, clock):
    runs = await old.history(limit=1_000)
    plain, whole = await exported(old), await exported(old, history=True)
    assert len(runs) == 124
    assert (whole[: len(plain)], len(whole)) == (plain, len(plain) + len(runs))

    new = open_scheduler(":memory:", clock=clock)
    assert await new.restore(whole) == len(whole)
    assert await new.history(limit=1_000) == runs
    assert await exported(new, history=True) == whole

    await old.restore(whole[len(plain) :])
    assert await old.history(limit=1_000) == runs


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"outcome": "fine"}, "outcome is one of"),
        ({"attempt": "1"}, "attempt is a whole number"),
        ({"worker": None}, "it has no 'worker'"),
        ({"eror": "x"}, "unknown field 'eror'"),
    ],
)
async def test_a_bad_run_is_named_and_nothing_is_stored(open_scheduler, change, cause):
    instants = dict.fromkeys(["due", "started", "finished"], "2027-01-01T00:00:00Z")
    names = dict.fromkeys(["run_of", "id", "handler", "worker"], "x")
    good = {"timezone": "UTC", "attempt": 1, "outcome": "lost", **names, **instants}
    new = open_scheduler(":memory:")
    with pytest.raises(FluentschedError, match=f"line 2: {cause}"):
        await new.restore(map(json.dumps, [good, good | change]))
    assert await new.history() == []


async def test_an_export_is_in_its_file_when_the_call_returns(scheduler, tmp_path):
    await scheduler.after("1h").with_key("k").call("note")
    with (path := tmp_path / "timers.jsonl").open("w") as file:
        await scheduler.export(file)
        assert [json.loads(line).get("key") for line in path.read_text().splitlines()] == [
            None,
            "k",
            None,
        ]
