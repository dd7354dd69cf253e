"""Progress, and what else a run knows of itself. Other processes' runs are in tests/workers."""

import asyncio
import io
import pickle
import threading

import pytest

from fluentsched import ChainError, Conflict, ContextError, Fail, Retry
from tests.waiting import until


def stepping(scheduler, *endings, **options):
    """Register `step`, which counts its attempts in its progress. Return what each one found."""
    found, endings = [], list(endings)

    @scheduler.handler(**options)
    async def step(run, events):
        found.append(run.progress)
        await run.set_progress((run.progress or 0) + 1)
        if endings:
            raise endings.pop(0)

    return found


async def test_it_outlasts_a_retry_a_postponement_and_a_failure(scheduler, clock):
    found = stepping(scheduler, OSError(), Retry(after="1h", count=False), Fail())
    await scheduler.now().with_key("k").call("step")
    await clock.advance("30min", raise_errors=False)
    assert (await scheduler.get("k")).progress == 2
    await clock.advance("1h", raise_errors=False)
    [timer] = await scheduler.timers()
    assert (timer.state, timer.progress) == ("failed", 3)
    await scheduler.retry("k")
    await clock.advance("0s")
    assert (found, await scheduler.get("k")) == ([None, 1, 2, 3], None)


@pytest.mark.parametrize("endings", [[], [Fail()]], ids=["success", "failure"])
async def test_the_next_firing_starts_with_none(scheduler, clock, endings):
    found = stepping(scheduler, *endings)
    await scheduler.every("1h").with_key("k").call("step")
    await clock.advance("1h", raise_errors=False)
    assert (await scheduler.get("k")).progress is None
    await clock.advance("2h")
    await scheduler.retry("k")
    await clock.advance("0s")
    assert found == [None] * 3 + [1] * len(endings)


async def test_a_timer_that_replaces_another_starts_with_none(scheduler, clock):
    found = stepping(scheduler, Retry(after="1day", count=False))
    for _ in range(2):
        await scheduler.after("1min").with_key("k").call("step")
        await clock.advance("1min")
    assert found == [None, None]


async def test_it_belongs_to_one_batch_of_events(scheduler, clock):
    found = stepping(scheduler, OSError())
    await scheduler.subscribe("order").call("step")
    for _ in range(2):
        await scheduler.publish("order.paid")
        await clock.advance("1h", raise_errors=False)
    assert found == [None, 1, None]


@pytest.mark.parametrize("ending", [Retry(after="1min", count=False), Fail()], ids=repr)
@pytest.mark.parametrize("when", ["after", "every"])
async def test_it_moves_with_an_export(scheduler, open_scheduler, clock, when, ending):
    stepping(scheduler, ending)
    await getattr(scheduler, when)("1h").with_key("k").call("step")
    await clock.advance("1h", raise_errors=False)
    lines = io.StringIO()
    await scheduler.export(lines)
    await scheduler.unschedule("k")
    await scheduler.stop()
    other = open_scheduler(":memory:", clock=clock)
    found = stepping(other)
    await other.restore(lines.getvalue().splitlines())
    await other.start()
    await other.retry("k")
    await clock.advance("1min")
    assert found == [1]


async def test_a_plain_handler_sets_it_and_sees_its_worker_stop(scheduler, clock):
    is_stored, stopping = threading.Event(), []

    @scheduler.handler
    def rebuild(run):
        stopping.append(run.stopping)
        run.set_progress({"done": 1, "total": 4})
        is_stored.set()
        while not run.stopping:
            threading.Event().wait(0.005)
        raise Retry(after=0, count=False)

    await scheduler.now().with_key("k").call(rebuild)
    await until(is_stored.is_set)
    timer, [run] = await scheduler.get("k"), await scheduler.running()
    assert timer.progress == run.progress == {"done": 1, "total": 4}
    for shown in timer, run:
        assert 'value="25"></progress> 1 of 4 (25%)' in shown._repr_html_()
    with pytest.raises(ChainError, match="only the run that a handler was given"):
        run.set_progress(2)
    await scheduler.stop()
    assert (await scheduler.get("k")).progress == timer.progress
    assert (stopping, [run.outcome for run in await scheduler.history()]) == (
        [False],
        ["postponed"],
    )


async def test_a_bad_value_is_refused_and_none_clears_it(scheduler, clock):
    began, may_end = [], asyncio.Event()

    @scheduler.handler
    async def hold(run):
        began.append(run)
        await may_end.wait()

    await scheduler.every("1h").with_key("k").call(hold)
    await scheduler.trigger("k")
    await until(lambda: began)
    [run] = began
    await run.set_progress({"at": "<b>\0é"})
    for bad, why in [
        ({"done": object()}, r"progress\['done'\]"),
        (float("nan"), "progress"),
        ("x" * (2 << 20), "progress is over 1 MiB"),
    ]:
        with pytest.raises(ContextError, match=why):
            await run.set_progress(bad)
    timer = await scheduler.get("k")
    assert timer.progress == pickle.loads(pickle.dumps(run)).progress == {"at": "<b>\0é"}
    assert "&lt;b&gt;" in timer._repr_html_()
    await run.set_progress(None)
    assert (run.progress, (await scheduler.get("k")).progress) == (None, None)
    may_end.set()
    await clock.advance("0s")
    with pytest.raises(Conflict, match="has ended or lost its claim"):
        await run.set_progress(1)


@pytest.mark.parametrize(
    ("period", "retries", "expected"),
    [("1day", 2, [False, False, True]), ("1day", 0, [True]), ("150s", 9, [False, True])],
)
async def test_the_last_attempt_is_known(scheduler, clock, period, retries, expected):
    said = {}

    @scheduler.handler(retries=retries, backoff="1min")
    async def fail(run):
        said.setdefault(run.id, []).append(run.is_last_attempt)
        raise OSError

    await scheduler.every(period).call(fail)
    await clock.advance(period, raise_errors=False)
    await clock.advance("5min", raise_errors=False)
    assert next(iter(said.values())) == expected
