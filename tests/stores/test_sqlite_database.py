"""The connections to a file: files lost under them, slow reads, and data that SQLite refuses."""

import asyncio
import os
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from fluentsched import StoreError
from fluentsched.stores import export, workers
from fluentsched.stores.sqlite.database import Database
from fluentsched.stores.sqlite.store import SqliteStore
from fluentsched.stores.store import Rejected
from tests.sql import execute
from tests.waiting import until

LOST = "deleted or replaced"


def replace(path):
    Path(shutil.copy(path, f"{path}.copy")).replace(path)


async def keys(scheduler):
    return [timer.key for timer in await scheduler.timers()]


@pytest.fixture
def sqlite_database(sqlite_url):
    with closing(Database(sqlite_url, create=True)) as database:
        database.glance(lambda db: None)
        yield database


@pytest.mark.parametrize("lose", [os.remove, replace])
@pytest.mark.parametrize("suffix", ["", "-wal", "-shm"])
async def test_a_lost_file_fails_writes_and_reads(open_scheduler, sqlite_url, lose, suffix):
    scheduler = open_scheduler(sqlite_url)
    await scheduler.after("1h").call("note")
    os.utime(Path(sqlite_url).parent, (0, 0))  # As a folder in which nothing has changed of late.
    await scheduler.after("1h").call("note")
    lose(name := sqlite_url + suffix)
    with pytest.raises(StoreError, match=f"{Path(name).name} was {LOST}.*nothing was stored"):
        await scheduler.after("1h").call("note")
    with pytest.raises(StoreError, match=LOST):
        await scheduler.health()
    assert Path(name).exists() == (lose is replace)


async def test_a_worker_reports_a_lost_log_and_stopping_saves_it(open_scheduler, tmp_path, caplog):
    (link := tmp_path / "link.db").symlink_to(tmp_path / "real.db")
    scheduler = open_scheduler(link, lease="100ms")
    await scheduler.start()
    await scheduler.after("1h").with_key("kept").call("note")
    (tmp_path / "real.db-wal").unlink()
    await until(lambda: LOST in caplog.text)
    await scheduler.stop()
    assert await keys(scheduler) == ["kept"]


async def test_a_stopped_scheduler_opens_a_restored_backup(open_scheduler, sqlite_url):
    scheduler = open_scheduler(sqlite_url)
    await scheduler.after("1h").with_key("old").call("note")
    execute(sqlite_url, f"VACUUM INTO '{sqlite_url}.backup'")
    await scheduler.stop()
    Path(f"{sqlite_url}.backup").replace(sqlite_url)
    assert await keys(scheduler) == ["old"]
    Path(f"{sqlite_url}-wal").unlink()
    with pytest.raises(StoreError, match=LOST):
        await keys(scheduler)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
async def test_a_fork_does_not_hide_a_lost_file(sqlite_database, open_scheduler, tmp_path):
    open_scheduler(tmp_path / "other.db")  # The child gives it a new store while it forks.
    Path(sqlite_database.path).unlink()
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)
    with pytest.raises(StoreError, match=LOST):
        sqlite_database.write(lambda db: None, synced=True)


async def test_a_slow_export_holds_up_no_read(open_scheduler, sqlite_url):
    await open_scheduler(sqlite_url).after("1h").call("note")
    began, may_end = threading.Event(), threading.Event()

    def take(row):
        began.set()
        may_end.wait()

    with closing(SqliteStore(sqlite_url)) as store:
        dump = asyncio.create_task(asyncio.to_thread(export.dump, store, take, with_history=False))
        try:
            await until(began.is_set)
            assert not workers.read_roster(store).workers
        finally:
            may_end.set()
            await dump


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("x" * 2_000, "too big"),
        (None, "NOT NULL"),
        ("banned", "not here"),
        ("orphan", "FOREIGN KEY"),
        ("\ud800", "surrogates"),
        (2**64, "too large"),
    ],
    ids=range(6),
)
def test_data_that_sqlite_refuses_is_rejected(sqlite_database, value, cause):
    def insert(*values):
        sqlite_database.write(
            lambda db: db.executemany("INSERT INTO child VALUES (?)", zip(values)), synced=True
        )

    script = """
        PRAGMA foreign_keys = ON;
        CREATE TABLE parent (name PRIMARY KEY);
        INSERT INTO parent VALUES ('good');
        CREATE TABLE child (name NOT NULL REFERENCES parent DEFERRABLE INITIALLY DEFERRED);
        CREATE TRIGGER ban BEFORE INSERT ON child WHEN new.name = 'banned'
        BEGIN SELECT RAISE(ROLLBACK, 'not here'); END;
    """
    sqlite_database.glance(lambda db: db.executescript(script))
    sqlite_database.glance(lambda db: db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 1_000))
    with pytest.raises(Rejected, match=cause) as caught:
        insert("good", value)
    assert not caught.value.maybe_stored
    insert("good")
    assert execute(sqlite_database.path, "SELECT name FROM child") == [("good",)]


def test_a_fault_of_the_store_is_no_rejection(sqlite_database):
    with pytest.raises(StoreError, match="no such table") as caught:
        sqlite_database.write(lambda db: db.execute("DELETE FROM missing"), synced=True)
    assert not isinstance(caught.value, Rejected)


def test_nobody_can_start_the_log_over_as_a_checkpoint_begins(
    sqlite_database, sqlite_url, monkeypatch
):
    monkeypatch.setattr("fluentsched.stores.sqlite.database._LOG_LOOK_SECONDS", 0)
    refusals = []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            try:
                other.executescript("BEGIN IMMEDIATE; ROLLBACK")
                refusals.append(None)
            except sqlite3.OperationalError as error:
                refusals.append(str(error))

    def write(statement):
        sqlite_database.write(lambda db: db.execute(statement), synced=False)

    write("CREATE TABLE filler (data)")
    sqlite_database.glance(lambda db: db.set_trace_callback(try_to_write))
    with closing(sqlite3.connect(sqlite_url, timeout=0)) as other:
        for _ in range(14):
            write("INSERT INTO filler VALUES (zeroblob(1 << 20))")
        assert Path(f"{sqlite_url}-wal").stat().st_size < 6 << 20
    assert refusals == ["database is locked"] * 3
    automatic = sqlite_database.glance(
        lambda db: db.execute("PRAGMA wal_autocheckpoint").fetchall()
    )
    assert automatic == [(0,)]
