"""What one turn claims on PostgreSQL, where it is many statements and overlaps with the runs."""

import asyncio
from collections import Counter
from functools import partial

import pytest

from fluentsched.stores.rows import Exchange, Heartbeat, Want


@pytest.fixture
def url(postgres_url):
    return postgres_url


def turn_of(scheduler, handler, room):
    client = scheduler._client
    client.store.heartbeat(Heartbeat("w", 10**8, "[]", "{}"))
    wants = [Want(handler, room, None)]
    return partial(
        client.store.exchange, Exchange("w", handler, client.now(), [handler], [], wants, True, 0)
    )


async def test_a_call_that_commits_during_a_turn_is_claimed_by_its_priorities(scheduler):
    def claim_one(handler):
        take = turn_of(scheduler, handler, 1)
        return next(claim.key for _ in range(10_000) for claim in take().claims)

    now = scheduler.now()
    for handler in map(str, range(200)):
        calls = [(now.priority(n).with_key(f"{handler}:{n}"), handler, None) for n in (0, 9)]
        claimed, _ = await asyncio.gather(
            asyncio.to_thread(claim_one, handler), scheduler.call_many(calls)
        )
        assert claimed == f"{handler}:9"


async def test_a_lanes_backlog_fills_a_turn_beside_a_lane_that_has_no_more_due(scheduler):
    now = scheduler.now()
    small = [chain.in_lane("small", width=50) for chain in (now, scheduler.after("1day"))]
    chains = [*small, *[now.in_lane("large", width=50)] * 30]
    await scheduler.call_many((chain, "send", None) for chain in chains)
    answer = turn_of(scheduler, "send", 20)()
    assert Counter(claim.lane for claim in answer.claims) == {"small": 1, "large": 19}
    assert [outlook.has_due for outlook in answer.outlooks] == [True]
