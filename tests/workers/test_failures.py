"""Hooks and backfills, with a worker in another process that fails and is killed."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.waiting import until


@pytest.mark.slow
async def test_a_hook_hears_of_another_worker_and_a_backfill_outlives_it(
    open_scheduler, url, tmp_path
):
    scheduler, heard, days = open_scheduler(url, lease="1s"), [], []
    scheduler.on_failure(lambda run, context: heard.append((run.key, run.outcome, context)))
    scheduler.expect_handler("report")
    await scheduler.start()
    await scheduler.now().with_key("once").call("report", "fails")

    async def is_replaced(timer):
        return (await scheduler.get(timer.key)).due > timer.due

    (journal := tmp_path / "journal").touch()
    command = [sys.executable, "-m", "tests.workers.mortal", url, journal]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as worker:
        try:
            assert await until(lambda: heard) == [("once", "failed", "fails")]
            await scheduler.cron("0 9 1-5 2 *").with_key("k").call("report", {"hangs_at": 3})
            assert await scheduler.backfill("k", "2020-01-01", "2020-12-31") == 5
            await until(lambda: journal.read_text().split()[1:] == ["1", "2", "3"])
            await scheduler.update("k", timezone="Europe/Paris")
            first = await scheduler.now().with_key("own").call("report", "sets its key")
            await until(lambda: is_replaced(first))
        finally:
            worker.kill()

    scheduler.handler(name="report")(lambda run: days.append(run.due.day))
    await until(lambda: len(days) == 3 and len(heard) == 3)
    assert days == [3, 4, 5]
    assert sorted(heard[1:]) == [("k", "lost", {"hangs_at": 3}), ("own", "lost", "sets its key")]
    lost, failed = await scheduler.failures()
    assert (lost.key, lost.outcome, failed.key) == ("own", "lost", "once")
    assert await scheduler.retry("own", lost.id)
    assert (await first.wait(10)).outcome == "succeeded"
    assert (await scheduler.get("own")).context == "next"
