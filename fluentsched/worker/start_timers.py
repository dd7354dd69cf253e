"""The `@start` firings that one worker owes. They live in its memory, and end with it."""

from collections.abc import Iterable
from dataclasses import dataclass

from fluentsched.codec.options import digest, read_options
from fluentsched.stores.rows.reading import TimerRow
from fluentsched.stores.rows.turns import Claim, Settlement, Summons, Want
from fluentsched.syntax import read_expression


@dataclass(slots=True)
class _Owed:
    handler: str
    summons: Summons
    at: int
    is_out: bool = False
    """Whether it is running, or was refused and waits for a change."""
    is_running: bool = False


class StartTimers:
    def __init__(self, worker: str) -> None:
        self._worker = worker
        self._owed: dict[str, _Owed] = {}
        self._done: set[str] = set()

    def learn(self, rows: Iterable[TimerRow], started: int) -> None:
        """These are all the `@start` timers of this worker's handlers."""
        known, self._owed = self._owed, {}
        for row in rows:
            if row.key in known and known[row.key].handler == row.handler:
                self._owed[row.key] = known[row.key]
            elif row.key not in self._done:
                self._add(row, started)

    def refresh(self) -> None:
        for owed in self._owed.values():
            owed.is_out = owed.is_running

    def times(self) -> dict[str, int]:
        """When each handler next has one."""
        waiting = [owed for owed in self._owed.values() if not owed.is_out]
        return {owed.handler: owed.at for owed in sorted(waiting, key=lambda owed: -owed.at)}

    def attach(self, wants: list[Want], now: int) -> list[Want]:
        """Add those that are due to what the worker asks for."""
        if not self._owed:
            return wants
        return [want._replace(summonses=self._summon(want.handler, now)) for want in wants]

    def began(self, claim: Claim) -> None:
        if owed := self._find(claim):
            owed.is_running = owed.is_out = True
            self._done.add(claim.key)

    def ended(self, claim: Claim, settlement: Settlement) -> None:
        if owed := self._find(claim):
            progress = settlement.progress
            if progress is None or progress.extra_at is None:
                del self._owed[claim.key]
            else:
                again = owed.summons._replace(attempt=progress.extra_attempts + 1)
                self._owed[claim.key] = _Owed(owed.handler, again, progress.extra_at)

    def _add(self, row: TimerRow, started: int) -> None:
        run_id = digest(f"{self._worker} {row.key}")
        try:
            due = started + (read_expression(row.expression).start_delay or 0)
            at = due + read_options(row.options).delay(run_id, due)
        except Exception:
            due = at = started  # Its run finds the same fault, and records it.
        self._owed[row.key] = _Owed(row.handler, Summons(row.key, run_id, due, 1), at)

    def _summon(self, handler: str, now: int) -> tuple[Summons, ...]:
        due = [
            owed
            for owed in self._owed.values()
            if owed.handler == handler and owed.at <= now and not owed.is_out
        ]
        for owed in due:
            owed.is_out = True
        return tuple(owed.summons for owed in due)

    def _find(self, claim: Claim) -> _Owed | None:
        owed = self._owed.get(claim.key)
        return owed if owed and owed.summons.run_id == claim.run_id else None
