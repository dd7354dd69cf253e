"""The chores that follow a renewal of the lease: reaping, pruning and reviewing declarations.

They have threads of their own, as they can be slow, or wait for a lock that a frozen worker holds.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from fluentsched.client.store_client import StoreClient
from fluentsched.runtime.threads import Threads
from fluentsched.worker.lease import Lease
from fluentsched.worker.outage import Outage
from fluentsched.worker.pruner import prune
from fluentsched.worker.reaper import reap


class Request(NamedTuple):
    """For a review of declarations."""

    done: Future[None]
    may_overrule: bool


class Upkeep:
    def __init__(
        self,
        client: StoreClient,
        lease: Lease,
        history: int,
        review: Callable[[bool], None],
        on_reaped: Callable[[], None],
        outage: Outage,
    ) -> None:
        self._client = client
        self._lease = lease
        self._history = history
        self._review = review
        self._on_reaped = on_reaped
        self._outage = outage
        self._requests: deque[Request] = deque()
        self._tidier = Threads("upkeep", most=1)
        self._reviewer = Threads("review", most=1)
        self._closed = threading.Event()

    @property
    def is_busy(self) -> bool:
        return self._tidier.is_busy or self._reviewer.is_busy

    def request(self, *, may_overrule: bool = False) -> Future[None]:
        """Ask, from any thread, for a round now. The future says when it is over, even in vain."""
        done: Future[None] = Future()
        self._requests.append(Request(done, may_overrule))
        self._lease.wake.set()
        if self._closed.is_set():
            self.close()
        return done

    def take_requests(self) -> list[Request]:
        """Before a renewal, so that it tells the store of the handlers that they were made for."""
        taken = []
        with suppress(IndexError):
            while True:
                taken.append(self._requests.popleft())
        return taken

    def follow_renewal(self, requests: list[Request], *, is_regular: bool) -> None:
        if self._closed.is_set():
            answer(requests)
            return
        if is_regular and not self._tidier.is_busy:
            self._tidier.start(self._tidy)
        if requests or not self._reviewer.is_busy:
            # A round that a decorator asked for may see its function half decorated.
            is_timely = is_regular and self._lease.is_steady
            self._reviewer.start(lambda: self._answer(requests, is_timely))

    def close(self) -> None:
        """Begin no more chores: the worker is leaving."""
        self._closed.set()
        answer(self.take_requests())

    def _tidy(self) -> None:
        with self._outage.watching("upkeep", "could not tidy the store, and will try again"):
            self._reap()
            deadline = time.monotonic() + self._lease.interval * 0.8
            prune(self._client, self._history, deadline, self._closed)

    def _answer(self, requests: list[Request], is_timely: bool) -> None:
        with self._outage.watching("review", "could not store declarations, and will try again"):
            if requests:
                self._reap()
            self._review(is_timely or any(request.may_overrule for request in requests))
        answer(requests)

    def _reap(self) -> None:
        if self._lease.is_steady and reap(self._client):
            self._on_reaped()


def answer(requests: list[Request]) -> None:
    for request in requests:
        request.done.set_result(None)
