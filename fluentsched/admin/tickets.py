"""A form that is sent twice acts once. Each drawing of a view gives its forms a new ticket."""

import asyncio
import secrets
import threading
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")

_REMEMBERED = 1_000


def new_ticket() -> str:
    return secrets.token_urlsafe(9)


class Tickets(Generic[T]):
    """The latest answers of this process. Requests may come on any thread's loop."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, Future[T]] = {}
        self._lock = threading.Lock()

    async def once(self, ticket: Hashable, act: Callable[[], Awaitable[T]]) -> T:
        """What `act` returned the first time, waiting for that if need be."""
        mine = Future[T]()
        mine.set_running_or_notify_cancel()  # So that a second sender who leaves cannot cancel it.
        with self._lock:
            answer = self._answers.setdefault(ticket, mine)
            if len(self._answers) > _REMEMBERED:
                del self._answers[next(iter(self._answers))]
        if answer is mine:
            try:
                mine.set_result(await act())
            except BaseException as error:
                mine.set_exception(error)
                with self._lock:  # It may be sent again once the cause has passed.
                    self._answers.pop(ticket, None)
                raise
        return await asyncio.wrap_future(answer)
