"""What many waits cost a store. What they return is in tests/contract."""

import asyncio
import json

from fluentsched.client import waiters
from tests.waiting import until


async def test_a_thousand_idle_waits_share_each_look(open_scheduler, url, monkeypatch):
    scheduler, keys = open_scheduler(url), [str(number) for number in range(1_000)]
    await scheduler.call_many((scheduler.after("1day").with_key(key), "h", None) for key in keys)
    monkeypatch.setattr(waiters, "SAFETY_NET_SECONDS", 0.05)
    waits = [asyncio.create_task(scheduler.wait(key)) for key in keys]
    await until(lambda: len(scheduler._client.waiters._waiters) == len(keys))

    store, queries = scheduler._client.store, []
    fetch = store.fetch
    monkeypatch.setattr(store, "fetch", lambda *query: queries.append(query) or fetch(*query))
    await until(lambda: len(queries) >= 5)
    asked = [len(json.loads(given["keys"])) for _, given in queries[:5]]
    assert asked[2:] == [len(keys)] * 3  # The first two may be only for those who came last.

    assert not any(wait.done() for wait in waits)
    await scheduler.unschedule_all(handler="h")
    assert await asyncio.gather(*waits) == [None] * len(keys)
