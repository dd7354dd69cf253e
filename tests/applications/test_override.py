"""`override` with a plain `with`: threads, test clients, and transactions that are rolled back."""

import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, contextmanager, suppress

import psycopg
import pytest
import sqlalchemy
from django.db import transaction
from fastapi import FastAPI
from fastapi.testclient import TestClient
from sqlalchemy.orm import Session

from fluentsched import ChainError, Scheduler
from fluentsched.testing import override
from tests.applications import libraries


class Undo(Exception):
    pass


@pytest.fixture
def ran():
    return []


@pytest.fixture
def sync(tmp_path, ran):
    sync = Scheduler(tmp_path / "real.db", timezone="UTC").sync
    sync.handler(name="note")(lambda run, events: ran.append(run.key))
    yield sync
    assert not (tmp_path / "real.db").exists()


def test_plain_handlers_run_in_the_tests_thread_and_only_while_the_clock_moves(sync):
    seen = []

    @sync.handler
    def plain(run):
        seen.append((f"{run.due:%b %d}", threading.current_thread()))

    @sync.handler
    async def relay():
        await sync.aio.after("1day").call(plain)

    with override(sync, now="2027-01-01") as clock:
        sync.now().call(plain)
        sync.after("1day").call(relay)
        assert (seen, sync.history()) == ([], [])
        clock.advance("3days")
        sync.every("1day").call(plain)
        clock.jump("5days")
        assert f"{clock.now():%b %d}" == "Jan 09"
        sync.now().call(plain)
    assert seen == [(day, threading.current_thread()) for day in ("Jan 01", "Jan 03", "Jan 05")]
    with pytest.raises(ChainError, match="has ended"):
        clock.advance("1s")


@pytest.mark.parametrize("kind", [ZeroDivisionError, SystemExit, pytest.fail.Exception])
def test_a_handlers_error_is_raised_and_the_clock_goes_on(kind, sync):
    @sync.handler(retries=2)
    def broken():
        raise kind("no")

    with override(sync) as clock:
        timer = sync.after("1h").call(broken)
        with pytest.raises(kind):
            clock.advance("1day")
        clock.advance("1day", raise_errors=False)
        assert len(sync.history(timer.key)) == 3


def test_only_the_test_moves_the_clock_or_waits(sync):
    with override(sync) as clock, ThreadPoolExecutor() as other:
        timer = sync.now().call("note")
        assert "never end" in str(other.submit(sync.wait, timer.key).exception())
        assert "only the test" in str(other.submit(clock.advance, "1s").exception())
        assert sync.wait(timer.key).outcome == "succeeded"
        sync.now().call(sync.handler(name="nested")(lambda: clock.advance("1s")))
        with pytest.raises(ChainError, match="only the test"):
            clock.advance("1s")


def application(scheduler):
    @asynccontextmanager
    async def lifespan(app):
        async with scheduler:
            yield

    app = FastAPI(lifespan=lifespan)

    @app.post("/{key}")
    async def order(key: str):
        await scheduler.after("1day").with_key(key).call("note")

    return app


def test_around_a_test_client(sync, ran):
    with override(sync) as clock:
        with TestClient(application(sync.aio)) as client:
            client.post("/during")
            clock.advance("1day")
            client.post("/after")
        assert ran == ["during"]
        clock.advance("1day")
    assert ran == ["during", "after"]


async def test_async_with_around_a_test_client(sync, ran):
    async with override(sync) as clock:
        with TestClient(application(sync.aio)) as client:
            client.post("/one")
        await clock.advance("1day")
    assert ran == ["one"]


async def test_it_still_decorates_an_async_function(sync):
    @override(sync, now="2027-01-01")
    async def year():
        return (await sync.aio.now().call("note")).due.year

    assert await year() == await year() == 2027


# Each gives a connection, and a block that is a transaction or, inside another, a savepoint.


@contextmanager
def of_sqlite3(request):
    @contextmanager
    def atomic():
        if not depth:
            depth.append(1)
            try:
                with connection:
                    yield
            finally:
                depth.clear()
            return
        connection.execute("savepoint Inner1")
        try:
            yield
        except Undo:
            connection.execute('ROLLBACK TRANSACTION TO "inner1"')
            raise
        finally:
            connection.execute("RELEASE SAVEPOINT inner1")

    depth = []
    with closing(sqlite3.connect(":memory:")) as connection:
        yield connection, atomic


@contextmanager
def of_django(request):
    with libraries.with_django(request.getfixturevalue("sqlite_url"), autocommit=True) as it:
        yield it, lambda: transaction.atomic(it.alias)


@contextmanager
def of_sqlalchemy(request):
    engine = sqlalchemy.create_engine("sqlite://")
    with Session(engine) as session:
        yield (
            session,
            lambda: session.begin_nested() if session.in_transaction() else session.begin(),
        )
    engine.dispose()


@contextmanager
def of_psycopg(request):
    with psycopg.connect(request.getfixturevalue("postgres_url"), autocommit=True) as connection:
        yield connection, connection.transaction


@pytest.fixture(params=[of_sqlite3, of_django, of_sqlalchemy, of_psycopg])
def transactions(request):
    with request.param(request) as pair:
        yield pair


def test_what_is_rolled_back_takes_no_effect(transactions, sync, ran):
    connection, atomic = transactions

    def set_timer(key, connection=connection):
        sync.now().with_key(key).call("note", connection=connection)

    @sync.handler
    def changes_its_mind():
        with suppress(Undo), atomic():
            set_timer("from a handler")
            raise Undo

    with override(sync) as clock:
        set_timer("spared", None)
        sync.subscribe("order").with_key("orders").call("note")
        with suppress(Undo), atomic():
            set_timer("undone")
            set_timer("apart", None)
            assert sync.unschedule("spared", connection=connection)
            assert sync.publish("order", dedupe="once", connection=connection)
            assert (bool(sync.get("undone")), sync.get("spared")) == (True, None)
            raise Undo
        assert (sync.get("undone"), bool(sync.get("spared"))) == (None, True)
        with atomic():
            set_timer("committed")
        with atomic():  # Open throughout, like a TestCase's.
            set_timer("before")
            with suppress(Undo), atomic():
                with atomic():
                    set_timer("released, then undone")
                sync.pause("before", connection=connection)
                raise Undo
            with atomic():
                set_timer("after")
            sync.now().call(changes_its_mind)
            clock.advance("1s")
        assert sync.publish("other", dedupe="once")
    assert sorted(ran) == ["after", "apart", "before", "committed", "spared"]


@pytest.mark.parametrize(
    ("url", "library"),
    [
        ("sqlite", libraries.with_sqlite3),
        ("sqlite", libraries.with_django),
        ("postgres", libraries.with_psycopg),
    ],
    indirect=["url"],
)
@pytest.mark.parametrize("autocommit", [False, True])
def test_a_connection_that_is_gone_when_the_clock_moves(url, library, autocommit, sync, ran):
    with override(sync) as clock:
        with suppress(Undo), library(url, autocommit) as connection:
            sync.now().with_key("it").call("note", connection=connection)
            raise Undo
        clock.advance("1s")
    assert ran == ["it"] * autocommit


def test_an_async_session(sync, ran):
    async def request(key):
        engine = libraries.create_async_engine("sqlite+aiosqlite://")
        async with engine.connect() as connection:
            await sync.aio.now().with_key(key).call("note", connection=connection)
            if key == "committed":
                await connection.commit()
        await engine.dispose()

    with override(sync) as clock:
        asyncio.run(request("abandoned"))
        asyncio.run(request("committed"))
        clock.advance("1s")
    assert ran == ["committed"]
