"""Today's code amends a timer while a released worker runs it."""

import json
from pathlib import Path

import pytest

from tests.release import steps
from tests.release.workers import start, stop
from tests.waiting import until


@pytest.mark.parametrize("text", ["now", "now every 1day"])
async def test_a_released_worker_neither_undoes_it_nor_runs_twice(
    text, url, released_worker, open_scheduler, tmp_path
):
    old, new = await released_worker(url), open_scheduler(url)
    journal, gate = tmp_path / "journal", tmp_path / "gate"
    await old.do(steps.deploy, "old", str(journal))
    await old.do(start)
    await old.do(steps.set_timer, "bill", text, "old.hold", str(gate))
    await until(lambda: journal.exists() and journal.read_text())

    await new.update("bill", timezone="America/Los_Angeles")
    moved = await new.at("2099-01-01 9am").reschedule("bill")
    gate.touch()
    await until(lambda: new.history("bill"))
    timer = await new.get("bill")
    assert (timer.due, timer.state) == (moved.due, "scheduled")
    assert timer.timezone == "America/Los_Angeles"

    moved = await new.now().reschedule("bill")
    await until(lambda: _is_gone(new))
    await old.do(stop)
    dues = [json.loads(line)["due"] for line in journal.read_text().splitlines()]
    assert dues[1:] == [moved.due.timestamp()]


async def fail_once(scheduler, gate):
    @scheduler.handler(name="bill", backoff="1h")
    async def bill():
        if not Path(gate).exists():
            await until(Path(gate).exists)
            raise ConnectionError("planned")


async def test_a_run_that_a_released_worker_fails_is_made_again(
    url, released_worker, open_scheduler, tmp_path
):
    old, new, gate = await released_worker(url), open_scheduler(url), tmp_path / "gate"
    await old.do(fail_once, str(gate))
    await old.do(start)
    await old.do(steps.set_timer, "bill", "now every 1day", "bill")
    await until(lambda: new.timers(state="running"))
    moved = await new.at("2099-01-01 9am").every("1month").reschedule("bill")
    gate.touch()
    await until(lambda: new.history(outcome="succeeded"))
    second, first = await new.history()
    assert (first.outcome, first.id) == ("failed", second.id)
    assert (await new.get("bill")).due == moved.due


async def _is_gone(scheduler):
    return await scheduler.get("bill") is None
