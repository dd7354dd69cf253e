"""Promise 1: nothing acknowledged is lost."""

import signal

import pytest

from tests.marks import also_pooled


async def test_a_process_killed_as_call_returns_has_lost_nothing(processes, open_scheduler, url):
    assert processes.start("set_and_die").wait(60) == -signal.SIGKILL
    timers = await open_scheduler(url).timers(limit=1000)
    assert {timer.key: timer.context for timer in timers} == {f"k{n}": n for n in range(200)}


@also_pooled
async def test_call_many_stores_none_if_a_late_item_fails(scheduler, runs):
    def items():
        yield from ((scheduler.after("1h"), "note", n) for n in range(3000))
        raise LookupError

    with pytest.raises(LookupError):
        await scheduler.call_many(items())
    assert not await scheduler.timers()
