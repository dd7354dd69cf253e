"""When a worker believes that each handler next has work, and which it asks the store about."""

import time
from collections.abc import Collection, Container, Iterable

from fluentsched.stores.rows import Exchanged, Outlook, Want

_SECONDS_FOR_EACH_HANDLER = 0.0002
"""Between surveys. One costs the store a few hundredths of that."""

_LONGEST_SECONDS = 0.25
_MOST_RECENT = 8


class DueTimes:
    def __init__(self) -> None:
        self.is_stale = True
        self._next_at: dict[str, int] = {}
        self._expected: dict[str, int] = {}
        self._stalled: set[str] = set()

    def refresh(self) -> None:
        """Something may have changed: ask the store again."""
        self.is_stale = True
        self._stalled.clear()

    def expect(self, times: dict[str, int]) -> None:
        """Note timers that this process has just set."""
        for handler, instant in times.items():
            self._expected[handler] = min(instant, self._expected.get(handler, instant))
            self._next_at[handler] = min(instant, self._next_at.get(handler, instant))

    def due(self, now: int) -> list[str]:
        return [handler for handler, instant in self._next_at.items() if instant <= now]

    def next_after(self, now: int) -> int | None:
        return min((instant for instant in self._next_at.values() if instant > now), default=None)

    def asking(self) -> None:
        self.is_stale = False
        self._expected = {}

    def learn(self, wants: list[Want], answer: Exchanged, now: int, ours: Container[str]) -> None:
        """Work that looks due but was not granted is blocked elsewhere, and waits for a change."""
        self.is_stale |= answer.has_more
        due = {each.handler for each in answer.outlooks if each.has_due or each.is_calling(now)}
        if not self.is_stale:
            granted = {claim.handler for claim in answer.claims}
            refused = {want.handler for want in wants} - granted
            self._stalled |= due & refused
        for outlook in answer.outlooks:
            self._next_at.pop(outlook.handler, None)
            if outlook.handler not in ours:
                continue
            if outlook.handler in due and outlook.handler not in self._stalled:
                self._next_at[outlook.handler] = now
            elif later := _later(outlook, now):
                self._next_at[outlook.handler] = min(later)
        # The answer may be older than the timers that were set while it was on its way.
        self.expect(dict(self._expected))


def _later(outlook: Outlook, now: int) -> list[int]:
    call_at = None if outlook.is_calling(now) else outlook.call_at
    return [at for at in (outlook.next_at, call_at) if at is not None]


class Surveys:
    """Every turn asks about the handlers that were served last. A survey asks about them all."""

    def __init__(self) -> None:
        self.is_owed = False
        """Whether work may have come for a handler that has not been asked about since."""
        self.not_before = 0.0
        self._recent: list[str] = []

    @property
    def is_due(self) -> bool:
        return self.is_owed and time.monotonic() >= self.not_before

    def hasten(self) -> None:
        self.is_owed, self.not_before = True, 0.0

    def choose(self, concerned: Iterable[str], registered: Collection[str]) -> list[str]:
        """The handlers for a turn that claims or settles for those concerned."""
        served = dict.fromkeys(concerned)
        chosen = [*served, *(name for name in self._recent if name not in served)]
        self._recent = chosen[:_MOST_RECENT]
        if not self.is_due and len(chosen) < len(registered):
            return chosen
        self.is_owed = False
        pause = min(_SECONDS_FOR_EACH_HANDLER * len(registered), _LONGEST_SECONDS)
        self.not_before = time.monotonic() + pause
        return list(registered)
