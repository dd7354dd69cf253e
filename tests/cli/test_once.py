"""`run --once`, and the health of a store that has no standing worker."""

import signal
from pathlib import Path

import pytest

from tests.cli.test_run import write_app


async def test_it_runs_what_is_due_and_exits(start, store, cli):
    write_app()
    Path("go").touch()
    store.expect_handler("hold")
    await store.now().call("hold", "go")
    later = await store.after("1day").call("hold", "go")
    tick = start("run", "app.py", "--once")
    assert await tick.status() == 0
    assert f"the next firing is due at {later.due.isoformat()}" in tick.log
    assert [run.outcome for run in await store.history()] == ["succeeded"]
    assert (cli("health").status, cli("health", "--no-worker").status) == (1, 0)
    await store.at("2020-01-01").call("hold", "go")
    assert cli("health", "--no-worker", "--max-late", "1ms").status == 1


async def test_the_budget_ends_it(start, store):
    write_app()
    store.expect_handler("hold")
    await store.now().with_key("k").call("hold", "never")
    assert await start("run", "app.py", "--once", "--budget", "300ms").status() == 0
    assert (await store.get("k")).state == "scheduled"


async def test_a_bad_budget_is_refused(start):
    write_app()
    tick = start("run", "app.py", "--once", "--budget", "soon")
    assert await tick.status() == 2
    assert tick.log.startswith("error: the budget is no duration")


async def test_a_signal_lets_its_runs_end(start, store):
    write_app()
    store.expect_handler("hold")
    await store.now().call("hold", "go")
    tick = start("run", "app.py", "--once")
    await tick.says("holding")
    tick.send_signal(signal.SIGTERM)
    Path("go").touch()
    assert await tick.status() == 0
    assert [run.outcome for run in await store.history()] == ["succeeded"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--budget 5s", "add --once"),
        ("--once --workers 2", "takes no --workers"),
    ],
)
def test_bad_options_are_refused(cli, options, words):
    write_app()
    assert words in cli("run", "app.py", *options.split()).refusal()
