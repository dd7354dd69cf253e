"""A worker's lease. It is renewed on a thread that does nothing else, so nothing can delay it."""

import json
import threading
import time
from collections import deque
from functools import partial

from fluentsched.client.store_client import StoreClient
from fluentsched.handlers.declarations import fingerprint
from fluentsched.handlers.registry import Registry
from fluentsched.runtime.clock import DAY, SECOND
from fluentsched.stores import hooks, workers
from fluentsched.stores.rows import Heartbeat

_LONGEST_RETRY_SECONDS = 0.5


class Lease:
    def __init__(self, worker: str, client: StoreClient, registry: Registry, length: int) -> None:
        self.interval = length / SECOND / 3
        self.void_tokens: deque[str] = deque(maxlen=256)
        self.wake = threading.Event()
        """Set it, from any thread, for a renewal now."""
        self._worker = worker
        self._client = client
        self._store = client.store
        self._registry = registry
        self._length = length
        self._renewed = self._steady_since = 0.0
        self._upheld: tuple[hooks.Hooks, int] = {}, 0
        self._next_round = time.monotonic() + self.interval

    @property
    def is_steady(self) -> bool:
        """Whether we have been in touch with the store for long enough to judge other workers.

        What kept us from it may have kept them too, so they get the time to renew first.
        """
        is_in_touch = time.time() - self._renewed < 2 * self.interval
        return is_in_touch and self._renewed - self._steady_since >= self.interval * 0.9

    def renew(self) -> set[tuple[int, str]]:
        """Renew it, and return the id and token of each claim that the worker holds."""
        handlers = json.dumps(list(self._registry.by_name))
        declared = {key: fingerprint(each.row) for key, each in self._registry.declarations.items()}
        beat = Heartbeat(self._worker, self._length, handlers, json.dumps(declared))
        try:
            self._client.state_history()
            self._uphold_hooks()
            held = [
                claim._replace(token=claim.token.removeprefix(workers.REVOKED))
                for claim in self._store.heartbeat(beat)
            ]
            if void := [claim for claim in held if claim.token in self.void_tokens]:
                verb = partial(workers.hand_back, self._store.sql, void, self._client.now())
                self._store.perform("worker", verb)
        except Exception:
            self._renewed = 0.0
            self._next_round = time.monotonic() + min(self.interval / 4, _LONGEST_RETRY_SECONDS)
            raise
        now = time.time()  # Unlike the monotonic clock, this one shows that the machine slept.
        if not 0 <= now - self._renewed < 2 * self.interval:
            self._steady_since = now
        self._renewed = now
        return {(claim.id, claim.token) for claim in held}

    def _uphold_hooks(self) -> None:
        """Tell the store of them when they change, and once a day."""
        ours, now = self._registry.hooks, self._store.now()
        if ours and self._upheld != (ours, now // DAY):
            self._store.perform("many", partial(hooks.uphold, ours, now))
            self._upheld = ours, now // DAY

    def void(self, token: str) -> None:
        """Give up whatever was claimed under this token."""
        self.void_tokens.append(token)
        self.wake.set()

    def rest(self, at_most: float = float("inf")) -> bool:
        """Sleep, and say whether it is now time to renew."""
        left = self._next_round - time.monotonic()
        is_woken = self.wake.wait(min(left, at_most))
        self.wake.clear()
        return is_woken or left <= at_most

    def begin_round(self) -> bool:
        """Return whether this renewal is a regular one, rather than one that was asked for."""
        is_regular = time.monotonic() >= self._next_round
        if is_regular:
            self._next_round = time.monotonic() + self.interval
        return is_regular
