"""Threads take blocking work off the event loop, and replies bring its results back."""

import asyncio
import select
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from types import BuiltinFunctionType
from typing import Any, Generic, TypeVar

from fluentsched.errors import ChainError
from fluentsched.runtime.signals import may_run_a_handler

T = TypeVar("T")

_IDLE_SECONDS = 5.0


class _Mode(threading.local):
    blocking = False


_mode = _Mode()


def is_blocking() -> bool:
    """Return whether the caller runs under `run_blocking`."""
    return _mode.blocking


def may_work_in_place() -> bool:
    """Return whether a caller that would only wait for a thread may do that thread's job.

    A signal's handler that called us in the midst of the job would wait for it for ever. A greenlet
    that did the job would never let others gather behind it or, if only its waits are patched,
    would give way to one that blocks their common thread until the job is done.
    """
    if not _mode.blocking:
        return False
    patchable: list[object] = [threading.get_ident, time.sleep, select.select]
    return set(map(type, patchable)) == {BuiltinFunctionType} and not may_run_a_handler()


class _Latch(Generic[T]):
    """One blocked thread waits on this, at a tenth of the cost of a standard future."""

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
    """Another thread will give this result. Awaiting it blocks under `run_blocking`."""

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
    """These threads come and go with the work. They are daemons: none keeps a process alive."""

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
        """Have a function run, and return a future that many may `follow`."""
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


class _Waiters:
    def __init__(self) -> None:
        self.waiting: deque[tuple[list[Future[None]], asyncio.Future[None]]] = deque()
        self.members = 0
        """It counts the tasks that wait, and those that were let go and have not run yet."""

    def advance(self) -> None:
        """Release all who are ready in one pass of the loop. A lock would release one a pass."""
        while self.waiting and all(future.done() for future in self.waiting[0][0]):
            _, turn = self.waiting.popleft()
            if not turn.cancelled():
                turn.set_result(None)


class ArrivalOrder:
    """Tasks wait here for other threads, and are not overtaken by one with less to wait for."""

    def __init__(self) -> None:
        self.by_loop: dict[asyncio.AbstractEventLoop, _Waiters] = {}

    async def wait(self, futures: list[Future[None]]) -> None:
        """Wait until the futures are done, and all who came earlier have gone on."""
        if not is_blocking() and (futures or asyncio.get_running_loop() in self.by_loop):
            await self._take_turn(futures)
        for future in futures:
            future.result()

    async def _take_turn(self, futures: list[Future[None]]) -> None:
        loop = asyncio.get_running_loop()
        waiters = self.by_loop.setdefault(loop, _Waiters())
        turn = loop.create_future()
        waiters.waiting.append((futures, turn))
        waiters.members += 1
        loop.call_soon(waiters.advance)
        for future in futures:
            future.add_done_callback(lambda _: call_on(loop, waiters.advance))
        try:
            await turn
        finally:
            waiters.members -= 1
            if not waiters.members:
                del self.by_loop[loop]


class HostThread:
    """A test lends its own thread to a worker, which runs its plain handlers there.

    The worker takes turns only while this thread has nothing to do but wait for it. So it never
    claims a timer from the middle of the test's transaction, or of a plain handler's.
    """

    def __init__(self) -> None:
        self.turnstile = threading.Lock()
        """This thread holds it to run the test or a handler, and the worker to take a turn."""
        self.turnstile.acquire()
        self.is_serving = self.is_dismissed = False
        self._thread = threading.current_thread()
        self._jobs: SimpleQueue[Callable[[], object] | None] = SimpleQueue()

    @property
    def is_current(self) -> bool:
        return self._thread is threading.current_thread()

    def start(self, job: Callable[[], object]) -> None:
        """Have a job done, from any thread. It must not raise."""
        self._jobs.put(job)

    def serve(self, begin: Callable[[], Future[None]]) -> None:
        """Do the worker's jobs until the future is done, and raise what it holds."""
        if self.is_serving or not self.is_current:
            raise ChainError(
                "only the test can move this clock, in the thread that began `with override`"
            )
        self.is_serving = True
        try:
            future = begin()
            future.add_done_callback(lambda _: self._jobs.put(None))
            while not future.done():
                if job := self._next_job():
                    job()
            future.result()
        finally:
            self.is_serving = False

    def dismiss(self) -> None:
        """Let the worker take its last turns."""
        self.is_dismissed = True
        self.turnstile.release()

    def _next_job(self) -> Callable[[], object] | None:
        self.turnstile.release()
        try:
            return self._jobs.get()
        finally:
            self.turnstile.acquire()
