"""Promise 7: faults heal. Those of one kind of store are in `tests/stores`."""

import os
import signal
import time

import pytest

from fluentsched import StoreError
from tests import sql
from tests.marks import also_pooled, from_nothing
from tests.promises.helpers import drained, outcomes
from tests.waiting import until


@also_pooled
async def test_a_dead_workers_run_resumes_and_uses_no_retry(processes, open_scheduler, url, caplog):
    scheduler = open_scheduler(url, lease="1s")
    await scheduler.now().with_key("k").call("work", 100)
    victim = processes.start("serve")
    [(_, run_id, _)] = await until(lambda: processes.entries("began"))
    victim.kill()
    runs = []

    @scheduler.handler(retries=1, backoff="1ms")
    async def work(run):
        runs.append((run.id, run.attempt))
        if len(runs) == 1:
            raise LookupError

    await scheduler.start()
    await until(lambda: runs)
    assert runs[0] == (run_id, 1)
    await drained(scheduler)
    assert await outcomes(scheduler, "k") == ["lost", "failed", "succeeded"]
    assert "1 run lost its worker and will run again" in caplog.messages


@pytest.mark.slow
async def test_a_poison_timer_fails_and_its_neighbours_do_not(processes, open_scheduler, url):
    scheduler = open_scheduler(url)
    contexts = {"before": 0.2, "poison": "poison", "after": 0.2}
    await scheduler.call_many((scheduler.now().with_key(k), "work", c) for k, c in contexts.items())

    async def has_settled():
        if not processes.started or processes.started[-1].poll() is not None:
            assert len(processes.started) < 8
            processes.start("serve", lease="600ms")
        return all(timer.state == "failed" for timer in await scheduler.timers())

    await until(has_settled, seconds=90)
    [timer] = await scheduler.timers()
    assert timer.key == "poison"
    assert "worker died" in timer.error
    assert await outcomes(scheduler, "poison") == ["lost"] * 5 + ["failed"]
    assert {key for key, _, _ in processes.entries("ended")} == {"before", "after"}


@pytest.mark.slow
async def test_a_blocked_loop_keeps_its_lease(processes, open_scheduler, url):
    scheduler = open_scheduler(url, lease="1s")

    async def has_a_reaper():
        return (await scheduler.health()).workers

    @scheduler.handler
    async def hog():  # The other process has no handler of this name.
        time.sleep(2.5)

    processes.start("serve")
    await until(has_a_reaper)
    await scheduler.start()
    await scheduler.now().with_key("k").call(hog)
    assert (await scheduler.wait("k", timeout=30)).outcome == "succeeded"
    assert await outcomes(scheduler, "k") == ["succeeded"]


@also_pooled
async def test_a_worker_carries_on_after_its_store_fails(open_scheduler, url, gate, caplog):
    scheduler = open_scheduler(url)
    scheduler.handler(gate.task)
    await scheduler.start()
    await scheduler.now().with_key("k").call("task", "hold")
    await gate.reached()
    with sql.out_of_reach(url, sql.HISTORY):
        gate.open()
        await until(lambda: "will try again" in caplog.text)
    await drained(scheduler)
    assert (len(gate.runs), await outcomes(scheduler, "k")) == (1, ["succeeded"])


async def test_claims_whose_reply_was_lost_are_released(open_scheduler, url, gate, monkeypatch):
    scheduler = open_scheduler(url)
    scheduler.handler(gate.task)
    store, lost = scheduler._client.store, []
    exchange = store.exchange

    def lose_the_first_claim(turn):
        answer = exchange(turn)
        if answer.claims and not lost:
            lost.extend(answer.claims)
            raise StoreError("the connection dropped", maybe_stored=True)
        return answer

    monkeypatch.setattr(store, "exchange", lose_the_first_claim)
    await scheduler.start()
    await scheduler.now().call("task")
    await gate.reached()
    assert [run.id for run in gate.runs] == [claim.run_id for claim in lost]


@pytest.mark.slow
@from_nothing
async def test_eight_processes_can_open_a_new_store_at_once(processes, open_scheduler, url):
    eight = [processes.start("open_when_told", lease="30s") for _ in range(8)]
    for process in eight:
        os.waitpid(process.pid, os.WUNTRACED)
    for process in eight:
        process.send_signal(signal.SIGCONT)
    assert [process.wait(60) for process in eight] == [0] * 8
    keys = {timer.key for timer in await open_scheduler(url).timers()}
    assert keys == {str(process.pid) for process in eight}
    assert sql.schema_version(url)
