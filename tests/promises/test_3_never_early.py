"""Promise 3: never early, never dropped for being late."""

import pytest

from fluentsched.runtime.clock import HOUR
from tests.promises.helpers import outcomes, times


async def test_a_timer_is_not_claimed_early_beside_one_that_is_due(scheduler, clock, runs):
    await scheduler.after("1h").with_key("due").call("note")
    await scheduler.after("1h").plus("1ms").with_key("later").call("note")
    await clock.advance("1h")
    assert [run.key for run in runs] == ["due"]
    await clock.advance("1ms")
    assert [run.key for run in runs] == ["due", "later"]


async def test_a_one_shot_runs_however_late(scheduler, clock, runs):
    await scheduler.after("1h").call("note")
    await clock.jump("10years")
    assert times(runs) == ["01:00"]


@pytest.mark.parametrize(
    ("policy", "expected", "history"),
    [
        ("once", ["01:00"], ["skipped", "succeeded"]),
        ("all", ["01:00", "02:00", "03:00"], ["succeeded"] * 3),
        ("skip", ["03:00"], ["skipped", "succeeded"]),
    ],
)
async def test_missed_firings(scheduler, clock, runs, policy, expected, history):
    await scheduler.every("1h").if_missed(policy).with_key("k").call("note")
    await clock.jump("3h 30s")
    assert times(runs) == expected
    assert await outcomes(scheduler, "k") == history
    assert times([await scheduler.get("k")]) == ["04:00"]


async def test_a_clock_that_steps_back_repeats_no_firing(scheduler, clock, runs):
    chain = scheduler.every("1h").with_key("k")
    await chain.call("note")
    await clock.advance("3h")
    clock.instant -= 2 * HOUR
    await chain.call("note")  # As start-up code would.
    await clock.advance("3h")
    assert times(runs) == ["01:00", "02:00", "03:00", "04:00"]
