"""Making and upgrading a store, on both databases."""

import asyncio
import re
import sqlite3
import subprocess
from contextlib import closing

import psycopg
import pytest

from fluentsched import ChainError, Scheduler, StoreError
from fluentsched.stores.schema import VERSION
from tests.release.pins import STORES, load_store, version_of
from tests.reuse import migrate
from tests.servers import find_program
from tests.sql import execute

META = "SELECT store_id, ever_served, version, min_reader FROM fluentsched_meta"

# Not the text of a table, which SQLite keeps as it was written.
SQLITE_SCHEMA = """
SELECT t.name, t.wr || t.strict, c.cid, c.name, c.type, c."notnull", c.dflt_value, c.pk
FROM pragma_table_list t, pragma_table_xinfo(t.name) c WHERE t.schema = 'main'
UNION ALL
SELECT name, type, tbl_name, sql, 0, 0, 0, 0 FROM sqlite_schema WHERE type <> 'table'
ORDER BY 1, 2, 3"""


def is_postgres(url):
    return url.startswith("postgresql://")


def schema_of(url):
    if not is_postgres(url):
        return [re.sub(r"(\s|\\n)+", " ", str(row)) for row in execute(url, SQLITE_SCHEMA)]
    command = find_program("pg_dump"), "--schema-only", url
    dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [line for line in dump.splitlines() if not line.startswith("\\")]


def run_script(url, since):
    """Run it as a DBA's client would, which stops at the first error."""
    script = Scheduler(url).migration_sql(since)
    if is_postgres(url):
        execute(url, script)
    else:
        with closing(sqlite3.connect(url)) as connection:
            connection.executescript(script)


def revive_a_worker(url):
    [(worker,)] = execute(url, "SELECT min(id) FROM fluentsched_workers")
    execute(url, f"UPDATE fluentsched_workers SET expires = {2**62} WHERE id = '{worker}'")
    return worker


@pytest.fixture
def new_url(empty_url, request):
    """A new store of the same kind as `empty_url`."""
    if is_postgres(empty_url):
        return request.getfixturevalue("postgres_url")
    return str(request.getfixturevalue("migrated_file"))


def test_a_new_store_has_no_trigger(new_url):
    assert not [line for line in schema_of(new_url) if re.search("CREATE.* TRIGGER", line)]


@pytest.mark.parametrize("pin", STORES)
@pytest.mark.parametrize("by_script", [False, True])
def test_an_upgraded_store_has_the_schema_of_a_new_one(empty_url, new_url, pin, by_script):
    load_store(pin, empty_url)
    [(id, ever_served, _, _)] = execute(empty_url, META)
    if by_script:
        run_script(empty_url, version_of(pin))
    else:
        migrate(empty_url)
    assert schema_of(empty_url) == schema_of(new_url)
    assert execute(empty_url, META) == [(id, ever_served, VERSION, VERSION)]


async def test_many_can_upgrade_one_store_at_once(open_scheduler, empty_url):
    load_store("schema2", empty_url)
    assert all(await asyncio.gather(*(open_scheduler(empty_url).get("paused") for _ in range(4))))


@pytest.mark.parametrize("pin", ["schema1", "schema2"])
async def test_a_live_old_worker_is_named_and_not_harmed(open_scheduler, empty_url, pin):
    load_store(pin, empty_url)
    worker = revive_a_worker(empty_url)

    def everything():
        tables = "meta", "workers", "claims", "timers"
        rows = [execute(empty_url, f"SELECT * FROM fluentsched_{name}") for name in tables]
        return schema_of(empty_url), rows

    before, scheduler = everything(), open_scheduler(empty_url)
    for attempt in scheduler.timers, scheduler.migrate, scheduler.start:
        with pytest.raises(StoreError, match=f"workers of an older fluentsched use it: '{worker}'"):
            await attempt()
    refusal = worker if is_postgres(empty_url) else "stop the older workers"
    with pytest.raises((psycopg.Error, sqlite3.Error), match=refusal):
        run_script(empty_url, version_of(pin))
    assert everything() == before


def test_an_old_writer_that_is_still_connected_gets_an_error(empty_url):
    load_store("schema2", empty_url)
    # Setting, publishing and steering all name the first table.
    writes = ["DELETE FROM fluentsched_timers WHERE key = ''"]
    writes.append("UPDATE fluentsched_notes SET body = body")
    writes.append("UPDATE fluentsched_calendars SET definition = definition")
    if is_postgres(empty_url):
        names = "SELECT proname FROM pg_proc WHERE proname ~ '^fluentsched_publish'"
        writes += [f"SELECT {name}('[]')" for (name,) in execute(empty_url, names)]
        old = psycopg.connect(empty_url, autocommit=True, prepare_threshold=0)
    else:
        old = sqlite3.connect(empty_url, isolation_level=None)
    with closing(old):
        for write in writes:
            old.execute(write)
        migrate(empty_url)
        for write in writes:
            with pytest.raises((psycopg.Error, sqlite3.Error), match=r"does not exist|no such"):
                old.execute(write)


@pytest.mark.parametrize(("pin", "since"), [("schema1", 2), ("schema2", 1)])
def test_the_script_for_another_version_changes_nothing(empty_url, pin, since):
    load_store(pin, empty_url)
    before = schema_of(empty_url)
    with pytest.raises((psycopg.Error, sqlite3.Error)):
        run_script(empty_url, since)
    assert schema_of(empty_url) == before


@pytest.mark.parametrize("since", [-1, VERSION + 1, "1"])
def test_a_script_for_a_version_that_never_was(since):
    with pytest.raises(ChainError, match="a schema version is 0 to"):
        Scheduler(":memory:").migration_sql(since)
