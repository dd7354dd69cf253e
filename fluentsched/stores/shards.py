"""The note in which a store records which shard it is."""

from fluentsched.stores.declarations import SHARD_NOTE
from fluentsched.stores.statements import Statements, change, fetch
from fluentsched.stores.store import Store

_READ = "SELECT value FROM fluentsched_notes WHERE name = :name"
_ADD = """
INSERT INTO fluentsched_notes (name, value) VALUES (:name, :value)
ON CONFLICT (name) DO NOTHING"""


def record(store: Store) -> str | None:
    return next((value for (value,) in store.fetch(_READ, {"name": SHARD_NOTE})), None)


def read() -> Statements[str | None]:
    rows = yield from fetch(_READ, {"name": SHARD_NOTE})
    return next((value for (value,) in rows), None)


def keep_first(value: str) -> Statements[str]:
    """Record this unless another process was quicker, and return what stands."""
    yield from change(_ADD, {"name": SHARD_NOTE, "value": value})
    return (yield from read()) or value
