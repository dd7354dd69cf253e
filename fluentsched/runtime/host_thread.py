"""A test's own thread, lent to a worker for its plain handlers."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue

from fluentsched.errors import ChainError


class HostThread:
    """The worker takes turns only while this thread has nothing to do but wait for it.

    So it never claims a timer from the middle of the test's transaction, or of a plain handler's.
    """

    def __init__(self) -> None:
        self.turnstile = threading.Lock()
        """Held by this thread while it runs the test or a handler, and by the worker for a turn."""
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
