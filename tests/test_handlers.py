import asyncio
import functools
import threading

import pytest

from fluentsched import ChainError, Run, Scheduler
from fluentsched.testing import override


@pytest.fixture
def scheduler():
    return Scheduler(":memory:", timezone="UTC")


def kind(value):
    return "run" if isinstance(value, Run) else "unschedule" if callable(value) else value


@pytest.mark.parametrize(
    ("parameters", "given"),
    [
        ("", []),
        ("ctx", ["data"]),
        ("payload", ["data"]),
        ("payload, stop", ["data", "unschedule"]),
        ("stop, context", ["unschedule", "data"]),
        ("run, payload", ["run", "data"]),
        ("unschedule, payload, /", ["unschedule", "data"]),
        ("*, verbose='mine', run=None", ["mine", "run"]),
        ("*args, run, **kwargs", [(), "run", {}]),
    ],
)
@pytest.mark.parametrize("style", ["def", "async def"])
@pytest.mark.filterwarnings("ignore:.*gets unschedule as its parameter")
async def test_parameters_are_filled_by_name_then_position(scheduler, style, parameters, given):
    seen = {}
    names = [name.strip(" *").split("=")[0] for name in parameters.split(",") if name.strip(" /*")]
    scope = {"seen": seen, "__name__": __name__}
    exec(f"{style} handler({parameters}): seen.update(locals(), ran=True)", scope)
    scheduler.handler(scope["handler"])
    async with override(scheduler) as clock:
        await scheduler.now().call("handler", "data")
        await clock.advance("1s")
    assert seen["ran"]
    assert [kind(seen[name]) for name in names] == given


def generator():
    yield


@pytest.mark.parametrize("function", [lambda a, b, c: None, lambda *, db: None, generator])
def test_a_signature_that_cannot_be_called_is_refused(scheduler, function):
    with pytest.raises(ChainError, match="handler 'h'"):
        scheduler.handler(name="h")(function)


async def test_a_plain_handler_runs_in_a_thread_and_unschedules_without_await(scheduler):
    threads = []

    @scheduler.handler
    def once(unschedule):
        threads.append(threading.current_thread())
        assert unschedule() is True

    async with override(scheduler) as clock:
        await scheduler.every("1h").call(once)
        await clock.advance("1day")
    assert len(threads) == 1
    assert threads[0] is not threading.current_thread()


async def test_a_run_that_gets_no_thread_is_retried_and_spares_the_others(scheduler, monkeypatch):
    ran, start = [], threading.Thread.start

    def refuse_handlers(thread):
        if thread.name == "fluentsched-handler":
            raise RuntimeError("can't start new thread")
        start(thread)

    @scheduler.handler
    def plain():
        ran.append("plain")

    @scheduler.handler
    async def other():
        ran.append("other")

    async with override(scheduler) as clock:
        await scheduler.after("1s").with_key("k").call(plain)
        await scheduler.after("1s").call(other)
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", refuse_handlers)
            await clock.advance("1s", raise_errors=False)
        assert ran == ["other"]
        await clock.advance("1h")
        assert ran == ["other", "plain"]
        assert [run.outcome for run in await scheduler.history(key="k")] == ["succeeded", "failed"]


async def test_async_functions_in_disguise_are_awaited(scheduler):
    seen = []

    async def note(label, context):
        await asyncio.sleep(0)
        seen.append(label)

    class Callable:
        async def __call__(self, context):
            await note("object", context)

    scheduler.handler("partial")(functools.partial(note, "partial"))
    scheduler.handler("object")(Callable())
    scheduler.handler("lambda")(lambda context: note("lambda", context))
    async with override(scheduler) as clock:
        for name in "partial", "object", "lambda":
            await scheduler.now().call(name)
            await clock.advance("1s")
    assert seen == ["partial", "object", "lambda"]


def test_a_taken_name_is_refused_and_decorators_stack(scheduler):
    @scheduler.handler(name="alias")
    @scheduler.handler
    def job():
        return "plain"

    assert job() == "plain"
    with pytest.raises(ChainError, match="name="):
        scheduler.handler(name="job")(lambda: None)


async def test_a_function_must_be_registered_to_be_called(scheduler):
    with pytest.raises(ChainError, match="not registered"):
        await scheduler.now().call(print)


@pytest.mark.parametrize(
    "options", [{"retries": -1}, {"concurrency": 0}, {"timeout": "0s"}, {"backoff": 5}]
)
def test_bad_options_are_refused(scheduler, options):
    with pytest.raises(ValueError, match=r"retries|concurrency|timeout|unit"):
        scheduler.handler(**options)
