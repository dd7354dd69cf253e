"""A process's connections to one database, and its reading of that database's clock.

Not psycopg_pool: it hands out psycopg's own connections, whose queries have no time limit, and it
connects in the background, so that a wrong password would reach the caller as a timeout.
"""

import json
import logging
import os
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from fluentsched.runtime.clock import MINUTE, system_now
from fluentsched.stores.postgres.address import Address
from fluentsched.stores.postgres.connecting import Connector
from fluentsched.stores.postgres.schema import migrate
from fluentsched.stores.postgres.session import BRIEF, ReadOnly, Session
from fluentsched.stores.rows import Meanwhile
from fluentsched.stores.statements import to_json
from fluentsched.stores.store import PATIENCE, Rejected, Unavailable

log = logging.getLogger("fluentsched")

_IS_ON_PATH = """
SELECT CAST(:path AS text) IN (current_setting('search_path'), quote_ident(current_schema()),
                               '"' || current_schema() || '"') IS TRUE
"""

_ABOUT = """
SELECT fluentsched_identity(), pg_backend_pid(),
       current_setting('transaction_isolation') = 'read committed',
       current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')
"""

BY_INDEX = ("enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin")
"""With these off, a query goes by its index whatever the statistics say."""

# A large or bloated table makes a query of a few rows look worth half a second of compiling. And a
# count for the admin page that ran on every core would keep the workers' turns waiting.
_SETTINGS = ["jit = off", "max_parallel_workers_per_gather = 0", *map("{} = off".format, BY_INDEX)]
_FOR_A_SESSION = "".join(f"SET {each};" for each in _SETTINGS)
_FOR_A_TRANSACTION = "".join(f"SET LOCAL {each};" for each in _SETTINGS)

_MEND_SEQUENCES = """
SELECT fluentsched_mend_sequences() WHERE current_setting('transaction_read_only') = 'off'
"""

PATIENT = f"{PATIENCE:g}s"

# The timeout frees our locks if this process is frozen halfway. A server that takes no writes must
# say so here, while the work can still go to another session.
_BEGIN = """
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL idle_in_transaction_session_timeout = '{idle:g}s';
DO $$BEGIN
    IF current_setting('transaction_read_only') = 'on' THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'the server is read-only';
    END IF;
END$$;
{settings}
SELECT fluentsched_start('{lock_wait}')
"""


class Pool:
    """It holds no more connections than the threads that have used it at once."""

    def __init__(self, address: Address, *, create: bool) -> None:
        self._create = create
        self._connector = Connector(address)
        self.address = address
        self.identity = ""
        self.migrated_from: int | None = None
        """The schema version that the store had, if connecting migrated it."""
        self.sessions: set[Session] = set()
        self._idle: deque[Session] = deque()
        self._reads_committed = True
        """Whether the database's default isolation is the one that the routines need."""
        self._holds_any_text = False
        self._holds: dict[str, bool] = {}
        self._offset = 0
        self._sampled = 0
        weakref.finalize(self, _close_all, self._idle, self.sessions, os.getpid())

    def now(self) -> int:
        return system_now() + self._offset

    @property
    def knows_the_time(self) -> bool:
        sampled = self._sampled  # First, since another thread may move it past our reading.
        return 0 <= system_now() - sampled < MINUTE

    def close(self) -> None:
        _close_all(self._idle, self.sessions, os.getpid())

    @contextmanager
    def session(self) -> Iterator[Session]:
        session = self._take()
        try:
            yield session
        except KeyboardInterrupt:
            session.retire_when_answered()
            raise
        finally:
            if session.is_usable and not session.is_in_transaction:
                self._idle.append(session)
            else:
                self.discard(session)
                if session.suspects_failover:  # Each of the others would fail in its turn.
                    for other in list(self.sessions):
                        other.is_retired = True
                    self.close()

    @contextmanager
    def transaction(self, lock_wait: str = PATIENT) -> Iterator[Session]:
        with ExitStack() as stack:
            try:
                session = stack.enter_context(self._begun(lock_wait))
            except ReadOnly:
                session = stack.enter_context(self._begun(lock_wait))
            try:
                yield session
            except Exception:
                if session.is_usable:
                    session.execute("ROLLBACK")
                raise
            session.execute("COMMIT", commits=True)

    def call(
        self, routine: str, argument: object, lock_wait: str = PATIENT, meanwhile: Meanwhile = None
    ) -> Any:
        """Run a routine as a transaction of its own."""
        try:
            return self._call(routine, argument, lock_wait, meanwhile)
        except ReadOnly:  # Nothing was written, and the next session is a new one.
            return self._call(routine, argument, lock_wait, meanwhile)

    def _call(self, routine: str, argument: object, lock_wait: str, meanwhile: Meanwhile) -> Any:
        with self.session() as session:
            if self._reads_committed:
                return self.call_in(session, routine, argument, lock_wait, meanwhile)
        with self.transaction(lock_wait) as session:
            return self.call_in(session, routine, argument, lock_wait, meanwhile)

    def call_in(
        self,
        session: Session,
        routine: str,
        argument: object,
        lock_wait: str = PATIENT,
        meanwhile: Meanwhile = None,
    ) -> Any:
        text = to_json(argument)
        sent = system_now()
        answer, their_now = session.call(_call_sql(routine, lock_wait), text, meanwhile)
        self._sample(sent, int(their_now))
        return json.loads(answer)

    def holdable(self, handlers: Sequence[str]) -> list[str]:
        """Those whose names the database's encoding can hold. No timer can name another."""
        for name in set(handlers) - self._holds.keys():
            self._holds[name] = self.can_hold(name)
            if not self._holds[name]:
                log.warning(
                    "the handler %r can have no timers: the database's encoding lacks its name",
                    name,
                )
        return list(filter(self._holds.get, handlers))

    def can_hold(self, value: object) -> bool:
        """False of text that is outside the database's encoding, and so in no row."""
        if self._holds_any_text or not isinstance(value, str) or value.isascii():
            return True
        try:
            with self.session() as session:
                session.fetch("SELECT :text::text", {"text": value})
        except Rejected:
            return False
        return True

    def read_clock(self, session: Session) -> None:
        sent = system_now()
        [(their_now,)] = session.fetch("SELECT fluentsched_now()", {})
        self._sample(sent, their_now)

    def mend_sequences(self, session: Session) -> None:
        """A pooler may keep our connections through a cut-over, so it is not done only for new."""
        session.execute(_MEND_SEQUENCES)

    def connect(self) -> Session:
        """A new session on a database that is up to date. `discard` ends it."""
        session = Session(self._connector)
        self.sessions.add(session)
        try:
            self._check_search_path(session)
            version = migrate(session, self.address.location, create=self._create)
            if version is not None:
                self.migrated_from = version
            [about] = session.fetch(_ABOUT, {})
            self.identity, pid, self._reads_committed, self._holds_any_text = about
            session.is_direct = pid == session.pid  # A pooler makes up the id that it announces.
            if session.is_direct:  # Or the settings would pass to the pooler's other clients.
                session.execute(_FOR_A_SESSION)
            self.mend_sequences(session)
        except BaseException:
            self.discard(session)
            raise
        return session

    def discard(self, session: Session) -> None:
        self.sessions.discard(session)
        session.close()

    def _check_search_path(self, session: Session) -> None:
        """A pooler can be told to drop settings in silence, and would lead to another store."""
        path = self.address.settings.get("search_path")
        if path and session.fetch(_IS_ON_PATH, {"path": path}) != [(True,)]:
            raise Unavailable(
                f"cannot use {self.address.location}: a pooler has dropped its search_path, so "
                "set that on the role, or connect directly"
            )

    @contextmanager
    def _begun(self, lock_wait: str) -> Iterator[Session]:
        with self.session() as session:
            settings = "" if session.is_direct else _FOR_A_TRANSACTION
            session.execute(_BEGIN.format(idle=BRIEF, settings=settings, lock_wait=lock_wait))
            yield session

    def _take(self) -> Session:
        while True:
            try:
                session = self._idle.pop()
            except IndexError:
                return self.connect()
            if session.is_usable:
                return session
            self.discard(session)

    def _sample(self, sent: int, their_now: int) -> None:
        """They read their clock between our two readings. Move no more than that demands."""
        self._sampled = system_now()
        self._offset = min(max(self._offset, their_now - self._sampled), their_now - sent)


@cache
def _call_sql(routine: str, lock_wait: str) -> str:
    return f"""
        SELECT fluentsched_{routine}($1::text::jsonb)::text, fluentsched_now()
        FROM fluentsched_start('{lock_wait}')"""


def _close_all(idle: deque[Session], sessions: set[Session], owner: int) -> None:
    while os.getpid() == owner:  # A forked child must leave its parent's connections open.
        try:
            session = idle.pop()
        except IndexError:
            return
        sessions.discard(session)
        session.close()
