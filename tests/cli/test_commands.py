import asyncio
import re
import subprocess
import sys
from datetime import date
from importlib.metadata import version

import pytest

from fluentsched.testing import FakeClock
from tests import sql
from tests.marks import also_pooled, from_nothing
from tests.release.pins import load_store
from tests.waiting import until

NEED_A_STORE = [
    *(["ls"], ["show", "k"], ["history"], ["export"], ["publish", "t"], ["admin", "0"]),
    *([verb, "k"] for verb in ("rm", "pause", "resume", "trigger", "retry")),
]


def keys(result):
    return [item["key"] for item in result.json]


@also_pooled
async def test_a_timers_life(cli, url, open_scheduler, monkeypatch):
    monkeypatch.setenv("FLUENTSCHED_URL", url)
    options = "--tz", "Asia/Tokyo", "--jitter", "90s", "--if-missed", "ALL", "--context", "[1]"
    added = cli("add", "every 1day at 9am", "note", "--key", "k", *options)
    assert added.out.startswith("Set k: Every day at 09:00 (Asia/Tokyo)\nNext: ")
    assert added.err.startswith("warning: no worker has served")

    assert cli("pause", "k") == (0, "Paused k\n", "")
    shown = cli("show", "k", "--json").json
    expected = {"state": "paused", "context": [1], "jitter": 90, "if_missed": "all"}
    assert shown | expected == shown
    assert [day[10:] for day in shown["next"]] == ["T09:00:00+09:00"] * 5
    assert cli("resume", "k").status == 0
    assert "no open failure" in cli("retry", "k").refusal(1)

    worker = open_scheduler(url)
    worker.handler(name="note", retries=0)(lambda: 1 / 0)
    assert cli("trigger", "k") == (0, "Triggered k\n", "")
    await worker.start()
    await until(lambda: worker.history("k"))
    assert "ZeroDivisionError: division by zero" in cli("show", "k").out
    assert cli("retry", "k").out == "Retrying k\n"
    await until(lambda: len(cli("history", "k", "--json").json) == 2)
    key, handler, outcome, _, _, error = cli("history", "-n", 1).out.rstrip().split("\t")
    assert (key, handler, outcome) == ("k", "note", "failed")
    assert error == "ZeroDivisionError: division by zero"
    assert cli("history", "--outcome", "succeeded", "--json").json == []

    assert cli("rm", "k").status == 0
    assert "`history` has its runs" in cli("show", "k").refusal(1)


def test_add_says_what_became_of_a_key_in_use(cli):
    def add(expression, *options):
        return cli("add", expression, "h", "--key", "k", *options).out

    assert add("every 1h").startswith("Set k: Every hour")
    assert add("every 1h", "--context", "1").startswith("Updated k: Every hour")
    assert add("every 1h", "--if-exists", "restart").startswith("Replaced k: Every hour")
    assert add("every 2h").startswith("Replaced k: Every 2 hours")
    cli("pause", "k")
    assert re.fullmatch(
        "Kept k: Every 2 hours.*\nState: paused\n", add("every 3h", "--if-exists", "keep")
    )


async def test_a_timer_that_timed_out_says_so_and_needs_a_retry(cli, store):
    @store.handler(timeout="10ms", retries=0)
    async def hang():
        await asyncio.Event().wait()

    async with store:
        await store.now().with_key("k").call(hang)
        await store.wait("k")
    assert cli("history").out.endswith("\tTimeoutError: still running after 0.01 s\n")
    resumed = "Resumed k, but it has failed: `fluentsched retry` runs it again\n"
    assert cli("resume", "k") == (0, resumed, "")


async def test_an_event_that_nobody_hears_is_not_called_published(cli, store, monkeypatch):
    await store.subscribe("order", entity="7").call("ship")
    dropped = "Dropped: no subscription matches this order.paid event\n"
    unheard = cli("publish", "order.paid", "--entity", "8")
    assert (unheard.status, unheard.out) == (0, dropped)
    assert unheard.err.startswith("warning: no worker has served")
    assert cli("publish", "order.paid", "--entity", "7").out.startswith("Published order.paid as ")
    assert (await store.health()).backlog == 1
    monkeypatch.setattr("fluentsched.cli.commands.events._MOST_CHECKED", 1)
    assert cli("publish", "other").out.startswith("Published")  # One that was not read may match.


async def test_lists_filter_and_page(cli, store):
    year = date.today().year + 2
    later = store.at(f"{year}-01-01 00:00")
    await store.call_many((later.with_key(f"a{n:04}"), "h", None) for n in range(1_000))
    await later.with_key("b").call("other")
    await store.pause("a0007")

    first = cli("ls")
    assert first.out.startswith(f"a0000\th\tscheduled\t{year}-01-01T00:00:00+00:00\t\ton ")
    assert first.out.count("\n") == 100
    assert "--all" in first.err
    assert keys(cli("ls", "--all", "--json")) == [*(f"a{n:04}" for n in range(1_000)), "b"]
    exactly = cli("ls", "--prefix", "a", "-n", 1_000)
    assert (exactly.out.count("\n"), exactly.err) == (1_000, "")
    assert keys(cli("ls", "--state", "Paused", "--json")) == ["a0007"]
    assert keys(cli("ls", "--handler", "other", "--json")) == ["b"]
    assert cli("rm", "--prefix", "a").out == "Removed 1,000 timers\n"
    assert cli("retry", "--handler", "other").out == "Retrying 0 timers\n"


async def test_publishing_fills_a_backlog(cli, store):
    await store.subscribe("order", ancestor="shop").with_key("s").call("ship")
    await store.after("1h").call("ship")
    event = "publish", "order.paid", "--ancestor", "shop", "--dedupe", "d"
    sent = cli(*event, "--data", '{"total": 25}', "--entity", "7", "--json").json
    assert (sent["data"], sent["entity"], sent["ancestors"]) == ({"total": 25}, "7", ["shop"])
    assert cli(*event).out.startswith("Dropped")
    assert cli("ls", "--kind", "subscription").out.startswith("s\tship\tscheduled\t\t1\t")
    assert "Backlog  1 event\n" in cli("show", "s").out


async def test_someone_is_forgotten(cli, store):
    await store.subscribe("order").with_key("s").call("ship")
    await store.publish("order", entity="7")
    for key in "a", "7:b", "c":
        await store.after("1h").with_key(key).call("ship")
    assert "say whom to forget" in cli("forget").refusal()
    assert "cannot be empty" in cli("forget", "--prefix", "").refusal()
    assert cli("forget", "a", "--prefix", "7:", "--entity", "7").out == "Erased 5 rows\n"
    assert [(timer.key, timer.backlog) for timer in await store.timers()] == [("c", None), ("s", 0)]


async def test_a_missing_key_does_not_stop_the_others(cli, store):
    await store.after("1h").with_key("k").call("h")
    assert cli("rm", "gone", "k") == (1, "Removed k\n", "error: no timer has the key 'gone'\n")


async def test_health(cli, store, open_scheduler):
    assert re.search("no store.*--url", cli("health").refusal(1))
    assert cli("health", "--json").json["healthy"] is False
    await store.migrate()
    idle = cli("health")
    assert (idle.status, idle.out.splitlines()[0]) == (1, "Unhealthy: no worker is running")

    await store.start()
    well = cli("health", "--json")
    assert (well.status, well.json["problems"], len(well.json["workers"])) == (0, [], 1)

    earlier = FakeClock((await store.health()).now.subtract(minutes=10))
    await open_scheduler("fluentsched.db", clock=earlier).now().call("nobody")
    late = cli("health")
    assert late.status == 1
    assert late.out.startswith("Unhealthy: a timer is 10 min")
    assert re.search("Waiting .*: no live worker has its handler 'nobody'\n", late.out)
    assert cli("health", "--max-late", "1h").status == 0
    assert "did you mean" in cli("health", "--max-late", "5mni").refusal()
    assert re.search("--max-late: .*look like '5min'", cli("health", "--max-late", 60).refusal())


@from_nothing
def test_migrate(cli, url):
    assert f"CREATE TABLE {sql.TIMERS}" in cli("migrate", "--sql", "--url", url).out
    assert "no store" in cli("ls", "--url", url).refusal()
    assert cli("--url", url, "migrate").out.startswith("Created ")
    assert cli("--url", url, "migrate").out.endswith(" was already up to date\n")
    assert cli("--url", url, "ls", "--json") == (0, "[]\n", "")


@pytest.mark.parametrize("schema", [1, 2])
def test_migrate_says_which_schema_it_upgraded(cli, empty_url, schema):
    load_store(f"schema{schema}", empty_url)
    assert re.fullmatch(
        f"Upgraded .+ from schema {schema}\n", cli("migrate", "--url", empty_url).out
    )
    assert cli("migrate", "--url", empty_url).out.endswith(" was already up to date\n")


@pytest.mark.parametrize("command", NEED_A_STORE, ids=lambda command: command[0])
def test_no_store_is_made(cli, command, tmp_path):
    refusal = cli(*command).refusal()
    assert f"there is no store at {tmp_path}" in refusal
    assert "; name one with --url" in refusal
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["lss"], "Did you mean 'ls'?"),
        (["ls", "--stat", "x"], "--state"),
        (["ls", "--state", "broken"], "'--state': 'broken' is not one of 'scheduled'"),
        (["--json", "ls"], "--json goes after the command"),
        (["ls", "--url", "mysql://x"], "unknown kind of store"),
        (["add", "now"], "HANDLER"),
        (["add", "after 5mni", "h"], "did you mean 'min'?"),
        (["add", "0 0 30 2 *", "h"], "has no firing"),
        (["add", "now", "h", "--key", ""], "cannot be empty"),
        (["add", "now", "h", "--context", "{user: 42}"], "--context is not JSON"),
        (["publish", "t", "--data", "[" * 100_000], "--data is not JSON"),
        (["rm"], "say which timers"),
        (["rm", "--prefix", ""], "say which timers"),
        (["rm", "k", "--prefix", "a"], "not both"),
        (["import", "none.jsonl"], "cannot read none.jsonl: No such file"),
        (["import", "."], "Is a directory"),
    ],
    ids=lambda value: " ".join(value)[:30] if isinstance(value, list) else "",
)
def test_bad_input_is_one_line_and_leaves_nothing(cli, arguments, cause, tmp_path):
    assert cause in cli(*arguments).refusal()
    assert list(tmp_path.iterdir()) == []


def test_version_and_help(cli):
    assert cli("--version") == (0, f"fluentsched {version('fluentsched')}\n", "")
    assert "Usage" in cli().out


def test_completion(cli, monkeypatch, capsys):
    monkeypatch.setenv("_FLUENTSCHED_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "fluentsched ls --state p")
    monkeypatch.setenv("COMP_CWORD", "3")
    with pytest.raises(SystemExit):
        cli()
    assert capsys.readouterr().out == "paused\n"


def test_starting_loads_nothing_heavy():
    heavy = {"fluentsched.client", "rich", "pendulum", "psycopg", "uvicorn", "multiprocessing"}
    code = f"import sys, fluentsched.cli; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


def test_a_width_and_a_priority(cli, sqlite_url, monkeypatch):
    monkeypatch.setenv("FLUENTSCHED_URL", sqlite_url)
    add = "add", "every 1day", "note", "--key", "k"
    assert cli(*add, "--lane", "tenant", "--width", "20", "--priority", "-5").status == 0
    shown = cli("show", "k", "--json").json
    assert (shown["lane"], shown["width"], shown["priority"]) == ("tenant", 20, -5)
    assert "20 at once" in cli("show", "k").out
    assert "needs --lane" in cli(*add, "--width", "2").err
    assert "from -100 to 100" in cli(*add, "--priority", "101").err
