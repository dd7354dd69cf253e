"""Each statement of a turn on PostgreSQL sees what has been committed since the one before."""

import asyncio

import pytest

from fluentsched.stores.rows import Exchange, Heartbeat, Want


@pytest.fixture
def url(postgres_url):
    return postgres_url


async def test_a_call_that_commits_during_a_turn_is_claimed_by_its_priorities(scheduler):
    client = scheduler._client

    def claim_one(handler):
        client.store.heartbeat(Heartbeat("w", 10**7, "[]", "{}"))
        turn = Exchange("w", handler, client.now(), [], [], [Want(handler, 1, None)], True, 0)
        for _ in range(10_000):
            if claims := client.store.exchange(turn).claims:
                return [claim.key for claim in claims]
        return []

    for handler in map(str, range(200)):
        calls = [
            (scheduler.now().priority(n).with_key(f"{handler}:{n}"), handler, None) for n in (0, 9)
        ]
        claimed, _ = await asyncio.gather(
            asyncio.to_thread(claim_one, handler), scheduler.call_many(calls)
        )
        assert claimed == [f"{handler}:9"]
