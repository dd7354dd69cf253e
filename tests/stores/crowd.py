"""Many rows of every kind, none of which a verb of `verbs.py` is about. The benchmarks use it too.

One timer of each kind is brought about through the public API, and then copied by SQL.
"""

from fluentsched import Fail, Scheduler
from fluentsched.stores.rows import NO_INSTANT
from fluentsched.testing import FakeClock
from tests.sql import DEDUPES, EVENTS, FIRINGS, HISTORY, TIMERS, execute

KINDS = 14
"""How many timers `seed` sets."""

_LIMITERS = "fluentsched_limiters"
_TABLES = {
    **dict.fromkeys([TIMERS, FIRINGS, HISTORY], "key"),
    **dict.fromkeys([EVENTS, "fluentsched_nudges"], "subscription"),
    DEDUPES: "value",
    _LIMITERS: "handler",
    "fluentsched_permits": "limiter",
}
_COLUMNS = {
    False: "SELECT name FROM pragma_table_info('{}')",
    True: "SELECT column_name FROM information_schema.columns WHERE table_name = '{}'",
}

# Half of the copies stand before the keys that the verbs use, and half after.
_NAMED = "CASE n % 2 WHEN 0 THEN 'a' ELSE 'z' END || n || '-' || {}"
_NEW = {
    "key": _NAMED.format("key"),
    "subscription": _NAMED.format("subscription"),
    "value": _NAMED.format("value"),
    "generation": "n || generation",
    "limiter": "n || limiter",
    "run_id": "n || run_id",
    "lane": "CASE WHEN key = 'crowd-second' THEN lane ELSE lane || n END",
    "due": f"CASE WHEN due < {NO_INSTANT} THEN due + n ELSE due END",
    "ready_at": "ready_at + n",
    "failed_at": "failed_at - n",
}


async def seed(url: str, clock: FakeClock) -> None:
    """Give a store one timer of each kind. Some have a handler that the verbs use too."""
    scheduler = Scheduler(url, timezone="UTC", clock=clock)

    @scheduler.handler(name="crowd-fails")
    async def fail() -> None:
        raise Fail("of the crowd")

    @scheduler.handler(name="crowd-paced", rate="1/day")
    async def paced() -> None:
        pass

    scheduler.expect_handler("work")
    scheduler.expect_handler("crowd")
    now, later = scheduler.now(), scheduler.after("300days")
    await scheduler.set_calendar("crowd", closed=["2020-01-01"])
    async with scheduler:
        await now.with_key("crowd-done").call(paced)
        await now.with_key("crowd-limited").call(paced)
        await now.with_key("crowd-failed").call(fail)
        await now.every("300days").with_key("crowd-failing").call(fail)
        await now.with_key("crowd-retried").call(fail)
        await later.in_lane("crowd").with_key("crowd-first").call("work")
        await later.in_lane("crowd").with_key("crowd-second").call("work")
        await clock.advance("1s", raise_errors=False)
    await later.with_key("crowd-plain").call("work")
    await later.every("business day").in_calendar("crowd").with_key("crowd-ruled").call("crowd")
    await now.with_key("crowd-overdue").call("crowd")
    for key in "crowd-paused", "crowd-triggered", "crowd-backfilled":
        await scheduler.every("1day").with_key(key).call("crowd")
    await scheduler.pause("crowd-paused")
    await scheduler.trigger("crowd-triggered")
    await scheduler.backfill("crowd-backfilled", "2020-01-01", "2020-01-02")
    await scheduler.retry("crowd-retried")
    await scheduler.subscribe("crowd").with_key("crowd-subscription").call("crowd")
    await scheduler.publish("crowd", dedupe="crowd")
    await scheduler.stop()


def multiply(url: str, times: int) -> None:
    """Add so many copies of each seed."""
    is_postgres = url.startswith("postgresql://")
    [(last,)] = execute(url, f"SELECT max(id) FROM {FIRINGS}")
    ids = {FIRINGS: f"id + n * {last}", _LIMITERS: "n || id"}
    numbers = f"WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < {times})"
    for table, name in _TABLES.items():
        listed = _COLUMNS[is_postgres].format(table)
        new = _NEW | {"firing": f"firing + n * {last}", "id": ids.get(table), "queued_at": None}
        columns = [each for (each,) in execute(url, listed) if new.get(each, each)]
        values = ", ".join(new.get(each, each) for each in columns)
        copies = f"{numbers} SELECT {values} FROM c, {table} WHERE {name} LIKE '%crowd%'"
        execute(url, f"INSERT INTO {table} ({', '.join(columns)}) {copies}")
    if is_postgres:
        execute(url, "SELECT fluentsched_mend_sequences()")
        execute(url, "SELECT brin_summarize_new_values('fluentsched_keys_set')")  # As autovacuum.
