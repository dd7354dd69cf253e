"""How blocking work leaves the event loop, and how its result comes back."""

import asyncio
import select
import threading
import time
from collections.abc import Callable, Coroutine, Generator, Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from types import BuiltinFunctionType
from typing import Any, Generic, TypeVar

from fluentsched.runtime.signals import may_run_a_handler

T = TypeVar("T")

_IDLE_SECONDS = 5.0


class _Mode(threading.local):
    blocking = False


_mode = _Mode()


def is_blocking() -> bool:
    """Whether the caller runs under `run_blocking`."""
    return _mode.blocking


def may_work_in_place() -> bool:
    """Whether a caller that would only wait for a thread may as well do that thread's job.

    A signal's handler that called us in the midst of the job would wait for it for ever. A greenlet
    that did the job would never let others gather behind it or, if only its waits are patched,
    would give way to one that blocks their common thread until the job is done.
    """
    if not _mode.blocking:
        return False
    patchable: list[object] = [threading.get_ident, time.sleep, select.select]
    return set(map(type, patchable)) == {BuiltinFunctionType} and not may_run_a_handler()


class _Latch(Generic[T]):
    """A future for one blocked thread, at a tenth of the cost of the standard one."""

    __slots__ = ("_outcome", "_unset")

    def __init__(self) -> None:
        self._unset = threading.Lock()
        self._unset.acquire()

    def set(self, outcome: T | BaseException) -> None:
        if not hasattr(self, "_outcome"):
            self._outcome = outcome
            self._unset.release()

    def __await__(self) -> Generator[Any, None, T]:
        with self._unset:
            if isinstance(self._outcome, BaseException):
                raise self._outcome
            return self._outcome
        yield


class Reply(Generic[T]):
    """A result that another thread will give. Awaiting it blocks under `run_blocking`."""

    __slots__ = ("future",)

    def __init__(self) -> None:
        self.future: asyncio.Future[T] | _Latch[T] = (
            _Latch() if _mode.blocking else asyncio.get_running_loop().create_future()
        )

    def __await__(self) -> Generator[Any, None, T]:
        return self.future.__await__()

    def give(self, result: T | Exception) -> None:
        deliver([(self, result)])


def deliver(results: Iterable[tuple[Reply[Any], Any]]) -> None:
    """Give replies their results, or exceptions to raise, waking each event loop once."""
    by_loop: dict[asyncio.AbstractEventLoop, list[tuple[asyncio.Future[Any], Any]]] = {}
    for reply, result in results:
        if isinstance(future := reply.future, _Latch):
            future.set(result)
        else:
            by_loop.setdefault(future.get_loop(), []).append((future, result))
    for loop, futures in by_loop.items():
        call_on(loop, _resolve, futures)


def _resolve(futures: list[tuple[asyncio.Future[Any], Any]]) -> None:
    for future, result in futures:
        if future.done():
            continue  # Its caller was cancelled.
        if isinstance(result, BaseException):
            future.set_exception(result)
        else:
            future.set_result(result)


def follow(future: Future[None]) -> Reply[None]:
    """Await a shared future from any loop. Being cancelled leaves it alone."""
    reply: Reply[None] = Reply()
    future.add_done_callback(lambda done: deliver([(reply, done.exception())]))
    return reply


def call_on(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: Any) -> None:
    """Run a callback on a loop from any thread. On a closed loop nobody is left to care."""
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(callback, *args)


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run, in this thread and with no event loop, a coroutine that awaits only replies."""
    outer, _mode.blocking = _mode.blocking, True
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        _mode.blocking = outer
    coroutine.close()
    raise TypeError("this needs an event loop: await it on the scheduler itself")


async def pause(seconds: float) -> None:
    """Sleep in whichever way the caller can."""
    if _mode.blocking:
        threading.Event().wait(seconds)
    else:
        await asyncio.sleep(seconds)


class Threads:
    """Threads that come and go with the work. They are daemons: none keeps a process alive."""

    def __init__(self, name: str, most: int) -> None:
        self._name = f"fluentsched-{name}"
        self._most = most
        self._jobs: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._lock = threading.Lock()
        self._count = self._unfinished = 0

    @property
    def is_busy(self) -> bool:
        return self._unfinished > 0

    def start(self, job: Callable[[], object]) -> None:
        """Have a job done, with no reply. It must not raise."""
        with self._lock:
            if self._count <= self._unfinished and self._count < self._most:
                threading.Thread(target=self._serve, name=self._name, daemon=True).start()
                self._count += 1
            self._unfinished += 1
        self._jobs.put(job)

    def run(self, function: Callable[..., T], *args: Any) -> Reply[T]:
        reply: Reply[T] = Reply()
        self.start(partial(_answer, reply, function, args))
        return reply

    def promise(self, function: Callable[[], None]) -> Future[None]:
        """Like `run`, for a result that many may `follow`."""
        future: Future[None] = Future()

        def keep() -> None:
            try:
                function()
            except Exception as error:
                future.set_exception(error)
            else:
                future.set_result(None)

        self.start(keep)
        return future

    def _serve(self) -> None:
        while job := self._next_job():
            job()
            del job  # An idle thread must not keep its last job's owner alive.
            with self._lock:
                self._unfinished -= 1

    def _next_job(self) -> Callable[[], object] | None:
        while True:
            try:
                return self._jobs.get(timeout=_IDLE_SECONDS)
            except Empty:
                with self._lock:
                    if self._count > self._unfinished:
                        self._count -= 1
                        return None


def _answer(reply: Reply[T], function: Callable[..., T], args: tuple[Any, ...]) -> None:
    try:
        reply.give(function(*args))
    except Exception as error:
        reply.give(error)
