"""Promise 8: `stop()` is clean."""

import asyncio

from tests import sql
from tests.marks import also_pooled
from tests.promises.helpers import drained, looked, outcomes
from tests.waiting import until


async def test_stop_claims_no_more_and_waits_out_the_grace(scheduler, gate):
    scheduler.handler(gate.task)
    await scheduler.now().with_key("k").call("task", "hold")
    await gate.reached()
    stopping = asyncio.create_task(scheduler.stop(grace="1min"))
    await asyncio.sleep(0)
    await scheduler.now().with_key("late").call("task")
    done, _ = await asyncio.wait([stopping], timeout=0.3)
    assert not done
    gate.open()
    await stopping
    assert [run.key for run in gate.runs] == ["k"]
    assert await outcomes(scheduler, "k") == ["succeeded"]
    assert not (await scheduler.health()).workers


@also_pooled
async def test_stop_cancels_the_rest_and_hands_them_back(scheduler, clock, gate):
    scheduler.handler(retries=0)(gate.task)
    await scheduler.now().with_key("k").call("task", "hold")
    await gate.reached()
    await scheduler.stop(grace="10ms")
    assert gate.cancelled
    assert (await scheduler.get("k")).state == "scheduled"
    gate.open()
    await scheduler.start()
    await clock.advance("0s")
    assert [(run.id, run.attempt) for run in gate.runs] == [(gate.runs[0].id, 1)] * 2


async def test_a_thread_keeps_its_claim_until_it_ends(open_scheduler, url, gate):
    stopped, other = open_scheduler(url, lease="1s"), open_scheduler(url, lease="1s")
    for worker in stopped, other:
        worker.handler(gate.thread)
    await stopped.start()
    await stopped.now().with_key("k").call("thread", "hold")
    await gate.reached()
    await stopped.stop(grace="0s")
    await other.start()
    await asyncio.sleep(2)  # Long enough for a lease that nobody renews to be reaped.
    await looked(other, "thread")
    gate.open()
    await drained(other)
    assert await outcomes(other, "k") == ["succeeded"]

    async def has_left():
        return len((await other.health()).workers) == 1

    await until(has_left)


async def test_a_thread_is_handed_back_as_its_process_exits(processes, open_scheduler, url):
    scheduler = open_scheduler(url)
    await scheduler.now().with_key("k").call("block")
    assert processes.start("stop_when_blocked", lease="1h").wait() == 0
    [run] = await scheduler.history("k")
    assert (run.outcome, run.error) == ("lost", "cut off because its worker was stopped")
    assert (await scheduler.get("k")).state == "scheduled"


async def test_a_kill_during_the_grace_is_no_death(processes, open_scheduler, url):
    heard, scheduler = [], open_scheduler(url, lease="1s")
    scheduler.expect_handler("block")
    scheduler.on_failure(name="hook")(lambda run: heard.append(run))
    await scheduler.start()
    await scheduler.now().with_key("k").call("block")
    worker = processes.start("serve")
    await until(lambda: processes.entries("began"))
    worker.terminate()
    await until(lambda: sql.stopping_count(url))
    worker.kill()
    [run] = await until(lambda: scheduler.history("k"))
    assert (run.error, heard) == ("cut off because its worker was stopped", [])
    assert sql.waiting_hook_calls(url) == 0


async def test_claims_that_arrive_after_stop_are_not_run(scheduler, clock, runs, monkeypatch):
    store, worker = scheduler._client.store, scheduler._service.worker
    exchange = store.exchange

    def stop_meanwhile(turn):
        answer = exchange(turn)
        if answer.claims:
            worker.stop(5)
        return answer

    monkeypatch.setattr(store, "exchange", stop_meanwhile)
    await scheduler.now().with_key("k").call("note")
    await until(worker.stopped.done)
    assert runs == await scheduler.history() == []
    assert (await scheduler.get("k")).state == "scheduled"
