"""Stored calendars, and the editions of workers' own data, in standard SQL."""

from collections.abc import Iterable

from fluentsched.stores.protocol import Fetch, Transaction
from fluentsched.stores.rows.kinds import ON_EVENT
from fluentsched.stores.rows.schedules import Edition
from fluentsched.stores.rules import HAS_RULES

DEFINITION = "SELECT definition FROM fluentsched_calendars WHERE key = :key"
ALL = "SELECT key, definition FROM fluentsched_calendars ORDER BY key"

SET = """
INSERT INTO fluentsched_calendars (key, definition) VALUES (:key, :definition)
ON CONFLICT (key) DO UPDATE SET definition = excluded.definition
"""

_DELETE = "DELETE FROM fluentsched_calendars WHERE key = :key"

# A stamp begins with the calendar's key. Each half goes by a partial index.
_NAMES_IT = "substr(rules, 1, length(CAST(:start AS text))) = :start"
_A_USER = f"""
SELECT key FROM fluentsched_timers WHERE {HAS_RULES} AND {_NAMES_IT}
UNION ALL
SELECT key FROM fluentsched_timers
WHERE (paused = 1 OR run_at IS NULL OR due = {ON_EVENT}) AND {_NAMES_IT}
LIMIT 1
"""

_EDITIONS = """
SELECT subject, data, since, EXISTS (
    SELECT 1 FROM fluentsched_workers w WHERE w.id = e.worker AND w.expires > :now
)
FROM fluentsched_editions e
"""

_UPHOLD = """
INSERT INTO fluentsched_editions (subject, data, since, worker)
VALUES (:subject, :data, :since, :worker)
ON CONFLICT (subject, data) DO UPDATE SET since = excluded.since, worker = excluded.worker
"""


class InUse(Exception):
    """Its argument is the key of a timer. Raising it undoes the transaction."""


def delete(transaction: Transaction, key: str) -> bool:
    # First, to wait for any transaction that is setting a timer by it.
    if not transaction.change(_DELETE, {"key": key}):
        return False
    for (user,) in transaction.fetch(_A_USER, {"start": f"{key}\t"}):
        raise InUse(user)
    return True


def editions(fetch: Fetch, real_now: int) -> list[Edition]:
    return list(map(Edition._make, fetch(_EDITIONS, {"now": real_now})))


def uphold(transaction: Transaction, worker: str, upheld: Iterable[Edition]) -> None:
    for edition in sorted(upheld):  # Everyone locks in this order.
        transaction.change(_UPHOLD, edition._asdict() | {"worker": worker})
