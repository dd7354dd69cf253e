"""Connections to one SQLite file: opening, migrating, locking and reporting failure."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from fluentsched.errors import StoreError
from fluentsched.stores.external import Execute
from fluentsched.stores.schema import VERSION, no_store
from fluentsched.stores.sqlite import schema, statistics
from fluentsched.stores.sqlite.connections import SharedConnection
from fluentsched.stores.sqlite.files import Files, first_lost, folder_mark, folders_of, open_files
from fluentsched.stores.statements import Statement
from fluentsched.stores.store import PATIENCE, Rejected

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]

MEMORY = ":memory:"
OLDEST_SQLITE = (3, 37)

# SQLite's own waiting backs off to 100 ms naps, in which busier processes take every turn.
_BUSY_NAP = 0.003

# A commit logs each page that it touches whole, and a timer touches one of every table and index.
_PAGE_BYTES = 1_024
_LOG_BYTES = 4 << 20
# A look at the log slows its next sync by a sixth, so not every commit has one.
_LOG_LOOK_SECONDS = 0.02
# A log that is being read cannot be emptied, and a reader may take any time.
_EMPTYING_SECONDS = 1.0
# Writing this much anew holds up writers for about a tenth of a second.
_MOST_VACUUMED_BYTES = 8 << 20
_BYTES = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
_OTHERS_TABLES = """
SELECT 1 FROM sqlite_master
WHERE type = 'table' AND name NOT GLOB 'fluentsched_*' AND name NOT GLOB 'sqlite_*'"""
_ANY_WRITE = "UPDATE fluentsched_meta SET rowid = rowid + 1"
_CACHE_KIB = 8 << 10
_LOAD_CACHE_KIB = 24 << 10

_CAUSES = {
    sqlite3.SQLITE_BUSY: f"another connection kept it locked for {PATIENCE:g} s",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened; it must be a file, in a writable folder",
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_NOTADB: "the file is not a database",
    sqlite3.SQLITE_READONLY: "the file or its folder is read-only",
}
# The last two are how the driver refuses a value that SQLite has no form for.
_BAD_DATA = (sqlite3.DataError, sqlite3.IntegrityError, OverflowError, UnicodeEncodeError)


class Database:
    """One connection that writes, and one for each read that is under way."""

    def __init__(self, path: str, *, create: bool) -> None:
        self._create = create
        self.path = path
        self.migrated_from: int | None = None
        """The schema version that the file had, if connecting migrated it."""
        self._writer = SharedConnection(is_file=path != MEMORY)
        self._connections = [self._writer]
        self._idle_readers: list[SharedConnection] = []
        self._next_log_look = 0.0
        self._file: Files = {}
        """The main file, remembered across the closings that the user did not ask for."""

    @property
    def may_exist(self) -> bool:
        return self.path == MEMORY or bool(self._file) or Path(self.path).exists()

    def write(self, work: Work[T], *, synced: bool) -> T:
        """Run `work` in a transaction. Unless `synced`, a power cut may undo it."""
        shared = self._writer

        def transact(connection: sqlite3.Connection) -> T:
            self._set_synced(connection, synced)
            try:
                result = self._transact(connection, work)
            except _BAD_DATA as error:
                raise Rejected(f"{self.path} refused the data: {error}") from error
            with suppress(sqlite3.Error, OSError):  # The write stands, and the next tries again.
                self._checkpoint_if_due(connection)
            return result

        try:
            return self._use(shared, transact)
        except StoreError as error:
            if _code(error.__cause__) == sqlite3.SQLITE_READONLY:
                self._disconnect()  # What was opened read-only stays so, even once the file is not.
            raise

    def scrub(self) -> None:
        """Empty the log, which has pages as they were before `secure_delete` cleared their rows.

        That misses a copy that a rebalanced page may keep, so a small file is written anew too.
        """

        def vacuum(connection: sqlite3.Connection) -> None:
            if connection.execute(_BYTES).fetchall()[0][0] <= _MOST_VACUUMED_BYTES:
                self._set_synced(connection, True)
                _vacuum_if_ours(connection)

        if self.path == MEMORY:
            return
        self._use(self._writer, vacuum)
        deadline = time.monotonic() + _EMPTYING_SECONDS
        while not self._use(self._writer, self._empty_log) and time.monotonic() < deadline:
            time.sleep(_BUSY_NAP)

    def glance(self, work: Work[T]) -> T:
        """A quick read on the writing connection, whose cache is warm."""
        return self._use(self._writer, work)

    def read(self, work: Work[T]) -> T:
        """However long it takes, this holds up nothing else on a file."""
        if self.path == MEMORY:
            return self.glance(work)  # No other connection can reach it.
        try:
            reader = self._idle_readers.pop()
        except IndexError:
            reader = SharedConnection(is_file=True)
            self._connections.append(reader)
        try:
            return self._use(reader, work)
        finally:
            self._idle_readers.append(reader)

    def close(self) -> None:
        self._disconnect()
        self._file = {}

    def _disconnect(self) -> None:
        if self.path == MEMORY:
            return  # Closing would discard it.
        for shared in self._connections:
            with shared.lock:
                shared.close()

    def _set_synced(self, connection: sqlite3.Connection, synced: bool) -> None:
        if self._writer.synced != synced:
            self._writer.synced = None  # Ctrl-C may come between the next two lines.
            connection.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            self._writer.synced = synced

    def _use(self, shared: SharedConnection, work: Work[T]) -> T:
        deadline = time.monotonic() + PATIENCE
        taken: list[bool] = []
        try:
            # All in one call, so that no Ctrl-C comes between taking the lock and noting it.
            taken.extend(map(shared.lock.acquire, [True], [PATIENCE]))
            if not taken[0]:
                raise self._failure(f"this process kept it locked for {PATIENCE:g} s")
            while True:
                try:
                    return work(self._checked(shared))
                except sqlite3.Error as error:
                    if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise self._failure(_cause(error)) from error
                    time.sleep(_BUSY_NAP / 10)  # Some statements report a lock without waiting.
        finally:
            if True in taken:
                shared.lock.release()

    def _checked(self, shared: SharedConnection) -> sqlite3.Connection:
        """The connection, open on the files that others will find at this path."""
        if shared.connection is not None:
            if shared.connection.in_transaction:  # Ctrl-C came before its rollback.
                shared.connection.execute("ROLLBACK")
            if (mark := folder_mark(shared.folders)) != shared.checked_at:
                self._refuse_if_lost(first_lost(shared.files))
                shared.checked_at = mark
            return shared.connection
        # Connecting would put an empty file in the place of a lost one.
        self._refuse_if_lost(first_lost(self._file))
        for other in self._connections:
            lost = first_lost(files := other.files)
            if other.files is files:  # Else it has closed meanwhile, which removes the log.
                self._refuse_if_lost(lost)
        shared.connection, shared.files = self._connect()
        if shared is self._writer:
            shared.connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        shared.folders = folders_of(shared.files)
        self._file = {name: file for name, file in shared.files.items() if name == self.path}
        return shared.connection

    def _refuse_if_lost(self, name: str | None) -> None:
        if name is not None:
            raise self._failure(
                f"{Path(name).name} was deleted or replaced while it was in use, "
                "so stop every process that uses the store before starting any again"
            )

    def _transact(self, connection: sqlite3.Connection, work: Work[T]) -> T:
        # Locking up front means that a busy file can only turn us away before `work` begins.
        try:
            connection.execute("BEGIN IMMEDIATE")
            result = work(connection)
            try:
                connection.execute("COMMIT")
            except sqlite3.IntegrityError:
                raise  # A deferred constraint, which leaves no doubt.
            except sqlite3.Error as error:
                in_doubt = _code(error) != sqlite3.SQLITE_FULL
                raise self._failure(_cause(error), maybe_stored=in_doubt) from error
            return result
        finally:
            if connection.in_transaction:
                with suppress(sqlite3.Error):
                    connection.execute("ROLLBACK")

    def _checkpoint_if_due(self, connection: sqlite3.Connection) -> None:
        if (now := time.monotonic()) < self._next_log_look:
            return
        self._next_log_look = now + _LOG_LOOK_SECONDS
        if self._log_size() > _LOG_BYTES:
            self._checkpoint(connection)

    def _empty_log(self, connection: sqlite3.Connection) -> bool:
        """The first write after a checkpoint cuts the log back. Return whether ours was that."""
        size = min(self._log_size(), _LOG_BYTES)
        self._checkpoint(connection)
        try:
            connection.execute("PRAGMA journal_size_limit = 0")
            self._transact(connection, lambda db: db.execute(_ANY_WRITE))
        finally:
            connection.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
        return self._log_size() < size

    def _log_size(self) -> int:
        logs = (name for name in self._writer.files if name.endswith("-wal"))
        return sum(map(os.path.getsize, logs))

    def _checkpoint(self, connection: sqlite3.Connection) -> None:
        """Copy the log into the file, while a second connection keeps every writer out.

        Before SQLite 3.51.3, a checkpoint loses commits if another connection starts the log over
        just as it begins. Automatic ones take no write lock, and even a FULL one goes on without.
        """
        uri = f"{Path(self.path).absolute().as_uri()}?mode=rw"
        with closing(sqlite3.connect(uri, timeout=_BUSY_NAP, uri=True)) as guard:
            guard.execute("BEGIN IMMEDIATE")
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _connect(self) -> tuple[sqlite3.Connection, Files]:
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise self._failure(f"SQLite 3.37 is needed, and this is {sqlite3.sqlite_version}")
        if not (self._create or Path(self.path).exists()):
            raise no_store(self.path)
        connection = sqlite3.connect(
            self.path,
            timeout=_BUSY_NAP,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=256,
        )
        try:
            # One damaged value must not fail the statement that reads it along with others.
            connection.text_factory = lambda raw: raw.decode(errors="replace")
            # This refuses a store before anything in it is changed.
            version = schema.usable_version(connection.execute, self.path, create=self._create)
            connection.execute(f"PRAGMA page_size = {_PAGE_BYTES}")  # Only a new file heeds it.
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA wal_autocheckpoint = 0")
            # A log that starts over is cut back to this, so its size says when it is long again.
            connection.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
            connection.execute("PRAGMA fullfsync = ON")  # On macOS a plain fsync stops short.
            connection.execute("PRAGMA secure_delete = ON")  # For `forget`. Builds differ in it.
            # It sorts whole tables, which must not be done in memory.
            if version < VERSION or schema.has_plain_dedupes(connection.execute):
                self.migrated_from = self._transact(
                    connection, lambda db: schema.migrate(db.execute, self.path)
                )
                if self.migrated_from:  # Its free pages may have what an older release deleted.
                    with suppress(sqlite3.Error):  # The upgrade stands without it.
                        _vacuum_if_ours(connection)
            if statistics.find(connection):
                with suppress(sqlite3.Error, StoreError):  # Or else a worker's sweep will do it.
                    self._transact(connection, statistics.forget)
            connection.execute("PRAGMA temp_store = MEMORY")
            return connection, {} if self.path == MEMORY else open_files(connection, self.path)
        except BaseException:
            connection.close()
            raise

    def _failure(self, cause: str, *, maybe_stored: bool = False) -> StoreError:
        return StoreError(f"cannot use {self.path}: {cause}", maybe_stored=maybe_stored)


def answer(execute: Execute, statement: Statement) -> object:
    if statement.kind == "announce":
        return None  # Workers watch the file for every commit.
    result = execute(statement.sql, statement.parameters)
    return result.fetchall() if statement.kind == "fetch" else result.rowcount


@contextmanager
def room_for_a_load(connection: sqlite3.Connection) -> Iterator[None]:
    """Random keys come back to each page of an index, which a small cache writes out every time."""
    [(usual,)] = connection.execute("PRAGMA cache_size")
    connection.execute(f"PRAGMA cache_size = -{_LOAD_CACHE_KIB}")
    try:
        yield
    finally:
        connection.execute(f"PRAGMA cache_size = {usual}")


def _vacuum_if_ours(connection: sqlite3.Connection) -> None:
    """It would renumber the rows of an application's table that has no primary key."""
    if not connection.execute(_OTHERS_TABLES).fetchall():
        connection.execute("VACUUM")


def _code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _cause(error: sqlite3.Error) -> str:
    return _CAUSES.get(_code(error), str(error))
