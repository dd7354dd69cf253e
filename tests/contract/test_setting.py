import asyncio
import dataclasses
import io
import logging
import pickle

import pytest

from fluentsched import ChainError, ContextError, NeverFires
from tests.marks import also_pooled


def days(runs):
    return [run.due.to_date_string() for run in runs]


@also_pooled
async def test_a_timer_fires_once_with_its_context_and_is_gone(scheduler, clock):
    seen = []

    @scheduler.handler
    async def remind(context):
        seen.append((context, str(clock.now())))

    context = {"user": 42, "text": "é😀\0'\"; --", "deep": [1.5, None, True, 2**70]}
    timer = await scheduler.after("5min").call("remind", context)
    assert await scheduler.get(timer.key) == timer
    await clock.advance("1h")
    assert seen == [(context, "2027-01-01 00:05:00+00:00")]
    assert await scheduler.get(timer.key) is None


async def test_month_ends_survive_a_restart_between_each(open_scheduler, url, clock):
    runs = []
    await open_scheduler(url, clock=clock).every("1month").minus("1day").call("bill")
    for _ in range(4):
        async with open_scheduler(url, clock=clock) as scheduler:
            scheduler.handler(name="bill")(lambda run: runs.append(run))
            await clock.advance("1month")
    assert days(runs) == ["2027-01-31", "2027-02-28", "2027-03-31", "2027-04-30"]


@pytest.mark.parametrize("key", ["report", None])
async def test_a_daily_deploy_leaves_a_weekly_timer_weekly(open_scheduler, url, clock, key):
    runs = []
    for _ in range(22):
        async with open_scheduler(url, clock=clock) as scheduler:
            scheduler.handler(name="report")(lambda run: runs.append(run))
            weekly = scheduler.every("1week")
            await (weekly.with_key(key) if key else weekly).call("report")
            await clock.advance("1day")
    assert days(runs) == ["2027-01-08", "2027-01-15", "2027-01-22"]


async def test_setting_a_one_shot_again_is_a_debounce(scheduler, clock, runs):
    for _ in range(3):
        await scheduler.after("5min").withKey("save").call("note")
        await clock.advance("4min")
    await clock.advance("1h")
    assert [run.due.minute for run in runs] == [13]


@pytest.mark.parametrize(
    ("if_exists", "interval", "hour", "context", "state"),
    [
        ("update", "180min", 3, "new", "paused"),
        ("update", "4h", 5, "new", "scheduled"),
        ("restart", "3h", 4, "new", "scheduled"),
        ("keep", "4h", 3, "old", "paused"),
    ],
)
async def test_if_exists(scheduler, clock, runs, if_exists, interval, hour, context, state):
    await scheduler.every("3h").with_key("k").call("note", "old")
    await scheduler.pause("k")
    await clock.advance("1h")
    timer = await scheduler.every(interval).with_key("k", if_exists).call("note", "new")
    assert (timer.due.hour, timer.context, timer.state) == (hour, context, state)
    assert await scheduler.timers() == [timer]


async def test_another_zone_is_another_series(open_scheduler, url, clock):
    for zone in "UTC", "Asia/Tokyo":
        scheduler = open_scheduler(url, clock=clock, timezone=zone)
        timer = await scheduler.every("1day").at("10am").with_key("k").call("note")
    assert timer.due.isoformat() == "2027-01-01T10:00:00+09:00"


async def test_a_derived_key_follows_the_context_but_not_its_order(scheduler, runs):
    hourly = scheduler.every("1h")
    keys = [
        (await hourly.call("note", context)).key
        for context in ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 2, "b": 2})
    ]
    assert keys[0] == keys[1] != keys[2]


async def test_timers_due_together_run_in_order_of_setting(scheduler, clock):
    order = []

    @scheduler.handler
    async def note(run):
        order.append(run.key)

    for key in "cabc":
        await scheduler.after("1h").with_key(key).call(note)
    await clock.advance("1h")
    assert order == list("abc")


@also_pooled
async def test_concurrent_requests_on_one_key_keep_their_order(scheduler, runs):
    later = scheduler.after("1h").with_key("k")
    results = await asyncio.gather(
        later.call("note", 1), scheduler.unschedule("k"), later.call("note", 2)
    )
    assert results[1] is True
    assert (await scheduler.get("k")).context == 2


@also_pooled
async def test_call_many_takes_any_iterable_and_the_last_of_a_key_wins(scheduler, runs):
    items = ((scheduler.after("1h").with_key(f"k{n % 4000}"), "note", n) for n in range(5000))
    assert await scheduler.call_many(items) == 5000
    assert (await scheduler.health()).timers["scheduled"] == 4000
    assert (await scheduler.get("k7")).context == 4007
    assert await scheduler.call_many([]) == 0


async def test_call_many_stores_none_if_one_is_bad(scheduler, runs):
    items = [(scheduler.after("1h"), "note", n) for n in [*range(3000), float("nan")]]
    with pytest.raises(ContextError, match="item 3000"):
        await scheduler.call_many(items)
    with pytest.raises(ChainError, match=r"expected \(chain, handler, context\)"):
        await scheduler.call_many([items[0], ("5min", "note", None)])
    assert await scheduler.timers() == []


async def test_bad_input_leaves_the_stored_timer_alone(scheduler, runs):
    keyed = scheduler.with_key("k")
    timer = await keyed.after("1h").call("note", 1)
    with pytest.raises(ContextError):
        await keyed.after("2h").call("note", {1, 2})
    with pytest.raises(ChainError):
        await keyed.every("0s").call("note")
    with pytest.raises(NeverFires):
        await keyed.after("9000years").call("note")
    assert await scheduler.timers() == [timer]


async def test_a_timer_is_a_frozen_value(scheduler, runs):
    timer = await scheduler.after("1h").with_key("k").call("note")
    with pytest.raises(dataclasses.FrozenInstanceError):
        timer.key = "other"
    assert pickle.loads(pickle.dumps(timer)) == timer
    assert repr(timer) == (
        "<Timer 'k': 'after 1h' -> 'note', scheduled, due 2027-01-01 01:00:00+00:00>"
    )


async def test_the_timer_from_call_shows_a_serialiser_every_field(scheduler, runs):
    context = {"user": 42}
    timer = await scheduler.every("1day").call("note", context)
    context["user"] = 0
    [stored] = await scheduler.timers()
    assert vars(timer).items() >= dataclasses.asdict(stored).items()


async def test_generated_keys_follow_the_order_of_a_call_many(scheduler, runs):
    chain = scheduler.after("1h")
    await scheduler.call_many((chain, "note", number // 100) for number in range(300))
    hundreds = [timer.context for timer in await scheduler.timers(limit=300)]
    # Neighbours can share a microsecond, and so change places.
    assert (set(hundreds[:90]), set(hundreds[-90:])) == ({0}, {2})


async def test_an_unknown_handler_warns_and_its_timer_waits(scheduler, clock, runs):
    with pytest.warns(UserWarning, match="'ntoe'.*did you mean 'note'") as caught:
        await scheduler.now().call("ntoe")
    assert caught[0].filename == __file__
    await clock.advance("1h")
    scheduler.handler(name="ntoe")(lambda run: runs.append(run))
    await clock.advance("0s")
    assert [run.handler for run in runs] == ["ntoe"]


@pytest.mark.filterwarnings("error")
@also_pooled
async def test_another_workers_handler_is_known(open_scheduler, url):
    worker, client = open_scheduler(url), open_scheduler(url)
    worker.handler(name="theirs")(lambda: None)
    client.handler(name="ours")(lambda: None)
    await worker.start()
    timer = await client.now().call("theirs")
    assert (await client.wait(timer.key, "20s")).outcome == "succeeded"


async def test_a_store_that_never_had_a_worker_is_pointed_out_once(open_scheduler, url, caplog):
    scheduler = open_scheduler(url)
    with caplog.at_level(logging.WARNING):
        await scheduler.after("1h").call("a")
        await scheduler.after("1h").call("b")
        async with scheduler:
            pass
        await open_scheduler(url).after("1h").call("c")
    [message] = caplog.messages
    assert "will not fire" in message
    assert url.rsplit("/")[-1] in message


async def test_each_of_a_batch_keeps_what_sets_it_apart(scheduler):
    chain = scheduler.after("1h")
    items = [(chain.in_lane("a"), "note", 1), (chain, "note", 2), (chain.in_lane("a"), "note", 1)]
    await scheduler.call_many(items)
    stored = sorted((timer.context, timer.lane) for timer in await scheduler.timers())
    assert stored == [(1, "a"), (1, "a"), (2, None)]

    # Restored, their generated keys are no longer new.
    await scheduler.export(file := io.StringIO())
    await scheduler.restore(file.getvalue().splitlines())
    assert len(await scheduler.timers()) == 3
