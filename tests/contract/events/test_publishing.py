"""Which events reach which subscription."""

import asyncio

import pytest

from fluentsched import ChainError, ContextError
from tests import sql
from tests.marks import also_pooled


async def test_filters_choose_events(scheduler, clock):
    heard = []

    @scheduler.handler
    async def hear(events, run):
        heard.append((run.key, *events))

    for key, filters in {
        "all": {},
        "parent type": {"type": "table"},
        "type": {"type": "table.column"},
        "entity": {"entity": "c9"},
        "every filter": {"type": "table", "entity": "c9", "ancestor": "t4"},
        "no: part of a name": {"type": "tab"},
        "no: child type": {"type": "table.column.name"},
        "no: other entity": {"type": "table", "entity": "t4"},
        "no: not its own ancestor": {"ancestor": "c9"},
    }.items():
        await scheduler.subscribe(**filters).with_key(key).call(hear)
    event = await scheduler.publish(
        "table.column",
        ["\0é'"],
        entity="c9",
        ancestors=["db", "t4", "t4"],
        status="NEW",
        source="x",
    )
    await clock.advance("0s")

    keys = ["all", "entity", "every filter", "parent type", "type"]
    assert sorted(heard, key=lambda pair: pair[0]) == [(key, event) for key in keys]
    assert (event.data, event.timestamp, event.status) == (["\0é'"], clock.now(), "NEW")
    assert sorted(run.key for run in await scheduler.history()) == keys
    assert [tally.events for tally in await scheduler.tallies()] == [5]


@pytest.mark.parametrize("is_plain", [False, True])
async def test_exclude_own_prevents_a_loop(scheduler, batches, publish, is_plain):
    async def echo(events):
        await scheduler.publish("t", "echo")

    def plain_echo(events):
        scheduler.sync.publish("t", "echo")

    handler = scheduler.handler(plain_echo if is_plain else echo)
    await scheduler.subscribe("t", exclude_own=True).with_key("s").call(handler)
    await scheduler.subscribe("t").with_key("other").call("take")
    await publish("first")
    await scheduler.publish("t", "sourced", source="s")
    await publish()
    assert batches == [["first"], ["echo"], ["sourced"]]
    assert len(await scheduler.history("s")) == 1


@also_pooled
async def test_a_dedupe_value_holds_for_an_hour(scheduler, url, clock, batches):
    await scheduler.subscribe().call("take")
    first, twin = await asyncio.gather(*(scheduler.publish("t", n, dedupe="d") for n in (1, 2)))
    await clock.advance("59min")
    assert (first.data, twin, await scheduler.publish("t", 3, dedupe="d")) == (1, None, None)
    await clock.advance("1min")
    await scheduler.publish("t", 4, dedupe="d")
    await clock.advance("1h")
    assert batches == [[1], [4]]
    assert sql.dedupe_count(url) == 0


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"type": ""}, ChainError, "an event type cannot be empty"),
        ({"type": "a..b"}, ChainError, "joined by dots"),
        ({"type": "a.*"}, ChainError, "without a wildcard"),
        ({"entity": 7}, ChainError, "an entity is a string"),
        ({"ancestors": "t4"}, ChainError, "a list of strings"),
        ({"ancestors": map(str, range(10**9))}, ChainError, "at most 64"),
        ({"dedupe": "\0"}, ChainError, "NUL"),
        ({"data": {"at": {1}}}, ContextError, r"data\['at'\]"),
    ],
)
async def test_a_bad_event_is_refused(open_scheduler, arguments, error, cause):
    with pytest.raises(error, match=cause):
        await open_scheduler(":memory:").publish(**{"type": "t"} | arguments)


async def test_a_subscription_hears_itself_unless_told_not_to(scheduler, publish):
    seen = []

    @scheduler.subscribe("t")
    async def count_down(events):
        seen.append(events[0].data)
        if seen[-1]:
            await scheduler.publish("t", seen[-1] - 1)

    await publish(2)
    assert seen == [2, 1, 0]
