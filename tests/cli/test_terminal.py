import json
import os
import pty
import re
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import pytest

from tests.admin.helpers import HELD_UP, lane_held_up
from tests.cli.conftest import COMMAND
from tests.waiting import until

HOSTILE = "[red]x[/] :smile: \x1b]0;title\x07 \x9b2J \u202e\nnext"
AS_TEXT = r"[red]x[/] :smile: \x1b]0;title\x07 \x9b2J \u202e"
COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def on_a_pty(*arguments, stdout=None):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    streams = {"stdin": theirs, "stdout": stdout or theirs, "stderr": theirs}
    # With an environment of our choosing: readline leaves a COLUMNS in the process's own.
    with subprocess.Popen([*COMMAND, *arguments], env=os.environ, **streams) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # How a pty says that it has ended.
            while chunk := os.read(ours, 65_536):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0, shown
    return shown.decode()


@pytest.fixture
async def crowded(store):
    def fail():
        raise ValueError(HOSTILE)

    await store.every("1month").minus("1day").with_key("漢字" * 30).call("h" * 60)
    await store.subscribe("order").with_key("orders").call("ship")
    await store.publish("order")
    store.handler(name="fail", retries=0)(fail)
    async with store:
        await store.now().with_key(HOSTILE).call("fail", {HOSTILE: HOSTILE})
        await store.wait(HOSTILE)


@pytest.mark.usefixtures("crowded")
def test_a_table_on_a_terminal():
    shown = on_a_pty("ls")
    assert COLOURS.search(shown)
    lines = COLOURS.sub("", shown).splitlines()
    assert lines[0].split()[:4] == ["KEY", "HANDLER", "STATE", "NEXT"]
    assert lines[-1].split()[:5] == ["orders", "ship", "scheduled", "backlog", "1"]
    assert max(len(line) + line.count("漢") + line.count("字") for line in lines) <= 80
    assert shown.count("漢") == 30  # A key is wrapped, never cut.


@pytest.mark.usefixtures("crowded")
@pytest.mark.parametrize("is_terminal", [True, False])
def test_what_users_wrote_stays_text(cli, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    monkeypatch.setenv("COLUMNS", "200")
    for command in ["ls"], ["history"], ["show", HOSTILE], ["rm", HOSTILE], ["show", HOSTILE]:
        result = cli(*command)
        shown = COLOURS.sub("", result.out + result.err)
        assert AS_TEXT in shown
        assert not set(shown) & set("\x1b\x07\x9b\u202e")
    assert cli("history").out.count("ValueError: [red]x[/]") == 1
    assert cli("history", "--json").json[0]["key"] == HOSTILE


async def test_a_firing_that_waits_for_a_retry_is_not_shown_as_late(cli, store, monkeypatch):
    store.handler(name="flaky", backoff="1h")(lambda: 1 / 0)
    async with store:
        await store.now().with_key("again").call("flaky")
        await until(lambda: store.history("again"))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    row = COLOURS.sub("", cli("ls").out).splitlines()[1]
    assert row.split()[:7] == ["again", "flaky", "scheduled", "retry", "in", "1", "h"]
    assert "`trigger` runs it now" in cli("retry", "again").refusal(1)
    await store.pause("again")
    shown = cli("show", "again").out
    assert ("Next attempt" in shown, "Once resumed" in shown) == (True, False)


async def test_a_long_key_leaves_room_for_when_and_a_paused_timer_has_no_next_run(
    cli, store, monkeypatch
):
    await store.parse("every monday at 9am").with_key("K" * 90).call("send_the_digest")
    await store.pause("K" * 90)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    shown = COLOURS.sub("", cli("ls").out)
    expression = (await store.get("K" * 90)).expression
    assert shown.splitlines()[1].split(maxsplit=4)[2:] == ["paused", "none", expression]
    assert shown.count("K") == 1 + 90  # With that of the heading.
    assert "Once resumed" in cli("show", "K" * 90).out


@pytest.fixture
def many(cli):
    line = json.dumps({"expression": "after 1h", "handler": "h" * 200})
    Path("in.jsonl").write_text(f"{line}\n" * 1_000)
    assert cli("import", "in.jsonl").status == 0


@pytest.mark.usefixtures("many")
def test_long_work_shows_a_bar_apart_from_its_output():
    with Path("out.jsonl").open("w") as file:
        shown = on_a_pty("export", stdout=file)
    assert re.search("Exporting.*100%.*Exported 1,000 lines", shown, re.S)
    assert len(list(map(json.loads, Path("out.jsonl").read_text().splitlines()[1:-1]))) == 1_000
    assert re.search("Reading.*Storing.*Imported", on_a_pty("import", "out.jsonl"), re.S)


@pytest.mark.usefixtures("many")
@pytest.mark.parametrize("command", [["ls", "--all"], ["export"]], ids=["ls", "export"])
def test_a_reader_may_leave(command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *command], **pipes) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


async def test_missed_firings_are_a_note_and_no_error(cli, open_scheduler, clock, monkeypatch):
    async with open_scheduler("fluentsched.db", clock=clock) as scheduler:
        scheduler.handler(name="note")(lambda: None)
        for rule in "once", "skip":
            await scheduler.every("1h").if_missed(rule).with_key(rule).call("note")
            await scheduler.pause(rule)
        await clock.advance("4h 30min")
        for rule in "once", "skip":
            await scheduler.resume(rule)
        await clock.advance("0s")

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "200")
    shown = cli("history", "once").out
    assert "\x1b[31m" not in shown
    _, run, skipped = COLOURS.sub("", shown).splitlines()
    assert run.rstrip().endswith("it also stands for 3 missed firings")
    assert re.search(r"UTC +3 firings were missed, from ", skipped)
    assert cli("show", "skip").out.count("firings were missed") == 1


async def test_the_run_that_holds_up_a_lane_is_named(cli, open_scheduler, clock):
    scheduler = open_scheduler("fluentsched.db", clock=clock)
    async with scheduler, lane_held_up(scheduler, clock):
        shown = cli("health").out
    assert shown.startswith("Healthy, but a run is holding up its lane")
    assert f"first: {HELD_UP}" in shown
