"""Events in the application's transactions."""

import pytest

from tests import sql
from tests.applications.libraries import transact, with_asyncpg
from tests.applications.test_connection import AWKWARD, each_kind_of_library, each_library
from tests.waiting import until

on_postgres = pytest.mark.parametrize("url", ["postgres", "pgbouncer"], indirect=True)


@pytest.fixture
def seen(scheduler):
    """The data that the handler `take` gets."""
    seen = []
    scheduler.handler(name="take")(lambda events: seen.extend(event.data for event in events))
    return seen


def leftovers(url):
    return sql.unbatched_events(url) + ["a nudge"] * sql.nudge_count(url)


@each_library
async def test_events_share_the_fate_of_the_transaction(url, library, scheduler, clock, seen):
    def subscribe(scheduler, connection):
        return scheduler.subscribe(entity=AWKWARD).call("take", connection=connection)

    def publish(scheduler, connection):
        names = {"entity": AWKWARD, "dedupe": AWKWARD}
        return scheduler.publish("t", [AWKWARD, "\0"], **names, connection=connection)

    await transact(library(url), scheduler, subscribe, commit=False)
    assert await scheduler.timers() == []
    await transact(library(url), scheduler, subscribe)

    assert await transact(library(url), scheduler, publish, commit=False)
    await clock.advance("0s")
    assert seen == []
    assert await transact(library(url), scheduler, publish)
    assert await transact(library(url), scheduler, publish) is None
    await clock.advance("0s")
    assert seen == [[AWKWARD, "\0"]]


@on_postgres
async def test_an_event_that_commits_late_holds_up_none_and_is_not_skipped(
    url, scheduler, clock, seen
):
    await scheduler.subscribe().call("take")
    async with with_asyncpg(url) as connection:
        await scheduler.publish("t", "late", connection=connection)
        await scheduler.publish("t", "prompt")
        await clock.advance("0s")
        assert seen == ["prompt"]
    await clock.advance("0s")
    assert seen == ["prompt", "late"]


@on_postgres
async def test_a_late_event_follows_its_subscription_to_another_handler(url, open_scheduler):
    scheduler, seen = open_scheduler(url, lease="600ms"), []
    scheduler.handler(name="old")(lambda events: seen.append("old"))
    scheduler.handler(name="new")(lambda events: seen.append("new"))
    await scheduler.start()
    await scheduler.subscribe().with_key("s").call("old")
    async with with_asyncpg(url) as connection:
        await scheduler.publish("t", connection=connection)
        await scheduler.subscribe().with_key("s").call("new")
        await until(lambda: not leftovers(url))
    await until(lambda: seen and not leftovers(url))
    assert seen == ["new"]


@on_postgres
@pytest.mark.parametrize("by", ["unschedule", "a timer"])
async def test_a_late_event_for_a_subscription_that_ended_is_freed(url, scheduler, clock, seen, by):
    await scheduler.subscribe().with_key("s").call("take")
    async with with_asyncpg(url) as connection:
        await scheduler.publish("t", connection=connection)
        if by == "unschedule":
            await scheduler.unschedule("s")
        else:
            await scheduler.after("1day").with_key("s").call("take")
    await clock.advance("1min")
    assert (seen, leftovers(url)) == ([], [])


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
@pytest.mark.parametrize("is_tidied_first", [False, True])
async def test_an_unschedule_from_an_old_snapshot_leaves_nothing(
    url, scheduler, clock, is_tidied_first
):
    runs = []
    scheduler.handler(name="fail")(lambda events: runs.append(events) or 1 / 0)
    await scheduler.subscribe().with_key("s").call("fail")
    async with with_asyncpg(url) as connection:
        await connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        for _ in range(2):
            await scheduler.publish("t")
        await clock.advance("0s", raise_errors=False)
        await scheduler.unschedule("s", connection=connection)
    if is_tidied_first:
        await clock.advance("1s")
    await clock.advance("1min")
    assert (len(runs), leftovers(url), sql.unfinished_keys(url, idle_handler="")) == (1, [], [])


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
async def test_the_nudges_of_a_long_downtime_are_cleared_in_steps(url, scheduler, clock, seen):
    """Each commit leaves one. An exchange that took on millions would never end in time."""
    await scheduler.subscribe().with_key("s").call("take")
    await scheduler.stop()
    await scheduler.publish("t", 1)
    sql.copy_nudges(url, 25_000)
    sql.gather_batches_once(url, "take")
    assert sql.nudge_count(url) == 15_001
    await scheduler.start()
    await clock.advance("0s")
    assert (seen, leftovers(url)) == ([1], [])


@each_kind_of_library
async def test_a_failed_subscription_that_is_set_again_says_so(url, library, scheduler, clock):
    def subscribe(scheduler, connection=None):
        return scheduler.subscribe("t").with_key("k").call("fail", connection=connection)

    scheduler.handler(name="fail", retries=0)(lambda events: 1 / 0)
    await subscribe(scheduler)
    await scheduler.publish("t")
    await clock.advance("0s", raise_errors=False)
    await scheduler.publish("t")
    for again in await transact(library(url), scheduler, subscribe), await subscribe(scheduler):
        assert (again.state, again.backlog) == ("failed", 2)
        assert again == await scheduler.get("k")


@each_kind_of_library
async def test_a_declared_subscription_needs_no_worker(url, library, open_scheduler, clock):
    web = open_scheduler(url, clock=clock)

    @web.subscribe("t")
    def take(events): ...

    def publish(scheduler, connection):
        return scheduler.publish("t", connection=connection)

    for commit in False, True, True:
        await transact(library(url), web, publish, commit=commit)
    assert (await web.get("take")).backlog == 2
