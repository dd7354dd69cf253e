"""No failure goes unseen: listing, retrying and dismissing them, on both stores."""

import pytest

from fluentsched import ChainError


class Till:
    """The handler `bill`, which raises `error` if there is one, and else notes its run."""

    def __init__(self, scheduler, clock):
        self.error = ValueError("declined")
        self.paid = []
        self._clock = clock
        scheduler.handler(name="bill", retries=1, backoff="1s")(self.bill)

    def bill(self, run, context, events):
        if self.error:
            raise self.error.with_traceback(None)
        self.paid.append((run.id, run.due.hour, [event.data for event in events] or context))

    async def wait(self, span):
        await self._clock.advance(span, raise_errors=False)

    async def mend(self):
        self.error = None
        await self.wait("0s")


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
    assert not await scheduler.retry("a")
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


async def test_they_are_grouped_by_handler_and_last_line(scheduler, till):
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
