"""The `on_failure` hook, on both stores. `tests/workers/` has it across processes."""

import pytest

from fluentsched import ChainError, Scheduler
from tests import sql
from tests.contract.till import Till
from tests.waiting import until


@pytest.fixture
def till(scheduler, clock):
    return Till(scheduler, clock)


async def test_it_hears_of_each_failure_once_and_leaves_no_trace(scheduler, till):
    heard, events_seen = [], []
    scheduler.on_failure(lambda run, context: heard.append((run, context)))
    scheduler.handler(name="all")(lambda events: events_seen.extend(events))
    await scheduler.subscribe().with_key("all").call("all")
    await scheduler.every("1h").with_key("k").call("bill", {"名前": "'€5'"})
    await till.wait("150min")
    assert heard == [(run, {"名前": "'€5'"}) for run in (await scheduler.failures())[::-1]]
    assert (len(heard), events_seen) == (2, [])
    assert {run.key for run in await scheduler.history()} == {"k"}
    assert (await scheduler.health()).runs_since_start["succeeded"] == 0
    assert scheduler.handler_names == {"bill", "all"}


async def test_it_can_be_for_some_handlers(scheduler, till):
    heard = []
    for name in "other", "another":
        scheduler.handler(name=name, retries=0)(lambda: 1 / 0)

    @scheduler.on_failure(handler="bill")
    @scheduler.on_failure(handler="other")
    async def page(run):
        heard.append(run.handler)

    for name in "other", "another", "bill":
        await scheduler.after("1s").call(name)
    await till.wait("1min")
    assert heard == ["other", "bill"]


async def test_it_is_retried_and_its_own_failure_calls_no_hook(scheduler, till):
    tries, heard, broken = [], [], [True]
    scheduler.on_failure(name="watch")(lambda run: heard.append(run.key))

    @scheduler.on_failure(retries=2)
    def page(failed, its_context):
        tries.append(failed.key)
        if broken:
            raise OSError("no signal")

    await scheduler.after("1s").with_key("k").call("bill")
    await till.wait("5s")
    assert [timer.key for timer in await scheduler.timers()] == ["k"]
    assert sum((await scheduler.health()).timers.values()) == 1
    await till.wait("1h")
    assert (tries, heard) == (["k"] * 3, ["k"])
    own, _ = await scheduler.failures()
    assert own.key == own.handler == "on_failure:page"
    broken.clear()
    assert await scheduler.retry(own.key, own.id)
    await till.wait("1s")
    assert (len(tries), [run.key for run in await scheduler.failures()]) == (4, ["k"])


async def test_it_hears_of_a_batch_and_of_a_retry_that_fails_again(scheduler, till):
    heard = []
    scheduler.on_failure(lambda run: heard.append((run.key, run.id)))
    await scheduler.subscribe("paid").with_key("k").call("bill")
    await scheduler.publish("paid")
    await till.wait("1min")
    await scheduler.retry("k")
    await till.wait("1min")
    [failure] = await scheduler.failures()
    assert heard == [("k", failure.id)] * 2


async def test_notices_wait_for_a_worker_that_has_it(scheduler, till, open_scheduler, url, clock):
    heard, pager = [], open_scheduler(url, clock=clock)
    pager.on_failure(lambda run: heard.append(run.key))
    await pager.start()
    await pager.stop()
    await scheduler.after("1s").with_key("k").call("bill")
    await till.wait("1h")
    await scheduler.unschedule("k")
    assert (heard, (await scheduler.health()).late.total_seconds()) == ([], 0)
    await pager.start()
    await till.wait("0s")
    assert heard == ["k"]


async def test_a_hook_that_no_worker_has_had_for_a_month_is_forgotten(open_scheduler, url):
    pager, worker = open_scheduler(url), open_scheduler(url, lease="1s")
    pager.on_failure(lambda run: None)
    await pager.start()
    await pager.stop()
    worker.handler(name="bill", retries=0)(lambda: 1 / 0)
    await worker.start()
    await worker.now().call("bill")
    await until(worker.failures)
    assert sql.waiting_hook_calls(url)
    sql.age_hooks(url, days=31)
    await until(lambda: not sql.waiting_hook_calls(url))


def test_what_cannot_be_a_hook_is_refused():
    scheduler = Scheduler(":memory:")
    with pytest.raises(ChainError, match=r"takes \(run, context\)"):
        scheduler.on_failure(lambda run, context, more: None)
    with pytest.raises(ChainError, match="say handler="):
        scheduler.on_failure("bill")
