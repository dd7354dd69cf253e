"""Runs that have ended, until the store has taken their settlements."""

import json
import time
from collections.abc import Callable, Iterator

from fluentsched.runtime.log import log
from fluentsched.stores.rows import Exchanged, Settlement
from fluentsched.stores.store import Rejected

ASIDE_SECONDS = 10.0

Offer = Callable[[list[Settlement]], Exchanged]


class Unsettled:
    def __init__(self) -> None:
        self.waiting: list[Settlement] = []
        self._aside: list[Settlement] = []
        self._aside_until = 0.0

    def recall(self) -> None:
        """Give those that the store rejected another chance, now and then."""
        if self._aside and time.monotonic() >= self._aside_until:
            self.waiting += self._aside
            self._aside = []

    def keep_deferred(self, answer: Exchanged) -> None:
        """All that waited have been offered."""
        deferred = set(answer.deferred)
        self.waiting = [each for each in self.waiting if each.claim.id in deferred]

    def sift(self, offer: Offer) -> None:
        """The store rejected them together, so find the ones at fault and settle the rest.

        One that it takes in no form keeps its claim, so its timer neither runs again nor is lost.
        """
        aside: list[Settlement] = []
        self.waiting = self._sift(self.waiting, offer, aside)
        self._aside += aside
        self._aside_until = time.monotonic() + ASIDE_SECONDS

    def _sift(
        self, batch: list[Settlement], offer: Offer, aside: list[Settlement]
    ) -> list[Settlement]:
        """Return those that were deferred."""
        forms = [batch] if len(batch) > 1 else ([form] for form in _plainer(batch[0]))
        for form in forms:
            try:
                deferred = offer(form).deferred
                return [each for each in form if each.claim.id in deferred]
            except Rejected as error:
                cause = error
        if half := len(batch) // 2:
            return self._sift(batch[:half], offer, aside) + self._sift(batch[half:], offer, aside)
        log.error("the end of timer %r's run cannot be stored yet: %s", batch[0].claim.key, cause)
        aside += batch
        return []


def _plainer(settlement: Settlement) -> Iterator[Settlement]:
    """The same end of the same run, saying less and less."""
    yield settlement
    if settlement.result:
        yield settlement._replace(result=json.dumps(json.loads(settlement.result)))  # In ASCII.
    if error := settlement.error:
        yield settlement._replace(error=error.encode("ascii", "backslashreplace").decode())
        yield settlement._replace(error="the store refused this error's text; see the worker's log")
    log.warning("the store refuses to put timer %r's run in history", settlement.claim.key)
    yield settlement._replace(outcome=None, error=None, result=None, missed=None)
