"""Promise 2: a firing runs on one worker, and again only for cause, under the same id."""

from collections import Counter

import pytest

from fluentsched.runtime.clock import HOUR
from tests import sql
from tests.promises.helpers import drained, outcomes
from tests.waiting import until


async def three_workers(processes, scheduler, lease):
    async def have_joined():
        return len((await scheduler.health()).workers) == 3

    workers = [processes.start("serve", lease) for _ in range(3)]
    await until(have_joined)
    return workers


async def set_work(scheduler, count, seconds):
    keys = [f"k{n}" for n in range(count)]
    await scheduler.call_many((scheduler.now().with_key(key), "work", seconds) for key in keys)
    return keys


async def test_three_undisturbed_processes_run_every_timer_once(processes, open_scheduler, url):
    scheduler = open_scheduler(url)
    await three_workers(processes, scheduler, lease="30s")
    keys = await set_work(scheduler, 600, 0.02)
    await drained(scheduler)
    began = processes.entries("began")
    assert sorted(key for key, _, _ in began) == sorted(keys)
    assert len({pid for _, _, pid in began}) > 1


@pytest.mark.slow
async def test_kills_lose_nothing_and_repeat_only_runs_under_way(processes, open_scheduler, url):
    scheduler = open_scheduler(url)
    workers = await three_workers(processes, scheduler, lease="1s")
    keys = set()
    for turn in range(4):
        victim = workers.pop(0)
        # The work lasts until the victim is seen in the middle of some, however slowly it starts.
        while not any(
            pid == victim.pid
            for _, _, pid in set(processes.entries("began")) - set(processes.entries("ended"))
        ):
            batch = [f"k{turn}-{len(keys) + n}" for n in range(15)]
            keys.update(batch)
            await scheduler.call_many((scheduler.now().with_key(k), "work", 0.2) for k in batch)
            await until(lambda k=batch[-1]: k in {key for key, *_ in processes.entries("began")})
        victim.kill()
        workers.append(processes.start("serve"))
    await drained(scheduler)

    began = processes.entries("began")
    assert {key for key, _, _ in processes.entries("ended")} == keys
    assert len({(key, run_id) for key, run_id, _ in began}) == len(keys)
    history = await scheduler.history(limit=100_000)
    assert sorted(run.key for run in history if run.outcome == "succeeded") == sorted(keys)
    repeats = Counter(key for key, _, _ in began) - Counter(keys)
    assert repeats
    assert repeats <= Counter(run.key for run in history if run.outcome == "lost")


async def test_the_end_of_a_run_that_lost_its_claim_changes_nothing(open_scheduler, url, gate):
    late, heir = open_scheduler(url, concurrency=1), open_scheduler(url, lease="1s")
    late.handler(name="job")(gate.thread)
    await late.start()
    await late.now().with_key("k").call("job", "hold")
    await gate.reached()
    sql.give_claims_to_a_dead_worker(url)

    @heir.handler
    async def job(run):
        gate.open()
        await late.stop()
        seen.append((run.id, await outcomes(heir, "k"), await heir.get("k")))

    seen = []
    await heir.start()
    [(run_id, so_far, timer)] = await until(lambda: seen)
    assert (run_id, so_far) == (gate.runs[0].id, ["lost"])
    assert timer.state == "running"


async def test_a_run_that_lost_its_claim_is_cancelled(open_scheduler, url, gate):
    scheduler = open_scheduler(url, lease="1s")
    scheduler.handler(gate.task)
    await scheduler.start()
    await scheduler.now().call("task", "hold")
    await gate.reached()
    sql.give_claims_to_a_dead_worker(url)
    await until(lambda: gate.cancelled)
    await gate.reached(2)
    assert gate.runs[0].id == gate.runs[1].id


async def test_a_worker_with_no_lease_claims_nothing(scheduler, clock, url, runs):
    await scheduler.after("1h").call("note")
    sql.drop_leases(url)
    clock.instant += 2 * HOUR
    await clock.followers[0].catch_up()
    assert runs == []
    await clock.advance("1s")  # It renews first.
    assert len(runs) == 1


@pytest.mark.parametrize("is_running", [False, True])
async def test_a_start_firing_outlives_its_rule_and_its_worker(scheduler, clock, is_running):
    attempts = []

    @scheduler.handler(backoff="1min")
    async def warm(run):
        attempts.append(run.attempt)
        if run.attempt == 1:
            if is_running:
                await scheduler.every("1day").reschedule("k")
            raise OSError

    await scheduler.cron("@start").with_key("k").call(warm)
    await clock.advance("1s", raise_errors=False)
    await scheduler.every("1day").reschedule("k")
    await scheduler.stop()
    await scheduler.start()
    await clock.advance("1h")
    assert attempts == [1, 2]
