"""`@scheduler.around`. No store has a part in it, so one will do."""

import asyncio
import contextvars
import threading
from contextlib import contextmanager, suppress

import flask
import pytest

from fluentsched import ChainError


@pytest.fixture
def url():
    return ":memory:"


@pytest.fixture(params=["async", "plain"])
def fire(request, scheduler, clock):
    """Runs a function as the body of a handler, and returns the run."""

    async def fire(body):
        async def in_a_task():
            body()

        handler = in_a_task if request.param == "async" else lambda: body()
        scheduler.handler(name="work", retries=0)(handler)
        await scheduler.now().with_key("job").call("work")
        await clock.advance("1s", raise_errors=False)
        [run] = await scheduler.history()
        return run

    return fire


async def test_the_first_registered_is_the_outermost(scheduler, fire):
    log = []

    @scheduler.around
    def outer(run):
        log.append(f"outer {run.key} {run.attempt}")
        yield
        log.append("outer ends")

    @scheduler.around
    @contextmanager
    def inner(run):
        log.append("inner")
        yield
        log.append("inner ends")

    assert (await fire(lambda: log.append("body"))).outcome == "succeeded"
    assert log == ["outer job 1", "inner", "body", "inner ends", "outer ends"]


async def test_it_shares_the_handlers_thread_and_context(scheduler, fire):
    variable, seen = contextvars.ContextVar("key"), []
    app = flask.Flask("shop")
    scheduler.around(lambda run: app.app_context())

    @scheduler.around
    def mark(run):
        variable.set((run.key, threading.current_thread()))
        yield

    def body():
        seen.append(variable.get() == ("job", threading.current_thread()))
        seen.append(flask.current_app.name)

    await fire(body)
    assert seen == [True, "shop"]
    assert variable.get(None) is None


async def test_it_sees_the_handlers_error(scheduler, fire):
    seen = []

    @scheduler.around
    def watch(run):
        try:
            yield
        except ZeroDivisionError as error:
            seen.append(error)
            raise

    assert (await fire(lambda: 1 / 0)).outcome == "failed"
    assert len(seen) == 1


async def test_an_error_that_it_swallows_is_a_success(scheduler, fire):
    scheduler.around(lambda run: suppress(ZeroDivisionError))
    assert (await fire(lambda: 1 / 0)).outcome == "succeeded"


@pytest.mark.parametrize("stage", ["before", "after"])
async def test_its_own_error_fails_the_run(stage, scheduler, fire):
    ran = []

    @scheduler.around
    def broken(run):
        if stage == "after":
            yield
        raise OSError("no connection")

    run = await fire(lambda: ran.append(True))
    assert run.outcome == "failed"
    assert "no connection" in run.error
    assert bool(ran) == (stage == "after")


@pytest.mark.filterwarnings("error::UserWarning")
async def test_defining_it_again_replaces_it(scheduler, fire):
    log = []
    scope = {"around": scheduler.around, "log": log, "__name__": "__main__"}
    for version in 1, 2:
        exec(f"@around\ndef trace(run):\n    log.append({version})\n    yield", scope)
    await fire(lambda: None)
    assert log == [2]


async def test_two_from_one_factory_need_names(scheduler, fire):
    log = []

    def make(label):
        def trace(run):
            log.append(label)
            yield

        return trace

    scheduler.around(make("replaced"))
    with pytest.warns(UserWarning, match="name="):
        scheduler.around(make("first"))
    scheduler.around(make("second"), name="second")
    await fire(lambda: None)
    assert log == ["first", "second"]


async def test_an_async_one_wraps_async_handlers_only(scheduler, clock):
    log = []

    @scheduler.around
    async def trace(run):
        yield
        log.append(run.handler)

    @scheduler.handler
    async def in_a_task(): ...

    @scheduler.handler(retries=0)
    def in_a_thread(): ...

    await scheduler.call_many((scheduler.now(), each, None) for each in (in_a_task, in_a_thread))
    advice = r"\.trace is async, so it cannot wrap a plain handler such as 'in_a_thread'; write it"
    with pytest.raises(ChainError, match=advice):
        await clock.advance("1s")
    assert log == ["in_a_task"]


def forgets(run): ...


def leaves_early(run):
    if run.attempt > 1:
        yield


@pytest.mark.parametrize(
    ("wrapper", "fault"), [(forgets, "returned None"), (leaves_early, "ended before its yield")]
)
async def test_one_that_does_not_yield_is_named(wrapper, fault, scheduler, fire):
    ran = []
    scheduler.around(wrapper)
    run = await fire(lambda: ran.append(True))
    assert (run.outcome, ran) == ("failed", [])
    assert f"{__name__}.{wrapper.__name__} {fault}; it must yield once" in run.error


async def test_it_unwinds_on_a_timeout(scheduler, clock):
    unwound = []

    @scheduler.around
    def guard(run):
        try:
            yield
        finally:
            unwound.append(run.key)

    @scheduler.handler(timeout="10ms", retries=0)
    async def hang():
        await asyncio.Event().wait()

    await scheduler.now().with_key("job").call(hang)
    with pytest.raises(TimeoutError):
        await clock.advance("1s")
    assert unwound == ["job"]


async def test_what_could_wrap_nothing_is_refused(scheduler):
    async def never_yields(run): ...

    with pytest.raises(ChainError, match="must yield"):
        scheduler.around(never_yields)
    with pytest.raises(ChainError, match="one argument"):
        scheduler.around(flask.Flask("shop").app_context)
