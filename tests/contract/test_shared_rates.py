"""A rate that handlers share, on the fake clock."""

import asyncio
from operator import itemgetter

import pytest

from fluentsched import ChainError, Scheduler
from tests import sql


@pytest.fixture
def worker(open_scheduler, url, clock):
    """Starts a worker whose handlers share a rate. Each start is noted, with its second."""
    began = clock.now()

    async def send(run):
        worker.starts.append((run.key, (clock.now() - began).total_seconds()))

    async def worker(*names, rate="1/min", rate_name="mail", **options):
        scheduler = open_scheduler(url, clock=clock)
        scheduler.expect_handler("bulk")
        scheduler.expect_handler("reset")
        for name in names:
            scheduler.handler(name, rate=rate, rate_name=rate_name, **options)(send)
        await scheduler.start()
        return scheduler

    worker.starts, worker.send = [], send
    return worker


@pytest.fixture(params=["one worker", "a worker each"])
async def both(request, worker):
    if request.param == "one worker":
        return await worker("bulk", "reset")
    await worker("reset")
    return await worker("bulk")


async def set_all(chain, handler, keys, context=None):
    for key in keys:
        await chain.with_key(key).call(handler, context)


async def test_handlers_draw_on_one_allowance_in_order(both, worker, clock, url):
    for second, key in enumerate("aBCdEf", 1):
        await set_all(both.after(f"{second}s"), "reset" if key.isupper() else "bulk", key)
    await clock.advance("1h")
    assert worker.starts == [(key, 1 + 60 * place) for place, key in enumerate("aBCdEf")]
    assert sql.rate_lines(url) == 0


async def test_a_priority_passes_another_handlers_line(both, worker, clock):
    await set_all(both.after("1s"), "bulk", "abc")
    await set_all(both.after("9s").priority(1), "reset", "R")
    await clock.advance("1h")
    assert worker.starts == [("a", 1), ("R", 61), ("b", 121), ("c", 181)]


async def test_a_priority_takes_a_permit_that_is_kept_for_a_lower_one(worker, clock):
    away, scheduler = await worker("bulk"), await worker("reset")
    for second, (key, handler) in enumerate([("a", "reset"), ("b", "bulk"), ("c", "reset")], 1):
        await set_all(scheduler.after(f"{second}s"), handler, key)
    await set_all(scheduler.after("63s").priority(1), "reset", "R")
    await clock.advance("10s")
    await away.stop()
    await clock.advance("60s")  # At 61 s, `b` is called, and has no worker to come with.
    await worker("bulk")
    await clock.advance("1h")
    assert worker.starts == [("a", 1), ("R", 63), ("b", 123), ("c", 183)]


async def test_each_value_of_a_rate_key_is_shared(worker, clock):
    scheduler = await worker("bulk", "reset", rate_key=itemgetter("account"))
    await set_all(scheduler.after("1s"), "bulk", "a", {"account": 1})
    await set_all(scheduler.after("2s"), "reset", "b", {"account": 1})
    await set_all(scheduler.after("3s"), "reset", "c", {"account": 2})
    await clock.advance("1h")
    assert worker.starts == [("a", 1), ("c", 3), ("b", 61)]


async def test_a_rate_name_is_not_a_handlers_name(worker, clock):
    await worker("bulk", rate_name=None)
    scheduler = await worker("reset", rate_name="bulk")
    await set_all(scheduler.after("1s"), "bulk", "a")
    await set_all(scheduler.after("2s"), "reset", "b")
    await clock.advance("1h")
    assert worker.starts == [("a", 1), ("b", 2)]


async def test_a_handler_with_no_worker_holds_up_no_other(worker, clock):
    leaving, staying = await worker("bulk"), await worker("reset")
    await set_all(staying.after("1s"), "bulk", "abc")
    await set_all(staying.after("2s"), "reset", "RST")
    await clock.advance("10s")
    await leaving.stop()
    await clock.advance("140s")
    assert worker.starts == [("a", 1), ("R", 66), ("S", 126)]
    await worker("bulk")
    await clock.advance("1h")
    assert worker.starts[3:] == [("b", 186), ("c", 246), ("T", 306)]


@pytest.mark.parametrize("rate_name", ["mail", "post", None])
async def test_a_changed_rate_applies_at_once(worker, clock, rate_name):
    old = await worker("bulk", "reset", rate="1/day")
    await set_all(old.after("1s"), "bulk", "ab")
    await set_all(old.after("2s"), "reset", "RS")
    await clock.advance("10s")
    await old.stop()
    await worker("bulk", "reset", rate="9/min", rate_name=rate_name)
    await clock.advance("1s")
    assert dict(worker.starts) == {"a": 1, "b": 10, "R": 10, "S": 10}


async def test_a_handler_that_loses_its_rate_leaves_the_shared_allowance(
    worker, clock, open_scheduler, url
):
    old = await worker("bulk", "reset", rate="1/day")
    await set_all(old.after("1s"), "bulk", "ab")
    await set_all(old.after("2s"), "reset", "RS")
    await clock.advance("10s")
    await old.stop()
    new = open_scheduler(url, clock=clock, concurrency=1)  # Its turns move one line at a time.
    new.handler("bulk", rate="1/h", rate_name="mail")(worker.send)
    new.handler("reset")(worker.send)
    await new.start()
    await clock.advance("2days")
    assert dict(worker.starts) == {"a": 1, "R": 10, "S": 10, "b": 3_601}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": "2/s", "rate_name": "mail"}, "'bulk' and 'reset' share the rate_name 'mail'"),
        ({"rate_name": "mail"}, "rate_name needs the rate"),
        ({"rate": "1/s", "rate_name": ""}, "rate_name cannot be empty"),
        ({"rate": "90/min", "rate_name": "mail"}, "not 1 per 1 second and 90 per 1 minute"),
        ({"rate": "1/s", "rate_key": asyncio.sleep}, "rate_key cannot be async"),
        ({"rate": "1/s", "rate_name": 7}, "rate_name is a string"),
    ],
)
def test_a_bad_name_or_a_second_rate_is_refused(options, message):
    def send(): ...

    scheduler = Scheduler(":memory:")
    scheduler.handler("bulk", rate="1/s", rate_name="mail")(send)
    with pytest.raises(ChainError, match=message):
        scheduler.handler("reset", **options)(send)
