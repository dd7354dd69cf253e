"""Promise 9: memory and history are bounded."""

import tracemalloc

from fluentsched.worker import chores
from tests.marks import also_pooled


@also_pooled
async def test_history_is_pruned_by_age(open_scheduler, url, clock):
    scheduler = open_scheduler(url, clock=clock, history="1day")
    scheduler.handler(name="note")(lambda: None)
    await scheduler.start()
    await scheduler.call_many((scheduler.after("1h"), "note", None) for _ in range(1200))
    await scheduler.after("12h").with_key("young").call("note")
    await clock.advance("26h")
    assert [run.key for run in await scheduler.history()] == ["young"]
    assert (await scheduler.health()).runs_since_start["succeeded"] == 1201


async def test_history_is_pruned_by_a_row_cap(open_scheduler, url, clock, monkeypatch):
    monkeypatch.setattr(chores, "MAX_HISTORY_ROWS", 5)
    scheduler = open_scheduler(url, clock=clock)
    scheduler.handler(name="note")(lambda: None)
    await scheduler.start()
    await scheduler.every("1h").call("note")
    await clock.advance("12h")
    assert [run.due.hour for run in await scheduler.history()] == [12, 11, 10, 9, 8]


async def test_call_many_takes_flat_memory(scheduler, runs):
    chain, megabyte = scheduler.after("1h"), 1 << 20
    tracemalloc.start()
    try:
        await scheduler.call_many((chain, "note", "x" * (megabyte // 8)) for _ in range(480))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 35 * megabyte
    assert (await scheduler.health()).timers["scheduled"] == 480


async def test_a_worker_claims_only_what_it_can_start(open_scheduler, url, gate):
    scheduler = open_scheduler(url, concurrency=3)
    scheduler.handler(gate.task)
    await scheduler.call_many((scheduler.now(), "task", "hold") for _ in range(500))
    await scheduler.start()
    await gate.reached(3)
    assert (await scheduler.health()).timers["running"] == 3
