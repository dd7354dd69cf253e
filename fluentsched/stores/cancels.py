"""Cancelling firings, in standard SQL.

A cancel is a row of its own, `x`. So the application's transaction locks nothing that a worker
needs, and it still holds if the run fails, or its worker dies, before it is heard of.
"""

from fluentsched.stores.firings import is_open
from fluentsched.stores.verbs import Statements, announce, change

_ADD = """
INSERT INTO fluentsched_cancels (key, run_id)
SELECT key, run_id FROM fluentsched_claims WHERE key = :key OR parent = :key
ON CONFLICT (key, run_id) DO UPDATE SET run_id = excluded.run_id
"""


def add(key: str) -> Statements[bool]:
    """Says whether a run was under way."""
    if count := (yield from change(_ADD, {"key": key})):
        yield from announce()
    return count > 0


IS_SPENT = f"NOT {is_open('x.key', 'x.run_id')}"


def of_worker(worker: str) -> str:
    return f"""
        SELECT c.key FROM fluentsched_cancels x
        JOIN fluentsched_claims c ON c.key = x.key AND c.run_id = x.run_id
        WHERE c.worker = {worker}"""
