"""A handler says what happens next, and what it returns is kept."""

import asyncio
import io
import logging
from datetime import timedelta
from decimal import Decimal
from itertools import pairwise

import pytest

from fluentsched import ChainError, Fail, Retry, Scheduler

RELEASED_OUTCOMES = ["succeeded", "failed", "timed_out", "lost", "skipped"]


async def story(scheduler, key="k"):
    """Each run's attempt, outcome and second, oldest first."""
    runs = (await scheduler.history(key))[::-1]
    return [(run.attempt, run.outcome, (run.started - runs[0].due).total_seconds()) for run in runs]


def raising(scheduler, *errors, **options):
    """Registers `h`, which raises each of these in turn and then succeeds."""
    left = list(errors)

    @scheduler.handler(name="h", **options)
    async def handler():
        if left:
            raise left.pop(0)


@pytest.mark.parametrize("after", ["10min", " 600 ", 600, 600.0, timedelta(minutes=10)])
async def test_retry_replaces_the_backoff_and_uses_an_attempt(scheduler, clock, after):
    raising(scheduler, Retry(after), Retry(after=after), retries=1, max_backoff="1s", retry_on=())
    await scheduler.now().with_key("k").call("h")
    await clock.advance("1h", raise_errors=False)
    assert await story(scheduler) == [(1, "failed", 0), (2, "failed", 600)]
    assert (await scheduler.get("k")).state == "failed"


@pytest.mark.parametrize(
    ("date", "wait"),
    [
        ("Fri, 01 Jan 2027 00:10:00 GMT", 600),
        ("Friday, 01-Jan-27 00:10:00 GMT", 600),
        ("Fri Jan  1 00:10:00 2027", 600),
        ("Fri, 01 Jan 2027 01:10:00 +0100", 600),
    ],
)
async def test_retry_takes_the_date_of_a_retry_after_header(scheduler, clock, date, wait):
    raising(scheduler, Retry(date, count=False))
    await scheduler.now().with_key("k").call("h")
    await clock.advance("1h")
    assert await story(scheduler) == [(1, "postponed", 0), (1, "succeeded", wait)]


@pytest.mark.parametrize("after", ["0", "Thu, 31 Dec 2026 23:00:00 GMT"])
async def test_a_header_that_asks_for_no_wait_gets_the_backoff(scheduler, clock, after):
    raising(scheduler, Retry(after, count=False))
    await scheduler.now().with_key("k").call("h")
    await clock.advance("9s")
    assert await story(scheduler) == [(1, "postponed", 0)]
    await clock.advance("4s")
    assert len(await story(scheduler)) == 2


@pytest.mark.parametrize("after", ["soon", "1798765200", None, float("nan"), 1e30])
async def test_a_wait_that_cannot_be_read_is_reported_and_backs_off(scheduler, clock, after):
    raising(scheduler, Retry(after, count=False), backoff="0s")
    await scheduler.now().with_key("k").call("h")
    await clock.advance("1s", raise_errors=False)
    assert await story(scheduler) == [(1, "failed", 0), (2, "succeeded", 0)]
    assert "Error: " in (await scheduler.history("k"))[1].error


async def test_postponing_uses_no_attempt_and_is_no_failure(scheduler, clock, caplog):
    raising(scheduler, *[Retry("1min", count=False)] * 2, retries=0)
    await scheduler.now().with_key("k").call("h")
    await clock.advance("90s")
    assert (await scheduler.get("k")).error is None
    await clock.advance("1min")
    assert await story(scheduler) == [
        (1, "postponed", 0),
        (1, "postponed", 60),
        (1, "succeeded", 120),
    ]
    runs = await scheduler.history("k")
    assert len({(run.id, run.due, run.error) for run in runs}) == 1
    assert len(await scheduler.history(outcome="postponed")) == 2
    assert [each for each in caplog.records if each.levelno >= logging.WARNING] == []


async def test_the_new_outcomes_are_counted_only_where_they_occur(scheduler, clock, runs):
    raising(scheduler, Retry("1min", count=False))
    await scheduler.now().call("note")
    await clock.advance("1s")
    assert list((await scheduler.health()).runs_since_start) == RELEASED_OUTCOMES
    await scheduler.now().call("h")
    await clock.advance("3h")
    health, [postponing, plain] = await scheduler.health(), await scheduler.tallies()
    assert list(health.runs_last_hour) == list(plain.runs) == RELEASED_OUTCOMES
    counts = dict.fromkeys(RELEASED_OUTCOMES, 0) | {"postponed": 1}
    assert health.runs_last_day == counts | {"succeeded": 2}
    assert postponing.runs == counts | {"succeeded": 1}


async def test_a_firing_postponed_past_the_next_stands_for_it(scheduler, clock):
    raising(scheduler, Retry("150s", count=False))
    await scheduler.every("1min").with_key("k").call("h")
    await clock.advance("4min")
    assert await story(scheduler) == [
        (1, "postponed", 0),
        (0, "skipped", 150),
        (1, "succeeded", 150),
        (1, "succeeded", 180),
    ]


async def test_a_triggered_run_is_postponed_beside_its_series(scheduler, clock):
    raising(scheduler, Retry("1min", count=False), retries=0)
    await scheduler.every("1h").with_key("k").call("h")
    await scheduler.trigger("k")
    await clock.advance("1h")
    assert await story(scheduler) == [
        (1, "postponed", 0),
        (1, "succeeded", 60),
        (1, "succeeded", 3600),
    ]


async def test_a_postponed_timer_holds_its_lane(scheduler, clock):
    raising(scheduler, *[Retry("1min", count=False)] * 6)
    for key in "first", "second":
        await scheduler.now().in_lane("lane").with_key(key).call("h")
    await clock.advance("1h")
    assert [run.key for run in await scheduler.history()] == ["second"] + ["first"] * 7


async def test_a_postponed_batch_keeps_its_events(scheduler, clock):
    seen = []

    @scheduler.handler
    def take(events):
        seen.append([event.data for event in events])
        if len(seen) == 1:
            raise Retry("1min", count=False)

    await scheduler.subscribe("order").call(take)
    await scheduler.publish("order", 7)
    await clock.advance("1h")
    assert seen == [[7], [7]]


@pytest.mark.parametrize(
    ("error", "retry_on", "outcomes"),
    [
        (Fail("card closed"), None, ["failed"]),
        (Fail("card closed"), Exception, ["failed"]),
        (KeyError("k"), (OSError,), ["failed"]),
        (ConnectionError(), [OSError], ["failed", "succeeded"]),
        (ConnectionError(), OSError, ["failed", "succeeded"]),
        (ExceptionGroup("", [OSError(), Fail("card closed")]), None, ["failed"]),
        (ExceptionGroup("", [OSError(), KeyError()]), OSError, ["failed"]),
        (ExceptionGroup("", [OSError()]), OSError, ["failed", "succeeded"]),
        (ExceptionGroup("", [KeyError()]), ExceptionGroup, ["failed", "succeeded"]),
        (ExceptionGroup("", [Retry("1s", count=False)]), None, ["postponed", "succeeded"]),
    ],
)
async def test_which_exceptions_are_retried(scheduler, clock, error, retry_on, outcomes):
    raising(scheduler, error, retry_on=retry_on)
    await scheduler.now().with_key("k").call("h")
    await clock.advance("1h", raise_errors=False)
    assert [outcome for _, outcome, _ in await story(scheduler)] == outcomes
    assert await scheduler.retry("k") == (outcomes == ["failed"])


async def test_a_series_goes_on_after_fail(scheduler, clock):
    raising(scheduler, Fail("card closed"))
    await scheduler.every("1h").with_key("k").call("h")
    await clock.advance("2h", raise_errors=False)
    assert await story(scheduler) == [(1, "failed", 0), (1, "succeeded", 3600)]
    assert (await scheduler.history("k"))[1].error.endswith("Fail: card closed")


async def test_a_timeout_is_retried_whatever_retry_on_says(scheduler, clock):
    @scheduler.handler(retry_on=KeyError, timeout="10ms")
    async def stuck(run):
        if run.attempt == 1:
            await asyncio.Event().wait()

    await scheduler.now().with_key("k").call(stuck)
    await clock.advance("1h", raise_errors=False)
    assert [outcome for _, outcome, _ in await story(scheduler)] == ["timed_out", "succeeded"]


@pytest.mark.parametrize("retry_on", ["OSError", OSError(), (OSError, int), 3])
def test_retry_on_takes_only_exception_classes(open_scheduler, retry_on):
    with pytest.raises(ChainError, match="retry_on takes exception classes"):
        open_scheduler(":memory:").handler(retry_on=retry_on)


async def test_no_wait_is_longer_than_max_backoff(scheduler, clock):
    raising(scheduler, *[OSError()] * 8, max_backoff="1min")
    await scheduler.now().with_key("k").call("h")
    await clock.advance("1h", raise_errors=False)
    seconds = [second for _, _, second in await story(scheduler)]
    waits = [later - earlier for earlier, later in pairwise(seconds)]
    assert (len(waits), 10 <= waits[0] <= 12.5) == (8, True)
    assert all(48 <= wait <= 60 for wait in waits[3:])


async def test_results_are_kept_if_asked_for_and_move_with_history(
    scheduler, clock, open_scheduler, url
):
    async def echo(context):
        return context

    scheduler.handler(name="async", keep_result=True)(echo)
    scheduler.handler(name="plain", keep_result=True)(lambda context: context)
    scheduler.handler(name="hidden", keep_result=True)(lambda context: echo(context))
    scheduler.handler(name="unasked")(lambda context: object())
    values = [{"total": [1, 2.5, None], "é": "\0😀"}, 0, False, "", "null", [], None]
    for name in "async", "plain", "hidden", "unasked":
        for place, value in enumerate(values):
            await scheduler.now().with_key(f"{name} {place}").call(name, value)
    await clock.advance("1s")
    history = await scheduler.history()
    assert {run.key: (run.outcome, run.result) for run in history} == {
        f"{name} {place}": ("succeeded", None if name == "unasked" else value)
        for name in scheduler.handler_names
        for place, value in enumerate(values)
    }
    assert len(set(history)) == len(history)
    await scheduler.export(file := io.StringIO(), history=True)
    assert file.getvalue().count('"result"') == 3 * (len(values) - 1)
    copy = Scheduler(":memory:")
    await copy.restore(file.getvalue().splitlines())
    assert await copy.history() == history
    await copy.stop()


async def test_a_result_passes_through_around(scheduler, clock):
    @scheduler.around
    def wrapper(run):
        yield

    @scheduler.handler(keep_result=True)
    async def answer():
        return 42

    await scheduler.now().call(answer)
    await clock.advance("1s")
    assert [run.result for run in await scheduler.history()] == [42]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: {"total": Decimal(1)}, "result['total'] is of type Decimal, which is not JSON"),
        (lambda: "x" * 2**20, "result is over 1 MiB"),
    ],
)
async def test_a_result_that_cannot_be_kept_fails_without_a_retry(scheduler, clock, make, words):
    scheduler.handler(name="h", keep_result=True)(make)
    await scheduler.now().with_key("k").call("h", {"id": 7})
    await clock.advance("1day", raise_errors=False)
    assert await story(scheduler) == [(1, "failed", 0)]
    timer = await scheduler.get("k")
    assert (timer.state, timer.context) == ("failed", {"id": 7})
    assert f"the handler did its work, so it is not retried, but {words}" in timer.error
