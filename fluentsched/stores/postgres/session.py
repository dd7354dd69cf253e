"""One libpq connection, which any thread can block on for a limited time.

It uses psycopg's `pq` level: a cursor would wait for a silent server for ever.
"""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq.abc import PGresult

from fluentsched.errors import StoreError
from fluentsched.stores.postgres.connecting import READ, WRITE, Connector, wait
from fluentsched.stores.rows import Meanwhile
from fluentsched.stores.statements import Parameters
from fluentsched.stores.store import PATIENCE, Contended, Rejected, Unavailable

BRIEF = 2 * PATIENCE
READ_SECONDS = 60.0
LENGTHY = 600.0
"""How long to wait for an answer whose cost grows with the store."""

REJECTIONS = ("22", "23", "54", "P0")
"""SQLSTATE classes: bad data, a constraint, a limit, and a trigger's own exception."""

_CONTENTION = ("40", "55P03")
_READ_ONLY = "25006"
_READ_ONLY_SIGNS = (b"in_hot_standby", b"default_transaction_read_only")
_READ_ONLY_SECONDS = 1.0
"""How long a session on a read-only server is kept: after a failover, what it reads is stale."""
_FRESH_SECONDS = 0.005
NAMED = re.compile(r"(?<!:):([a-z]\w*)")


class ReadOnly(Unavailable):
    """The server takes no writes. After a failover, a new connection may find one that does."""


class Session:
    def __init__(self, connector: Connector) -> None:
        self._location = connector.address.location
        self._connection = connector.connect()
        self._adapter = Transformer()
        self._prepared: dict[str, bytes] = {}
        self._opened = self._used = time.monotonic()
        self._farewells = farewells = list[bool]()
        self._connection.notice_handler = lambda notice: (
            farewells.append(True) if _severity(notice) == b"FATAL" else None
        )
        self.pid = self._connection.backend_pid
        self.is_direct = False
        """Whether no pooler stands between us and the server."""
        self.is_retired = False
        self.suspects_failover = False
        """Whether the server went silent or read-only, as it then has for other sessions."""

    @property
    def is_usable(self) -> bool:
        if not self.is_retired and time.monotonic() - self._used > _FRESH_SECONDS:
            self._read_unasked(0)  # Hear of a restart now, not halfway through a write.
        return not (self.is_retired or self._farewells or self._is_left_behind())

    @property
    def is_in_transaction(self) -> bool:
        return self._connection.transaction_status != pq.TransactionStatus.IDLE

    def execute(self, script: str, *, commits: bool = False, timeout: float = BRIEF) -> None:
        self._ask(lambda: self._connection.send_query(script.encode()), commits, timeout)

    def fetch(
        self, sql: str, parameters: Parameters, timeout: float | None = None
    ) -> Sequence[Sequence[Any]]:
        return self._rows(self._query(sql, parameters, timeout or READ_SECONDS))

    def fetch_last(self, script: str) -> Sequence[Sequence[Any]]:
        """Run statements as one transaction, and return the rows of the last."""
        send = partial(self._connection.send_query, script.encode())
        return self._rows(self._ask(send, False, READ_SECONDS))

    def count(self, sql: str, parameters: Parameters, timeout: float) -> int:
        """Run a statement in the open transaction, and say how many rows it changed."""
        return self._query(sql, parameters, timeout).command_tuples or 0

    def call(self, sql: str, argument: str, meanwhile: Meanwhile = None) -> list[str]:
        """The one row, as text, of a frequent statement. Outside a transaction, it commits."""
        connection = self._connection
        if self.is_direct:  # A pooler in transaction mode loses named statements.
            send, statement = connection.send_query_prepared, self._prepare(sql)
        else:
            send, statement = connection.send_query_params, sql.encode()  # type: ignore[assignment]
        commits = not self.is_in_transaction
        result = self._ask(lambda: send(statement, [argument.encode()]), commits, BRIEF, meanwhile)
        return [(result.get_value(0, nth) or b"").decode() for nth in range(result.nfields)]

    def notifications(self, seconds: float) -> Iterator[tuple[int, str]]:
        """Wait so long for some, and give each one's sending process and payload."""
        self._read_unasked(seconds)
        while notification := self._connection.notifies():
            yield notification.be_pid, notification.extra.decode()

    def retire_when_answered(self) -> None:
        """The server goes on with an abandoned request, which the next could overtake."""
        self.is_retired = True
        with suppress(TimeoutError, psycopg.Error):
            list(self._results(time.monotonic() + BRIEF))

    def close(self) -> None:
        self.is_retired = True
        self._connection.finish()

    def _is_left_behind(self) -> bool:
        is_read_only = b"on" in map(self._connection.parameter_status, _READ_ONLY_SIGNS)
        return is_read_only and time.monotonic() - self._opened > _READ_ONLY_SECONDS

    def _prepare(self, sql: str) -> bytes:
        if sql not in self._prepared:
            name = b"fluentsched_%d" % len(self._prepared)
            self._ask(lambda: self._connection.send_prepare(name, sql.encode()), False, BRIEF)
            self._prepared[sql] = name
        return self._prepared[sql]

    def _query(self, sql: str, parameters: Parameters, timeout: float) -> PGresult:
        def send() -> None:
            text, names = _number(sql)
            values = [parameters[name] for name in names]
            dumped = self._adapter.dump_sequence(values, [PyFormat.TEXT] * len(values))
            self._connection.send_query_params(text, dumped)

        return self._ask(send, False, timeout)

    def _rows(self, result: PGresult) -> list[tuple[Any, ...]]:
        self._adapter.set_pgresult(result)
        try:
            return self._adapter.load_rows(0, result.ntuples, tuple)
        finally:
            self._adapter.set_pgresult(None)  # An idle session must not hold a large answer.

    def _ask(
        self, send: Callable[[], None], commits: bool, timeout: float, meanwhile: Meanwhile = None
    ) -> PGresult:
        results: list[PGresult] = []
        cause = None
        try:
            send()
            if meanwhile:
                self._flush(time.monotonic() + timeout)
                meanwhile()
            results.extend(self._results(time.monotonic() + timeout))
        except (UnicodeEncodeError, psycopg.DataError):
            raise Rejected(self._say("text cannot hold NUL or half a surrogate pair")) from None
        except TimeoutError:
            self.suspects_failover = True
            cause = f"no answer in {timeout:g} s"
        except psycopg.OperationalError as error:
            cause = _first_line(error)
        self._used = time.monotonic()
        if failed := next((r for r in results if r.status == pq.ExecStatus.FATAL_ERROR), None):
            error_sent = error_from_result(failed)
            if _severity(failed) == b"ERROR":
                self.is_retired |= cause is not None
                raise self._refusal(error_sent) from error_sent
            cause = _first_line(error_sent)
        if cause is not None:
            self.is_retired = True
            raise StoreError(self._say(cause), maybe_stored=commits)
        return results[-1]

    def _flush(self, deadline: float) -> None:
        while self._connection.flush():
            self._read_when(READ | WRITE, deadline)

    def _results(self, deadline: float) -> Iterator[PGresult]:
        connection = self._connection
        self._flush(deadline)
        while True:
            while connection.is_busy():
                self._read_when(READ, deadline)
            if (result := connection.get_result()) is None:
                return
            yield result

    def _read_when(self, events: int, deadline: float) -> None:
        if not wait(self._connection, events, deadline):
            raise TimeoutError
        self._connection.consume_input()

    def _read_unasked(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        try:
            while wait(self._connection, READ, deadline):
                self._connection.consume_input()
                self._connection.is_busy()  # Has libpq parse what came.
                deadline = 0
        except psycopg.OperationalError:
            self.is_retired = True
        self._used = time.monotonic()

    def _refusal(self, error: psycopg.Error) -> StoreError:
        state = error.sqlstate or ""
        if state.startswith(_CONTENTION):
            return Contended(self._say("another transaction holds a lock"))
        if state == _READ_ONLY:
            self.is_retired = self.suspects_failover = True
            return ReadOnly(self._say(_first_line(error)))
        kind = Rejected if state.startswith(REJECTIONS) else StoreError
        return kind(self._say(_first_line(error)))

    def _say(self, cause: str) -> str:
        return f"cannot use {self._location}: {cause}"


def _first_line(error: BaseException) -> str:
    """Later lines may quote a row."""
    return str(error).partition("\n")[0] or type(error).__name__


def _severity(result: PGresult) -> bytes | None:
    return result.error_field(pq.DiagnosticField.SEVERITY_NONLOCALIZED)


@lru_cache(maxsize=256)
def _number(sql: str) -> tuple[bytes, list[str]]:
    names = list(dict.fromkeys(NAMED.findall(sql)))
    return NAMED.sub(lambda match: f"${names.index(match[1]) + 1}", sql).encode(), names
