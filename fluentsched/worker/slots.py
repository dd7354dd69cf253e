"""Sharing a worker's concurrency among its handlers."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import count
from math import isqrt

from fluentsched.handlers.registry import Handler
from fluentsched.stores.rows import SUSPECT_DEATHS, Claim, Want


class Slots:
    def __init__(self, concurrency: int) -> None:
        self.free = concurrency
        self.has_suspect = False
        self._most_kept = isqrt(concurrency)
        self._busy: Counter[str] = Counter()
        self._last_turn: dict[str, int] = {}
        self._turns = count(1)

    @property
    def is_busy(self) -> bool:
        return self._busy.total() > 0

    def take(self, claim: Claim) -> None:
        self.free -= 1
        self._busy[claim.handler] += 1
        self._last_turn[claim.handler] = next(self._turns)
        self.has_suspect |= claim.deaths >= SUSPECT_DEATHS

    def release(self, claim: Claim) -> None:
        self.free += 1
        self._busy[claim.handler] -= 1
        self.has_suspect &= claim.deaths < SUSPECT_DEATHS

    def share(self, due: Iterable[str], handlers: Mapping[str, Handler]) -> list[Want]:
        """Divide the free slots among the handlers that have work, the least busy first.

        A few slots are only ever given to a handler with nothing running, and no handler among
        several holds more than nine times what it leaves free. So a backlog of slow runs cannot
        fill the worker and make the next handler wait for one of them to end.
        """
        busy = self._busy
        waiting = sorted(due, key=lambda name: (busy[name], self._last_turn.get(name, 0)))
        rooms = dict.fromkeys([name for name in waiting if not busy[name]][: self.free], 1)
        idle = sum(not busy[name] for name in handlers) - len(rooms)
        left = self.free - len(rooms) - min(idle, self._most_kept)
        for place, name in enumerate(waiting):
            portion = -(-left // (len(waiting) - place))
            held = busy[name] + rooms.get(name, 0)
            if len(handlers) > 1:
                portion = min(portion, -(-(9 * left - held) // 10))
            if (limit := handlers[name].limits.concurrency) is not None:
                portion = min(portion, limit - held)
            if portion > 0:
                rooms[name] = rooms.get(name, 0) + portion
                left -= portion
        return [Want(name, room, handlers[name].limits.concurrency) for name, room in rooms.items()]
