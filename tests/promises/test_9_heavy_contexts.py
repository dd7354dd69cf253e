"""Promise 9: a worker claims by weight as well as by count."""

import asyncio

import pytest

from fluentsched.worker import slots
from tests.waiting import until

CONTEXT = '"' * 25_000
"""As JSON, 50,002 characters."""


@pytest.mark.parametrize("handlers", [1, 20])
async def test_heavy_timers_wait_their_turn_and_others_do_not(
    open_scheduler, url, monkeypatch, handlers
):
    monkeypatch.setattr(slots, "_WEIGHT_OF_A_TURN", 100_000)
    monkeypatch.setattr(slots, "_SHARED_WEIGHT", 300_000)
    monkeypatch.setattr(slots, "_MOST_WEIGHT", 500_000)
    scheduler = open_scheduler(url, concurrency=500)
    begun, go_on = [], asyncio.Event()

    async def heavy(context):
        begun.append(context == CONTEXT)
        await go_on.wait()

    for number in range(handlers):
        scheduler.handler(name=f"heavy{number}")(heavy)
    scheduler.handler(name="light")(lambda: None)
    await scheduler.call_many((scheduler.now(), f"heavy{n % handlers}", CONTEXT) for n in range(60))
    await scheduler.start()
    expected = 6 if handlers == 1 else 10
    await until(lambda: len(begun) >= expected)
    await scheduler.now().with_key("light").call("light")
    assert (await scheduler.wait("light", "10s")).outcome == "succeeded"
    assert len(begun) == expected
    go_on.set()
    await until(lambda: len(begun) == 60)
    assert all(begun)
