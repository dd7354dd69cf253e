"""Cancelling firings, in standard SQL.

A cancel is a row of its own, `x`. So the application's transaction locks nothing that a worker
needs, and it still holds if the run fails, or its worker dies, before it is heard of.
"""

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


def is_open(key: str, run_id: str) -> str:
    """Whether a firing is running, or waits for an attempt."""
    return f"""(
        EXISTS (SELECT 1 FROM fluentsched_claims c WHERE c.key = {key} AND c.run_id = {run_id})
        OR EXISTS (SELECT 1 FROM fluentsched_requests r WHERE r.key = {key} AND r.run_id = {run_id})
        OR EXISTS (
            SELECT 1 FROM fluentsched_timers t WHERE t.key = {key} AND (
                t.extra_id = {run_id}
                OR t.run_at IS NOT NULL AND t.generation || '-' || t.due = {run_id}
            )
        )
    )"""


IS_SPENT = f"NOT {is_open('x.key', 'x.run_id')}"


def of_worker(worker: str) -> str:
    return f"""
        SELECT c.key FROM fluentsched_cancels x
        JOIN fluentsched_claims c ON c.key = x.key AND c.run_id = x.run_id
        WHERE c.worker = {worker}"""
