"""Promise 10: old and new code share a store. The newer release is played by SQL."""

import pytest
from fluentsched.stores.rows.kinds import FORMAT

from fluentsched import StoreError
from fluentsched.runtime.clock import system_now
from tests import sql
from tests.marks import also_pooled
from tests.promises.helpers import looked, outcomes
from tests.waiting import until


def make_newer(url, key):
    sql.set_format(url, key, FORMAT + 1)
    sql.corrupt(url, key, expression="each full moon", options='{"tide": "high"}')


@pytest.mark.parametrize("state", [None, sql.make_suspect, sql.request_a_run])
async def test_a_row_of_a_newer_format_is_passed_over(scheduler, clock, url, runs, state):
    await scheduler.after("1min").with_key("new").call("note")
    await scheduler.after("2min").with_key("old").call("note")
    make_newer(url, "new")
    if state:
        state(url, "new")
    before = sql.timer_rows(url, "new")
    await clock.advance("1h")
    assert [run.key for run in runs] == ["old"]
    assert (sql.timer_keys(url), sql.timer_rows(url, "new")) == (["new"], before)
    assert await outcomes(scheduler, "new") == []


async def test_it_can_be_listed_and_unscheduled(scheduler, url):
    await scheduler.after("1min").with_key("new").call("note", {"n": 1})
    make_newer(url, "new")
    [timer] = await scheduler.timers()
    assert (timer.state, timer.context, timer.explain()) == (
        "scheduled",
        {"n": 1},
        "each full moon",
    )
    assert await timer.unschedule()


async def test_old_code_can_replace_it_and_then_runs_it(scheduler, clock, url, runs):
    await scheduler.after("1min").with_key("k").call("note")
    make_newer(url, "k")
    await scheduler.after("2min").with_key("k").call("note")
    await clock.advance("1h")
    assert len(runs) == 1


async def test_its_lane_waits_for_a_worker_that_can_run_it(scheduler, clock, url, runs):
    for key in "new", "behind":
        await scheduler.after("1min").with_key(key).in_lane("a").call("note")
    await scheduler.after("1min").with_key("beside").in_lane("b").call("note")
    sql.set_format(url, "new", FORMAT + 1)
    await clock.advance("1h")
    assert [run.key for run in runs] == ["beside"]
    sql.set_format(url, "new", FORMAT)
    await clock.advance("1s")
    assert [run.key for run in runs] == ["beside", "new", "behind"]


async def test_a_newer_timer_for_each_start_is_passed_over(open_scheduler, url, gate):
    scheduler = open_scheduler(url)
    scheduler.handler(gate.task)
    for key in "new", "old":
        await scheduler.cron("@start").with_key(key).call("task")
    make_newer(url, "new")
    await scheduler.start()
    await until(lambda: outcomes(scheduler, "old"))
    await looked(scheduler, "task")
    assert await outcomes(scheduler, "new") == []


@also_pooled
async def test_a_newer_schema_that_admits_old_code_is_used_as_it_is(open_scheduler, url, gate):
    running = open_scheduler(url)
    running.handler(name="before")(gate.task)
    await running.start()
    await looked(running, "before")
    sql.add_unknown_columns(url)
    sql.make_schema_newer(url, 99)
    joining = open_scheduler(url)
    joining.handler(name="after")(gate.thread)
    await joining.start()
    await looked(running, "after")
    await looked(joining, "before")
    assert sql.schema_version(url) == 99


async def test_a_store_that_needs_newer_code_is_refused_and_untouched(open_scheduler, url):
    await open_scheduler(url).now().with_key("k").call("note")
    ours = sql.schema_version(url)
    sql.make_schema_newer(url, 99, oldest_reader=ours + 1)
    before = sql.main_rows(url)
    old = open_scheduler(url)
    old.every("1h").with_key("declared")(lambda: None)
    both_versions = (
        f"version 99 .* version {ours + 1}, .* up to version {ours}; upgrade fluentsched"
    )
    for attempt in (
        old.start,
        old.migrate,
        old.timers,
        lambda: old.now().call("note"),
        lambda: old.unschedule("k"),
    ):
        with pytest.raises(StoreError, match=both_versions):
            await attempt()
    assert sql.main_rows(url) == before


async def test_a_running_worker_loses_its_lease_once_it_is_shut_out(open_scheduler, url, caplog):
    old = open_scheduler(url, lease="300ms")
    await old.start()
    sql.make_schema_newer(url, 99, oldest_reader=99)
    await until(lambda: "upgrade fluentsched" in caplog.text)
    await until(lambda: sql.lease_end(url) < system_now())
