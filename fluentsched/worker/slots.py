"""Sharing a worker's concurrency and memory among its handlers."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import count
from math import isqrt
from operator import attrgetter

from fluentsched.handlers.registry import Handler
from fluentsched.stores.rows import SUSPECT_DEATHS, Claim, Want

_MIB = 1 << 20
_WEIGHT_OF_A_TURN = 4 * _MIB
_MOST_WEIGHT = 32 * _MIB
_SHARED_WEIGHT = 24 * _MIB
"""Past this, only a handler that has no heavy run under way may begin some."""

_handler_of = attrgetter("handler")


class Slots:
    def __init__(self, concurrency: int) -> None:
        self.free = concurrency
        self.has_suspect = False
        self._most_kept = isqrt(concurrency)
        self._busy: Counter[str] = Counter()
        self._weights: Counter[str] = Counter()
        self._weight = 0
        self._last_turn: dict[str, int] = {}
        self._turns = count(1)

    @property
    def is_busy(self) -> bool:
        return bool(self._busy)

    @property
    def allowance(self) -> int:
        """How much in heavy contexts and events the next turn may claim."""
        return min(_WEIGHT_OF_A_TURN, _MOST_WEIGHT - self._weight)

    def note_turn(self, wants: list[Want]) -> None:
        """Even one that starts nothing, as when a rate limit holds all that it claimed."""
        self._last_turn.update((want.handler, next(self._turns)) for want in wants)

    def take(self, claims: list[Claim]) -> None:
        self.free -= len(claims)
        self._busy.update(map(_handler_of, claims))
        for claim in (each for each in claims if each.weight or each.deaths):
            self.has_suspect |= claim.deaths >= SUSPECT_DEATHS
            self._weigh(claim.handler, claim.weight)

    def release(self, claims: list[Claim]) -> None:
        self.free += len(claims)
        self._busy -= Counter(map(_handler_of, claims))
        for claim in (each for each in claims if each.weight or each.deaths):
            self.has_suspect &= claim.deaths < SUSPECT_DEATHS
            self._weigh(claim.handler, -claim.weight)

    def share(self, due: Iterable[str], handlers: Mapping[str, Handler], most: int) -> list[Want]:
        """Divide free slots, up to `most`, among the handlers that have work, least busy first.

        A few slots are only ever given to a handler with nothing running, and no handler among
        several holds more than nine times what it leaves free. So a backlog of slow runs cannot
        fill the worker and make the next handler wait for one of them to end.
        """
        busy = self._busy
        waiting = sorted(due, key=lambda name: (busy[name], self._last_turn.get(name, 0)))
        rooms = dict.fromkeys(
            [name for name in waiting if not busy[name]][: min(self.free, most)], 1
        )
        idle = len(handlers) - sum(name in handlers for name in busy) - len(rooms)
        left = self.free - len(rooms) - min(idle, self._most_kept)
        unshared = most - len(rooms)
        for place, name in enumerate(waiting):
            portion = -(-min(left, unshared) // (len(waiting) - place))
            held = busy[name] + rooms.get(name, 0)
            if len(handlers) > 1:
                portion = min(portion, -(-(9 * left - held) // 10))
            if (limit := handlers[name].limits.most_on_a_worker) is not None:
                portion = min(portion, limit - held)
            if portion > 0:
                rooms[name] = rooms.get(name, 0) + portion
                left, unshared = left - portion, unshared - portion
        return [
            Want(name, room, limits.concurrency, self._takes_heavy(name), limits.rate is None)
            for name, room in rooms.items()
            for limits in [handlers[name].limits]
        ]

    def _takes_heavy(self, handler: str) -> bool:
        return self._weight < _SHARED_WEIGHT or not self._weights[handler]

    def _weigh(self, handler: str, weight: int) -> None:
        self._weights[handler] += weight
        self._weight += weight
