"""Rate limits in real time, among processes and under faults."""

import pytest

from fluentsched.runtime.clock import SECOND
from fluentsched.stores import rate_limits
from tests.waiting import until
from tests.workers.process import RATE, RATE_SECONDS


async def test_processes_share_a_rate_for_each_value(client, journal):
    keys = [f"{account}{n}" for n in range(3 * RATE) for account in "ab"]
    client.expect_handler("paced")
    await client.call_many(
        (
            client.now().with_key(key),
            "paced",
            {"seconds": 0.02, "failures": key.endswith("0"), "account": key[0]},
        )
        for key in keys
    )

    async def are_done():
        return not await client.timers()

    await until(are_done)
    history = await client.history(limit=1000)
    assert len({entry.pid for entry in journal()}) > 1
    assert sorted(run.key for run in history if run.outcome == "succeeded") == sorted(keys)
    for account in "ab":
        starts = sorted(run.started for run in history if run.key[0] == account)
        assert len(starts) > 3 * RATE
        for first, over in zip(starts, starts[RATE:], strict=False):
            assert (over - first).total_seconds() >= RATE_SECONDS


async def test_handlers_in_several_processes_share_a_rate(client, journal):
    names, context = ["mail", "text"] * 2 * RATE, {"seconds": 0.02, "failures": 0}
    await client.call_many((client.now(), name, context) for name in names)

    async def are_done():
        return not await client.timers()

    await until(are_done)
    starts = sorted(run.started for run in await client.history())
    assert len(starts) == len(names)
    for first, over in zip(starts, starts[RATE:], strict=False):
        assert (over - first).total_seconds() >= RATE_SECONDS


@pytest.mark.parametrize(("delay", "seconds"), [(3, [4, 64]), (50, [111, 171])])
async def test_a_slow_turn_does_not_crowd_the_next_start(
    scheduler, clock, monkeypatch, delay, seconds
):
    """A start counts from when it happens. Past five seconds, its permit is not used."""
    began, starts, pace = clock.instant, [], rate_limits.pace

    def pace_slowly_once(*arguments):
        monkeypatch.setattr(rate_limits, "pace", pace)
        clock.instant += delay * SECOND
        return pace(*arguments)

    monkeypatch.setattr(rate_limits, "pace", pace_slowly_once)

    @scheduler.handler(rate="1/min")
    async def api():
        starts.append((clock.instant - began) / SECOND)

    await scheduler.call_many((scheduler.after("1s"), api, None) for _ in range(2))
    await clock.advance("1h")
    assert starts == seconds
