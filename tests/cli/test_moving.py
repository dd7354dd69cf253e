import json
import tracemalloc
from pathlib import Path

import pytest

GOOD = [json.dumps({"key": key, "expression": "after 1h", "handler": "é"}) for key in "ab"]


async def test_from_sqlite_to_postgres(cli, empty_postgres_url, open_scheduler, clock):
    old = open_scheduler("fluentsched.db", clock=clock)
    monthly = old.every("1month").minus("1day").in_timezone("Europe/Paris").times(4)
    await monthly.if_missed("all").jitter("1h").with_key("bill").call("bill", {"é": "\x1b"})
    laned = old.after("1year").in_lane("l")
    await old.call_many((laned.with_key(f"k{n}"), "bill", n) for n in range(2_500))
    await old.subscribe("order").in_batches(10).with_key("orders").call("ship")
    await old.publish("order.paid", {"total": 25})
    await old.pause("k7")
    old.handler(name="bill")(lambda: None)
    async with old:
        await clock.advance("35days")

    exported = cli("export").out
    Path("timers.jsonl").write_text(exported)
    imported = cli("import", "timers.jsonl", "--url", empty_postgres_url)
    assert imported.out.startswith("Imported 2,503 lines into postgresql://")
    assert cli("export", "--url", empty_postgres_url).out == exported
    new = open_scheduler(empty_postgres_url, clock=clock)
    assert await new.timers(limit=3_000) == await old.timers(limit=3_000)
    days = [day.format("MM-DD") for day in (await new.get("bill")).preview(9)]
    assert days == ["02-28", "03-31", "04-30"]

    Path("timers.jsonl").write_text(cli("export", "--history").out)
    assert cli("import", "timers.jsonl", "--url", "copy.db").out.startswith("Imported 2,504 lines")
    assert await open_scheduler("copy.db", clock=clock).history() == await old.history()


def test_the_file_is_never_held_whole(cli):
    line = json.dumps({"expression": "after 1h", "handler": "h", "context": "x" * 500_000})
    Path("big.jsonl").write_text(f"{line}\n" * 100)
    cli("migrate")
    tracemalloc.start()
    try:
        assert cli("import", "big.jsonl").status == 0
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < Path("big.jsonl").stat().st_size / 2


@pytest.mark.parametrize(
    "text",
    ["\ufeff{}\r\n{}\r\n", "\n{}\n \t\n{}", "{}\r{}\r"],
    ids=["bom and crlf", "blank lines", "cr"],
)
def test_files_as_editors_save_them(cli, text):
    Path("t.jsonl").write_bytes(text.format(*GOOD).encode())
    assert cli("import", "t.jsonl").status == 0
    stored = [(timer["key"], timer["handler"]) for timer in cli("ls", "--json").json]
    assert stored == [("a", "é"), ("b", "é")]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"expression": "now"', "it is not JSON"),
        (b'{"expression": "now", "handlr": "h"}', "unknown field 'handlr'"),
        ('{"expression": "now", "handler": "é"}'.encode("cp1252"), "it is not UTF-8"),
        (GOOD[1].encode("utf-16"), "it is not UTF-8"),
        (b"x" * (17 << 20), "it is over 8 MiB"),
    ],
    ids=["cut short", "misspelt", "cp1252", "utf-16", "endless"],
)
def test_a_bad_line_is_named_and_nothing_is_stored(cli, bad, cause):
    cli("migrate")
    Path("t.jsonl").write_bytes(f"{GOOD[0]}\r\n\r\n".encode() + bad)
    assert f"line 3: {cause}" in cli("import", "t.jsonl").refusal()
    assert cli("ls", "--json").json == []


def test_an_array_is_told_from_lines(cli):
    Path("t.json").write_text(f"[\n{GOOD[0]},\n{GOOD[1]}\n]")
    assert "line 1: this is a JSON array" in cli("import", "t.json").refusal()
