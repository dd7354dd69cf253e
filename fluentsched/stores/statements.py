"""A change to a store, written once, for our own connection and for the application's.

A verb is a generator. It yields statements, with parameters as `:name`, and may decide from one
answer what to ask next. All of it happens or none, so it may raise at any point:

    def rename(sql: Sql, name: str, new: str) -> Statements[bool]:
        statement = "UPDATE fluentsched_notes SET name = :new WHERE name = :name"
        return (yield from change(statement, {"name": name, "new": new})) > 0

    await client.perform(partial(rename, client.store.sql, name, new), None, connection)

It is begun again if it meets a lock, and may run on the application's thread while that holds the
store's only write lock. So it has no other effects, and reaches the store only by what it yields.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from fluentsched.stores.rows import NewEvent, NewTimer, Selection

T = TypeVar("T")

Parameters = dict[str, Any]
Rows = Sequence[Sequence[Any]]

to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


class Statement(NamedTuple):
    kind: Literal["fetch", "change", "announce"]
    sql: str
    parameters: Any


Statements = Generator[Statement, Any, T]
Verb = Callable[[], Statements[T]]


def fetch(sql: str, parameters: Parameters) -> Statements[Rows]:
    """Return the rows of a query, or of a change that ends in `RETURNING`."""
    rows: Rows = yield Statement("fetch", sql, parameters)
    return rows


def change(sql: str, parameters: Parameters) -> Statements[int]:
    """Run an `INSERT`, `UPDATE` or `DELETE`, and return how many rows it changed."""
    count: int = yield Statement("change", sql, parameters)
    return count


def announce() -> Statements[None]:
    """Have workers look again, once the transaction commits."""
    yield Statement("announce", "", {})


def drive(statements: Statements[T], answer: Callable[[Statement], object]) -> T:
    reply = None
    while True:
        try:
            statement = statements.send(reply)
        except StopIteration as end:
            result: T = end.value
            return result
        reply = answer(statement)


def read(fetch: Callable[[str, Parameters], Rows], statements: Statements[T]) -> T:
    """Run a verb that only reads, with no transaction."""
    return drive(statements, lambda each: fetch(each.sql, each.parameters))


def conditions(filters: dict[str, str], parameters: Parameters) -> str:
    """Join the filters for which there is a parameter, each after an `AND`."""
    return "".join(f" AND {sql}" for name, sql in filters.items() if name in parameters)


def name_filters(table: str) -> dict[str, str]:
    """Return the filters of a `Selection`, for a table that has a key and a handler."""
    return {
        "key": f"{table}.key = :key",
        "prefix": f"{table}.key >= :prefix",
        "prefix_end": f"{table}.key < :prefix_end",
        "pattern": f"{table}.key LIKE :pattern",
        "part": f"lower({table}.key) LIKE :part ESCAPE '!'",
        "handler": f"{table}.handler = :handler",
    }


class Sql(ABC):
    """The few things that each database says in its own way."""

    lock = ""
    """What makes a query lock its rows, unless a writer locks them all."""

    lock_free = ""
    """Likewise, but it skips the rows that others have locked."""

    share = ""
    """Likewise, against writers alone."""

    by_index = ""
    """What goes before a `scan` that must use an index, even one that only knows ranges."""

    has_old_snapshot = "FALSE"
    """Whether rows may have been committed that this transaction cannot see."""

    run_of_key: str
    """The condition by which history's index finds the runs of the key `{}`."""

    runs_by_key = "TRUE"
    """What that index needs besides any other condition on the key."""

    newest_run_of_key: str
    """The order in which that index gives them, newest first."""

    same_tally: str
    """The conflict of a new tally with a stored one."""

    @abstractmethod
    def each(self, name: str) -> str:
        """Return a table with a text `value` for each item of a parameter that is a JSON list."""

    @abstractmethod
    def among(self, name: str, kind: Literal["text", "bigint"] = "text") -> str:
        """Return the test that a column is in a parameter that is a JSON list."""

    @abstractmethod
    def prefix_bound(self, prefix: str) -> Parameters:
        """Say where the keys that start with `prefix` end: a `prefix_end`, or a LIKE `pattern`."""

    @abstractmethod
    def insert(
        self, table: str, columns: Sequence[str], rows: Rows, then: str = ""
    ) -> Statements[int]:
        """Insert any number of rows. `then` may say what to do on a conflict."""

    @abstractmethod
    def new_ids(self, count: int, above: int) -> Statements[Sequence[int]]:
        """Return rising ids for firings, which must be inserted before more are asked for.

        Those up to `above` may have been drawn for firings that are not inserted yet.
        """

    @abstractmethod
    def add_timers(self, timers: Sequence[NewTimer], now: int) -> Statements[dict[str, int | None]]:
        """Store those whose key is free, each with its first firing, and return the other keys.

        Each comes with the id that its firing needs, if any, to keep its place among the rest.
        """

    @abstractmethod
    def publish(self, events: Sequence[NewEvent]) -> Statements[list[str]]:
        """Add events to every backlog that they match.

        Their `dedupe` values are distinct. Return those that had not been seen of late.
        """

    def tell(self, keys: Iterable[str]) -> Statements[None]:
        """Tell other processes that wait for them that these keys' firings may have ended."""
        yield from ()

    def note_erasure(self) -> Statements[None]:
        """Note that the bytes of deleted rows must not stay, for `Store.scrub`."""
        yield from ()

    def can_hold(self, value: object) -> bool:
        """Return False for text that is outside the database's encoding, and so in no row."""
        return True

    def bind(self, selection: Selection, **others: Any) -> Parameters:
        """Return the parameters of a selection's filters, and others, unless they are None."""
        if not all(map(self.can_hold, selection)):
            selection = Selection(key="")
        bounds = self.prefix_bound(selection.prefix) if selection.prefix else {}
        if selection.contains:
            # Databases agree on case only from A to Z, so only that is ignored.
            literal = re.sub("[!%_]", r"!\g<0>", selection.contains.encode().lower().decode())
            others["part"] = f"%{literal}%"
        given = selection._asdict() | others | bounds
        return {name: value for name, value in given.items() if value is not None}
