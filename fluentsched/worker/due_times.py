"""What a worker believes about when each of its handlers next has work."""

from collections.abc import Container

from fluentsched.stores.rows.turns import Exchanged, Outlook, Want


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
