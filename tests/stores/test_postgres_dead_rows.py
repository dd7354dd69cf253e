"""An open transaction keeps every dead row in the indexes. Workers step over few of them."""

import asyncio
import json
import threading
from collections import Counter
from functools import partial
from types import SimpleNamespace

import psycopg
import pytest

from fluentsched import Fail
from fluentsched.stores import workers
from fluentsched.stores.postgres import bookmarks
from fluentsched.stores.rows import Exchange, Heartbeat, Position, Settlement, Want
from tests.sql import FIRINGS, TIMERS, execute

ENTRIES_READ = """
SELECT relname, pg_stat_get_xact_tuples_returned(oid) FROM pg_class
WHERE relkind = 'i' AND starts_with(relname, 'fluentsched_')
"""


@pytest.fixture
def url(postgres_url):
    return postgres_url


@pytest.fixture(autouse=True)
def bystander(url):
    with psycopg.connect(url) as connection:
        connection.execute("SELECT pg_current_xact_id()")
        yield connection


class Turns:
    """Takes a worker's turns by hand, and counts the entries that the last read in each index."""

    def __init__(self, scheduler, connection):
        self._client, self._connection = scheduler._client, connection
        self.read, self.outlooks = Counter(), []

    def take(self, *handlers, settling=()):
        store, now = self._client.store, self._client.now()
        store.heartbeat(Heartbeat("w", 10**8, "[]", "{}"))
        wants = [Want(handler, 10, None) for handler in handlers]
        again = Position(now, now, None, None, None)
        ended = [
            Settlement(each, "finish", now, now, "succeeded", None, again) for each in settling
        ]
        fake_now = now if self._client.clock else None
        turn = Exchange("w", self._client.new_id(), fake_now, list(handlers), ended, wants, True, 0)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(store._pool, "call", partial(self._call, store._pool.call))
            claims, self.outlooks, *_ = workers.exchange(store, turn, set())
        return claims

    def _call(self, call, routine, argument, *others, **named):
        if threading.current_thread() is not threading.main_thread():  # It is the real worker's.
            return call(routine, argument, *others, **named)
        run = self._connection.execute
        with self._connection.transaction():
            before = Counter(dict(run(ENTRIES_READ)))
            [(answer,)] = run(f"SELECT fluentsched_{routine}(%s)", [json.dumps(argument)])
            self.read = Counter(dict(run(ENTRIES_READ))) - before
        return answer


@pytest.fixture
def turns(scheduler, url):
    with psycopg.connect(url) as connection:
        yield Turns(scheduler, connection)


async def test_a_firing_reads_none_of_its_series_earlier_rows(scheduler, turns):
    await scheduler.now().with_key("k").call("tick")
    claims, reads = turns.take("tick"), []
    for _ in range(8):
        claims = turns.take("tick", settling=claims)
        assert len(claims) == 1
        del turns.read["fluentsched_firings_queue"]  # Bookmarks see to that one.
        reads.append(
            {name: n for name, n in turns.read.items() if "firings" in name or "keys" in name}
        )
    assert reads[0]["fluentsched_keys_pkey"] > 0
    assert reads[-1] == reads[0]


@pytest.mark.parametrize("table", [TIMERS, FIRINGS])
async def test_a_firing_is_settled_though_a_row_has_moved(scheduler, turns, url, table):
    await scheduler.now().with_key("k").call("tick")
    [claim] = turns.take("tick")
    execute(url, f"UPDATE {table} SET key = key")
    now, store = scheduler._client.now(), scheduler._client.store
    turn = Exchange(
        "w", "t", now, [], [Settlement(claim, "finish", now, now, "succeeded")], [], 0, 0
    )
    deferred = workers.exchange(store, turn, set()).deferred
    assert workers.exchange(store, turn, set(deferred)).deferred == []
    assert [run.outcome for run in await scheduler.history("k")] == ["succeeded"]
    assert await scheduler.get("k") is None


async def test_a_retry_is_kept_apart_from_the_timer_that_has_its_key(scheduler, clock, turns, url):
    @scheduler.handler(name="old")
    async def fail():
        raise Fail("no")

    scheduler.handler(name="new")(lambda: None)
    await scheduler.now().with_key("k").call("old")
    await clock.advance("1s", raise_errors=False)
    await scheduler.stop()
    await scheduler.now().with_key("k").call("new")
    turns.take(settling=turns.take("new"))
    assert await scheduler.retry_all(prefix="k", every_failure=True) == 1
    with psycopg.connect(url) as application:
        application.execute(f"SELECT FROM {TIMERS} WHERE key = 'k' FOR UPDATE")
        assert turns.take("old") == []
    assert [claim.purpose for claim in turns.take("old", "new")] == ["retry"]


class TestAfterADearSearch:
    @pytest.fixture
    def scheduler(self, open_scheduler, url):
        return open_scheduler(url)

    @pytest.fixture(autouse=True)
    async def time(self, scheduler, turns, url, monkeypatch):
        time = SimpleNamespace(monotonic=lambda: 0)
        monkeypatch.setattr(bookmarks, "time", time)
        await scheduler.call_many((scheduler.after("1h"), "tick", None) for _ in range(100))
        execute(url, f"UPDATE {FIRINGS} SET ready_at = 1")
        execute(url, f"UPDATE {FIRINGS} SET ready_at = ready_at + 1;" * 15)
        execute(url, f"UPDATE {FIRINGS} SET ready_at = due")
        assert turns.take("tick") == []
        assert turns.read["fluentsched_firings_queue"] > 1_500
        return time

    async def test_it_is_not_made_again_for_a_while(self, scheduler, turns, url, time):
        await scheduler.after("1h").with_key("behind").call("tick")
        execute(url, f"UPDATE {FIRINGS} SET ready_at = 1 WHERE key = 'behind'")
        await scheduler.now().with_key("fresh").call("tick")
        assert [claim.key for claim in turns.take("tick")] == ["fresh"]
        assert turns.read["fluentsched_firings_queue"] < 20
        assert turns.outlooks[0].next_at < scheduler._client.now() + 100_000
        time.monotonic = lambda: 1
        assert [claim.key for claim in turns.take("tick")] == ["behind"]

    async def test_the_head_of_a_lane_does_not_wait(self, scheduler, turns, url):
        await scheduler.after("1h").in_lane("l").with_key("head").call("tick")
        execute(url, f"UPDATE {FIRINGS} SET ready_at = 1 WHERE key = 'head'")
        assert [claim.key for claim in turns.take("tick")] == ["head"]

    async def test_nor_does_one_that_another_handlers_turn_let_through(self, scheduler, turns, url):
        await scheduler.after("1h").in_lane("l").with_key("head").call("tick")
        execute(url, f"UPDATE {FIRINGS} SET ready_at = 1 WHERE key = 'head'")
        assert turns.take("other") == []
        assert [claim.key for claim in turns.take("tick")] == ["head"]


async def test_a_backlog_is_marked_as_drained_but_not_past_a_late_event(
    scheduler, clock, url, bystander
):
    seen = []
    scheduler.handler(name="take")(lambda events: seen.extend(event.data for event in events))
    await scheduler.subscribe("t").in_batches(200, within="0s").call("take")

    async def deliver(numbers):
        await asyncio.gather(*(scheduler.publish("t", number) for number in numbers))
        await clock.advance("1s")
        return execute(url, f"SELECT drained_to FROM {TIMERS}")[0][0]

    with psycopg.connect(url) as application:
        await scheduler.publish("t", "late", connection=application)
        assert await deliver(range(1_800)) == 0
    assert await deliver(range(1_800, 2_200)) > 1_800
    assert seen == [*range(1_800), "late", *range(1_800, 2_200)]
