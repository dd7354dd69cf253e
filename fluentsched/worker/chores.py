"""What a worker does beside its runs, after each renewal of its lease.

Each chore has a thread, as it can be slow, or wait for a lock that a frozen worker holds.
"""

import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from fluentsched.client.store_client import StoreClient
from fluentsched.runtime.clock import DAY
from fluentsched.runtime.log import log
from fluentsched.runtime.threads import Threads
from fluentsched.stores import history, hooks, rate_limits, workers
from fluentsched.worker.outage import Outage

USUAL_HISTORY = 7 * DAY
MAX_HISTORY_ROWS = 1_000_000
"""These two hold until a scheduler states how long history is kept."""

_PAUSE_SECONDS = 0.005


class Chore:
    """A job that runs on request, one round at a time. Requests that wait share a round."""

    def __init__(self, name: str, trouble: str, work: Callable[[], object], outage: Outage) -> None:
        self._name = name
        self._trouble = f"could not {trouble}, and will try again"
        self._work = work
        self._outage = outage
        self._thread = Threads(name, most=1)
        self._lock = threading.Lock()
        self._waiting: Future[None] | None = None
        self.closed = threading.Event()
        """Once it is set, no round begins."""

    @property
    def is_busy(self) -> bool:
        return self._thread.is_busy

    def request(self) -> Future[None]:
        """Ask, from any thread, for a round. The future says when it is over, even in vain."""
        with self._lock:
            if (waiting := self._waiting) is None:
                waiting = self._waiting = Future()
                self._thread.start(partial(self._round, waiting))
            return waiting

    def _round(self, done: Future[None]) -> None:
        with self._lock:
            self._waiting = None
        if not self.closed.is_set():
            with self._outage.watching(self._name, self._trouble):
                self._work()
        done.set_result(None)


class ReviewRequest(NamedTuple):
    done: Future[None]
    may_overrule: bool


class ReviewRequests:
    """A review waits for the next renewal, which tells the store of the handlers that it is for."""

    def __init__(self, wake: threading.Event) -> None:
        self._wake = wake
        self._requests: deque[ReviewRequest] = deque()
        self._is_closed = False

    def add(self, *, may_overrule: bool = False) -> Future[None]:
        """Ask from any thread. The future says when the review is over, even in vain."""
        done: Future[None] = Future()
        self._requests.append(ReviewRequest(done, may_overrule))
        self._wake.set()
        if self._is_closed:
            self.close()
        return done

    def take(self) -> list[ReviewRequest]:
        taken = []
        with suppress(IndexError):
            while True:
                taken.append(self._requests.popleft())
        return taken

    def close(self) -> None:
        self._is_closed = True
        answer(self.take())


def answer(requests: list[ReviewRequest]) -> None:
    for request in requests:
        request.done.set_result(None)


def reap(client: StoreClient) -> None:
    """Free the runs of dead workers."""
    store = client.store
    if lost := store.perform("worker", partial(workers.reap, store.sql, client.now, store.now())):
        what = "run lost its" if lost == 1 else "runs lost their"
        log.warning("%d %s worker and will run again", lost, what)
        client.announce(None)


def prune(client: StoreClient, stop: threading.Event, seconds: float = math.inf) -> None:
    """Delete old history, permits and hooks, a step at a time so that other writes get a turn."""
    store, now, deadline = client.store, client.now, time.monotonic() + seconds
    long_ago = store.now() - hooks.KEPT_FOR
    if store.fetch(hooks.STALE, {"before": long_ago}):
        store.perform("many", partial(hooks.forget, long_ago))
    stated = history.kept_for(store)
    limits = (USUAL_HISTORY, MAX_HISTORY_ROWS) if stated is None else (stated, sys.maxsize)
    while store.sweep(now(), *limits) | rate_limits.prune(store, now()):
        if time.monotonic() > deadline or stop.wait(_PAUSE_SECONDS):
            return
