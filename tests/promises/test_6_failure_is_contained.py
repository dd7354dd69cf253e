"""Promise 6: failure is contained."""

import asyncio
from itertools import pairwise

import pytest

from tests import sql
from tests.promises.helpers import drained, looked, outcomes, times
from tests.waiting import until


@pytest.fixture
def failing(scheduler):
    """Registers the handler `fail` with these limits, and returns its runs."""

    def register(error=LookupError, **limits):
        runs = []

        @scheduler.handler(**limits)
        async def fail(run):
            runs.append(run)
            raise error("no such user")

        return runs

    return register


async def test_retries_double_and_then_a_one_shot_stays_failed(scheduler, clock, failing, caplog):
    runs = failing(retries=3, backoff="10s")
    await scheduler.after("1s").with_key("k").call("fail")
    await clock.advance("1day", raise_errors=False)
    assert [(run.id, run.attempt) for run in runs] == [(runs[0].id, n) for n in (1, 2, 3, 4)]
    starts = [run.started.timestamp() for run in reversed(await scheduler.history("k"))]
    stretches = [(b - a) / (10 << n) for n, (a, b) in enumerate(pairwise(starts))]
    assert all(1 <= stretch <= 1.251 for stretch in stretches)
    assert max(stretches) > 1
    timer = await scheduler.get("k")
    assert timer.state == "failed"
    assert "LookupError: no such user" in timer.error
    assert caplog.text.count("Traceback") == 4


@pytest.mark.parametrize("error", [SystemExit, asyncio.CancelledError])
async def test_an_exit_or_a_cancellation_is_a_failure(scheduler, clock, failing, error):
    failing(error, retries=0)
    await scheduler.after("1s").with_key("k").call("fail")
    await clock.advance("1s", raise_errors=False)
    assert await outcomes(scheduler, "k") == ["failed"]


async def test_a_timeout_cancels_the_run_and_retries(scheduler, clock, gate):
    scheduler.handler(timeout="20ms", retries=1)(gate.task)
    await scheduler.after("1s").with_key("k").call("task", "hold")
    await clock.advance("1h", raise_errors=False)
    assert await outcomes(scheduler, "k") == ["timed_out", "timed_out"]


async def test_a_series_goes_on_when_out_of_retries(scheduler, clock, failing):
    runs = failing(retries=1)
    await scheduler.every("1h").call("fail")
    await clock.advance("150min", raise_errors=False)
    assert times(runs) == ["01:00", "01:00", "02:00", "02:00"]


@pytest.mark.parametrize(("policy", "last"), [("once", "02:00"), ("all", "01:00")])
async def test_retries_end_at_the_next_firing(scheduler, clock, failing, policy, last):
    runs = failing(backoff="25min")
    await scheduler.every("1h").if_missed(policy).call("fail")
    await clock.advance("2h", raise_errors=False)
    assert times(runs) == ["01:00", "01:00"] + ["02:00"] * (policy == "once")
    assert times(await scheduler.timers()) == [last]


async def test_a_retry_overtaken_in_downtime_gives_way(scheduler, clock, failing):
    runs = failing(backoff="25min")
    await scheduler.every("1h").call("fail")
    await clock.advance("1h", raise_errors=False)
    await clock.jump("1h", raise_errors=False)
    assert times(runs) == ["01:00", "02:00"]


@pytest.mark.parametrize(
    ("when", "damage"),
    [
        ("after 1h", {"context": "{"}),
        ("after 1h", {"options": "[]"}),
        ("after 1h", {"zone": "Mars/Olympus"}),
        ("every 1h", {"expression": "every blue moon"}),
        ("every 1h", {"options": '{"jitter": 0.3}'}),
        ("every 1h", {"options": '{"if_missed": "never"}'}),
    ],
)
async def test_an_unreadable_row_fails_alone(scheduler, clock, url, runs, when, damage):
    for key in "bad", "good":
        await scheduler.parse(when).with_key(key).call("note")
    sql.corrupt(url, "bad", **damage)
    await asyncio.wait_for(clock.advance("1h", raise_errors=False), 10)
    assert [run.key for run in runs] == ["good"]
    [timer] = await scheduler.timers(state="failed")
    assert timer.key == "bad"
    assert "cannot be read" in timer.error


@pytest.mark.filterwarnings("ignore:no handler is named")
async def test_an_unknown_backlog_waits_and_delays_nobody(scheduler, runs, gate):
    await scheduler.call_many((scheduler.now(), "task", None) for _ in range(300))
    await looked(scheduler, "note")
    assert (await scheduler.health()).timers["scheduled"] == 300
    scheduler.handler(gate.task)
    await drained(scheduler)
    assert len(gate.runs) == 300


async def test_a_slow_backlog_delays_nobody(scheduler, runs, gate):
    scheduler.handler(gate.task)
    await scheduler.call_many((scheduler.now(), "task", "hold") for _ in range(300))
    await gate.reached(90)
    await looked(scheduler, "note")


async def test_a_backlog_at_its_limit_delays_nobody(scheduler, open_scheduler, url, clock, gate):
    other = open_scheduler(url, clock=clock)
    for worker in scheduler, other:
        worker.handler(concurrency=2)(gate.task)
        worker.handler(name=f"note{id(worker)}")(lambda: None)
        await worker.start()
    await scheduler.call_many((scheduler.now(), "task", "hold") for _ in range(300))
    await until(lambda: len(gate.runs) >= 2)
    for worker in scheduler, other:
        await looked(worker, f"note{id(worker)}")
    assert len(gate.runs) == 2


async def test_a_merged_run_is_retried_as_itself(scheduler, clock, failing):
    runs = failing(retries=2)
    await scheduler.every("1h").call("fail")
    await clock.jump("10h 5min", raise_errors=False)
    await clock.advance("30min", raise_errors=False)
    assert [(run.id, run.attempt) for run in runs] == [(runs[0].id, n) for n in (1, 2, 3)]
    assert times(await scheduler.timers()) == ["11:00"]


@pytest.mark.parametrize(("concurrency", "backlogs", "at_once"), [(10, 2, 1), (100, 1, 8)])
async def test_slow_backlogs_leave_room(open_scheduler, url, gate, concurrency, backlogs, at_once):
    scheduler = open_scheduler(url, concurrency=concurrency)
    names = [f"slow{n}" for n in range(backlogs + 1)]
    for name in names:
        scheduler.handler(name=name)(gate.task)
    await scheduler.start()
    for name in names:
        await scheduler.call_many([(scheduler.now(), name, "hold")] * 200)
        await until(lambda name=name: sum(run.handler == name for run in gate.runs) >= at_once)
    assert len(gate.runs) <= concurrency


async def test_an_impossible_instant_is_still_listed(scheduler, url, runs):
    await scheduler.after("1h").with_key("k").call("note")
    sql.corrupt_due(url, "k", 4 * 10**18)
    assert (await scheduler.get("k")).due.year == 9999
