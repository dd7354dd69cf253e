"""`provide` fills a handler's parameters for each attempt."""

import asyncio
import threading
import warnings
from contextlib import asynccontextmanager, contextmanager

import pytest

from fluentsched import ChainError, Scheduler
from tests.waiting import until


def managers(log):
    def generator():
        log.append("open")
        try:
            yield "db"
        except OSError:
            log.append("roll back")
            raise
        log.append("commit")

    async def async_generator():
        task = asyncio.current_task()
        with contextmanager(generator)() as db:
            yield db
        assert asyncio.current_task() is task

    async def opens_later():
        return contextmanager(generator)()

    class Reusable:
        def __enter__(self):
            self.inner = contextmanager(generator)()
            return self.inner.__enter__()

        def __exit__(self, *error):
            return self.inner.__exit__(*error)

    made = contextmanager(generator), asynccontextmanager(async_generator)
    return generator, async_generator, opens_later, Reusable, Reusable(), *made


def register(scheduler, is_async, function):
    async def wrapped(db, context, run):
        return function(db, context, run)

    scheduler.handler(name=f"h{is_async}")(wrapped if is_async else function)
    return f"h{is_async}"


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_manager_is_entered_for_each_attempt(scheduler, clock, is_async):
    log = []

    def work(db, context, run):
        log.append((db, context))
        if run.attempt == 1:
            raise OSError

    scheduler.provide("db", dict)
    name = register(scheduler, is_async, work)
    for source in managers(log):
        log.clear()
        scheduler.sync.provide("db", source)
        timer = await scheduler.now().call(name, 7)
        await clock.advance("1min", raise_errors=False)
        assert log == ["open", ("db", 7), "roll back", "open", ("db", 7), "commit"], source
        assert (await scheduler.history(timer.key))[1].error.endswith("OSError")


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_function_is_called_and_its_error_is_retried(scheduler, clock, is_async):
    given, errors = [], [OSError("no database")]

    async def connect():
        if errors:
            raise errors.pop()
        return "db"

    scheduler.provide("db", connect)
    scheduler.provide("unused", lambda: 1 / 0)
    await scheduler.now().call(
        register(scheduler, is_async, lambda db, context, run: given.append(db))
    )
    await clock.advance("1min", raise_errors=False)
    assert given == ["db"]
    assert (await scheduler.history())[1].error.endswith("no database")


async def test_a_provided_name_comes_before_the_rule_for_others(scheduler, clock):
    given = []
    scheduler.provide("db", threading.current_thread)

    @scheduler.handler
    def work(db, order, other=1, *, mail=None):
        given.append((db is threading.current_thread(), order, other, mail))

    scheduler.provide("mail", lambda: "mail")
    await scheduler.now().call(work, 7)
    await clock.advance("1s")
    assert given == [(True, 7, 1, "mail")]


async def test_a_cancelled_run_leaves_its_manager(scheduler, clock):
    lock = asyncio.Lock()
    scheduler.provide("held", lock)

    @scheduler.handler
    async def hang(held):
        await asyncio.Event().wait()

    timer = await scheduler.now().call(hang)
    await until(lock.locked)
    await scheduler.cancel(timer.key)
    assert ((await timer.wait(20)).outcome, lock.locked()) == ("cancelled", False)


def test_a_parameter_that_would_get_unschedule_is_warned_of():
    scheduler = Scheduler(":memory:")
    with pytest.warns(UserWarning, match="gets unschedule as its parameter 'db'") as caught:

        @scheduler.handler
        @scheduler.every("1h")
        def bill(context, db): ...

    assert [each.filename for each in caught] == [__file__]
    scheduler.provide("db", dict)
    with warnings.catch_warnings(action="error"):
        scheduler.handler(name="provided")(lambda context, db: None)
        scheduler.handler(name="named")(lambda order, unschedule: None)


@pytest.mark.parametrize(
    ("name", "source", "words"),
    [
        ("run", dict, "filled by the scheduler"),
        ("my db", dict, "the name of a parameter"),
        (dict, "db", "the name of a parameter"),
        ("db", "postgresql://", "pass lambda: value"),
        ("db", managers([])[-1](), "entered only once"),
        ("db", managers([])[-2](), "entered only once"),
    ],
)
def test_what_cannot_be_provided(name, source, words):
    with pytest.raises(ChainError, match=words):
        Scheduler(":memory:").provide(name, source)
