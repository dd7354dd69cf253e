"""What one turn claims on PostgreSQL, where it is many statements and overlaps with the runs."""

import asyncio
from collections import Counter
from functools import partial

import psycopg
import pytest

from fluentsched.stores import workers
from fluentsched.stores.rows import Exchange, Heartbeat, Settlement, Want
from fluentsched.worker import chores


@pytest.fixture
def url(postgres_url):
    return postgres_url


@pytest.fixture
def scheduler(open_scheduler, url, clock):
    """It is not started, so the only turns are those that a test takes."""
    return open_scheduler(url, clock=clock)


def turn_of(scheduler, want, worker="w", settlements=()):
    """Give a worker a lease, and return what takes its turn."""
    store, now = scheduler._client.store, scheduler._client.now()
    store.heartbeat(Heartbeat(worker, 10**8, "[]", "{}"))
    turn = Exchange(worker, worker, now, [want.handler], list(settlements), [want], True, 0)
    return partial(workers.exchange, store, turn, set())


async def test_a_call_that_commits_during_a_turn_is_claimed_by_its_priorities(scheduler):
    def claim_one(handler):
        take = turn_of(scheduler, Want(handler, 1, None))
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
    answer = turn_of(scheduler, Want("send", 20, None))()
    assert Counter(claim.lane for claim in answer.claims) == {"small": 1, "large": 19}
    assert [outlook.has_due for outlook in answer.outlooks] == [True]


async def test_a_claim_that_was_taken_over_makes_no_room_in_its_handlers_limit(scheduler, url):
    store, now = scheduler._client.store, scheduler._client.now()
    await scheduler.now().with_key("taken").call("single")
    want = Want("single", 1, 1)
    [stale] = turn_of(scheduler, want, "frozen")().claims
    store.perform("worker", partial(workers.leave, store.sql, "frozen", now))
    chores.reap(scheduler._client)
    assert [claim.key for claim in turn_of(scheduler, want, "other")().claims] == ["taken"]
    await scheduler.now().with_key("next").call("single")
    with psycopg.connect(url) as application:
        await scheduler.pause("taken", connection=application)
        late = Settlement(stale, "give_up", now, now, "failed", "late")
        answer = turn_of(scheduler, want, "frozen", [late])()
    assert (answer.deferred, answer.claims) == ([stale.id], [])
