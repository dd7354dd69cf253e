"""All who wait for runs or firings to end. They share one listener, and each look."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from fluentsched.errors import StoreError
from fluentsched.runtime.threads import Reply, Threads, deliver
from fluentsched.stores.store import Store

SAFETY_NET_SECONDS = 5.0
"""Hints get lost, so everything is looked at this often."""

_GATHER_SECONDS = 0.005
_LONGEST_REST_SECONDS = 0.5
_REST_PER_LOOK = 4
"""A look is followed by a rest so many times as long, which bounds the cost of a busy store."""

Check = Callable[[Store, Collection[tuple[str, Any]]], Collection[tuple[str, Any]]]
"""It is given keys, each with what is awaited there, and returns those that have come."""


class _Waiter(NamedTuple):
    key: str
    awaited: Any
    check: Check
    deadline: float


class Waiters:
    """Its two threads, one to listen and one to look, work only while somebody waits."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._threads = Threads("waiters", most=2)
        self._changed = threading.Condition()
        self._waiters: dict[Reply[bool], _Waiter] = {}
        self._awaited: Counter[str] = Counter()
        self._hinted: set[str] = set()
        self._is_deserted = threading.Event()
        self._is_looking = self._is_listening = False

    async def until(self, check: Check, key: str, awaited: object, deadline: float) -> bool:
        """Return whether the check passed by the deadline, which is on the monotonic clock."""
        reply: Reply[bool] = Reply()
        try:
            with self._changed:
                self._waiters[reply] = _Waiter(key, awaited, check, deadline)
                self._awaited[key] += 1
                self._is_deserted.clear()
                if not self._is_looking:
                    self._threads.start(self._look)
                    self._is_looking = True
                if not self._is_listening:
                    self._threads.start(self._listen)
                    self._is_listening = True
            self.hint([key])  # It may have ended since the caller looked.
            return await reply
        finally:
            self._dismiss([reply])

    def hint(self, keys: Iterable[str] | None) -> None:
        """Say, from any thread, that these timers' firings may have ended, or with None any."""
        if self._waiters:
            with self._changed:
                awaited = self._awaited
                self._hinted.update(awaited if keys is None else filter(awaited.get, keys))
                if self._hinted:
                    self._changed.notify()

    def _dismiss(self, replies: Iterable[Reply[bool]]) -> None:
        with self._changed:
            for reply in replies:
                if waiter := self._waiters.pop(reply, None):
                    self._awaited[waiter.key] -= 1
                    if not self._awaited[waiter.key]:
                        del self._awaited[waiter.key]
            if not self._waiters:
                self._is_deserted.set()
                self._changed.notify()

    def _listen(self) -> None:
        while True:
            self._store.watch_endings(self.hint, self._is_deserted)
            with self._changed:
                if not self._waiters:
                    self._is_listening = False
                    return

    def _look(self) -> None:
        net_at = time.monotonic() + SAFETY_NET_SECONDS
        while (waiters := self._worth_a_look(net_at)) is not None:
            if (now := time.monotonic()) >= net_at:
                net_at = now + SAFETY_NET_SECONDS
            come = self._check(waiters.values())
            answers = {
                reply: each[:3] in come
                for reply, each in waiters.items()
                if each[:3] in come or each.deadline <= now
            }
            self._dismiss(answers)
            deliver(answers.items())
            took = time.monotonic() - now
            time.sleep(min(max(_REST_PER_LOOK * took, _GATHER_SECONDS), _LONGEST_REST_SECONDS))

    def _check(self, waiters: Iterable[_Waiter]) -> set[tuple[str, Any, Check]]:
        by_check = defaultdict(set)
        for each in waiters:
            by_check[each.check].add(each[:2])
        with suppress(StoreError):  # A wait outlasts an outage.
            return {(*it, check) for check, of in by_check.items() for it in check(self._store, of)}
        return set()

    def _worth_a_look(self, net_at: float) -> dict[Reply[bool], _Waiter] | None:
        """Block until there are some and return them, or return None once nobody waits."""
        with self._changed:
            while self._waiters:
                now, hinted, self._hinted = time.monotonic(), self._hinted, set()
                if due := {
                    reply: each
                    for reply, each in self._waiters.items()
                    if each.key in hinted or min(each.deadline, net_at) <= now
                }:
                    return due
                deadline = min(each.deadline for each in self._waiters.values())
                self._changed.wait(min(deadline, net_at) - now)
            self._is_looking = False
            return None
