"""Making and upgrading a SQLite file."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from fluentsched import StoreError
from fluentsched.stores.schema import VERSION
from tests.release.pins import load_store
from tests.sql import execute

ITS_VERSION = "SELECT version FROM fluentsched_meta"


async def test_many_can_make_one_new_file_at_once(open_scheduler, sqlite_url):
    await asyncio.gather(*(open_scheduler(sqlite_url).after("1h").call("note") for _ in range(8)))
    assert execute(sqlite_url, ITS_VERSION) == [(VERSION,)]


async def test_an_upgrade_in_the_applications_transaction(open_scheduler, sqlite_url):
    load_store("schema2", sqlite_url)
    scheduler = open_scheduler(sqlite_url)
    scheduler.handler(name="note")(lambda: None)
    with closing(sqlite3.connect(sqlite_url)) as connection:
        for end, version in (connection.rollback, 2), (connection.commit, VERSION):
            await scheduler.after("1h").with_key("k").call("note", connection=connection)
            end()
            assert execute(sqlite_url, ITS_VERSION) == [(version,)]
    assert await scheduler.get("k")
    assert await scheduler.get("paused")


@pytest.mark.parametrize("is_shared", [False, True])
async def test_an_upgrade_rewrites_only_a_file_of_our_own(open_scheduler, sqlite_url, is_shared):
    load_store("schema2", sqlite_url)
    if is_shared:
        execute(sqlite_url, "CREATE TABLE orders (item)")
    assert await open_scheduler(sqlite_url).get("paused")
    assert bool(execute(sqlite_url, "PRAGMA freelist_count")[0][0]) == is_shared


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("UPDATE fluentsched_meta SET version = 99, min_reader = 99", "upgrade fluentsched"),
        ("DELETE FROM fluentsched_meta", "fluentsched_meta is empty"),
    ],
)
async def test_a_store_of_unknown_version_is_left_alone(open_scheduler, sqlite_url, change, reason):
    load_store("schema2", sqlite_url)
    execute(sqlite_url, change)
    execute(sqlite_url, "PRAGMA journal_mode = DELETE")
    before = Path(sqlite_url).read_bytes()
    with pytest.raises(StoreError, match=reason):
        await open_scheduler(sqlite_url).after("1h").call("note")
    assert Path(sqlite_url).read_bytes() == before
