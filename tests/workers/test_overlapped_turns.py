"""In a backlog on PostgreSQL, one turn's runs start while the server takes the next turn."""

import asyncio
import threading
from collections import Counter

import pytest

from fluentsched import StoreError
from tests import sql
from tests.promises.helpers import drained
from tests.waiting import until


@pytest.fixture
async def backlog(open_scheduler, postgres_url):
    scheduler = open_scheduler(postgres_url, concurrency=120)
    scheduler.ran = Counter()

    @scheduler.handler
    async def note(context):
        scheduler.ran[context] += 1

    await scheduler.call_many((scheduler.now(), note, n) for n in range(400))
    return scheduler


def on_overlap(monkeypatch, scheduler, act):
    """Calls `act` in place of the first turn that has runs to start meanwhile."""
    store, acted = scheduler._client.store, []
    exchange = store.exchange

    def watched(turn):
        if turn.meanwhile and not acted:
            acted.append(turn)
            act()
        return exchange(turn)

    monkeypatch.setattr(store, "exchange", watched)
    return acted


async def test_a_failed_turn_does_not_strand_the_claims_before_it(backlog, monkeypatch):
    def fail():
        raise StoreError("the server went away")

    acted = on_overlap(monkeypatch, backlog, fail)
    await backlog.start()
    await drained(backlog)
    assert acted
    assert backlog.ran == Counter(range(400))


async def test_a_stop_hands_back_the_claims_that_have_not_started(
    backlog, monkeypatch, postgres_url
):
    acted = on_overlap(monkeypatch, backlog, lambda: backlog._service.worker.stop(5))
    await backlog.start()
    await until(backlog._service.worker.stopped.done)
    assert acted
    assert (backlog.ran, sql.running_count(postgres_url), await backlog.history()) == ({}, 0, [])


async def test_slow_runs_still_fill_every_slot(open_scheduler, postgres_url):
    scheduler, started, gate = open_scheduler(postgres_url, concurrency=120), [], asyncio.Event()

    @scheduler.handler
    async def hold(context):
        started.append(context)
        await gate.wait()

    await scheduler.call_many((scheduler.now(), hold, n) for n in range(200))
    await scheduler.start()
    await until(lambda: len(started) == 120)
    assert started == list(range(120))
    gate.set()
    await drained(scheduler)


@pytest.mark.parametrize("calendar", [None, "shop"])
async def test_a_turn_never_needs_a_second_connection(
    open_scheduler, postgres_url, clock, monkeypatch, calendar
):
    """A shard's quota has none to spare, and a pooler may have none until the turn is over."""
    scheduler, ran = open_scheduler(postgres_url, concurrency=120, clock=clock), []
    scheduler.handler("note")(lambda context: ran.append(context))
    await scheduler.set_calendar("shop", weekend=["sun"])
    chain = scheduler.cron("0 9 * * *").in_timezone("Europe/Rome")
    chain = chain.in_calendar(calendar).roll("following") if calendar else chain
    await scheduler.call_many((chain, "note", n) for n in range(200))
    pool, takers = scheduler._client.store._pool, []
    call, take = pool.call, pool._take

    def watched_call(routine, *args, **options):
        before = takers.count(thread := threading.get_ident())
        answer = call(routine, *args, **options)
        if routine == "turn":
            needs.add(takers.count(thread) - before)
        return answer

    needs = set()
    monkeypatch.setattr(pool, "call", watched_call)
    monkeypatch.setattr(pool, "_take", lambda: takers.append(threading.get_ident()) or take())
    acted = on_overlap(monkeypatch, scheduler, lambda: None)
    await scheduler.start()
    await clock.advance("1day")
    assert (sorted(ran), needs, bool(acted)) == (list(range(200)), {1}, True)
