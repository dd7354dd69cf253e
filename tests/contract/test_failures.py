"""No failure goes unseen: listing, retrying and dismissing them, on both stores."""

import asyncio
import io
import json
from dataclasses import astuple, replace
from datetime import timedelta

import pytest

from fluentsched import ChainError, ParseError
from tests.contract.till import Till
from tests.waiting import until


@pytest.fixture
def till(scheduler, clock):
    return Till(scheduler, clock)


async def hours(scheduler, *args, **filters):
    return [run.due.hour for run in await scheduler.failures(*args, **filters)]


async def test_every_failed_firing_is_listed_newest_first(scheduler, till):
    await scheduler.every("1h").with_key("a").call("bill")
    await scheduler.after("90min").with_key("b").call("bill")
    await till.wait("190min")
    found = await scheduler.failures()
    assert [(run.key, run.due.hour) for run in found] == [("a", 3), ("a", 2), ("b", 1), ("a", 1)]
    [last] = await scheduler.history(limit=1)
    assert found[0] == last
    assert await scheduler.failures(limit=2, after=found[0]) == found[1:3]
    assert await hours(scheduler, "b") == await hours(scheduler, prefix="b") == [1]
    assert await hours(scheduler, handler="other") == []
    assert (await scheduler.health()).failures == 4
    assert (await scheduler.get("a")).failures == 3


async def test_one_is_retried_as_it_was_and_the_series_is_left_alone(scheduler, till):
    await scheduler.every("1h").with_key("k").call("bill", "old")
    await till.wait("150min")
    await scheduler.every("1h").with_key("k").call("bill", "new")
    _, first = await scheduler.failures()
    till.error = None
    assert await scheduler.retry("k", first.id)
    assert not await scheduler.retry("k", "unknown")
    await till.wait("1h")
    assert [paid[1:] for paid in till.paid] == [(1, "old"), (3, "new")]
    assert till.paid[0][0] == first.id
    assert await hours(scheduler) == [2]


async def test_a_retry_that_fails_stays_one_failure(scheduler, till):
    await scheduler.every("1h").with_key("k").call("bill")
    await till.wait("150min")
    _, first = await scheduler.failures()
    till.error = KeyError("worse")
    await scheduler.retry("k", first.id)
    await till.wait("1min")
    again, _ = await scheduler.failures()
    assert (again.id, again.error.splitlines()[-1]) == (first.id, "KeyError: 'worse'")


async def test_all_are_retried_oldest_first_and_once(scheduler, till):
    await scheduler.every("1h").with_key("k").call("bill")
    await till.wait("190min")
    await scheduler.stop()
    for _ in range(2):
        assert await scheduler.retry_all(handler="bill", every_failure=True) == 3
    timer = await scheduler.get("k")
    assert (timer.requested, [run.due.hour for run in timer.requested_runs]) == (3, [1, 2, 3])
    till.error = None
    await scheduler.start()
    await till.wait("0s")
    assert [hour for _, hour, _ in till.paid] == [1, 2, 3]
    assert ((await scheduler.health()).failures, (await scheduler.get("k")).requested) == (0, 0)


@pytest.mark.parametrize("order", [("trigger", "retry"), ("retry", "trigger")])
async def test_a_trigger_and_retries_all_run(scheduler, till, order):
    await scheduler.every("1h").with_key("k").call("bill")
    await till.wait("190min")
    await scheduler.stop()
    *_, first = await scheduler.failures()
    await scheduler.retry("k", first.id)
    for verb in order:
        assert await getattr(scheduler, verb)("k")
    till.error = None
    await scheduler.start()
    await till.wait("0s")
    assert len(till.paid) == 3
    assert await hours(scheduler) == [2]


async def test_failures_outlive_a_series_and_can_still_be_retried(scheduler, till):
    await scheduler.every("1h").times(3).with_key("k").call("bill", 7)
    await till.wait("150min")
    till.error = None
    await till.wait("1h")
    assert await scheduler.get("k") is None

    till.error = ValueError("still")
    assert await scheduler.retry_all(prefix="k", every_failure=True) == 2
    assert await scheduler.timers() == []
    await till.wait("1min")
    assert [run.error.splitlines()[-1] for run in await scheduler.failures()] == [
        "ValueError: still"
    ] * 2

    till.error = None
    await scheduler.retry_all(prefix="k", every_failure=True)
    await till.wait("1min")
    assert [paid[1:] for paid in till.paid] == [(3, 7), (1, 7), (2, 7)]
    assert await scheduler.failures() == []


async def test_a_retry_calls_the_handler_that_failed(scheduler, till, runs):
    await scheduler.after("1h").with_key("k").call("bill", 7)
    await till.wait("2h")
    await scheduler.after("1h").with_key("k").call("note")
    [failure] = await scheduler.failures()
    till.error = None
    await scheduler.retry("k", failure.id)
    await till.wait("1min")
    assert (till.paid, runs) == ([(failure.id, 1, 7)], [])
    await till.wait("1h")
    assert len(runs) == 1


async def test_a_retry_does_not_use_up_a_waiting_one_shot(scheduler, till):
    await scheduler.after("1h").with_key("k").call("bill", "old")
    await till.wait("2h")
    await scheduler.after("1h").with_key("k").call("bill", "new")
    till.error = None
    await scheduler.retry_all(prefix="k", every_failure=True)
    await till.wait("2h")
    assert [paid[1:] for paid in till.paid] == [(1, "old"), (3, "new")]


async def test_dismissing_closes_without_a_run(scheduler, till):
    await scheduler.every("1h").with_key("a").call("bill")
    await scheduler.after("1h").with_key("b").call("bill")
    await till.wait("190min")
    latest, *_ = await scheduler.failures("a")
    assert await scheduler.dismiss("a", latest.id)
    assert not await scheduler.dismiss("a", latest.id)
    assert await hours(scheduler, "a") == [2, 1]
    assert await scheduler.dismiss_all(handler="bill") == 3
    till.error = None
    await till.wait("1h")
    assert await scheduler.failures() == []
    assert [timer.key for timer in await scheduler.timers()] == ["a"]
    assert [hour for _, hour, _ in till.paid] == [4]


@pytest.mark.parametrize("ending", ["dismiss", "unschedule"])
@pytest.mark.parametrize("text", ["every 1h", "every 1h times 3"])
async def test_a_waiting_retry_is_withdrawn_with_its_failure(scheduler, till, text, ending):
    await scheduler.parse(text).with_key("k").call("bill")
    await till.wait("150min")
    till.error = None
    await till.wait("1h")
    await scheduler.stop()
    await scheduler.retry_all(prefix="k", every_failure=True)
    await getattr(scheduler, ending)("k")
    await scheduler.start()
    await till.wait("1min")
    assert (len(till.paid), await scheduler.failures()) == (1, [])


async def test_they_are_grouped_by_handler_and_cause(scheduler, till):
    await scheduler.every("1h").with_key("k").call("bill")
    await till.wait("150min")
    till.error = ExceptionGroup("several", [OSError("100% 'down'")])
    await till.wait("1h")
    groups = await scheduler.failure_groups()
    assert [(each.handler, each.error, each.count, each.latest.hour) for each in groups] == [
        ("bill", "ValueError: declined", 2, 2),
        ("bill", "OSError: 100% 'down'", 1, 3),
    ]
    assert await hours(scheduler, error=groups[0].error) == [2, 1]
    till.error = None
    assert await scheduler.dismiss_all(handler="bill", error=groups[0].error) == 2
    assert await scheduler.retry_all(every_failure=True, error=groups[1].error) == 1
    await till.wait("0s")
    assert ([hour for _, hour, _ in till.paid], await scheduler.failure_groups()) == ([3], [])


async def test_causes_that_end_alike_are_kept_apart(scheduler, till):
    await scheduler.every("1h").with_key("k").call("bill")
    for message in "404\nSee the help.", "503\nSee the help.", "grade A+", "grade A-":
        till.error = OSError(message)
        await till.wait("65min")
    groups = await scheduler.failure_groups()
    assert [each.error[9:] for each in groups] == ["grade A-", "grade A+", "503", "404"]
    assert [await hours(scheduler, error=each.error) for each in groups] == [[4], [3], [2], [1]]


async def test_long_causes_that_begin_alike_are_kept_apart(scheduler, till):
    await scheduler.every("1h").with_key("k").call("bill")
    wide = "".join(chr(0x20000 + n * 7919 % 40_000) for n in range(900))
    for end in "ab":
        till.error = OSError(wide + end)
        await till.wait("65min")
    assert [await hours(scheduler, error=f"OSError: {wide}{end}") for end in "ab"] == [[1], [2]]


async def test_health_can_leave_out_the_count_of_timers(scheduler, till):
    await scheduler.now().call("bill")
    await till.wait("5min")
    whole = await scheduler.health()
    assert (whole.timers["failed"], whole.failures) == (1, 1)
    assert await scheduler.health(count_timers=False) == replace(whole, timers={})


async def test_a_failure_tells_of_its_retry_and_of_both_contexts(scheduler, till):
    await scheduler.every("1h").with_key("k").call("bill", "old")
    await till.wait("150min")
    await scheduler.update("k", context="new")
    second, first = await scheduler.failures()
    assert astuple(first.open_failure) == (None, "old", "new")
    till.error = None
    await scheduler.stop()
    assert await scheduler.retry("k", first.id, timer_context=True)
    [first] = await scheduler.failures(after=second.cursor)
    assert astuple(first.open_failure) == ("waiting", "new", "new")
    await scheduler.start()
    await till.wait("0s")
    assert [paid[1:] for paid in till.paid] == [(1, "new")]
    with pytest.raises(ChainError, match="after is the last Run"):
        await scheduler.failures(after="3")


async def test_history_is_searched_by_part_of_a_key_a_step_at_a_time(scheduler, till, monkeypatch):
    for key in "a:17", "b", "c", "d", "e:170":
        await scheduler.now().with_key(key).call("bill")
        await till.wait("0s")
    monkeypatch.setattr("fluentsched.stores.history.SEARCH_STEP", 2)
    assert [run.key for run in await scheduler.history(contains=":17")] == ["e:170", "a:17"]
    monkeypatch.setattr("fluentsched.stores.history.SEARCH_SECONDS", -1)
    page = await scheduler.history(contains=":17", outcome=("failed", "lost"))
    assert ([run.key for run in page], page.stopped_at.key) == (["e:170"], "d")


async def test_what_comes_up_is_not_hidden_by_retries_that_wait(scheduler, clock, runs):
    scheduler.handler(name="flaky", retries=3, backoff="1h")(lambda: 1 / 0)
    await scheduler.call_many([(scheduler.after("1s"), "flaky", None)] * 5)
    await scheduler.after("2min").with_key("soon").call("note")
    scheduler.expect_handler("elsewhere")
    await scheduler.after("1day").with_key("asked").call("elsewhere")
    await clock.advance("1min", raise_errors=False)
    await scheduler.trigger("asked")
    asked, soon, retried = await scheduler.upcoming(3)
    assert (asked.key, soon.key, retried.handler) == ("asked", "soon", "flaky")


async def test_a_cut_off_is_exact_and_spares_what_gave_up_later(scheduler, till):
    await scheduler.every("1h").with_key("k").call("bill")
    await till.wait("270min")
    *_, second, first = await scheduler.failures()
    just_before = second.finished - timedelta(microseconds=1)
    assert await scheduler.dismiss_all(handler="bill", until=just_before) == 1
    assert await scheduler.dismiss_all(handler="bill", until=first.finished) == 0
    with pytest.raises(ParseError, match="soonish"):
        await scheduler.dismiss_all(handler="bill", until="soonish")
    with pytest.raises(ChainError, match="say which"):
        await scheduler.dismiss_all(until=second.finished)
    till.error = None
    assert await scheduler.retry_all(key="k", every_failure=True, until=second.finished) == 1
    assert await scheduler.retry_all(key="k", until="2027-01-01 3:30am") == 1
    await till.wait("0s")
    assert await hours(scheduler) == [4]
    assert await scheduler.dismiss_all(key="k", until="2027-01-01") == 1


async def test_they_are_picked_by_a_whole_key_or_any_part_of_one(scheduler, till):
    for key in "customer:1", "customer:17", "Order_17":
        await scheduler.after("1h").with_key(key).call("bill")
    await till.wait("90min")
    assert [each.count for each in await scheduler.failure_groups("customer:1")] == [1]
    assert [each.count for each in await scheduler.failure_groups(contains="17")] == [2]
    assert [run.key for run in await scheduler.failures(contains="R_1")] == ["Order_17"]
    assert await scheduler.dismiss_all(key="customer:1") == 1
    assert await scheduler.dismiss_all(contains="mer") == 1
    assert [run.key for run in await scheduler.failures()] == ["Order_17"]


async def test_acting_on_all_needs_a_filter(scheduler):
    with pytest.raises(ChainError, match="say which"):
        await scheduler.dismiss_all(prefix="")
    with pytest.raises(ChainError, match="say which"):
        await scheduler.retry_all(every_failure=True)
    with pytest.raises(ChainError, match="every_failure=True"):
        await scheduler.retry_all(handler="bill", error="ValueError")


async def test_a_subscriptions_batches_are_retried_and_dismissed_one_by_one(scheduler, till):
    await scheduler.subscribe("paid").ack_limit(2).with_key("k").call("bill")
    await scheduler.stop()
    for number in 1, 2, 3:
        await scheduler.publish("paid", number)
    await scheduler.start()
    await till.wait("1min")
    one, other = await scheduler.failures("k")
    till.error = None
    assert await scheduler.retry("k", one.id)
    await till.wait("1min")
    assert [run_id for run_id, *_ in till.paid] == [one.id]
    assert await scheduler.failures() == [other]
    assert await scheduler.dismiss("k", other.id)
    await till.wait("1min")
    assert [data for *_, data in till.paid[1:]] == [[3]]
    assert (await scheduler.get("k")).state == "scheduled"


async def test_past_its_newest_thousand_a_timer_drops_only_tracebacks(scheduler, till):
    await scheduler.every("1h").with_key("k").call("bill")
    await till.wait("70min")
    await scheduler.export(file := io.StringIO(), failures=True)
    _, timer, failure, _ = file.getvalue().splitlines()
    [first] = await scheduler.failures()
    await scheduler.restore([timer, *(failure.replace(first.id, f"r{n}") for n in range(999))])
    await till.wait("2h")
    timer = await scheduler.get("k")
    assert (timer.failures, timer.dropped_failures) == (1002, 2)
    brief = {
        run.id: run.error for run in await scheduler.failures(limit=2000) if "\n" not in run.error
    }
    assert brief == dict.fromkeys([first.id, "r0"], first.error.splitlines()[-1])

    await scheduler.export(file := io.StringIO(), failures=True)
    await scheduler.dismiss("k")
    assert (await scheduler.get("k")).dropped_failures == 0
    await scheduler.restore(file.getvalue().splitlines())
    assert (await scheduler.get("k")).dropped_failures == 2


async def test_failures_and_requests_move_to_another_store(scheduler, till, open_scheduler, clock):
    await scheduler.every("1h").with_key("repeat").call("bill", "r")
    await scheduler.after("1h").with_key("once").call("bill", "o")
    await scheduler.every("1h").times(2).with_key("gone").call("bill", "g")
    await till.wait("70min")
    till.error = None
    await till.wait("1h")
    await scheduler.stop()
    await scheduler.retry_all(handler="bill", every_failure=True)
    await scheduler.backfill("repeat", "2026-12-31 22:00", "2026-12-31 23:00")
    await scheduler.trigger("repeat")
    count = await scheduler.export(file := io.StringIO())
    other = open_scheduler(":memory:", clock=clock)
    assert await other.restore(file.getvalue().splitlines()) == count
    assert await other.failures() == await scheduler.failures()

    await scheduler.unschedule_all(handler="bill")
    await other.export(file := io.StringIO(), failures=True)
    await scheduler.restore(file.getvalue().splitlines())
    till.paid.clear()
    await scheduler.start()
    await till.wait("1min")
    assert [hour for _, hour, context in till.paid if context == "r"] == [2, 1, 22, 23]
    assert sorted(paid[1:] for paid in till.paid if paid[2] != "r") == [(1, "g"), (1, "o")]
    assert await scheduler.failures() == []


@pytest.mark.parametrize("following", ["step", "note"])
@pytest.mark.parametrize("failing", [2, 3])
async def test_a_run_that_sets_its_own_key_keeps_its_retries(
    scheduler, clock, runs, following, failing
):
    seen = []

    @scheduler.handler(retries=2, backoff="1s")
    async def step(run, context):
        seen.append((context, run.attempt))
        if context == "first":
            await scheduler.after("1h").with_key("k").call(following, "next")
            if run.attempt <= failing:
                raise OSError

    await scheduler.after("1s").with_key("k").call(step, "first")
    await clock.advance("10min", raise_errors=False)
    assert seen == [("first", 1), ("first", 2), ("first", 3)]
    assert [run.attempt for run in await scheduler.failures()] == [3] * (failing - 2)
    assert (await scheduler.get("k")).context == "next"
    await clock.advance("1h")
    assert len(seen[3:] + runs) == 1


async def test_a_run_that_fails_after_another_replaced_it_is_a_failure(open_scheduler, url):
    scheduler, began, go_on = open_scheduler(url), asyncio.Event(), asyncio.Event()

    @scheduler.handler
    async def slow():
        began.set()
        await go_on.wait()
        raise OSError

    await scheduler.start()
    await scheduler.now().with_key("k").call(slow)
    await began.wait()
    await scheduler.after("1h").with_key("k").call(slow)
    go_on.set()
    [failure] = await until(scheduler.failures)
    timer = await scheduler.get("k")
    assert (failure.attempt, timer.state, timer.requested) == (1, "scheduled", 0)


@pytest.mark.parametrize(("downtime", "paid"), [("12h", []), ("4min", [2])])
async def test_a_retry_that_is_missed_by_more_than_the_grace_fails(scheduler, till, downtime, paid):
    await scheduler.cron("0 2 * * *").if_missed("skip", grace="5min").with_key("k").call("bill")
    await till.wait("2h")
    await scheduler.stop()
    await till.wait(downtime)
    till.error = None
    await scheduler.start()
    await till.wait("1s")
    assert [hour for _, hour, _ in till.paid] == paid
    assert await hours(scheduler) == ([] if paid else [2])
    assert (await scheduler.get("k")).due.day == 2


async def test_cancelling_a_retry_leaves_its_failure_open(open_scheduler, url):
    scheduler, began = open_scheduler(url), asyncio.Event()

    @scheduler.handler(retries=0)
    async def slow():
        if not await scheduler.failures():
            raise OSError
        began.set()
        await asyncio.Event().wait()

    await scheduler.start()
    await scheduler.now().with_key("k").call(slow)
    [failure] = await until(scheduler.failures)
    await scheduler.after("1h").with_key("k").call(slow)
    await scheduler.retry("k", failure.id)
    await began.wait()
    assert await scheduler.cancel("k")
    await until(lambda: scheduler.history(outcome="cancelled"))
    assert await scheduler.failures() == [failure]


async def test_a_spent_timer_moves_for_its_requests_alone(scheduler, till):
    await scheduler.every("1h").times(2).with_key("k").call("bill")
    await till.wait("119min")
    await scheduler.stop()
    await scheduler.export(file := io.StringIO(), failures=True)
    timer = json.loads(file.getvalue().splitlines()[1]) | {"spent": True}
    del timer["firing"]
    await scheduler.unschedule("k")
    request = {"request_of": "k", "id": "r", "purpose": "backfill", "due": "2026-12-01 05:00"}
    with pytest.raises(ChainError, match="line 2: it has no 'at'; nothing was stored"):
        await scheduler.restore(map(json.dumps, [timer, request]))
    await scheduler.restore(map(json.dumps, [timer, request | {"at": "2027-01-01"}]))
    await scheduler.export(file := io.StringIO(), failures=True)
    assert json.loads(file.getvalue().splitlines()[1]) == timer
    till.error = None
    await scheduler.start()
    await till.wait("1day")
    assert (till.paid, await scheduler.get("k")) == ([("r", 5, None)], None)


@pytest.mark.parametrize("has_ended", [False, True])
async def test_a_request_is_restored_only_with_its_timer(scheduler, till, has_ended):
    await scheduler.stop()
    timer = {"key": "k", "handler": "bill", "expression": "every 1day"}
    when = {"purpose": "backfill", "due": "2026-12-01", "at": "2027-01-01"}
    request = {"request_of": "k", "id": "r"} | when
    if has_ended:  # A request with a handler of its own keeps a row for the key.
        await scheduler.restore([json.dumps(request | {"id": "own", "handler": "bill"})])
    await scheduler.export(before := io.StringIO())
    with pytest.raises(ChainError, match=r"line 2: .* timer 'k', .*; nothing was stored"):
        await scheduler.restore(map(json.dumps, [timer | {"key": "other"}, request]))
    await scheduler.export(after := io.StringIO())
    assert after.getvalue() == before.getvalue()

    await scheduler.restore(map(json.dumps, [request, timer]))
    await scheduler.restore([json.dumps(request | {"id": "s"})])
    await scheduler.export(file := io.StringIO())
    assert {"r", "s"} <= {json.loads(line).get("id") for line in file.getvalue().splitlines()}


async def test_pruning_history_closes_no_failure(open_scheduler, url, clock):
    scheduler = open_scheduler(url, clock=clock, history="1h")
    till = Till(scheduler, clock)
    await scheduler.start()
    await scheduler.after("1h").with_key("k").call("bill")
    await till.wait("2days")
    assert (await scheduler.history(), await hours(scheduler)) == ([], [1])
