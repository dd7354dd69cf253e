"""Promise 5: the end of a run undoes nothing that was asked for during it."""

import pytest

from tests.promises.helpers import outcomes, times

either_kind = pytest.mark.parametrize("when", ["after 1h", "every 1h"])
either_end = pytest.mark.parametrize("fails", [False, True], ids=["succeeds", "fails"])


@pytest.fixture
def during_first_run(scheduler, clock):
    """Sets the timer "k", acts in its first run, and returns its runs of the first 90 minutes."""

    async def during_first_run(when, act, fails=False):
        runs = []

        @scheduler.handler
        async def job(run, unschedule):
            runs.append(run)
            if len(runs) == 1:
                await act(unschedule)
                if fails:
                    raise LookupError

        await scheduler.parse(when).with_key("k").call(job)
        await clock.advance("90min", raise_errors=not fails)
        return runs

    return during_first_run


@either_kind
@either_end
async def test_a_run_cannot_revive_its_timer(scheduler, clock, during_first_run, when, fails):
    runs = await during_first_run(when, lambda _: scheduler.unschedule("k"), fails)
    await clock.advance("1day")
    assert len(runs) == 1
    assert await scheduler.get("k") is None
    assert await outcomes(scheduler, "k") == ["failed" if fails else "succeeded"]


@either_kind
@either_end
async def test_a_run_cannot_touch_a_replacement(scheduler, during_first_run, when, fails):
    replace = scheduler.after("5h").with_key("k")
    runs = await during_first_run(when, lambda _: replace.call("job", "new"), fails)
    timer = await scheduler.get("k")
    # It set the key itself, so it keeps its retries.
    assert (len(runs), timer.context, timer.state) == (2 if fails else 1, "new", "scheduled")
    assert (times([timer]), timer.error) == (["06:00"], None)


@either_end
async def test_a_run_cannot_undo_a_pause(scheduler, clock, during_first_run, fails):
    runs = await during_first_run("every 1h", lambda _: scheduler.pause("k"), fails)
    await clock.advance("1day")
    assert (len(runs), (await scheduler.get("k")).state) == (1, "paused")


@either_kind
async def test_a_run_cannot_undo_a_trigger(scheduler, during_first_run, when):
    first, triggered = await during_first_run(when, lambda _: scheduler.trigger("k"))
    assert first.id != triggered.id
    assert times(await scheduler.timers()) == (["02:00"] if when == "every 1h" else [])


async def test_a_handler_ends_its_own_timer(scheduler, during_first_run):
    await during_first_run("every 1h", lambda unschedule: unschedule())
    assert await scheduler.get("k") is None


@either_kind
async def test_a_handler_cannot_unschedule_a_replacement(scheduler, during_first_run, when):
    async def replace_and_unschedule(unschedule):
        await scheduler.after("5h").with_key("k").call("job", "new")
        assert not await unschedule()

    await during_first_run(when, replace_and_unschedule)
    assert (await scheduler.get("k")).context == "new"
