"""A store: the verbs that are the same on every database, over those of its dialect."""

from collections.abc import Sequence
from typing import TypeVar

from fluentsched.stores import calendars, declaring, following, rates
from fluentsched.stores.protocol import Decide, Purpose
from fluentsched.stores.queries import Reads
from fluentsched.stores.rows.schedules import Edition, Move, Waiting
from fluentsched.stores.verbs import Verb, drive

T = TypeVar("T")

_NOTE = """
INSERT INTO fluentsched_notes (name, body) VALUES (:name, :body)
ON CONFLICT (name) DO UPDATE SET body = excluded.body
"""
_UNNOTE = "DELETE FROM fluentsched_notes WHERE name = :name"
_LEAVE = "DELETE FROM fluentsched_workers WHERE id = :id"


class Store(Reads):
    def perform(self, purpose: Purpose, verb: Verb[T]) -> T:
        return self.transact(purpose, lambda transaction: drive(verb(), transaction.answer))

    def revise(self, decide: Decide) -> None:
        """Show `decide` the declarations and the live workers, and apply its answer, under lock."""
        self.transact("declare", lambda under: declaring.revise(under, decide, self.now()))

    def note(self, name: str, body: str | None) -> None:
        """Keep a text under a name or, with None, drop it."""
        self._change(_UNNOTE if body is None else _NOTE, name=name, body=body)

    def calendar(self, key: str) -> str | None:
        rows = self.fetch(calendars.DEFINITION, {"key": key})
        return rows[0][0] if rows else None

    def calendars(self) -> dict[str, str]:
        return {row[0]: row[1] for row in self.fetch(calendars.ALL, {})}

    def set_calendar(self, key: str, definition: str) -> None:
        self._change(calendars.SET, key=key, definition=definition)

    def delete_calendar(self, key: str) -> bool:
        """Says whether there was one. Raises `InUse` if a timer names it."""
        return self.transact("many", lambda transaction: calendars.delete(transaction, key))

    def editions(self) -> list[Edition]:
        return calendars.editions(self.fetch, self.now())

    def uphold(self, worker: str, editions: Sequence[Edition]) -> None:
        self.transact("many", lambda transaction: calendars.uphold(transaction, worker, editions))

    def stamps(self) -> list[str]:
        """All the different rules by which waiting firings were worked out."""
        return following.stamps(self.fetch)

    def waiting(self, stamp: str, after: int, limit: int) -> list[Waiting]:
        """A page of the firings with this stamp that have not begun, in order of setting."""
        return following.waiting(self.fetch, stamp, after, limit)

    def move(self, moves: Sequence[tuple[Waiting, Move]]) -> list[str]:
        """Moves those that still stand as they were read. Gives the keys of any that failed."""
        return self.transact("many", lambda it: following.move(it, moves, self.lock_free_rows))

    def pace(self, pacing: rates.Pacing) -> rates.Paced:
        """Raises `Contended` rather than wait long for another worker."""
        return self.transact("pace", lambda it: rates.pace(it, pacing, self.lock_free_rows))

    def prune_limiters(self, now: int) -> bool:
        """Says whether there may be more to prune."""
        return rates.is_untidy(self.fetch, now) and self.transact(
            "many", lambda it: rates.prune(it, now, self.lock_free_rows)
        )

    def leave(self, worker: str) -> None:
        self._change(_LEAVE, id=worker)

    def _change(self, sql: str, **parameters: object) -> None:
        self.transact("many", lambda transaction: transaction.change(sql, parameters))
