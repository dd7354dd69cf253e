"""A store: the verbs that are the same on every database, over those of its dialect."""

from fluentsched.stores import declaring, steering
from fluentsched.stores.protocol import Action, Decide
from fluentsched.stores.queries import Reads
from fluentsched.stores.rows import Selection

_NOTE = """
INSERT INTO fluentsched_notes (name, body) VALUES (:name, :body)
ON CONFLICT (name) DO UPDATE SET body = excluded.body
"""
_UNNOTE = "DELETE FROM fluentsched_notes WHERE name = :name"
_LEAVE = "DELETE FROM fluentsched_workers WHERE id = :id"


class Store(Reads):
    def control(self, action: Action, selection: Selection, now: int, run_id: str) -> int:
        """Act on the selected timers and count them. `run_id` names a triggered firing."""
        parameters = self._bind(selection, now=now, run_id=run_id)
        return self.transact(
            "many" if selection.key is None else "one",
            lambda transaction: steering.act(transaction, action, selection, parameters),
        )

    def revise(self, decide: Decide) -> None:
        """Show `decide` the declarations and the live workers, and apply its answer, under lock."""
        self.transact("declare", lambda under: declaring.revise(under, decide, self.now()))

    def note(self, name: str, body: str | None) -> None:
        """Keep a text under a name or, with None, drop it."""
        self._change(_UNNOTE if body is None else _NOTE, name=name, body=body)

    def leave(self, worker: str) -> None:
        self._change(_LEAVE, id=worker)

    def _change(self, sql: str, **parameters: object) -> None:
        self.transact("many", lambda transaction: transaction.change(sql, parameters))
