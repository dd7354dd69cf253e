"""The project's scheduler, made from its settings."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from inspect import signature
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import Error, close_old_connections, connections, reset_queries

from fluentsched import Run, Scheduler
from fluentsched.django import database
from fluentsched.django.database import is_testing

# Each run may hold a connection, and PostgreSQL allows 100 unless it is told otherwise.
_CONCURRENCY = 20


def _options() -> dict[str, Any]:
    given = getattr(settings, "FLUENTSCHED", {})
    known = signature(Scheduler).parameters
    if not isinstance(given, dict) or not given.keys() <= known.keys():
        names = list(given) if isinstance(given, dict) else type(given).__name__
        raise ImproperlyConfigured(
            f"FLUENTSCHED must be a dict of any of {', '.join(known)}; got {names}"
        )
    defaults = {
        "timezone": settings.TIME_ZONE,
        "concurrency": _CONCURRENCY,
        "connection": database.open_transaction,
    }
    return defaults | given | {"url": database.store_url}


def _like_a_request(run: Run) -> object:
    """Look after the ORM's connections around a run, as Django does around a request."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return nullcontext() if _is_a_tests_thread() else _in_this_thread()
    return _in_a_thread_of_its_own()


def _is_a_tests_thread() -> bool:
    """Its connection holds the test's rows, so Django's test client leaves it open too."""
    if is_testing() and threading.current_thread() is threading.main_thread():
        return True
    return any(each.in_atomic_block for each in connections.all(initialized_only=True))


class _Leftovers:
    """The connections that `CONN_MAX_AGE` keeps open. Python drops this as their thread ends.

    Django leaves them to the garbage collector, which may not come before the server is full.
    """

    def __init__(self) -> None:
        self.connections: set[Any] = set()

    def __del__(self) -> None:
        for connection in self.connections:
            with suppress(Error):  # Django refuses another thread, as in a forked child.
                connection.close()


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.leftovers = _Leftovers()


_this_thread = _PerThread()


@contextmanager
def _in_this_thread() -> Iterator[None]:
    reset_queries()
    close_old_connections()
    try:
        yield
    finally:
        _this_thread.leftovers.connections.update(connections.all(initialized_only=True))
        close_old_connections()


@asynccontextmanager
async def _in_a_thread_of_its_own() -> AsyncIterator[None]:
    """An async handler's queries share a thread that ends with the run, as under ASGI."""
    async with ThreadSensitiveContext():
        try:
            yield
        finally:
            await sync_to_async(_close_idle_connections)()


def _close_idle_connections() -> None:
    for connection in connections.all(initialized_only=True):
        if not connection.in_atomic_block:
            connection.close()


scheduler = Scheduler(**_options())
scheduler.around(_like_a_request)
