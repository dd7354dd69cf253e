"""Opening a libpq connection: to the first host that can be written to, with a limit on each wait.

libpq's own blocking call would stall gevent, and its other one never gives up on a silent host.
"""

import os
import re
import select
import ssl
import time
from collections.abc import Mapping
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import conninfo_attempts, make_conninfo
from psycopg.pq.abc import PGconn

from fluentsched.errors import StoreError
from fluentsched.stores.postgres.address import Address, Keywords, stronger_tls
from fluentsched.stores.store import PATIENCE, Unavailable

READ, WRITE = getattr(select, "POLLIN", 1), getattr(select, "POLLOUT", 4)

_PREAMBLE = re.compile(r"connection to server .*? failed: (FATAL: +)?")
_READ_ONLY = "session is read-only"
_REMEDIES = {
    "Connection refused": "the connection was refused; check the host, the port and that the "
    "server is up",
    "failed to resolve host": "its host name is unknown",
    "server closed the connection|invalid response|expected authentication request": "{}; check "
    "that it is a PostgreSQL server, and its TLS settings",
    "root certificate file": "{}; check sslrootcert",
    "unsupported startup parameter": "{}; a pooler refuses server settings, in the URL or in "
    "PGOPTIONS, so set them on the role",
}


class Connector:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._silent: set[tuple[object, ...]] = set()
        """Hosts that have kept us waiting. They are tried last."""

    def connect(self) -> PGconn:
        try:
            return self._connect(_complete(self.address))
        except UnicodeError:  # Its message would quote the option.
            cause = "its host name or one of its options is not valid text"
        except (psycopg.Error, StoreError, ValueError) as error:
            cause = ", and ".join(dict.fromkeys(_explain(str(each)) for each in error.args))
        raise Unavailable(f"cannot use {self.address.location}: {cause}")

    def _connect(self, options: Keywords) -> PGconn:
        seconds = float(options.pop("connect_timeout", 0))
        seconds = seconds if seconds > 0 else PATIENCE  # To libpq, zero means no limit.
        attempts = sorted(conninfo_attempts(options), key=lambda a: _host(a) in self._silent)
        seeks_primary = len(attempts) > 1 and options.get("target_session_attrs") == "any"
        if seeks_primary:
            attempts = [attempt | {"target_session_attrs": "read-write"} for attempt in attempts]
        causes = []
        for attempt in attempts:
            try:
                return _attempt(make_conninfo("", **attempt), seconds)
            except TimeoutError:
                self._silent.add(_host(attempt))
                causes.append(f"no answer in {seconds:g} s; check the host and the port")
            except ConnectionError as error:
                causes.append(str(error))
                if seeks_primary and _READ_ONLY in str(error):  # As a last resort, it can be read.
                    attempts.append(attempt | {"target_session_attrs": "any"})
        raise psycopg.OperationalError(*causes)


def wait(connection: PGconn, events: int, deadline: float) -> bool:
    """Whether its socket became ready in time."""
    socket, seconds = connection.socket, max(deadline - time.monotonic(), 0)
    if not hasattr(select, "poll"):  # As on Windows.
        readable, writable = ([socket] if events & each else [] for each in (READ, WRITE))
        return any(select.select(readable, writable, [socket], seconds))
    poller = select.poll()
    poller.register(socket, events)
    return bool(poller.poll(seconds * 1_000))


def _complete(address: Address) -> Keywords:
    """The URL's options, and those that depend on what libpq would add to them."""
    # libpq gathers its options before it checks them, so with a wrong one it connects to nothing.
    probe = make_conninfo("", **address.options | {"gssencmode": "?"})
    unopened = pq.PGconn.connect_start(probe.encode())
    found = {each.keyword.decode(): each.val.decode() for each in unopened.info if each.val}
    unopened.finish()
    found.pop("gssencmode", None)
    options = found | address.options | {"client_encoding": "UTF8"}
    options["sslmode"] = stronger_tls(options.get("sslmode", "prefer"), address.least_tls)
    for name, value in address.settings.items():
        escaped = re.sub(r"[\s\\]", r"\\\g<0>", value)
        options["options"] = f"{options.get('options', '')} -c {name}={escaped}".lstrip()
    if (options.get("sslrootcert"), options["sslmode"]) == ("system", "verify-full"):
        # The OpenSSL in psycopg's wheel looks where it was built. Python's knows this machine.
        bundle = None if "SSL_CERT_DIR" in os.environ else ssl.get_default_verify_paths().cafile
        options["sslrootcert"] = bundle or "system"
    return options


def _attempt(conninfo: str, seconds: float) -> PGconn:
    deadline = time.monotonic() + seconds
    connection = pq.PGconn.connect_start(conninfo.encode())
    try:
        status: int = pq.PollingStatus.WRITING
        while status != pq.PollingStatus.OK:
            if connection.status == pq.ConnStatus.BAD or status == pq.PollingStatus.FAILED:
                raise ConnectionError(connection.error_message.decode(errors="replace"))
            events = READ if status == pq.PollingStatus.READING else WRITE
            if not wait(connection, events, deadline):
                raise TimeoutError
            status = connection.connect_poll()
        connection.nonblocking = 1
    except BaseException:
        connection.finish()
        raise
    return connection


def _host(attempt: Mapping[str, Any]) -> tuple[object, ...]:
    return attempt.get("host"), attempt.get("hostaddr"), attempt.get("port")


def _explain(message: str) -> str:
    cause = _PREAMBLE.sub("", message).partition("\n")[0]
    remedies = (remedy for sign, remedy in _REMEDIES.items() if re.search(sign, cause))
    return next(remedies, "{}").format(cause)
