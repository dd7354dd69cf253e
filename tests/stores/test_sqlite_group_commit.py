"""Calls share commits, but not each other's trouble."""

import asyncio

from fluentsched import StoreError
from tests import sql


async def test_one_callers_trouble_stays_its_own(open_scheduler, sqlite_url):
    scheduler = open_scheduler(sqlite_url)
    await scheduler.timers()
    sql.execute(
        sqlite_url,
        f"""CREATE TRIGGER veto BEFORE INSERT ON {sql.TIMERS} WHEN new.key = 'k50'
           BEGIN SELECT raise(ABORT, 'vetoed'); END""",
    )
    calls = (scheduler.after("1h").with_key(f"k{n}").call("note") for n in range(100))
    results = await asyncio.gather(*calls, return_exceptions=True)
    assert [n for n, result in enumerate(results) if isinstance(result, StoreError)] == [50]
    assert len(await scheduler.timers()) == 99


async def test_each_key_keeps_its_order(open_scheduler, sqlite_url):
    scheduler = open_scheduler(sqlite_url)
    requests = []
    for key in map(str, range(20)):
        chain = scheduler.after("1h").with_key(key)
        requests += [chain.call("note", 1), scheduler.unschedule(key), chain.call("note", 2)]
        requests += [scheduler.pause(key)]
    assert all(await asyncio.gather(*requests))
    timers = await scheduler.timers()
    assert [(timer.context, timer.state) for timer in timers] == [(2, "paused")] * 20
