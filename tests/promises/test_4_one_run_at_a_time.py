"""Promise 4: one key, one run at a time."""

import pytest

from fluentsched.runtime.clock import MINUTE
from tests.promises.helpers import drained, looked, times


@pytest.mark.parametrize("way", ["replace", "unschedule", "trigger"])
async def test_a_key_waits_for_its_run(scheduler, open_scheduler, url, clock, gate, way):
    other = open_scheduler(url, clock=clock)
    for worker in scheduler, other:
        worker.handler(gate.task)
        await worker.start()
    chain = scheduler.now().with_key("k")
    await chain.call("task", "hold")
    await gate.reached()
    if way == "unschedule":
        await other.unschedule("k")
    await (other.trigger("k") if way == "trigger" else chain.call("task"))
    await looked(other, "task")
    assert [run.key for run in gate.runs].count("k") == 1
    gate.open()
    await drained(scheduler)
    assert len({run.id for run in gate.runs if run.key == "k"}) == 2


async def test_firings_that_pass_during_a_run_count_as_missed(scheduler, clock):
    runs = []

    @scheduler.handler
    async def slow(run):
        runs.append(run)
        if len(runs) == 1:
            clock.instant += 210 * MINUTE

    await scheduler.every("1h").call(slow)
    await clock.advance("5h")
    assert times(runs) == ["01:00", "02:00", "05:00"]
