"""A change to a store, written once, for our own connection and for the application's.

A verb is a generator. It yields statements in standard SQL, with parameters as `:name`, and may
decide from one answer what to ask next. All of it happens or none, so it may raise at any point:

    def rename(store: Store, key: str, handler: str) -> Statements[bool]:
        given = store.bind(Selection(key=key), new=handler)
        sql = f"SELECT handler FROM fluentsched_timers WHERE key = :key {store.lock_rows}"
        if not (yield from fetch(sql, given)):
            return False
        yield from change("UPDATE fluentsched_timers SET handler = :new WHERE key = :key", given)
        yield from announce()
        return True

    await client.perform(partial(rename, client.store, key, handler), key, connection)

It is begun again if it meets a lock, and may run on the application's thread while that holds the
store's only write lock. So it has no other effects, and reaches the store only by what it yields.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

T = TypeVar("T")

Parameters = dict[str, Any]
Rows = Sequence[Sequence[Any]]


class Statement(NamedTuple):
    kind: Literal["fetch", "change", "announce"]
    sql: str
    parameters: Parameters


Statements = Generator[Statement, Any, T]
Verb = Callable[[], Statements[T]]


def fetch(sql: str, parameters: Parameters) -> Statements[Rows]:
    """The rows of a query, or of a change that ends in `RETURNING`."""
    rows: Rows = yield Statement("fetch", sql, parameters)
    return rows


def change(sql: str, parameters: Parameters) -> Statements[int]:
    """Says how many rows it changed. It begins with `INSERT`, `UPDATE` or `DELETE`."""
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
