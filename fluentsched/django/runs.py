"""Looking after the ORM's connections around a run, as Django does around a request."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import close_old_connections, connections, reset_queries

from fluentsched import Run
from fluentsched.django.database import is_testing


def like_a_request(run: Run) -> object:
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


@contextmanager
def _in_this_thread() -> Iterator[None]:
    reset_queries()
    close_old_connections()
    try:
        yield
    finally:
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
