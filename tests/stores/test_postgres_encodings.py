"""Databases whose encoding is not UTF8."""

import pytest

from fluentsched import StoreError
from fluentsched.stores import declarations
from fluentsched.stores.postgres.store import PostgresStore
from fluentsched.stores.store import Rejected
from tests.applications.libraries import transact, with_asyncpg, with_psycopg
from tests.sql import NOTES, execute
from tests.waiting import until

HELD = {"LATIN1": "café", "SQL_ASCII": "残高€", "KOI8R": "хлеб"}


@pytest.fixture(scope="module")
def urls(postgres):
    for encoding in HELD:
        options = f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
        postgres.execute(f"CREATE DATABASE in_{encoding} {options}")
    yield {encoding: postgres.url(f"in_{encoding.lower()}") for encoding in HELD}
    for encoding in HELD:
        postgres.drop_database(f"in_{encoding}")


@pytest.mark.parametrize(("encoding", "text"), HELD.items())
async def test_text_that_it_can_hold_comes_back_whole(urls, open_scheduler, encoding, text):
    scheduler, seen = open_scheduler(urls[encoding]), []

    @scheduler.handler(name=text, retries=0)
    async def fail(context):
        seen.append(context)
        raise ValueError(text)

    await scheduler.start()
    await scheduler.now().with_key(text).call(text, {text: text})
    run = await scheduler.wait(text, timeout=30)
    assert (run.key, run.handler, seen) == (text, text, [{text: text}])
    assert text in run.error
    assert [timer.key for timer in await scheduler.timers(prefix=text)] == [text]


@pytest.mark.parametrize(("encoding", "text"), HELD.items())
async def test_events(urls, open_scheduler, encoding, text):
    scheduler, seen = open_scheduler(urls[encoding]), []
    scheduler.handler(name="hear")(lambda events: seen.extend(events))
    await scheduler.start()
    await scheduler.subscribe("sold").with_key(f"on {text}").call("hear")
    await scheduler.publish("sold", {text: text}, entity=text, dedupe=text)
    await until(lambda: seen)
    assert [(event.entity, event.data) for event in seen] == [(text, {text: text})]


@pytest.mark.parametrize("library", [with_asyncpg, with_psycopg])
@pytest.mark.parametrize(("encoding", "text"), HELD.items())
async def test_through_a_connection(urls, open_scheduler, encoding, text, library):
    scheduler, key = open_scheduler(urls[encoding]), f"{library.__name__} {text}"

    def call(scheduler, connection):
        return scheduler.after("1h").with_key(key).call("note", text, connection=connection)

    await transact(library(urls[encoding]), scheduler, call)
    assert (await scheduler.get(key)).context == text


@pytest.mark.parametrize(
    ("encoding", "prefix", "other"),
    [("LATIN1", "ÿ", "þ"), ("KOI8R", "б", "д"), ("LATIN1", "%_\\", "a%_\\")],  # noqa: RUF001
)
async def test_a_prefix_selects_its_own_keys_alone(urls, open_scheduler, encoding, prefix, other):
    """In KOI8R, other letters lie between one and the next of the alphabet."""
    scheduler = open_scheduler(urls[encoding])
    for key in f"{prefix}1", other:
        await scheduler.after("1h").with_key(key).call("note")
    assert await scheduler.unschedule_all(prefix=prefix) == 1
    assert await scheduler.timers(prefix=prefix) == []
    assert [timer.key for timer in await scheduler.timers(prefix=other)] == [other]


async def test_a_name_that_it_cannot_hold_is_not_found(urls, open_scheduler):
    scheduler = open_scheduler(urls["LATIN1"])
    assert await scheduler.get("残") is None
    assert await scheduler.wait("残") is None
    assert await scheduler.timers(handler="残") == await scheduler.history("残") == []
    assert await scheduler.pause("残") is await scheduler.unschedule("残") is False
    assert await scheduler.unschedule_all(prefix="残") == 0


async def test_a_name_that_it_cannot_hold_stops_no_worker(urls, open_scheduler, caplog):
    scheduler = open_scheduler(urls["LATIN1"])
    for name in "残高", "note":
        scheduler.handler(name=name)(lambda: None)
    await scheduler.start()
    with pytest.raises(StoreError, match=r'encoding "LATIN1"; nothing was stored'):
        await scheduler.now().call("残高")
    timer = await scheduler.now().call("note")
    assert (await scheduler.wait(timer.key, timeout=10)).outcome == "succeeded"
    assert caplog.text.count("the handler '残高' can have no timers") == 1


@pytest.mark.parametrize(
    ("state", "is_rejection"),
    [("22P05", True), ("23514", True), ("54000", True), ("P0001", True), ("53100", False)],
)
def test_a_fault_of_the_data_is_told_from_one_of_the_server(postgres_url, state, is_rejection):
    execute(
        postgres_url,
        f"""CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
        AS $$BEGIN RAISE SQLSTATE '{state}'; END$$;
        CREATE TRIGGER refuse BEFORE INSERT ON {NOTES} EXECUTE FUNCTION refuse()""",
    )
    store = PostgresStore(postgres_url)
    with pytest.raises(StoreError, match=state) as caught:
        store.perform("one", lambda: declarations.set_note("name", "body"))
    store.close()
    assert isinstance(caught.value, Rejected) == is_rejection
    assert not caught.value.maybe_stored
