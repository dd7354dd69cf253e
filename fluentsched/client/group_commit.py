"""Group commit: requests that arrive while a commit is in flight share the next one."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from fluentsched.errors import StoreError
from fluentsched.runtime.threads import Reply, Threads, deliver, may_work_in_place
from fluentsched.stores.store import PATIENCE, Blocked, Contended, Unavailable

BatchWrite = Callable[[list[Any]], Sequence[Any]]
"""Writes a list of items in one transaction, and returns a result for each."""

LARGEST_BATCH = 1_000
_CONTENDED_PAUSE = 0.002


class _Request(NamedTuple):
    verb: BatchWrite
    key: str
    item: Any
    reply: Reply[Any]
    deadline: float


class _HeldBack:
    """The requests that met a lock in one pass, and those that must not overtake them."""

    def __init__(self) -> None:
        self.requests: list[_Request] = []
        self.verbs: set[BatchWrite] = set()
        self._keys: set[str] = set()

    def add(self, request: _Request) -> None:
        self.requests.append(request)
        self._keys.add(request.key)

    def sift(self, batch: list[_Request]) -> list[_Request]:
        """Keep those that must wait, and return the others."""
        if not self.requests:
            return batch
        free = []
        for request in batch:
            if request.key in self._keys or request.verb in self.verbs:
                self.add(request)
            else:
                free.append(request)
        return free


class GroupCommit:
    """Runs writes one batch at a time, keeping the order of each key's requests.

    They run on its thread, except that a blocking caller who finds it idle writes for itself.
    """

    def __init__(self) -> None:
        self._thread = Threads("writer", most=1)
        self._lock = threading.Lock()
        self._in_place = threading.Lock()
        self._queue: deque[_Request] = deque()
        self._draining = False
        self._outage: StoreError | None = None

    def submit(self, verb: BatchWrite, key: str, item: Any) -> Reply[Any]:
        reply: Reply[Any] = Reply()
        request = _Request(verb, key, item, reply, time.monotonic() + PATIENCE)
        if may_work_in_place() and self._write_in_place(request):
            return reply
        with self._lock:
            self._queue.append(request)
            self._wake()
        return reply

    async def flushed(self) -> None:
        """Return once what was submitted before has had its turn."""
        if self._is_busy:
            with suppress(StoreError):
                await self.submit(lambda nothing: nothing, "", None)

    def _write_in_place(self, request: _Request) -> bool:
        """Write on the caller's thread if the writer is idle, and return whether it was.

        Those who come meanwhile wake the thread themselves, so a Ctrl-C here strands none of them.
        """
        if self._is_busy:
            return False
        with self._in_place:
            with self._lock:
                if self._queue or self._draining:
                    return False
            held = _HeldBack()
            self._commit([request], held)
            if held.requests:
                with self._lock:
                    self._queue.extendleft(held.requests)
                    self._wake()
        return True

    @property
    def _is_busy(self) -> bool:
        return self._in_place.locked() or self._draining

    def _wake(self) -> None:
        if not self._draining:
            self._thread.start(self._drain)
            self._draining = True

    def _drain(self) -> None:
        with self._in_place:  # Waits for a caller who is writing for itself.
            held = _HeldBack()
        while requests := self._take(held.requests):
            held = _HeldBack()
            self._write(_batches(requests), held)
            if held.requests and not self._queue:
                time.sleep(_CONTENDED_PAUSE)

    def _take(self, held_back: list[_Request]) -> list[_Request]:
        with self._lock:
            count = min(len(self._queue), LARGEST_BATCH)
            requests = held_back + [self._queue.popleft() for _ in range(count)]
            self._draining = bool(requests)
        return requests

    def _write(self, batches: Iterable[list[_Request]], held: _HeldBack) -> None:
        for batch in batches:
            if free := held.sift(batch):
                self._commit(free, held)

    def _commit(self, batch: list[_Request], held: _HeldBack) -> None:
        if self._outage and batch[-1].deadline < time.monotonic():
            # Those who queued through a whole fault must not each sit through it again.
            _refuse(batch, self._outage)
            return
        try:
            results = batch[0].verb([request.item for request in batch])
        except Blocked as error:
            now = time.monotonic()
            _refuse([request for request in batch if request.deadline <= now], error)
            held.verbs.add(batch[0].verb)
            for request in batch:
                if request.deadline > now:
                    held.add(request)
        except Exception as error:
            self._recover(batch, error, held)
        else:
            self._outage = None
            deliver(zip([request.reply for request in batch], results, strict=True))

    def _recover(self, batch: list[_Request], error: Exception, held: _HeldBack) -> None:
        # A commit whose fate is unknown is never replayed.
        if isinstance(error, StoreError) and not error.maybe_stored:
            contended = isinstance(error, Contended)
            in_time = time.monotonic() < batch[0].deadline
            self._outage = None if contended else StoreError(str(error))
            if len(batch) > 1 and (in_time or contended) and not isinstance(error, Unavailable):
                # Halving finds the request at fault, so one caller's trouble stays its own.
                half = len(batch) // 2
                self._write((batch[:half], batch[half:]), held)
                return
            if contended and in_time:
                # With a verb of its own, it will not spoil the batch of those who come later.
                held.add(batch[0]._replace(verb=partial(batch[0].verb)))
                return
        _refuse(batch, error)


def _refuse(requests: list[_Request], error: Exception) -> None:
    deliver((request.reply, with_fate(error)) for request in requests)


def _batches(requests: list[_Request]) -> Iterator[list[_Request]]:
    """Group by verb. A key's second request goes in a later batch than its first, and one with
    no key after all before it.
    """
    if len(requests) == 1:
        yield requests
        return
    rounds: list[dict[BatchWrite, list[_Request]]] = []
    seen: dict[str, int] = {}
    for request in requests:
        turn = seen[request.key] = seen.get(request.key, -1) + 1 if request.key else len(rounds)
        if turn == len(rounds):
            rounds.append({})
        rounds[turn].setdefault(request.verb, []).append(request)
    for by_verb in rounds:
        for group in by_verb.values():
            for start in range(0, len(group), LARGEST_BATCH):
                yield group[start : start + LARGEST_BATCH]


def with_fate(error: Exception) -> Exception:
    """A write's failure, saying whether it may have been stored."""
    if not isinstance(error, StoreError):
        return error
    fate = "the change may have been stored" if error.maybe_stored else "nothing was stored"
    told = StoreError(f"{error}; {fate}", maybe_stored=error.maybe_stored)
    told.__cause__ = error.__cause__
    return told
